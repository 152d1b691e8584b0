//! The stacks on which a domain serves calls.
//!
//! Each CPU keeps one for each domain, so the usual call takes no lock, and the stack is warm in its cache. The rest are
//! in a pool that grows on demand. A thread holds one only while it is inside the domain.

use super::Domain;
use crate::cpu::Cpu;
use crate::memory::window;
use alloc::boxed::Box;
use core::cell::Cell;
use tessera_abi::call::stack_tag;
use tessera_abi::layout::{INBOX_OFFSET, STACK_SIZE, STACK_SLOT, STACKS};
use tessera_abi::paging::Access;
use tessera_abi::rpc::Inbox;
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_heap::fallible::try_box;

/// Where in the slot the pages that the core maps too begin.
const SHARED_OFFSET: usize = INBOX_OFFSET / PAGE_SIZE * PAGE_SIZE;

pub(crate) struct Stack {
    /// The core's address for the inbox.
    pub inbox: *mut Inbox,
    /// The domain's address for it, which is also where the stack starts.
    pub top: usize,
    next: Cell<Option<&'static Stack>>,
}

// SAFETY: a stack belongs to one thread, one CPU or the locked pool at a time.
unsafe impl Sync for Stack {}

impl Stack {
    /// A stack for code that uses none.
    pub(super) const fn none() -> Self {
        Self { inbox: core::ptr::null_mut(), top: 0, next: Cell::new(None) }
    }

    /// Whether a tag comes from an address in this stack's slot.
    pub(crate) fn has_tag(&self, tag: u32) -> bool {
        let slot = self.top - INBOX_OFFSET;
        (stack_tag(slot)..=stack_tag(slot + STACK_SLOT - 1)).contains(&tag)
    }
}

#[derive(Default)]
pub(super) struct Pool {
    free: Option<&'static Stack>,
    slots_used: usize,
    /// The core's addresses for the next slot, and how much of that slot an attempt that failed has mapped.
    partial: Option<(usize, usize)>,
}

impl Pool {
    pub(super) const fn new() -> Self {
        Self { free: None, slots_used: 0, partial: None }
    }
}

impl Domain {
    /// Interrupts are masked.
    #[inline(always)]
    pub(crate) fn take_stack(&self, cpu: &Cpu) -> Result<&'static Stack> {
        if self.is_dead() {
            return Err(Error::DEAD);
        }
        self.ready_stack(cpu).take().map_or_else(|| self.take_pooled_stack(), Ok)
    }

    /// Interrupts are masked.
    #[inline(always)]
    pub(crate) fn return_stack(&self, cpu: &Cpu, stack: &'static Stack) {
        if let Some(other) = self.ready_stack(cpu).replace(Some(stack)) {
            self.pool_stack(other);
        }
    }

    #[inline(always)]
    fn ready_stack<'a>(&self, cpu: &'a Cpu) -> &'a Cell<Option<&'static Stack>> {
        // SAFETY: `Domain::new` checks the index.
        unsafe { cpu.stacks.get_unchecked(self.index) }
    }

    #[cold]
    fn pool_stack(&self, stack: &'static Stack) {
        let mut pool = self.stacks.lock();
        stack.next.set(pool.free.replace(stack));
    }

    #[cold]
    fn take_pooled_stack(&self) -> Result<&'static Stack> {
        let mut pool = self.stacks.lock();
        match pool.free {
            Some(stack) => {
                pool.free = stack.next.take();
                Ok(stack)
            }
            None => self.make_stack(&mut pool),
        }
    }

    /// Makes a stack for each CPU while memory is plentiful, so that the calls that free memory can always be made.
    pub(super) fn reserve_stacks(&self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| {
            let stack = self.make_stack(&mut self.stacks.lock());
            stack.map(|stack| self.pool_stack(stack))
        })
    }

    fn make_stack(&self, pool: &mut Pool) -> Result<&'static Stack> {
        let slot = self.base + STACKS.start + pool.slots_used * STACK_SLOT;
        if pool.slots_used == STACKS.len() / STACK_SLOT {
            return Err(Error::NO_MEMORY);
        }
        let (shared, mapped_from) = match &mut pool.partial {
            Some(partial) => partial,
            none => {
                let shared = window::reserve_shared(STACK_SLOT - SHARED_OFFSET)?;
                window::populate(shared..shared + STACK_SLOT - SHARED_OFFSET)?;
                none.insert((shared, STACK_SLOT))
            }
        };
        // The kernel image runs its services on the thread's kernel stack, and needs only the inbox.
        while !self.is_kernel() && *mapped_from > STACK_SLOT - STACK_SIZE {
            let offset = *mapped_from - PAGE_SIZE;
            match offset.checked_sub(SHARED_OFFSET) {
                Some(within) => self.alias(slot + offset, *shared + within, Access::READ | Access::WRITE)?,
                None => self.map_new(slot + offset, Access::READ | Access::WRITE, |_| {})?,
            }
            *mapped_from = offset;
        }
        let inbox = *shared + INBOX_OFFSET - SHARED_OFFSET;
        let top = if self.is_kernel() { inbox } else { slot + INBOX_OFFSET };
        let stack = try_box(Stack { inbox: inbox as *mut Inbox, top, next: Cell::new(None) })?;
        pool.slots_used += 1;
        pool.partial = None;
        Ok(Box::leak(stack))
    }
}
