//! AVL trees, in place in the table of ranges that the core searches.
//!
//! Each node knows the gap below it and the largest gap in its subtree. A change to a node changes the gap of its
//! successor, which is always on the path that the change walks. Recursion is as deep as a tree: at most 23 levels.

use crate::backing::BackingId;
use crate::layout::PAGE;
use crate::mapping::{Flags, Mapping};
use core::sync::atomic::Ordering::Relaxed;
use tessera_sdk::Shared;
use tessera_sdk::paging::{NO_RANGE, Range};

const BELOW: usize = 0;
const ABOVE: usize = 1;

// The pager's words. All are zero in the slot `NO_RANGE`, which therefore serves as the empty tree.
const HEIGHT: usize = 0;
/// In pages, saturating: it only rules subtrees out.
const LARGEST_GAP: usize = 1;
const BACKING: usize = 2;

/// A slot of the table. The lock of the space that owns it orders all access, except the core's.
#[derive(Clone, Copy)]
pub struct Node<'a>(&'a Range);

impl Node<'_> {
    fn start(self) -> u64 {
        self.0.start.load(Relaxed)
    }

    fn end(self) -> u64 {
        self.0.end.load(Relaxed)
    }

    /// The end of the previous mapping, or zero.
    fn floor(self) -> u64 {
        self.0.pager_long.load(Relaxed)
    }

    fn set_floor(self, floor: u64) {
        self.0.pager_long.store(floor, Relaxed);
    }

    fn child(self, side: usize) -> u32 {
        self.0.children[side].load(Relaxed)
    }

    fn set_child(self, side: usize, child: u32) {
        self.0.children[side].store(child, Relaxed);
    }

    fn word(self, word: usize) -> u32 {
        self.0.pager_words[word].load(Relaxed)
    }

    fn set_word(self, word: usize, value: u32) {
        self.0.pager_words[word].store(value, Relaxed);
    }

    /// In a node that is in no tree: the next in its list.
    pub fn link(self) -> u32 {
        self.word(HEIGHT)
    }

    pub fn set_link(self, next: u32) {
        self.set_word(HEIGHT, next);
    }

    pub fn backing(self) -> Option<BackingId> {
        BackingId::new(self.word(BACKING))
    }

    #[inline]
    pub fn mapping(self) -> Mapping {
        Mapping {
            start: self.start(),
            end: self.end(),
            object: Shared::from_handle(self.0.object.load(Relaxed)),
            offset: self.0.offset.load(Relaxed),
            flags: Flags::from_bits_retain(self.0.flags.load(Relaxed)),
            backing: self.backing(),
        }
    }

    #[inline]
    pub fn set_mapping(self, mapping: &Mapping) {
        self.0.start.store(mapping.start, Relaxed);
        self.0.end.store(mapping.end, Relaxed);
        self.0.object.store(mapping.object.handle(), Relaxed);
        self.0.offset.store(mapping.offset, Relaxed);
        self.0.flags.store(mapping.flags.bits(), Relaxed);
        self.set_word(BACKING, mapping.backing.map_or(0, BackingId::get));
    }
}

fn saturating_pages(bytes: u64) -> u32 {
    u32::try_from(bytes / PAGE).unwrap_or(u32::MAX)
}

/// The table. A method that takes the root of a tree and changes its shape returns the new root.
#[derive(Clone, Copy)]
pub struct Nodes<'a>(pub &'a [Range]);

