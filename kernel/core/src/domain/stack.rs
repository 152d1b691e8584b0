//! The stacks on which a domain serves calls, each with the record of the call that has it.
//!
//! Each CPU keeps one for each endpoint, so the usual call takes no lock, and the stack is warm in its cache. The rest
//! are in a pool that grows on demand. A thread holds one only while it is inside the domain.

use super::Domain;
use crate::cpu::{self, Cpu};
use crate::lease::Place;
use crate::memory::{self, window};
use crate::wait::{self, Key};
use crate::{clock, thread};
use alloc::boxed::Box;
use core::cell::Cell;
use core::mem::MaybeUninit;
use tessera_abi::call::{Rights, stack_tag};
use tessera_abi::layout::{INBOX_OFFSET, STACK_SIZE, STACK_SLOT, STACKS};
use tessera_abi::paging::Access;
use tessera_abi::rpc::{Inbox, MAX_ENDPOINTS, MAX_LEASES};
use tessera_abi::{Error, PAGE_SIZE, Reply, Result};
use tessera_heap::fallible::try_box;

/// Where in the slot the pages that the core maps too begin.
const SHARED_OFFSET: usize = INBOX_OFFSET / PAGE_SIZE * PAGE_SIZE;

const SLOTS: usize = (STACKS.end - STACKS.start) / STACK_SLOT;
/// The most threads that may sleep in one domain for as long as others please. The other slots keep it working.
const MAX_SLEEPERS: usize = SLOTS * 2 / 3;
/// Stacks for nested calls, which a domain has besides one for each endpoint on each CPU and one for each sleeper.
const SPARE: usize = 2;
const STACK_POLL: u64 = 1_000_000;

pub(crate) struct Stack {
    pub domain: &'static Domain,
    /// The core's address for the inbox.
    pub inbox: *mut Inbox,
    /// The domain's address for it, which is also where the stack starts.
    pub top: usize,
    /// During a call: the caller's stack, unless the caller is the kernel image. In the pool: the next one.
    pub outer: Cell<Option<&'static Stack>>,
    /// How many of the leases the call has. It is zero between calls.
    pub lease_count: Cell<usize>,
    pub leases: [Cell<MaybeUninit<Place>>; MAX_LEASES],
}

// SAFETY: a stack belongs to one thread, one CPU or the locked pool at a time.
unsafe impl Sync for Stack {}

impl Stack {
    pub(super) fn new(domain: &'static Domain, inbox: usize, top: usize) -> Result<&'static Self> {
        let (outer, lease_count, leases) =
            (Cell::new(None), Cell::new(0), [const { Cell::new(MaybeUninit::uninit()) }; _]);
        Ok(Box::leak(try_box(Self { domain, inbox: inbox as *mut Inbox, top, outer, lease_count, leases })?))
    }

    /// A stack of the domain behind an endpoint. Interrupts are masked.
    #[inline(always)]
    pub(crate) fn take(cpu: &Cpu, endpoint: u8) -> Result<&'static Self> {
        Self::ready(cpu, endpoint).map_or_else(|| Self::take_slowly(endpoint), Ok)
    }

