//! Deadlines of sleeping threads, and the one-shot timer of each CPU.

use crate::clock;
use crate::cpu::{self, Cpu};
use crate::sync::BareLock;
use crate::thread::{self, Thread};
use core::cell::Cell;
use core::sync::atomic::{AtomicBool, Ordering};
use intrusive_collections::{KeyAdapter, RBTree, RBTreeLink, UnsafeRef, intrusive_adapter};
use tessera_abi::call::FOREVER;
use tessera_hal::interrupt;

/// A deadline at which a thread is unparked.
pub(crate) struct Timer {
    link: RBTreeLink,
    deadline: u64,
    thread: &'static Thread,
    expired: AtomicBool,
}

intrusive_adapter!(ByDeadline = UnsafeRef<Timer>: Timer { link => RBTreeLink });

impl KeyAdapter<'_> for ByDeadline {
    type Key = u64;

    fn get_key(&self, timer: &Timer) -> u64 {
        timer.deadline
    }
}

impl Timer {
    /// Keeps a timer set for the running thread while `work` runs. Interrupts are masked.
    pub(crate) fn during<T>(deadline: u64, work: impl FnOnce(&Self) -> T) -> T {
        let (timers, now) = (&cpu::current().scheduler.timers, clock::now());
        let expired = AtomicBool::new(deadline <= now);
        let timer = Self { link: RBTreeLink::new(), deadline, thread: thread::current(), expired };
        if !timer.has_expired() {
            // SAFETY: the timer leaves the tree below, before it ends.
            timers.pending.lock().insert(unsafe { UnsafeRef::from_raw(&timer) });
            timers.expire_by(deadline, now);
        }
        let result = work(&timer);
        // The thread may be on another CPU by now. The lock also waits for the timer's CPU to let go of it.
        let mut pending = timers.pending.lock();
        if !timer.has_expired() {
            // SAFETY: a timer that has not expired is in the tree.
            unsafe { pending.cursor_mut_from_ptr(&timer) }.remove();
        }
        result
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expired.load(Ordering::Acquire)
    }
}

/// One CPU's timers.
pub(super) struct Timers {
    pending: BareLock<RBTree<ByDeadline>>,
    /// When the hardware will interrupt. A cancelled timer leaves it set, since an early interrupt costs little.
    programmed: Cell<u64>,
}

impl Timers {
    pub(super) const fn new() -> Self {
        Self { pending: BareLock::new(RBTree::new(ByDeadline::NEW)), programmed: Cell::new(FOREVER) }
    }

    /// Makes sure of an interrupt at the deadline or before. Only the CPU itself calls it.
    #[inline]
    pub(super) fn expire_by(&self, deadline: u64, now: u64) {
        if deadline < self.programmed.get() {
            self.programmed.set(deadline);
            // The hardware runs at the raw rate. If that is the faster, the interrupt is early and it is set again.
            let length = deadline.saturating_sub(now);
            interrupt::set_timer(length - clock::INFO.gain(length).max(0) as u64);
        }
    }

    /// Unparks the threads whose time has come, and programs the hardware for the next, or for `tick` if that is first.
    pub(super) fn expire(cpu: &Cpu, now: u64, tick: u64) {
        let timers = &cpu.scheduler.timers;
        let mut pending = timers.pending.lock();
        let mut cursor = pending.front_mut();
        while cursor.get().is_some_and(|timer| timer.deadline <= now)
            && let Some(timer) = cursor.remove()
        {
            timer.expired.store(true, Ordering::Release);
            super::unpark(timer.thread);
        }
        timers.programmed.set(FOREVER);
        timers.expire_by(cursor.get().map_or(FOREVER, |timer| timer.deadline).min(tick), now);
    }
}
