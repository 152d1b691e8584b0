//! A domain's pool of stacks, which grows on demand and shrinks when stacks go unused.
//!
//! It always has a stack for each endpoint on each CPU, one for each thread that sleeps in the domain, and a few more.
//! So when memory has run out, the calls that free some or wake a sleeper can still be made.

use super::{Account, Domain, Stack, keeper};
use crate::memory::{self, window};
use crate::rpc;
use crate::thread::{self, Thread};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use tessera_abi::layout::{INBOX_OFFSET, STACK_SIZE, STACK_SLOT, STACKS};
use tessera_abi::paging::Access;
use tessera_abi::rpc::THREAD;
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_heap::fallible::try_box;

/// Where in the slot the pages that the core maps too begin.
const SHARED_OFFSET: usize = INBOX_OFFSET / PAGE_SIZE * PAGE_SIZE;

const SLOTS: usize = (STACKS.end - STACKS.start) / STACK_SLOT;
/// The most threads that may sleep in one domain for as long as others please. The other slots keep it working.
const MAX_SLEEPERS: usize = SLOTS * 9 / 10;
/// Stacks for nested calls.
const SPARE: usize = 2;
/// What a thread of a domain's own counts against its memory limit: its stack there, and its kernel stack.
const THREAD_COST: usize = 64 * 1024;

/// Stacks that no call has, linked through their `outer`.
struct List {
    first: Option<&'static Stack>,
    length: usize,
}

impl List {
    const EMPTY: Self = Self { first: None, length: 0 };

    fn push(&mut self, stack: &'static Stack) {
        stack.outer.set(self.first.replace(stack));
        self.length += 1;
    }

    fn pop(&mut self) -> Option<&'static Stack> {
        let stack = self.first?;
        (self.first, self.length) = (stack.outer.take(), self.length - 1);
        Some(stack)
    }
}

pub(super) struct Pool {
    free: List,
    /// Records that have their addresses, and no memory.
    hollow: List,
    slots_used: usize,
    /// How many stacks have memory.
    total: usize,
    /// How many there must be besides the sleepers'.
    reserved: usize,
    sleepers: usize,
    /// The fewest that have been free since the last trim.
    unused: usize,
    /// Whether the keeper will look for a surplus.
    is_watched: bool,
}

impl Pool {
    pub(super) const fn new() -> Self {
        let (free, hollow) = (List::EMPTY, List::EMPTY);
        Self { free, hollow, slots_used: 0, total: 0, reserved: SPARE, sleepers: 0, unused: 0, is_watched: false }
    }

    /// How many stacks and how many sleepers there are.
    pub(super) fn counts(&self) -> (usize, usize) {
        (self.total, self.sleepers)
    }

    fn surplus(&self) -> usize {
        self.total.saturating_sub(self.reserved + self.sleepers)
    }

    fn note_surplus(&mut self) {
        if self.surplus() > 0 && !core::mem::replace(&mut self.is_watched, true) {
            keeper::summon();
        }
    }
}

impl Stack {
    /// The core's addresses for the pages that hold the inbox.
    fn shared_pages(&self) -> Range<usize> {
        let start = self.inbox as usize - (INBOX_OFFSET - SHARED_OFFSET);
        start..start + STACK_SLOT - SHARED_OFFSET
    }

    /// The domain's addresses. The kernel image runs its services on the thread's kernel stack, and needs none.
    fn pages(&self) -> Range<usize> {
        let end = self.top - INBOX_OFFSET + STACK_SLOT;
        if self.domain.is_kernel() { 0..0 } else { end - STACK_SIZE..end }
    }

    fn fill(&self) -> Result<()> {
        let (shared, pages) = (self.shared_pages(), self.pages());
        window::populate(shared.clone())?;
        pages.clone().step_by(PAGE_SIZE).try_for_each(|page| match shared.len().checked_sub(pages.end - page) {
            Some(offset) => self.domain.alias(page, shared.start + offset, Access::READ | Access::WRITE),
            None => self.domain.map_new(page, Access::READ | Access::WRITE, |_| {}),
        })
    }

    /// # Safety
    /// No call may have the stack, or take it before it is filled again.
    unsafe fn empty(&self) {
        // SAFETY: the caller's promise. The domain's view goes before the frames that it borrows.
        unsafe {
            self.domain.release(self.pages());
            window::release(self.shared_pages());
        }
    }

    pub(crate) fn return_to_pool(&'static self) {
        self.domain.stacks.lock().free.push(self);
    }
}

