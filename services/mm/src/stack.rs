//! Stacks. A program's first is mapped ahead of use, and cut back to what it has used as soon as that could show.

use crate::layout::{LEAST_STACK, LOWEST_CHOSEN, PAGE, STACK_GUARD, page_down, stack_ahead};
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::space::Space;
use tessera_api::errno::ENOEXEC;
use tessera_sdk::{Error, Result};

impl<P: Pages> Space<P> {
    /// Maps the first stack, and returns where its contents are to end.
    pub fn map_stack(&mut self, is_executable: bool) -> Result<u64> {
        let (mut flags, top) = (Flags::READ | Flags::WRITE | Flags::GROWS_DOWN, self.traits.bases.stack);
        flags.set(Flags::EXECUTE, is_executable);
        let stack = Mapping::anonymous(top - stack_ahead(self.traits.stack_limit), top, flags);
        if self.tree.first_within(stack.start, stack.end).is_some() {
            return Err(ENOEXEC);
        }
        self.tree.edit(1)?.insert(&stack);
        self.traits.reserve = stack.start..top - LEAST_STACK;
        Ok(top - self.traits.bases.stack_gap)
    }

    /// Takes back what was mapped ahead and never touched. From then on the stack grows by calls to the pager.
    pub fn settle_stack(&mut self) -> Result<()> {
        let reserve = core::mem::take(&mut self.traits.reserve);
        let is_first = |stack: &Mapping| stack.start == reserve.start && stack.flags.contains(Flags::GROWS_DOWN);
        let Some(stack) = self.tree.first_within(reserve.start, reserve.end).filter(is_first) else { return Ok(()) };
        // The edit keeps other threads from touching a page between the count and the cut.
        let mut edit = self.tree.edit(0)?;
        let lowest = self.pages.census(stack.start, reserve.end.min(stack.end) - stack.start)?.lowest;
        edit.set_bounds(&stack, lowest.min(stack.end - PAGE), stack.end);
        Ok(())
    }

    pub fn set_stack_limit(&mut self, bytes: u64) -> Result<()> {
        self.traits.stack_limit = bytes;
        if self.traits.bases.stack - self.traits.reserve.start > bytes { self.settle_stack() } else { Ok(()) }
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
            || stack.end - start > self.traits.stack_limit
            || below.is_some_and(is_too_near)
            || self.admit(stack.flags, stack.start - start).is_err()
            || self.settings().check_commit(stack.start - start).is_err()
        {
            return Err(Error::UNMAPPED);
        }
        self.tree.edit(0)?.set_bounds(&stack, start, stack.end);
        if stack.start == self.traits.reserve.start {
            self.traits.reserve = 0..0;
        }
        self.note_peak();
        Ok(())
    }
}
