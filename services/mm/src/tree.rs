//! The mappings of one address space, and the protocol by which the core sees them change.

use crate::mapping::{Flags, Mapping};
use crate::nodes::{Node, Nodes};
use crate::store::{List, Store};
use core::ops::Deref;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::fence;
use core::{iter, mem};
use tessera_api::errno::ENOMEM;
use tessera_sdk::Result;
use tessera_sdk::fallible::Arc;
use tessera_sdk::paging::{NO_RANGE, VSpace};

/// The bytes that are mapped.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub all: u64,
    pub data: u64,
    pub committed: u64,
    pub locked: u64,
}

impl Totals {
    /// `bytes` may be negative.
    #[inline]
    fn add(&mut self, flags: Flags, bytes: u64) {
        let add = |total: &mut u64, counts: bool| *total = total.wrapping_add(if counts { bytes } else { 0 });
        add(&mut self.all, true);
        add(&mut self.data, flags.is_data());
        add(&mut self.committed, flags.commits_memory());
        add(&mut self.locked, flags.contains(Flags::LOCKED));
    }

    pub fn of(mappings: impl Iterator<Item = Mapping>) -> Self {
        let mut totals = Self::default();
        mappings.for_each(|mapping| totals.add(mapping.flags, mapping.length()));
        totals
    }
}

/// The only copy of a space's mappings. Dropping it may call `fs`.
pub struct Tree {
    store: Arc<Store>,
    slot: u32,
    root: u32,
    count: u32,
    totals: Totals,
    /// What the count of all promised memory has for this tree.
    charged: u64,
    /// Nodes set aside so that an edit cannot fail halfway.
    spare: List,
    /// Nodes that left the tree and still hold their backings, since their pages may still be mapped.
    retired: List,
}

impl Tree {
    /// An empty tree, published in a slot of the table of spaces that no other tree has.
    pub fn new(store: &Arc<Store>, slot: u32) -> Result<Self> {
        store.spaces.reach(slot)?;
        Ok(Self {
            store: store.clone(),
            slot,
            root: NO_RANGE,
            count: 0,
            totals: Totals::default(),
            charged: 0,
            spare: List::default(),
            retired: List::default(),
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    fn published(&self) -> &VSpace {
        &self.store.spaces.slots()[self.slot as usize]
    }

    /// The last mapping that ends at or below the address, and the first that ends above it.
    #[inline]
    pub fn around(&self, address: u64) -> (Option<Mapping>, Option<Mapping>) {
        let (below, above) = self.store.nodes().around(self.root, address);
        (below.map(Node::mapping), above.map(Node::mapping))
    }

    /// The first mapping that overlaps the bounds.
    #[inline]
    pub fn first_within(&self, start: u64, end: u64) -> Option<Mapping> {
        if start < end { self.around(start).1.filter(|mapping| mapping.start < end) } else { None }
    }

    /// The mapping that holds an address.
    #[inline]
    pub fn holding(&self, address: u64) -> Option<Mapping> {
        self.around(address).1.filter(|mapping| mapping.start <= address)
    }

    /// The mappings that overlap the bounds, in order.
    pub fn within(&self, mut start: u64, end: u64) -> impl Iterator<Item = Mapping> {
        iter::from_fn(move || self.first_within(start, end).inspect(|mapping| start = mapping.end))
    }

    /// The same, cut to the bounds.
    pub fn parts(&self, start: u64, end: u64) -> impl Iterator<Item = Mapping> {
        self.within(start, end).map(move |mapping| mapping.clipped(start, end))
    }

    /// The first address from `start` that is not mapped, or `end`.
    pub fn mapped_until(&self, start: u64, end: u64) -> u64 {
        self.parts(start, end)
            .try_fold(start, |at, part| if part.start == at { Ok(part.end) } else { Err(at) })
            .unwrap_or_else(|at| at)
    }

    /// The start of the highest `length` free bytes between the bounds.
    pub fn highest_gap(&self, low: u64, high: u64, length: u64) -> Option<u64> {
        self.store.nodes().highest_gap(self.root, low, high, length)
    }

    /// Makes sure that edits can add this many nodes.
    #[inline]
    pub fn reserve(&mut self, more: u32) -> Result<()> {
        if more > 0 && u64::from(self.count + more) > self.store.settings.max_mappings.load(Relaxed) {
            return Err(ENOMEM);
        }
        match more.saturating_sub(self.spare.len()) {
            0 => Ok(()),
            missing => self.store.supply(&mut self.spare, missing).map_err(|_| ENOMEM),
        }
    }

    /// Begins an edit that inserts at most `more` nodes. Nothing in it can fail.
    #[inline]
    pub fn edit(&mut self, more: u32) -> Result<Edit<'_>> {
        self.reserve(more)?;
        Ok(Edit::begin(self))
    }

    /// What edits have removed, for [`Store::recycle`].
    pub fn take_retired(&mut self) -> List {
        mem::take(&mut self.retired)
    }

    /// Fills this empty tree with a copy of another, and returns the union of the mappings' flags.
    pub fn copy_from(&mut self, original: &Self) -> Result<Flags> {
        let mut seen = Flags::empty();
        if original.root != NO_RANGE {
            let edit = self.edit(original.count)?;
            let Tree { store, root, count, totals, spare, .. } = &mut *edit.0;
            let nodes = store.nodes();
            *root = nodes.copy(original.root, &mut |mapping| {
                seen |= mapping.flags;
                fill_spare(store, nodes, spare, mapping)
            });
            (*count, *totals) = (original.count, original.totals);
        }
        Ok(seen)
    }

    /// Checks the tree as the core would find it, and returns the number of mappings.
    #[cfg(test)]
    pub fn verify(&self) -> u32 {
        assert!(self.published().version.load(Relaxed).is_multiple_of(2));
        assert_eq!(self.store.nodes().verify(self.published().root.load(Relaxed), &mut 0), self.count);
        assert_eq!(self.totals, Totals::of(self.within(0, u64::MAX)));
        self.count
    }
}

#[inline]
fn fill_spare(store: &Store, nodes: Nodes<'_>, spare: &mut List, mapping: &Mapping) -> u32 {
    let index = spare.pop(nodes).expect("an edit reserves the nodes that it inserts");
    nodes.at(index).set_mapping(mapping);
    mapping.backing.inspect(|&backing| store.backings.retain(backing));
    index
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.totals = Totals::default();
        let root = mem::replace(&mut Edit::begin(self).0.root, NO_RANGE);
        let (mut retired, nodes) = (self.take_retired(), self.store.nodes());
        nodes.dismantle(root, &mut |index| retired.push(nodes, index));
        self.store.recycle(retired);
        self.store.take_back(mem::take(&mut self.spare));
    }
}

/// A tree whose version is odd, so that the core sends its faults to the pager.
pub struct Edit<'a>(&'a mut Tree);