impl Domain {
    /// A free stack or a new one. Only an urgent one may take from the last frames.
    pub(super) fn take_pooled_stack(&'static self, is_urgent: bool) -> Result<&'static Stack> {
        let mut pool = self.stacks.lock();
        // Under the lock, so that once a dead domain has had all its stacks back it keeps them.
        if self.is_dead() {
            return Err(Error::DEAD);
        }
        self.take_from(&mut pool, is_urgent)
    }

    /// The stack on which it is to start, even if it is dead.
    pub(super) fn take_first_stack(&'static self) -> Result<&'static Stack> {
        self.take_from(&mut self.stacks.lock(), true)
    }

    fn take_from(&'static self, pool: &mut Pool, is_urgent: bool) -> Result<&'static Stack> {
        let stack = match pool.free.pop() {
            Some(stack) => stack,
            None if is_urgent || memory::has_spare_frames() => self.make_stack(pool)?,
            None => return Err(Error::NO_MEMORY),
        };
        pool.unused = pool.unused.min(pool.free.length);
        pool.note_surplus();
        Ok(stack)
    }

    fn make_stack(&'static self, pool: &mut Pool) -> Result<&'static Stack> {
        let stack = match pool.hollow.pop() {
            Some(stack) => stack,
            None if pool.slots_used == SLOTS => return Err(Error::NO_MEMORY),
            None => {
                let inbox = window::reserve_inbox(STACK_SLOT - SHARED_OFFSET)? + INBOX_OFFSET - SHARED_OFFSET;
                let top = self.base + STACKS.start + pool.slots_used * STACK_SLOT + INBOX_OFFSET;
                Stack::new(self, inbox, if self.is_kernel() { inbox } else { top }).inspect(|_| pool.slots_used += 1)?
            }
        };
        if let Err(error) = stack.fill() {
            // SAFETY: no one else knows of the stack.
            unsafe { stack.empty() };
            pool.hollow.push(stack);
            return Err(error);
        }
        pool.total += 1;
        Ok(stack)
    }

    /// Makes sure of one more stack than there must be now.
    fn make_room(&'static self, pool: &mut Pool) -> Result<()> {
        while pool.surplus() == 0 {
            let stack = self.make_stack(pool)?;
            pool.free.push(stack);
        }
        Ok(())
    }

    /// Makes sure of one more stack, for good.
    pub(super) fn reserve_stack(&'static self) -> Result<()> {
        let mut pool = self.stacks.lock();
        self.make_room(&mut pool).map(|()| pool.reserved += 1)
    }

    /// Lets a thread keep a stack for any length of time, if another can take its place.
    fn add_sleeper(&'static self, is_urgent: bool) -> Result<Sleeper> {
        let mut pool = self.stacks.lock();
        if pool.sleepers == MAX_SLEEPERS || pool.surplus() == 0 && !is_urgent && !memory::has_spare_frames() {
            return Err(Error::NO_MEMORY);
        }
        self.make_room(&mut pool)?;
        pool.sleepers += 1;
        Ok(Sleeper(self))
    }

    /// Lets the running thread sleep for any length of time on the stacks that it holds, and charges it for them.
    pub(crate) fn with_sleeper<T>(sleep: impl FnOnce() -> Result<T>) -> Result<T> {
        fn hold<T>(stack: Option<&'static Stack>, is_urgent: bool, sleep: impl FnOnce() -> Result<T>) -> Result<T> {
            let Some(stack) = stack.filter(|stack| stack.account().endpoint().is_some()) else { return sleep() };
            let (_sleeper, held) = (stack.domain.add_sleeper(is_urgent)?, &thread::current().sleeping_stacks);
            held.fetch_add(1, Relaxed);
            let outcome = hold(stack.outer.get(), is_urgent, sleep);
            held.fetch_sub(1, Relaxed);
            outcome
        }
        // Services' own threads are few, and programs depend on them.
        let is_urgent = thread::current().stacks().last().is_some_and(|stack| stack.account().endpoint().is_none());
        hold(thread::current().serving.get(), is_urgent, sleep)
    }

    /// Starts a thread of the domain's own, which keeps its stack until its work ends or the domain dies.
    pub(crate) fn spawn(&'static self, argument: u64) -> Result<()> {
        let account = thread::current().serving.get().map_or(Account::NONE, |stack| stack.account().of_service());
        let (thread, sleeper) = (Thread::new()?, self.add_sleeper(true)?);
        self.charge(THREAD_COST)?;
        let stack = self.take_pooled_stack(true).inspect_err(|_| self.refund(THREAD_COST))?;
        let finish = move || {
            self.refund(THREAD_COST);
            stack.return_to_pool();
        };
        let work = try_box(move || {
            // If the domain has died, so has whatever the thread was for.
            let _ = rpc::control(stack, account, THREAD, argument);
            drop(sleeper);
            finish();
        });
        work.inspect_err(|_| finish()).map(|work| Thread::start(&thread, work))
    }

    /// Whether no call and no CPU has one of its stacks.
    pub(super) fn has_all_stacks(&self) -> bool {
        let pool = self.stacks.lock();
        pool.free.length == pool.total
    }

    pub(super) fn has_surplus_stacks(&self) -> bool {
        let mut pool = self.stacks.lock();
        pool.is_watched = pool.surplus() > 0;
        pool.is_watched
    }

    /// Frees the stacks that it can do without, and that have not been needed since the last time.
    pub(super) fn trim_stacks(&self) {
        loop {
            let mut pool = self.stacks.lock();
            let Some(stack) = (pool.unused.min(pool.surplus()) > 0).then(|| pool.free.pop()).flatten() else {
                pool.unused = pool.free.length;
                return;
            };
            (pool.unused, pool.total) = (pool.unused - 1, pool.total - 1);
            drop(pool);
            // SAFETY: the stack is in no list, and no call has it.
            unsafe { stack.empty() };
            self.stacks.lock().hollow.push(stack);
        }
    }
}

/// A place among a domain's sleepers, until it is dropped.
struct Sleeper(&'static Domain);

impl Drop for Sleeper {
    fn drop(&mut self) {
        let mut pool = self.0.stacks.lock();
        pool.sleepers -= 1;
        pool.note_surplus();
    }
}
