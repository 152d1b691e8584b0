//! Spin locks that mask interrupts, and state that only one CPU touches.

use core::cell::Cell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use spin::mutex::{SpinMutex, SpinMutexGuard};
use tessera_hal::cpu;

/// Keeps interrupts masked, and so the thread on its CPU, until dropped.
#[derive(Debug)]
pub(crate) struct Masked(cpu::Mask);

impl Masked {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(cpu::mask())
    }
}

impl Drop for Masked {
    #[inline(always)]
    fn drop(&mut self) {
        cpu::restore(self.0);
    }
}

/// How a CPU waits for a lock.
#[derive(Debug)]
pub(crate) struct Relax;

impl spin::RelaxStrategy for Relax {
    #[inline(never)]
    fn relax() {
        cpu::relax();
    }
}

/// A lock for those who have masked interrupts already.
pub(crate) type BareLock<T> = SpinMutex<T, Relax>;
pub(crate) type BareGuard<'a, T> = SpinMutexGuard<'a, T, Relax>;

/// Mutual exclusion with interrupts masked. The holder must not sleep, call a service or touch pageable memory.
#[derive(Debug, Default)]
pub struct SpinLock<T>(BareLock<T>);

impl<T> SpinLock<T> {
    /// An unlocked lock.
    pub const fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    /// Takes the lock.
    #[inline(always)]
    pub fn lock(&self) -> SpinGuard<'_, T> {
        let masked = Masked::new();
        SpinGuard { guard: self.0.lock(), _masked: masked }
    }
}

/// Holds a [`SpinLock`] until dropped. Guards must be dropped in the reverse of the order in which they were taken.
pub struct SpinGuard<'a, T> {
    guard: BareGuard<'a, T>,
    _masked: Masked,
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

/// A count that one CPU advances, with interrupts masked, and any may read.
#[derive(Debug)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    #[inline(always)]
    pub(crate) fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A value that is set while the boot CPU runs alone, and only read afterwards, at the cost of a plain load.
pub(crate) struct BootCell<T>(Cell<T>);

// SAFETY: `set` demands that no other thread runs, so later reads race with nothing.
unsafe impl<T> Sync for BootCell<T> {}

impl<T: Copy> BootCell<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(Cell::new(value))
    }

    /// # Safety
    /// No other thread may be able to read it at the same time.
    pub(crate) unsafe fn set(&self, value: T) {
        self.0.set(value);
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> T {
        self.0.get()
    }
}
