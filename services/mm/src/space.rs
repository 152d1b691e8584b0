//! One address space: its mappings and pages kept in step, its heap and its stack.

use crate::layout::{
    Bases, LOWEST_CHOSEN, PAGE, STACK_GUARD, USER_END, is_aligned, page_down, page_up, stack_ahead, user_end,
};
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::tree::Tree;
use core::ops::Range;
use tessera_api::errno::{EINVAL, ENOMEM};
use tessera_sdk::{Error, Result};

pub struct Space<P> {
    /// Dropped first: a backing must outlast its pages.
    pub pages: P,
    pub tree: Tree,
    pub bases: Bases,
    /// From the first break to the present one.
    pub heap: Range<u64>,
    stack_limit: u64,
}

impl<P: Pages> Space<P> {
    pub fn new(pages: P, tree: Tree, stack_limit: u64) -> Self {
        Self { pages, tree, bases: Bases::choose(stack_limit), heap: 0..0, stack_limit }
    }

    /// Heuristic overcommit: only a request that could never be met is refused.
    pub fn check_commit(&self, flags: Flags, length: u64) -> Result<()> {
        if flags.commits_memory() && length > self.tree.store().memory_bytes { Err(ENOMEM) } else { Ok(()) }
    }

    /// Maps over whatever is there.
    pub fn replace(&mut self, mapping: &Mapping) -> Result<()> {
        self.check_commit(mapping.flags, mapping.length())?;
        if self.tree.first_within(mapping.start, mapping.end).is_none() {
            self.tree.edit(1)?.place(mapping);
            return Ok(());
        }
        let mut edit = self.tree.edit(1 + self.tree.nodes_to_clear(mapping.start, mapping.end))?;
        edit.clear(mapping.start, mapping.end);
        edit.place(mapping);
        drop(edit);
        self.pages.unmap(mapping.start, mapping.length())
    }

    /// Unmaps whatever is between the bounds.
    pub fn clear(&mut self, start: u64, end: u64) -> Result<()> {
        let found = self.tree.edit(self.tree.nodes_to_clear(start, end))?.clear(start, end);
        if found { self.pages.unmap(start, end - start) } else { Ok(()) }
    }

    /// `munmap`.
    pub fn unmap(&mut self, address: u64, length: u64) -> Result<()> {
        match user_end(address, length) {
            Some(end) if is_aligned(address) && length != 0 => self.clear(address, page_up(end)),
            _ => Err(EINVAL),
        }
    }

    /// Whether a mapping could go between the bounds, clear of any stack's guard.
    pub fn has_room(&self, start: u64, end: u64) -> bool {
        self.tree.around(start).1.is_none_or(|next| end <= next.guarded_start())
    }

    /// `brk`, which shows a failure only by returning the old break.
    pub fn set_break(&mut self, address: u64) -> u64 {
        if (self.heap.start..=USER_END).contains(&address) && self.move_heap_end(page_up(address)).is_ok() {
            self.heap.end = address;
        }
        self.heap.end
    }

    fn move_heap_end(&mut self, end: u64) -> Result<()> {
        let old_end = page_up(self.heap.end);
        if end < old_end {
            self.tree.first_within(end, old_end).ok_or(ENOMEM)?;
            self.clear(end, old_end)?;
        } else if end > old_end {
            let growth = Mapping::anonymous(old_end, end, Flags::READ | Flags::WRITE);
            self.check_commit(growth.flags, growth.length())?;
            if !self.has_room(old_end, end + PAGE) {
                return Err(ENOMEM);
            }
            self.tree.edit(1)?.place(&growth);
        }
        Ok(())
    }

    /// Answers a fault at an address that no mapping held.
    pub fn grow_stack(&mut self, address: u64) -> Result<()> {
        let (below, above) = self.tree.around(address);
        let (stack, start) = (above.ok_or(Error::UNMAPPED)?, page_down(address));
        if stack.start <= address {
            return Ok(());
        }
        let is_too_near = |below: Mapping| {
            below.flags & (Flags::READ | Flags::GROWS_DOWN) == Flags::READ && start - below.end < STACK_GUARD
        };
        if !stack.flags.contains(Flags::GROWS_DOWN)
            || start < LOWEST_CHOSEN
            || stack.end - start > self.stack_limit
            || below.is_some_and(is_too_near)
            || self.check_commit(stack.flags, stack.start - start).is_err()
        {
            return Err(Error::UNMAPPED);
        }
        self.tree.edit(0)?.set_bounds(&stack, start, stack.end);
        Ok(())
    }

    /// Sets the limit, and takes back what was mapped ahead past it unless the program has been there.
    pub fn set_stack_limit(&mut self, bytes: u64) -> Result<()> {
        self.stack_limit = bytes;
        let lowest = self.bases.stack - stack_ahead(bytes);
        if let Some(stack) = self.tree.holding(self.bases.stack - 1)
            && stack.flags.contains(Flags::GROWS_DOWN)
            && stack.start < lowest
            && self.pages.census(stack.start, lowest - stack.start)?.lowest == lowest
        {
            self.clear(stack.start, lowest)?;
        }
        Ok(())
    }

    /// Makes an empty space a copy of this one.
    pub fn fork_into(&self, child: &mut Self) -> Result<()> {
        const NOT_INHERITED: Flags = Flags::DONT_FORK.union(Flags::WIPE_ON_FORK);
        (child.bases, child.heap, child.stack_limit) = (self.bases, self.heap.clone(), self.stack_limit);
        let mut next = 0;
        if child.tree.copy_from(&self.tree)?.intersects(NOT_INHERITED) {
            for mapping in self.tree.within(0, USER_END).filter(|mapping| mapping.flags.intersects(NOT_INHERITED)) {
                if mapping.flags.contains(Flags::DONT_FORK) {
                    child.tree.edit(0)?.remove(&mapping);
                }
                self.share(child, next, mapping.start)?;
                next = mapping.end;
            }
        }
        self.share(child, next, USER_END)
    }

    fn share(&self, child: &Self, start: u64, end: u64) -> Result<()> {
        if start < end { self.pages.share(&child.pages, start, end - start) } else { Ok(()) }
    }
}
