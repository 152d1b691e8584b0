//! The one blocking primitive: wait on a word, with a deadline, and wake it.
//!
//! A waiter queues itself, then looks at the word, then sleeps. A waker changes the word, then looks in the queue.
//! So one of them sees the other, and the word is read with no lock held.

use crate::scheduler::{self, Timer};
use crate::sync::{BareGuard, BareLock, Masked};
use crate::thread::{self, Thread};
use alloc::vec::Vec;
use core::cell::Cell;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use intrusive_collections::{LinkedList, LinkedListLink, UnsafeRef, intrusive_adapter};
use tessera_abi::boot::MAX_DOMAINS;
use tessera_abi::call::FOREVER;
use tessera_abi::{Error, Result};
use tessera_heap::fallible::TryGrow;

/// The mask that matches every other.
pub const ANY: u32 = u32::MAX;

const BUCKET_BITS: u32 = 10;

/// Names a word: who owns the addresses, and one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    owner: usize,
    address: usize,
}

impl Key {
    /// The key of anything in the kernel's memory.
    #[inline(always)]
    pub fn of<T>(word: &T) -> Self {
        Self::at(0, core::ptr::from_ref(word) as usize)
    }

    #[inline(always)]
    pub(crate) fn at(owner: usize, address: usize) -> Self {
        Self { owner, address }
    }

    #[inline(always)]
    fn bucket(self) -> usize {
        (self.owner ^ self.address).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BUCKET_BITS)
    }
}

/// A place in a queue, which lives on its thread's stack or in its heap for the length of the wait.
struct Waiter {
    link: LinkedListLink,
    /// The key and the bucket change only under the locks of the old bucket and the new.
    key: Cell<Key>,
    bucket: AtomicUsize,
    mask: u32,
    /// The thread's when it began to wait.
    priority: u8,
    thread: &'static Thread,
    woken: AtomicBool,
}

intrusive_adapter!(Waiters = UnsafeRef<Waiter>: Waiter { link => LinkedListLink });

struct Bucket(BareLock<LinkedList<Waiters>>);

// SAFETY: a queued waiter's cells are touched only under its bucket's lock.
unsafe impl Sync for Bucket {}

static BUCKETS: [Bucket; 1 << BUCKET_BITS] = [const { Bucket(BareLock::new(LinkedList::new(Waiters::NEW))) }; _];

#[inline(always)]
fn lock(bucket: usize, _masked: &Masked) -> BareGuard<'static, LinkedList<Waiters>> {
    BUCKETS[bucket % BUCKETS.len()].0.lock()
}

/// Puts a waiter after all whose priority is at least its own.
#[inline(always)]
fn enqueue(queue: &mut LinkedList<Waiters>, waiter: UnsafeRef<Waiter>) {
    if waiter.priority == 0 {
        return queue.push_back(waiter);
    }
    let mut cursor = queue.front_mut();
    while cursor.get().is_some_and(|other| other.priority >= waiter.priority) {
        cursor.move_next();
    }
    cursor.insert_before(waiter);
}

impl Waiter {
    #[inline(always)]
    fn new(key: Key, mask: u32) -> Self {
        let (link, bucket) = (LinkedListLink::new(), AtomicUsize::new(key.bucket()));
        let thread = thread::current();
        Self {
            link,
            key: Cell::new(key),
            bucket,
            mask,
            priority: thread.priority(),
            thread,
            woken: AtomicBool::new(false),
        }
    }

    /// Leaves the queue, and says whether a waker was first. The lock also waits for that waker to let go.
    #[inline(always)]
    fn leave(&self, masked: &Masked) -> bool {
        loop {
            let bucket = self.bucket.load(Ordering::Relaxed);
            let mut queue = lock(bucket, masked);
            if bucket == self.bucket.load(Ordering::Relaxed) {
                let woken = self.woken.load(Ordering::Relaxed);
                if !woken {
                    // SAFETY: a waiter that was not woken is in its bucket's queue.
                    unsafe { queue.cursor_mut_from_ptr(self) }.remove();
                }
                return woken;
            }
        }
    }

    /// The waiter has just been taken out of its queue, whose lock is held.
    #[inline(always)]
    fn wake(&self) {
        self.woken.store(true, Ordering::Release);
        scheduler::unpark(self.thread);
    }
}

#[inline(always)]
fn sleep(
    waiters: &[Waiter],
    should_sleep: impl FnOnce() -> Result<bool>,
    deadline: u64,
    interruptible: bool,
) -> Result<()> {
    for waiter in waiters {
        // SAFETY: the waiter leaves the queue below, before it can move or end.
        let queued = unsafe { UnsafeRef::from_raw(waiter) };
        enqueue(&mut lock(waiter.key.get().bucket(), &Masked::new()), queued);
    }
    let verdict = should_sleep();
    let masked = Masked::new();
    let outcome = match verdict {
        Ok(true) => park(waiters, deadline, interruptible),
        Ok(false) => Err(Error::CHANGED),
        Err(error) => Err(error),
    };
    // A waker that counted this thread must not have woken it in vain.
    if waiters.iter().fold(false, |woken, waiter| waiter.leave(&masked) | woken) { Ok(()) } else { outcome }
}

