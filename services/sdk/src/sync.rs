//! Locks that sleep, built on the core's one blocking primitive. Uncontended, they make no call.

use crate::time::FOREVER;
use crate::{Error, Result, backend};
use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use tessera_abi::call::{Call, LOCK_CONTENDED, WaitFlags, stack_tag};

pub(crate) fn wait(word: &AtomicU32, expected: u32, deadline: u64, flags: WaitFlags) -> Result<()> {
    // SAFETY: the core only reads the word.
    match unsafe {
        backend::call_with_memory(Call::Wait, [word.as_ptr() as u64, expected.into(), deadline, flags.bits()])
    } {
        Ok(_) | Err(Error::CHANGED) => Ok(()),
        Err(error) => Err(error),
    }
}

#[cold]
fn wake(word: &AtomicU32, count: u64, flags: WaitFlags) {
    // The address is only a name here, so the call cannot fail.
    let _ = backend::call(Call::Wake, [word.as_ptr() as u64, count, flags.bits()]);
}

/// Names this thread to the core, which lends it the priority of those who wait for its locks.
#[inline(always)]
fn owner_tag() -> u32 {
    let marker = core::mem::MaybeUninit::<u8>::uninit();
    stack_tag(marker.as_ptr() as usize)
}

/// Mutual exclusion. A thread may sleep or call another service while it holds one.
#[derive(Debug, Default)]
pub struct Mutex<T> {
    /// Zero, or the owner's tag and perhaps `LOCK_CONTENDED`.
    word: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the lock hands the value to one thread at a time.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self { word: AtomicU32::new(0), value: UnsafeCell::new(value) }
    }

    /// Takes the lock. The wait cannot be interrupted. To take one that the thread holds already ends the domain.
    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        if self.word.compare_exchange(0, owner_tag(), Acquire, Relaxed).is_err() {
            lock_contended(&self.word);
        }
        MutexGuard(self, PhantomData)
    }

    /// The value, where no one else can hold the lock.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

#[cold]
fn lock_contended(word: &AtomicU32) {
    // A thread that has waited cannot tell whether others still do, so it keeps the bit set.
    while let Err(held) = word.compare_exchange(0, owner_tag() | LOCK_CONTENDED, Acquire, Relaxed) {
        let contended = held | LOCK_CONTENDED;
        if held == contended || word.compare_exchange(held, contended, Relaxed, Relaxed).is_ok() {
            // Whatever ends the wait, the word decides.
            let _ = wait(word, contended, FOREVER, WaitFlags::LOCK);
        }
    }
}

/// Holds a [`Mutex`] until dropped. It stays on its thread, which the lock names as its owner.
#[derive(Debug)]
pub struct MutexGuard<'a, T>(&'a Mutex<T>, PhantomData<*mut T>);

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.word.swap(0, Release) & LOCK_CONTENDED != 0 {
            wake(&self.0.word, 1, WaitFlags::LOCK);
        }
    }
}

/// Lets threads sleep until the state in a [`Mutex`] changes.
#[derive(Debug, Default)]
pub struct Condvar {
    /// Counts notifications in steps of two. The low bit says that a thread may be waiting.
    word: AtomicU32,
}

impl Condvar {
    /// One that no one waits on.
    pub const fn new() -> Self {
        Self { word: AtomicU32::new(0) }
    }

    /// Unlocks, sleeps until notified, and locks again. It may also return for no reason, so check the state again.
    ///
    /// The outcome is [`Error::TIMED_OUT`] at the deadline, or [`Error::INTERRUPTED`] when the caller has a signal
    /// to handle: then undo what was begun, and return the error.
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>, deadline: u64) -> (MutexGuard<'a, T>, Result<()>) {
        let (mutex, seen) = (guard.0, self.word.fetch_or(1, Relaxed) | 1);
        drop(guard);
        let outcome = wait(&self.word, seen, deadline, WaitFlags::INTERRUPTIBLE);
        (mutex.lock(), outcome)
    }

    /// Wakes every waiter. Call it after changing the state, with or without the lock.
    #[inline]
    pub fn notify_all(&self) {
        if self.word.fetch_update(Relaxed, Relaxed, |word| (word & 1 != 0).then(|| word.wrapping_add(1))).is_ok() {
            wake(&self.word, u64::MAX, WaitFlags::empty());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_take_turns_and_a_waiter_sees_the_last() {
        static COUNT: Mutex<u32> = Mutex::new(0);
        static CHANGED: Condvar = Condvar::new();
        for _ in 0..4 {
            crate::thread::spawn(|| {
                (0..10_000).for_each(|_| *COUNT.lock() += 1);
                CHANGED.notify_all();
            })
            .unwrap();
        }
        let mut count = COUNT.lock();
        while *count < 40_000 {
            count = CHANGED.wait(count, FOREVER).0;
        }
        assert_eq!(CHANGED.wait(count, 0).1, Err(Error::TIMED_OUT));
    }
}
