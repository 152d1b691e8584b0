//! Readiness, which a service publishes in a token so that the shim can poll and wait without a call.
//!
//! A slot is one word: the `POLL*` events that hold now, a count of changes, and a bit that the shim sets before it
//! sleeps on the word.

use core::sync::atomic::{AtomicU32, Ordering};
use tessera_sdk::{Result, Shared, Table, Token};

/// The bits of a slot that are `POLL*` events.
pub const EVENTS: u32 = 0xffff;
/// Set by a thread that is about to sleep on the slot, and cleared by the next change.
pub const WAITER: u32 = 1 << 31;
/// In place of a slot: the stream is always ready, as a regular file is.
pub const ALWAYS_READY: u32 = u32::MAX;

const CHANGE: u32 = EVENTS + 1;
const CAPACITY: usize = 1 << 18;

/// Stores `events` in a slot of `table`, counts a change, and wakes the waiters if there are any.
#[inline]
pub fn publish<T: zerocopy::FromBytes + Sync>(table: &Table<T>, slot: &AtomicU32, events: u32) {
    let changed = |word: u32| Some(word.wrapping_add(CHANGE) & !(EVENTS | WAITER) | events);
    if slot.fetch_update(Ordering::AcqRel, Ordering::Relaxed, changed).is_ok_and(|word| word & WAITER != 0) {
        table.wake(slot);
    }
}

/// A service's table of slots. The service numbers them.
#[derive(Debug)]
pub struct Readiness(Table<AtomicU32>);

impl Readiness {
    /// An empty table.
    pub fn new() -> Result<Self> {
        Table::new(CAPACITY).map(Self)
    }

    /// What [`Stream::readiness`](crate::Stream::readiness) returns.
    pub fn shared(&self) -> Shared<Token> {
        self.0.shared()
    }

    /// Makes the slot exist. Call it before giving the slot's number to anyone.
    pub fn reserve(&self, slot: u32) -> Result<()> {
        self.0.reach(slot).map(drop)
    }

    /// Sets a reserved slot's events and wakes its waiters, even if the events are the same: a writer may be
    /// waiting for more room. Hold the lock of the state that the events describe.
    #[inline]
    pub fn publish(&self, slot: u32, events: u32) {
        if let Some(word) = self.0.get(slot) {
            publish(&self.0, word, events);
        }
    }

    /// A slot's events.
    pub fn events(&self, slot: u32) -> u32 {
        self.0.get(slot).map_or(0, |word| word.load(Ordering::Acquire) & EVENTS)
    }
}