/// Interrupts are masked.
#[inline]
fn park(waiters: &[Waiter], deadline: u64, interruptible: bool) -> Result<()> {
    let thread = thread::current();
    let until = |expired: &dyn Fn() -> bool| loop {
        if waiters.iter().any(|waiter| waiter.woken.load(Ordering::Acquire)) {
            return Ok(());
        } else if interruptible && thread.is_interrupted() {
            return Err(Error::INTERRUPTED);
        } else if expired() {
            return Err(Error::TIMED_OUT);
        }
        scheduler::park();
    };
    if deadline == FOREVER { until(&|| false) } else { Timer::during(deadline, |timer| until(&|| timer.has_expired())) }
}

/// Sleeps until a [`wake`] with the key and an overlapping mask, unless `should_sleep` says no, which gives
/// [`Error::CHANGED`]. It runs after the thread is queued, with no lock held.
#[inline]
pub fn wait(
    key: Key,
    mask: u32,
    should_sleep: impl FnOnce() -> Result<bool>,
    deadline: u64,
    interruptible: bool,
) -> Result<()> {
    sleep(&[Waiter::new(key, mask)], should_sleep, deadline, interruptible)
}

/// As [`wait`], interruptibly, for any of the keys.
pub fn wait_any(keys: &[Key], should_sleep: impl FnOnce() -> Result<bool>, deadline: u64) -> Result<()> {
    wait_which(keys, should_sleep, deadline).map(drop)
}

/// As [`wait_any`], and gives the index of the last key that was woken.
pub fn wait_which(keys: &[Key], should_sleep: impl FnOnce() -> Result<bool>, deadline: u64) -> Result<usize> {
    let mut waiters = Vec::new();
    waiters.try_make_room(keys.len())?;
    waiters.extend(keys.iter().map(|&key| Waiter::new(key, ANY)));
    sleep(&waiters, should_sleep, deadline, true)?;
    waiters.iter().rposition(|waiter| waiter.woken.load(Ordering::Relaxed)).ok_or(Error::CHANGED)
}

/// Whether any thread waits with the key.
pub fn has_waiters(key: Key) -> bool {
    lock(key.bucket(), &Masked::new()).iter().any(|waiter| waiter.key.get() == key)
}

/// Takes up to `count` waiters that match out of a queue, in its order, and returns how many.
#[inline(always)]
fn take(
    queue: &mut LinkedList<Waiters>,
    count: usize,
    matches: impl Fn(&Waiter) -> bool,
    mut each: impl FnMut(UnsafeRef<Waiter>),
) -> usize {
    let (mut cursor, mut taken) = (queue.front_mut(), 0);
    while taken < count
        && let Some(waiter) = cursor.get()
    {
        if !matches(waiter) {
            cursor.move_next();
        } else if let Some(waiter) = cursor.remove() {
            each(waiter);
            taken += 1;
        }
    }
    taken
}

/// Wakes up to `count` waiters, and returns how many.
pub fn wake(key: Key, mask: u32, count: usize) -> usize {
    let masked = Masked::new();
    let matches = |waiter: &Waiter| waiter.key.get() == key && waiter.mask & mask != 0;
    take(&mut lock(key.bucket(), &masked), count, matches, |waiter| waiter.wake())
}

/// Wakes up to `woken` waiters, moves up to `moved` more to another key, and returns how many in all.
pub fn requeue(from: Key, to: Key, woken: usize, moved: usize) -> usize {
    let woken = wake(from, ANY, woken);
    let masked = Masked::new();
    let (source, target) = (from.bucket(), to.bucket());
    let mut lower = lock(source.min(target), &masked);
    let mut higher = (source != target).then(|| lock(source.max(target), &masked));
    let (from_queue, to_queue) = match higher.as_deref_mut() {
        Some(higher) if source > target => (higher, Some(&mut *lower)),
        higher => (&mut *lower, higher),
    };
    let mut moving = LinkedList::new(Waiters::NEW);
    let moved = take(
        from_queue,
        moved,
        |waiter| waiter.key.get() == from,
        |waiter| {
            waiter.key.set(to);
            waiter.bucket.store(target, Ordering::Relaxed);
            moving.push_back(waiter);
        },
    );
    let to_queue = to_queue.unwrap_or(from_queue);
    moving.into_iter().for_each(|waiter| enqueue(to_queue, waiter));
    woken + moved
}

/// Wakes every waiter on a domain's word that is in one of these domains. Such a waiter's mask says which it is in.
pub(crate) fn wake_inside(domains: u32) {
    let matches =
        |waiter: &Waiter| (1..=MAX_DOMAINS + 1).contains(&waiter.key.get().owner) && waiter.mask & domains != 0;
    for bucket in 0..BUCKETS.len() {
        take(&mut lock(bucket, &Masked::new()), usize::MAX, matches, |waiter| waiter.wake());
    }
}
