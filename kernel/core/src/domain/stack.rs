//! The stacks on which a domain serves calls, each with the record of the call that has it.
//!
//! Each CPU keeps one for each endpoint, so the usual call takes no lock, and the stack is warm in its cache. The rest
//! are in a [pool](super::pool). A thread holds one only while it is inside the domain.

use super::{Domain, placement, status};
use crate::cpu::{self, Cpu};
use crate::lease::Place;
use crate::wait::{self, Key};
use crate::{clock, thread};
use alloc::boxed::Box;
use core::cell::Cell;
use core::mem::MaybeUninit;
use tessera_abi::boot::MAX_SERVICES;
use tessera_abi::call::{Rights, stack_tag};
use tessera_abi::layout::{INBOX_OFFSET, STACK_SLOT};
use tessera_abi::rpc::{Inbox, MAX_ENDPOINTS, MAX_LEASES};
use tessera_abi::{Error, Reply, Result};
use tessera_hal::trap::Position;
use tessera_heap::fallible::try_box;

const STACK_POLL: u64 = 1_000_000;
/// A tick, as a stack's `spent` counts it.
const ONE_TICK: u32 = 1 << u8::BITS;

/// Whose time a stack's is: an endpoint's, or that of a service's own thread.
#[derive(Clone, Copy)]
pub(crate) struct Account(pub u8);

impl Account {
    pub(crate) const NONE: Self = Self(u8::MAX);

    pub(super) fn own(service: u8) -> Self {
        Self(MAX_ENDPOINTS as u8 + service)
    }

    pub(super) fn endpoint(self) -> Option<u8> {
        (usize::from(self.0) < MAX_ENDPOINTS).then_some(self.0)
    }

    pub(super) fn service(self) -> Option<u8> {
        let own = || Some(self.0 - MAX_ENDPOINTS as u8).filter(|&service| usize::from(service) < MAX_SERVICES);
        self.endpoint().map_or_else(own, |endpoint| Some(placement::manifest().endpoints[usize::from(endpoint)]))
    }

    /// The account for a thread of the same service.
    pub(super) fn of_service(self) -> Self {
        self.service().map_or(Self::NONE, Self::own)
    }
}

pub(crate) struct Stack {
    pub domain: &'static Domain,
    /// The core's address for the inbox.
    pub inbox: *mut Inbox,
    /// The domain's address for it, which is also where the stack starts.
    pub top: usize,
    /// During a call: the caller's stack, unless the caller is the kernel image. In the pool: the next one.
    pub outer: Cell<Option<&'static Stack>>,
    /// The call's [`Account`], and above that the ticks since it began or last slept: one store starts both.
    spent: Cell<u32>,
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
        let (inbox, spent) = (inbox as *mut Inbox, Cell::new(Account::NONE.0.into()));
        Ok(Box::leak(try_box(Self { domain, inbox, top, outer, spent, lease_count, leases })?))
    }

    /// A stack of the domain behind an endpoint, once that is alive. Interrupts are masked.
    #[inline(always)]
    pub(crate) fn take(cpu: &Cpu, endpoint: u8) -> Result<&'static Self> {
        Ok(match Self::ready(cpu, endpoint) {
            Some(stack) if !stack.domain.is_dead() => stack,
            stack => Self::take_slowly(endpoint, stack)?,
        })
    }

    #[inline(always)]
    fn ready(cpu: &Cpu, endpoint: u8) -> Option<&'static Self> {
        cpu.stacks.get(usize::from(endpoint))?.take()
    }

    /// If no stack can be made, a thread that is in no call waits for one, which those who do not sleep soon return.
    /// One that is in a call must not, since all might be waiting for each other.
    #[cold]
    fn take_slowly(endpoint: u8, dead: Option<&'static Self>) -> Result<&'static Self> {
        dead.into_iter().for_each(Self::return_to_pool);
        let domain = super::serving(endpoint).ok_or(Error::DEAD)?;
        loop {
            domain.await_life()?;
            let is_nested = thread::current().serving.get().is_some();
            match Self::ready(cpu::current(), endpoint).map_or_else(|| domain.take_pooled_stack(is_nested), Ok) {
                Err(Error::DEAD) => {}
                Err(_) if !is_nested => {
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

    /// Returns the stacks that this CPU keeps for dead domains. Interrupts are masked.
    #[cold]
    pub(crate) fn give_up_dead(cpu: &Cpu) {
        let dead = cpu.stacks.iter().filter(|ready| ready.get().is_some_and(|stack| stack.domain.is_dead()));
        dead.filter_map(Cell::take).for_each(Self::return_to_pool);
    }

    /// Starts to count the time of a call.
    #[inline(always)]
    pub(crate) fn open_account(&self, account: Account) {
        self.spent.set(account.0.into());
    }

    pub(super) fn account(&self) -> Account {
        Account(self.spent.get() as u8)
    }

    /// Charges a tick to the running thread's innermost call, which has this stack.
    pub(crate) fn count_tick(&self) {
        self.spent.update(|spent| spent.checked_add(ONE_TICK).unwrap_or(spent));
        self.account().service().inspect(|&service| status::count_tick(service));
    }

    /// Ends the domain if that call has spent its budget.
    #[inline]
    pub(crate) fn check_budget(&self, position: Position) {
        if self.spent.get() / ONE_TICK > self.domain.budget {
            let budget = u64::from(self.domain.budget) * thread::TICK / 1_000_000;
            let cause = format_args!("it hung: a thread spent its `cpu-budget` of {budget}ms without a pause");
            self.domain.crash(cause, Some(position));
        }
    }

    /// Gives each of the running thread's calls its whole budget again.
    pub(crate) fn renew_budgets() {
        thread::current().stacks().for_each(|stack| stack.open_account(stack.account()));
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
        // SAFETY: the inbox is mapped while a call has the stack. The domain can write it, so what is read there is only a hint.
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