impl<'a> Edit<'a> {
    #[inline]
    fn begin(tree: &'a mut Tree) -> Self {
        let version = &tree.published().version;
        version.store(version.load(Relaxed).wrapping_add(1), Relaxed);
        fence(Release);
        Self(tree)
    }

    /// Adds a mapping that overlaps no other.
    pub fn insert(&mut self, mapping: &Mapping) {
        let Tree { store, root, count, spare, .. } = &mut *self.0;
        let nodes = store.nodes();
        *root = nodes.insert(*root, fill_spare(store, nodes, spare, mapping));
        *count += 1;
        self.0.totals.add(mapping.flags, mapping.length());
    }

    pub fn remove(&mut self, mapping: &Mapping) {
        let Tree { store, root, count, retired, .. } = &mut *self.0;
        let (rest, removed) = store.nodes().remove(*root, mapping.start);
        retired.push(store.nodes(), removed);
        *root = rest;
        *count -= 1;
        self.0.totals.add(mapping.flags, mapping.length().wrapping_neg());
    }

    /// Gives a mapping other flags.
    pub fn set_flags(&mut self, mapping: &Mapping, flags: Flags) {
        self.store.nodes().update(self.root, mapping.start, &Mapping { flags, ..*mapping });
        self.0.totals.add(mapping.flags, mapping.length().wrapping_neg());
        self.0.totals.add(flags, mapping.length());
    }

    /// Gives a mapping other bounds, which overlap no other.
    pub fn set_bounds(&mut self, mapping: &Mapping, start: u64, end: u64) {
        self.store.nodes().update(self.root, mapping.start, &mapping.between(start, end));
        self.0.totals.add(mapping.flags, (end - start).wrapping_sub(mapping.length()));
    }
}

impl Deref for Edit<'_> {
    type Target = Tree;

    fn deref(&self) -> &Tree {
        self.0
    }
}

impl Drop for Edit<'_> {
    #[inline]
    fn drop(&mut self) {
        let published = self.published();
        published.root.store(self.root, Relaxed);
        published.version.store(published.version.load(Relaxed).wrapping_add(1), Release);
        let more = self.totals.committed.wrapping_sub(self.charged);
        if more != 0 {
            self.store.settings.committed.fetch_add(more, Relaxed);
            self.0.charged = self.totals.committed;
        }
    }
}