impl<'a> Nodes<'a> {
    #[inline]
    pub fn at(self, index: u32) -> Node<'a> {
        Node(&self.0[index as usize])
    }

    /// The last node that ends at or below the address, and the first that ends above it.
    #[inline]
    pub fn around(self, mut root: u32, address: u64) -> (Option<Node<'a>>, Option<Node<'a>>) {
        let (mut below, mut above) = (None, None);
        while root != NO_RANGE {
            let node = self.at(root);
            if node.end() <= address {
                (below, root) = (Some(node), node.child(ABOVE));
            } else {
                (above, root) = (Some(node), node.child(BELOW));
            }
        }
        (below, above)
    }

    /// The start of the highest `length` free bytes between the bounds.
    pub fn highest_gap(self, root: u32, low: u64, high: u64, length: u64) -> Option<u64> {
        let fit = |floor: u64, ceiling: u64| ceiling.min(high).checked_sub(length).filter(|&at| at >= floor.max(low));
        let last_end = self.around(root, u64::MAX).0.map_or(0, Node::end);
        fit(last_end, high).or_else(|| self.search_gaps(root, (low, high), saturating_pages(length), &fit))
    }

    fn search_gaps(
        self,
        root: u32,
        bounds: (u64, u64),
        pages: u32,
        fit: &impl Fn(u64, u64) -> Option<u64>,
    ) -> Option<u64> {
        let node = self.at(root);
        if root == NO_RANGE || node.word(LARGEST_GAP) < pages {
            return None;
        }
        let search =
            |side, in_bounds: bool| in_bounds.then(|| self.search_gaps(node.child(side), bounds, pages, fit))?;
        search(ABOVE, node.end() < bounds.1)
            .or_else(|| fit(node.floor(), node.start()))
            .or_else(|| search(BELOW, node.floor() > bounds.0))
    }

    /// Links in a node that overlaps none of the tree.
    pub fn insert(self, root: u32, new: u32) -> u32 {
        self.at(new).set_floor(0);
        self.insert_under(root, new, self.at(new), None)
    }

    fn insert_under(self, root: u32, index: u32, new: Node<'a>, successor: Option<Node<'a>>) -> u32 {
        if root == NO_RANGE {
            successor.inspect(|successor| successor.set_floor(new.end()));
            new.set_child(BELOW, NO_RANGE);
            new.set_child(ABOVE, NO_RANGE);
            new.set_word(HEIGHT, 1);
            new.set_word(LARGEST_GAP, saturating_pages(new.start() - new.floor()));
            return index;
        }
        let node = self.at(root);
        if new.start() < node.start() {
            node.set_child(BELOW, self.insert_under(node.child(BELOW), index, new, Some(node)));
        } else {
            new.set_floor(node.end());
            node.set_child(ABOVE, self.insert_under(node.child(ABOVE), index, new, successor));
        }
        self.balance(root, node)
    }

    /// Unlinks the node that starts at `start`, and returns the new root and that node.
    pub fn remove(self, root: u32, start: u64) -> (u32, u32) {
        self.remove_under(root, start, None)
    }

    fn remove_under(self, root: u32, start: u64, successor: Option<Node<'a>>) -> (u32, u32) {
        assert!(root != NO_RANGE, "only a mapping that was found is removed");
        let node = self.at(root);
        if start != node.start() {
            let (side, successor) = if start < node.start() { (BELOW, Some(node)) } else { (ABOVE, successor) };
            let (child, removed) = self.remove_under(node.child(side), start, successor);
            node.set_child(side, child);
            return (self.balance(root, node), removed);
        }
        if node.child(ABOVE) == NO_RANGE {
            successor.inspect(|successor| successor.set_floor(node.floor()));
            return (node.child(BELOW), root);
        }
        let (rest, first) = self.remove_first(node.child(ABOVE));
        let heir = self.at(first);
        heir.set_floor(node.floor());
        heir.set_child(BELOW, node.child(BELOW));
        heir.set_child(ABOVE, rest);
        (self.balance(first, heir), root)
    }

    fn remove_first(self, root: u32) -> (u32, u32) {
        let node = self.at(root);
        if node.child(BELOW) == NO_RANGE {
            return (node.child(ABOVE), root);
        }
        let (rest, first) = self.remove_first(node.child(BELOW));
        node.set_child(BELOW, rest);
        (self.balance(root, node), first)
    }

    /// Rewrites the node that starts at `start`. The mapping must overlap no other.
    pub fn update(self, root: u32, start: u64, mapping: &Mapping) {
        self.update_under(root, start, mapping, None);
    }

    fn update_under(self, root: u32, start: u64, mapping: &Mapping, successor: Option<Node<'a>>) {
        if root == NO_RANGE {
            successor.inspect(|successor| successor.set_floor(mapping.end));
            return;
        }
        let node = self.at(root);
        let (side, successor) = if start < node.start() { (BELOW, Some(node)) } else { (ABOVE, successor) };
        if start == node.start() {
            node.set_mapping(mapping);
        }
        self.update_under(node.child(side), start, mapping, successor);
        self.summarise(node);
    }

    /// Copies a tree that is not empty, node for node, into those that `allocate` gives for each mapping.
    pub fn copy(self, root: u32, allocate: &mut impl FnMut(&Mapping) -> u32) -> u32 {
        let original = self.at(root);
        let index = allocate(&original.mapping());
        let copy = self.at(index);
        copy.set_floor(original.floor());
        copy.set_word(HEIGHT, original.word(HEIGHT));
        copy.set_word(LARGEST_GAP, original.word(LARGEST_GAP));
        for side in [BELOW, ABOVE] {
            let child = original.child(side);
            copy.set_child(side, if child == NO_RANGE { NO_RANGE } else { self.copy(child, allocate) });
        }
        index
    }

    /// Gives each node of a tree to `visit`, which may link it in a list.
    pub fn dismantle(self, mut root: u32, visit: &mut impl FnMut(u32)) {
        while root != NO_RANGE {
            let (below, above) = (self.at(root).child(BELOW), self.at(root).child(ABOVE));
            visit(root);
            if below != NO_RANGE {
                self.dismantle(below, visit);
            }
            root = above;
        }
    }

    /// Derives a node's height and largest gap from its children's, and returns by how much it is higher above.
    #[inline(always)]
    fn summarise(self, node: Node<'a>) -> i32 {
        let (below, above) = (self.at(node.child(BELOW)), self.at(node.child(ABOVE)));
        let heights = (below.word(HEIGHT), above.word(HEIGHT));
        let gap = saturating_pages(node.start() - node.floor());
        node.set_word(HEIGHT, heights.0.max(heights.1) + 1);
        node.set_word(LARGEST_GAP, gap.max(below.word(LARGEST_GAP)).max(above.word(LARGEST_GAP)));
        heights.1 as i32 - heights.0 as i32
    }

    #[inline(always)]
    fn balance(self, root: u32, node: Node<'a>) -> u32 {
        match self.summarise(node) {
            -1..=1 => root,
            lean => self.lower(root, usize::from(lean > 0)),
        }
    }

    /// Restores the balance of a tree that is two levels higher on one side.
    fn lower(self, root: u32, side: usize) -> u32 {
        let (node, other) = (self.at(root), side ^ 1);
        let child = self.at(node.child(side));
        if self.at(child.child(other)).word(HEIGHT) > self.at(child.child(side)).word(HEIGHT) {
            node.set_child(side, self.rotate(node.child(side), other));
        }
        self.rotate(root, side)
    }

    /// Makes the child on one side the root.
    fn rotate(self, root: u32, side: usize) -> u32 {
        let (node, side) = (self.at(root), side & 1);
        let index = node.child(side);
        let child = self.at(index);
        node.set_child(side, child.child(side ^ 1));
        child.set_child(side ^ 1, root);
        self.summarise(node);
        self.summarise(child);
        index
    }

    /// Checks order, balance, floors and gaps, and returns the number of nodes.
    #[cfg(test)]
    pub fn verify(self, root: u32, floor: &mut u64) -> u32 {
        if root == NO_RANGE {
            return 0;
        }
        let node = self.at(root);
        let below = self.verify(node.child(BELOW), floor);
        assert!(node.floor() == *floor && *floor <= node.start() && node.start() < node.end());
        *floor = node.end();
        let above = self.verify(node.child(ABOVE), floor);
        let stored = (node.word(HEIGHT), node.word(LARGEST_GAP));
        assert!(self.summarise(node).abs() <= 1);
        assert_eq!(stored, (node.word(HEIGHT), node.word(LARGEST_GAP)));
        below + 1 + above
    }
}