    #[inline(always)]
    fn ready(cpu: &Cpu, endpoint: u8) -> Option<&'static Self> {
        cpu.stacks.get(usize::from(endpoint))?.take()
    }

    /// If no stack can be made, a thread that is in no call waits for one, which those who do not sleep soon return.
    /// One that is in a call must not, since all might be waiting for each other.
    #[cold]
    fn take_slowly(endpoint: u8) -> Result<&'static Self> {
        let domain = super::serving(endpoint).ok_or(Error::DEAD)?;
        loop {
            match Self::ready(cpu::current(), endpoint).map_or_else(|| domain.take_pooled_stack(), Ok) {
                Err(_) if thread::current().serving.get().is_none() => {
                    // The wait can only time out. A stack that returns to a CPU wakes no one, to keep that cheap.
                    let _ = wait::wait(Key::of(domain), wait::ANY, || Ok(true), clock::now() + STACK_POLL, false);
                }
                outcome => return outcome,
            }
        }
    }

    /// Ends a call that `take` began. The reply passes through, so that the usual way has no register to save.
    #[inline(always)]
    pub(crate) fn finish(&'static self, cpu: &Cpu, endpoint: u8, reply: Reply) -> Reply {
        let ready = &cpu.stacks[usize::from(endpoint) % MAX_ENDPOINTS];
        if self.has_wake() || ready.get().is_some() {
            return self.finish_slowly(ready, reply);
        }
        ready.set(Some(self));
        reply
    }

    #[cold]
    #[inline(never)]
    fn finish_slowly(&'static self, ready: &Cell<Option<&'static Self>>, reply: Reply) -> Reply {
        self.deliver_wake();
        if let Some(other) = ready.replace(Some(self)) {
            other.return_to_pool();
        }
        reply
    }

    pub(crate) fn return_to_pool(&'static self) {
        let mut pool = self.domain.stacks.lock();
        self.outer.set(pool.free.replace(self));
    }

    #[inline(always)]
    pub(crate) fn lease(&self, number: usize) -> Option<Place> {
        let place = self.leases.get(number).filter(|_| number < self.lease_count.get())?;
        // SAFETY: that many were written for this call.
        Some(unsafe { place.get().assume_init() })
    }

    pub(crate) fn caller(&self) -> &'static Domain {
        self.outer.get().map_or_else(super::kernel, |outer| outer.domain)
    }

    /// Whether the domain has left a wake-up in the inbox.
    #[inline(always)]
    pub(crate) fn has_wake(&self) -> bool {
        // SAFETY: the inbox is mapped for good. The domain can write it, so what is read there is only a hint.
        unsafe { (&raw const (*self.inbox).wake_token).read_volatile() != 0 }
    }

    /// Delivers that wake-up, if there is one.
    #[inline(never)]
    pub(crate) fn deliver_wake(&self) {
        // SAFETY: as above; each field is read once, and checked.
        let (handle, offset) = unsafe {
            ((&raw mut (*self.inbox).wake_token).replace(0), (&raw const (*self.inbox).wake_offset).read_volatile())
        };
        if handle != 0
            && let Ok(token) = self.domain.capabilities.token(handle, Rights::WRITE)
        {
            token.wake(offset);
        }
    }

    /// Whether a tag comes from an address in this stack's slot.
    pub(crate) fn has_tag(&self, tag: u32) -> bool {
        let slot = self.top - INBOX_OFFSET;
        (stack_tag(slot)..=stack_tag(slot + STACK_SLOT - 1)).contains(&tag)
    }
}

pub(super) struct Pool {
    free: Option<&'static Stack>,
    slots_used: usize,
    /// How many stacks there must be: so that the calls that free memory, or wake sleepers, can always be made.
    needed: usize,
    sleepers: usize,
    /// The core's addresses for the next slot, and how much of that slot an attempt that failed has mapped.
    partial: Option<(usize, usize)>,
}

impl Pool {
    pub(super) const fn new() -> Self {
        Self { free: None, slots_used: 0, needed: SPARE, sleepers: 0, partial: None }
    }
}

impl Domain {
    pub(crate) fn take_pooled_stack(&'static self) -> Result<&'static Stack> {
        let mut pool = self.stacks.lock();
        match pool.free {
            Some(stack) => {
                pool.free = stack.outer.take();
                Ok(stack)
            }
            None => self.make_stack(&mut pool),
        }
    }

    /// Makes sure of one more stack, for good.
    pub(super) fn reserve_stack(&'static self) -> Result<()> {
        self.reserve_in(&mut self.stacks.lock())
    }

    fn reserve_in(&'static self, pool: &mut Pool) -> Result<()> {
        while pool.slots_used <= pool.needed {
            let stack = self.make_stack(pool)?;
            stack.outer.set(pool.free.replace(stack));
        }
        pool.needed += 1;
        Ok(())
    }

    /// Lets the running thread sleep for any length of time on the stack that it holds, if another can take its place.
    pub(crate) fn with_sleeper(&'static self, sleep: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.is_kernel() {
            return sleep();
        }
        {
            let mut pool = self.stacks.lock();
            if pool.sleepers == MAX_SLEEPERS || pool.slots_used <= pool.needed && !memory::has_spare_frames() {
                return Err(Error::NO_MEMORY);
            }
            self.reserve_in(&mut pool)?;
            pool.sleepers += 1;
        }
        let outcome = sleep();
        let mut pool = self.stacks.lock();
        (pool.sleepers, pool.needed) = (pool.sleepers - 1, pool.needed - 1);
        outcome
    }

    fn make_stack(&'static self, pool: &mut Pool) -> Result<&'static Stack> {
        let slot = self.base + STACKS.start + pool.slots_used * STACK_SLOT;
        if pool.slots_used == SLOTS {
            return Err(Error::NO_MEMORY);
        }
        let (shared, mapped_from) = match &mut pool.partial {
            Some(partial) => partial,
            none => none.insert((window::reserve_inbox(STACK_SLOT - SHARED_OFFSET)?, STACK_SLOT)),
        };
        if window::frame_at(*shared).is_none() {
            window::populate(*shared..*shared + STACK_SLOT - SHARED_OFFSET)?;
        }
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
        let stack = Stack::new(self, inbox, top)?;
        pool.slots_used += 1;
        pool.partial = None;
        Ok(stack)
    }
}
