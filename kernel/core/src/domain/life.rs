//! A domain's death and its return.
//!
//! Death closes the gate. Once the last thread has left, the [keeper](super::keeper) reclaims what the domain held, and
//! starts it again when the supervisor has said that it should. So no thread ever sees two lives of one domain in one
//! call, and a call need not count the threads that are inside.

use super::{Domain, Stack, placement, self_test};
use crate::thread::{self, Policy, Thread};
use crate::wait::{self, Key};
use crate::{clock, report};
use core::fmt;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use log::Level;
use tessera_abi::call::FOREVER;
use tessera_abi::status::Phase;
use tessera_abi::{Error, Result};
use tessera_hal::trap::Position;
use tessera_heap::fallible::try_box;

/// A call waits for a restart that is due within this many nanoseconds.
const SOON: u64 = 1_000_000_000;
/// It gives up this long after the death, since it may hold a lock that the restart needs.
const PATIENCE: u64 = 20_000_000_000;

/// A bit for each domain whose death the supervisor has yet to hear of.
static UNTOLD: AtomicU32 = AtomicU32::new(0);
static HAS_SUPERVISOR: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Life {
    pub phase: Phase,
    pub died_at: u64,
    /// When it is to start again, once the supervisor has decided.
    pub due: Option<u64>,
    pub restarts: u32,
}

impl Life {
    pub(super) const fn new() -> Self {
        Self { phase: Phase::Running, died_at: 0, due: None, restarts: 0 }
    }
}

/// Sleeps until a domain has died, and returns its index.
pub(crate) fn next_death() -> Result<u64> {
    HAS_SUPERVISOR.store(true, SeqCst);
    loop {
        if let Ok(untold) = UNTOLD.fetch_update(SeqCst, SeqCst, |untold| Some(untold & untold.checked_sub(1)?)) {
            return Ok(untold.trailing_zeros().into());
        }
        Stack::renew_budgets();
        // Whatever ends the wait, the word decides.
        let _ = wait::wait(Key::of(&UNTOLD), wait::ANY, || Ok(UNTOLD.load(SeqCst) == 0), FOREVER, false);
    }
}

impl Domain {
    pub(super) fn life(&self) -> Life {
        *self.life.lock()
    }

    /// No word of a domain is at address zero.
    fn life_key(&self) -> Key {
        Key::at(self.wait_owner(), 0)
    }

    fn change_life<T>(&self, change: impl FnOnce(&mut Life) -> T) -> T {
        let outcome = change(&mut self.life.lock());
        wait::wake(self.life_key(), wait::ANY, usize::MAX);
        super::keeper::summon();
        outcome
    }

    fn set_gate(&self, is_open: bool) {
        self.gate.closed.store(!is_open, SeqCst);
    }

    /// Ends the domain for something that the running thread did in it.
    pub(crate) fn crash(&self, cause: fmt::Arguments<'_>, position: Option<Position>) {
        // Another thread may have been first.
        let _ = self.end(Level::Error, cause, position);
    }

    /// Ends the domain after a panic, which a refusal of memory may have caused.
    pub(crate) fn abort(&self, position: Position) {
        let limit = Some(self.memory.lock()).filter(|memory| memory.was_refused).map(|memory| memory.limit >> 10);
        match limit {
            Some(limit) => self.crash(format_args!("it panicked at its `memory` limit of {limit}K"), Some(position)),
            None => self.crash(format_args!("it panicked"), Some(position)),
        }
    }

    /// Ends the domain, unless it is dead. Each thread in it returns to its caller with `DEAD`: at once if it sleeps
    /// there, and at its next trap if it runs there. One that has gone on into another domain has its waits there
    /// interrupted, and does so when it comes back.
    pub(crate) fn end(&self, level: Level, cause: fmt::Arguments<'_>, position: Option<Position>) -> Result<()> {
        if self.is_kernel() {
            return Err(Error::DENIED);
        } else if self.name == self_test::NAME {
            self.set_gate(false);
            return Ok(());
        }
        {
            let mut life = self.life.lock();
            if self.is_dead() {
                return Err(Error::DEAD);
            }
            self.set_gate(false);
            *life = Life { phase: Phase::Dying, died_at: clock::now(), due: None, ..*life };
        }
        log::log!(level, "domain {} died: {cause}", self.name);
        position.inspect(|&position| report::domain_backtrace(self, position));
        if !self.can_restart {
            report::stop(format_args!("domain {} cannot restart, and the system cannot go on without it", self.name));
        }
        wait::wake_inside(self.bit());
        UNTOLD.fetch_or(self.bit(), SeqCst);
        wait::wake(Key::of(&UNTOLD), wait::ANY, usize::MAX);
        super::keeper::summon();
        Ok(())
    }

    /// Has a dead domain start again, no sooner than `due`.
    pub(crate) fn restart_at(&self, due: u64) -> Result<()> {
        self.change_life(|life| self.is_dead().then(|| life.due = Some(due)).ok_or(Error::CHANGED))
    }

    /// Sleeps while the domain is about to come back. `DEAD` if it is not, or if the thread must first leave one that
    /// has died. A thread that helps to start a domain waits for no other start, which might be waiting for it.
    pub(crate) fn await_life(&self) -> Result<()> {
        let thread = thread::current();
        let is_starting = || thread.stacks().any(|stack| stack.domain.life().phase == Phase::Starting);
        loop {
            let life = self.life();
            if life.phase == Phase::Running || life.phase == Phase::Starting && is_starting() {
                return Ok(());
            }
            let is_late = life.due.is_some_and(|due| due > clock::now() + SOON);
            if is_late || !HAS_SUPERVISOR.load(SeqCst) || thread.is_orphan() {
                return Err(Error::DEAD);
            }
            let unchanged = || Ok(self.life() == life && !thread.is_orphan());
            let deadline = life.died_at.max(life.due.unwrap_or(0)) + PATIENCE;
            if wait::wait(self.life_key(), thread.domains(), unchanged, deadline, false) == Err(Error::TIMED_OUT) {
                return Err(Error::DEAD);
            }
        }
    }

    /// Takes back all that the domain held, and gives its data their first values.
    ///
    /// # Safety
    /// The domain must be dying, with no thread in it.
    pub(super) unsafe fn reclaim(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            self.reclaim_memory();
            self.reset_data();
        }
        self.change_life(|life| life.phase = Phase::Dead);
    }

    /// Opens the gate of a domain that has been reclaimed, and builds its services on a new thread.
    pub(super) fn revive(&'static self) -> Result<()> {
        let (thread, stack) = (Thread::new()?, self.take_first_stack()?);
        thread.set_policy(Policy::Fair { nice: 0 });
        // While the thread holds the stack, this life cannot give way to the next.
        let work = try_box(move || {
            placement::services_of(self).for_each(|number| placement::start_service(stack, number));
            self.change_life(|life| life.phase = if self.is_dead() { life.phase } else { Phase::Running });
            stack.return_to_pool();
        })
        .inspect_err(|_| stack.return_to_pool())?;
        self.change_life(|life| {
            (life.phase, life.restarts) = (Phase::Starting, life.restarts.wrapping_add(1));
            self.set_gate(true);
        });
        log::info!("domain {} starts again", self.name);
        Thread::start(&thread, work);
        Ok(())
    }
}
