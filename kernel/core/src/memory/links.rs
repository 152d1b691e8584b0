//! Which objects' pages an address space may have mapped, and where: what lets an object unmap itself.

use super::AddressSpace;
use super::object::MemoryObject;
use alloc::vec::Vec;
use core::ops::Range;
use tessera_abi::Result;
use tessera_heap::fallible::{Arc, ArcBorrow, TryGrow};

/// The space may map the object's pages within these addresses, with this shift from address to offset.
pub(super) struct Link {
    pub object: Arc<MemoryObject>,
    pub shift: usize,
    pub addresses: Range<usize>,
}

/// One space's links, in the order of their addresses, which never overlap. The space's lock guards them.
#[derive(Default)]
pub(super) struct Links(Vec<Link>);

/// The spaces that have links to one object, each with how many. They keep their order. The object's lock guards them.
#[derive(Default)]
pub(super) struct Mappers(Vec<(Arc<AddressSpace>, usize)>);

impl Mappers {
    fn position(&self, space: &AddressSpace) -> Option<usize> {
        self.0.iter().rposition(|(mapper, _)| core::ptr::eq(&**mapper, space))
    }

    fn add(&mut self, space: &AddressSpace) -> Result<()> {
        match self.position(space) {
            Some(position) => self.0[position].1 += 1,
            // SAFETY: every space lives in an `Arc`.
            None => self.0.try_push((unsafe { ArcBorrow::from_ptr(space) }.clone_arc(), 1))?,
        }
        Ok(())
    }

    fn remove(&mut self, space: &AddressSpace) {
        let position = self.position(space).expect("each link is counted");
        self.0[position].1 -= 1;
        if self.0[position].1 == 0 {
            self.0.remove(position);
        }
    }

    /// The last space before a position, and its position. Going down from the top misses none that stays.
    pub(super) fn before(&self, position: usize) -> Option<(usize, Arc<AddressSpace>)> {
        let position = position.min(self.0.len()).checked_sub(1)?;
        Some((position, self.0[position].0.clone()))
    }
}

impl Link {
    fn is(&self, object: &MemoryObject, shift: usize) -> bool {
        self.shift == shift && core::ptr::eq(&*self.object, object)
    }

    fn release(self, space: &AddressSpace) {
        self.object.state.lock().mappers.remove(space);
    }
}

impl Links {
    /// The positions of the links that overlap the addresses.
    #[inline]
    fn overlapping(&self, addresses: &Range<usize>) -> Range<usize> {
        let first = self.0.partition_point(|link| link.addresses.end <= addresses.start);
        first..first + self.0[first..].iter().take_while(|link| link.addresses.start < addresses.end).count()
    }

    /// Makes sure of a link that covers the addresses. If another is in the way, left from an earlier mapping there, it
    /// adds none, and returns that one's addresses: the caller must drop their borrowed pages and `trim` them first.
    #[inline]
    pub(super) fn add(
        &mut self,
        space: &AddressSpace,
        object: &Arc<MemoryObject>,
        shift: usize,
        mut addresses: Range<usize>,
    ) -> Result<Option<Range<usize>>> {
        let found = self.overlapping(&addresses);
        for link in &self.0[found.clone()] {
            if !link.is(object, shift) {
                return Ok(Some(link.addresses.clone()));
            }
            addresses = addresses.start.min(link.addresses.start)..addresses.end.max(link.addresses.end);
        }
        if found.is_empty() {
            self.0.try_make_room(1)?;
            object.state.lock().mappers.add(space)?;
            self.0.try_insert_at(found.start, Link { object: object.clone(), shift, addresses })?;
        } else {
            self.0[found.start].addresses = addresses;
            if found.len() > 1 {
                self.0.drain(found.start + 1..found.end).for_each(|link| link.release(space));
            }
        }
        Ok(None)
    }

    /// Forgets addresses whose pages the TLBs have forgotten. A hole in the middle of a link stays part of it.
    pub(super) fn trim(&mut self, space: &AddressSpace, gone: Range<usize>) {
        let mut covered = self.overlapping(&gone);
        if let Some(first) = self.0[covered.clone()].first_mut().filter(|link| link.addresses.start < gone.start) {
            if first.addresses.end <= gone.end {
                first.addresses.end = gone.start;
            }
            covered.start += 1;
        }
        if let Some(last) = self.0[covered.clone()].last_mut().filter(|link| link.addresses.end > gone.end) {
            last.addresses.start = gone.end;
            covered.end -= 1;
        }
        self.0.drain(covered).for_each(|link| link.release(space));
    }

    pub(super) fn to<'a>(&'a self, object: &'a MemoryObject) -> impl Iterator<Item = &'a Link> {
        self.0.iter().filter(move |link| core::ptr::eq(&*link.object, object))
    }

    /// How many spaces may map the first object that is linked within the addresses.
    pub(super) fn sharers(&self, addresses: &Range<usize>) -> usize {
        self.0[self.overlapping(addresses)].first().map_or(1, |link| link.object.state.lock().mappers.0.len())
    }

    /// Drops every link to an object whose pages the TLBs have forgotten.
    pub(super) fn remove(&mut self, space: &AddressSpace, object: &MemoryObject) {
        self.0.extract_if(.., |link| core::ptr::eq(&*link.object, object)).for_each(|link| link.release(space));
    }
}
