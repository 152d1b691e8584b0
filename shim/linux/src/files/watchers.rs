//! Standing interest in a slot, as `epoll` and `SIGIO` have: each change is passed on by the thread that made it.
//!
//! A watcher runs under its slot's spin lock, often on the way out of a service. It may take spin locks, wake threads and
//! publish a [`Beacon`](super::Beacon), but never sleep.

use super::readiness::Slot;
use alloc::boxed::Box;
use hashbrown::HashTable;
use tessera_api::readiness::{EVENTS, NEWS, WATCHED};
use tessera_core::sync::SpinLock;
use tessera_sdk::fallible::{Arc, Slab, try_arc, try_box};
use tessera_sdk::{Error, Result};

/// A change of a slot.
#[derive(Clone, Copy)]
pub struct Change {
    /// The events that hold after it.
    pub events: u32,
    /// Its [`NEWS`].
    pub news: u32,
}

struct Watcher {
    /// Says whether it woke a thread.
    hear: Box<dyn Fn(Change) -> bool + Send>,
    /// Of those that are exclusive, none hears a change after one has woken a thread.
    is_exclusive: bool,
}

type Watchers = SpinLock<Slab<Watcher>>;

struct Entry {
    slot: Slot,
    subscriptions: usize,
    watchers: Arc<Watchers>,
}

/// The slots that are [`WATCHED`], in shards. No other lock of the shim is taken under a shard's.
static WATCHED_SLOTS: [SpinLock<HashTable<Entry>>; 64] = [const { SpinLock::new(HashTable::new()) }; _];

fn hash(slot: Slot) -> u64 {
    let mixed = (slot.address() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 32
}

fn shard(slot: Slot) -> &'static SpinLock<HashTable<Entry>> {
    // The table itself uses the lowest bits and the highest.
    &WATCHED_SLOTS[(hash(slot) >> 48) as usize % WATCHED_SLOTS.len()]
}

/// Passes a slot's news on to its watchers, if it has any.
#[inline]
pub fn tell(slot: Slot) {
    if slot.load() & WATCHED != 0 {
        tell_watchers(slot);
    }
}

#[inline(never)]
fn tell_watchers(slot: Slot) {
    let found = shard(slot).lock().find(hash(slot), |entry| entry.slot == slot).map(|entry| entry.watchers.clone());
    let Some(watchers) = found else { return };
    let mut watchers = watchers.lock();
    let word = slot.clear(NEWS);
    let change = Change { events: word & EVENTS, news: word & NEWS };
    let mut is_claimed = false;
    for watcher in watchers.values_mut().filter(|_| change.news != 0) {
        if !(watcher.is_exclusive && is_claimed) {
            is_claimed |= (watcher.hear)(change) && watcher.is_exclusive;
        }
    }
}

/// Watches a slot until dropped, after which its watcher is not running. It must end before the slot is given back.
pub struct Subscription {
    slot: Slot,
    watchers: Arc<Watchers>,
    index: Option<u32>,
}

impl Subscription {
    /// Has `hear` told of each change from now on. Look at the slot afterwards for what came before.
    pub fn new(slot: Slot, is_exclusive: bool, hear: impl Fn(Change) -> bool + Send + 'static) -> Result<Self> {
        let watcher = Watcher { hear: try_box(hear)?, is_exclusive };
        let mut subscription = Self { slot, watchers: Self::enter(slot)?, index: None };
        subscription.index = Some(subscription.watchers.lock().try_insert(watcher)?);
        Ok(subscription)
    }

    /// Makes sure that the watcher sees what was stored before, or else that the caller then sees the change.
    pub fn synchronize(&self) {
        drop(self.watchers.lock());
    }

    fn enter(slot: Slot) -> Result<Arc<Watchers>> {
        let mut table = shard(slot).lock();
        if let Some(entry) = table.find_mut(hash(slot), |entry| entry.slot == slot) {
            entry.subscriptions += 1;
            return Ok(entry.watchers.clone());
        }
        let (watchers, rehash) = (try_arc(Watchers::default())?, |entry: &Entry| hash(entry.slot));
        table.try_reserve(1, rehash).map_err(|_| Error::NO_MEMORY)?;
        table.insert_unique(hash(slot), Entry { slot, subscriptions: 1, watchers: watchers.clone() }, rehash);
        slot.clear(NEWS);
        slot.set(WATCHED);
        Ok(watchers)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let _watcher = self.index.and_then(|index| self.watchers.lock().remove(index));
        let mut table = shard(self.slot).lock();
        if let Ok(mut entry) = table.find_entry(hash(self.slot), |entry| entry.slot == self.slot) {
            entry.get_mut().subscriptions -= 1;
            if entry.get().subscriptions == 0 {
                entry.remove();
                self.slot.clear(WATCHED);
            }
        }
    }
}
