//! Readiness, which a service publishes in a token so that the shim can poll and wait without a call.
//!
//! A slot is one word: the `POLL*` events that hold now, the news that edge-triggered watchers have yet to hear, a count
//! of changes, and two bits by which the shim asks for a wake-up.

use core::sync::atomic::{AtomicU32, Ordering};
use linux_raw_sys::general::{
    POLLERR, POLLHUP, POLLIN, POLLMSG, POLLOUT, POLLPRI, POLLRDBAND, POLLRDHUP, POLLRDNORM, POLLWRBAND, POLLWRNORM,
};
use tessera_sdk::{Atomic, Result, Shared, Table, Token};

/// The events of something that can be read.
pub const READABLE: u32 = POLLIN | POLLRDNORM;
/// The events of something that can be written.
pub const WRITABLE: u32 = POLLOUT | POLLWRNORM;
/// The bits of a slot that are `POLL*` events.
pub const EVENTS: u32 =
    READABLE | WRITABLE | POLLPRI | POLLERR | POLLHUP | POLLRDBAND | POLLWRBAND | POLLMSG | POLLRDHUP;

/// News for readers: data or a connection has come.
pub const INPUT: u32 = 1 << 11;
/// News for writers: room has been made.
pub const OUTPUT: u32 = 1 << 12;
/// News of urgent data, for which a socket's owner gets `SIGURG`.
pub const URGENT: u32 = 1 << 14;
/// The bits of a slot that are news. They stay set until the shim has passed them on.
pub const NEWS: u32 = INPUT | OUTPUT | URGENT;

/// Set for as long as the shim wants a wake-up at every change, for `epoll` or `SIGIO`.
pub const WATCHED: u32 = 1 << 15;
/// Set by a thread that is about to sleep on the slot, and cleared by the next change.
pub const WAITER: u32 = 1 << 31;
/// In place of a slot: the stream is always ready, as a regular file is.
pub const ALWAYS_READY: u32 = u32::MAX;

/// The most slots in a table.
pub const CAPACITY: usize = 1 << 18;

const CHANGE: u32 = 1 << 16;
const _: () = assert!(EVENTS & (NEWS | WATCHED) == 0);

/// Sets those of a slot's events that are in `mask`, and says whether a wake-up is wanted. With no `news`, events may
/// only cease, which no one waits for.
#[inline(always)]
pub fn change(slot: &AtomicU32, mask: u32, events: u32, news: u32) -> bool {
    if news == 0 {
        slot.fetch_and(!mask | events, Ordering::AcqRel);
        return false;
    }
    let changed = |word: u32| Some(word.wrapping_add(CHANGE) & !(mask | WAITER) | events | news);
    slot.fetch_update(Ordering::AcqRel, Ordering::Relaxed, changed).is_ok_and(|word| word & (WAITER | WATCHED) != 0)
}

/// Stores `events` in a slot of `table`, as news for readers and writers, and wakes the waiters if there are any.
#[inline]
pub fn publish<T: Atomic>(table: &Table<T>, slot: &AtomicU32, events: u32) {
    if change(slot, EVENTS, events, INPUT | OUTPUT) {
        table.wake(slot);
    }
}

/// A service's table of slots. The service numbers them.
#[derive(Debug)]
pub struct Readiness(Table<AtomicU32>);

impl Readiness {
    /// An empty table. After a restart it is the old one, with every slot hung up and its waiters woken.
    pub fn new() -> Result<Self> {
        Self::keeping(|_| false)
    }

    /// The same, but slots for which the service can carry on are left as they are.
    pub fn keeping(is_kept: impl Fn(u32) -> bool) -> Result<Self> {
        let table = Self(Table::new(CAPACITY)?);
        let abandoned = (0..table.0.slots().len() as u32).filter(|&slot| !is_kept(slot));
        abandoned.for_each(|slot| table.publish(slot, READABLE | WRITABLE | POLLHUP | POLLERR));
        // The crash may have come between a change, which clears `WAITER`, and its wake-up.
        table.0.slots().iter().for_each(|slot| table.0.wake(slot));
        Ok(table)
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
    ///
    /// Each event that holds is an edge for `epoll`. That suits a stream with one direction, and a hang-up or an error.
    #[inline]
    pub fn publish(&self, slot: u32, events: u32) {
        self.change(slot, EVENTS, events, INPUT | OUTPUT);
    }

    /// Sets only the events in `mask`, atomically. It is an edge only for those whom the [`NEWS`] concerns; with none,
    /// events may only cease, and no one is woken.
    #[inline]
    pub fn change(&self, slot: u32, mask: u32, events: u32, news: u32) {
        if let Some(word) = self.0.get(slot)
            && change(word, mask, events, news)
        {
            self.0.wake(word);
        }
    }

    /// A slot's events.
    pub fn events(&self, slot: u32) -> u32 {
        self.0.get(slot).map_or(0, |word| word.load(Ordering::Acquire) & EVENTS)
    }
}
