//! `epoll`. Each item [watches](super::watchers) its description's slot, and a change puts it on a list. A wait looks
//! only at that list, so it costs what is ready, however much is watched.
//!
//! Spin locks nest in this order: an `epoll`'s items, from outer to inner; a process's state; a slot's watchers; and
//! last a ready list or a list of [`Interests`].

mod calls;
mod nesting;
mod ready;

pub use calls::CALLS;

use super::probe::Probe;
use super::readiness::{Beacon, Slot};
use super::watchers::{Change, Subscription};
use crate::Task;
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};
use linux_raw_sys::general::{EPOLLERR, EPOLLET, EPOLLEXCLUSIVE, EPOLLHUP, EPOLLONESHOT, EPOLLWRBAND, epoll_event};
use ready::ReadyList;
use tessera_api::errno::{EEXIST, EINVAL, ENOENT, ENOSPC};
use tessera_api::readiness::{EVENTS, INPUT, OUTPUT, READABLE, URGENT, WRITABLE};
use tessera_core::sync::SpinLock;
use tessera_core::wait::{self, Key};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Slab, Text, TryGrow, try_arc};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most items in the system.
const MAX_ITEMS: usize = 1 << 19;
/// Events that are reported unasked.
const ALWAYS: u32 = EPOLLERR | EPOLLHUP;

static ITEM_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Linux's `struct epoll_event`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(target_arch = "x86_64", repr(C, packed))]
#[cfg_attr(not(target_arch = "x86_64"), repr(C))]
struct Event {
    events: u32,
    padding: [u32; cfg!(not(target_arch = "x86_64")) as usize],
    data: u64,
}

same_layout!(Event, epoll_event, events: events, data: data);

/// The items that watch one description, by which they are found, and removed at its last close.
#[derive(Default)]
pub struct Interests(SpinLock<Vec<Interest>>);

struct Interest {
    epoll: Arc<Epoll>,
    descriptor: i32,
    index: u32,
}

impl Interests {
    /// The index of an item. It stays good while the lock of the `epoll`'s items is held.
    fn find(&self, epoll: &Epoll, descriptor: i32) -> Option<u32> {
        let matches =
            |interest: &&Interest| interest.descriptor == descriptor && core::ptr::eq(&*interest.epoll, epoll);
        self.0.lock().iter().find(matches).map(|interest| interest.index)
    }

    /// Removes all of the items.
    pub fn withdraw(&self) {
        let interests = mem::take(&mut *self.0.lock());
        for Interest { epoll, index, .. } in interests {
            // Only an `epoll` that has been closed can lack the item, and it gives the index to no other.
            epoll.forget(&mut epoll.items.lock(), index);
        }
    }
}

/// Counts towards [`MAX_ITEMS`] while it lives.
struct Charge;

impl Charge {
    fn new() -> Result<Self> {
        let counted = ITEM_COUNT.fetch_update(Relaxed, Relaxed, |count| (count < MAX_ITEMS).then_some(count + 1));
        counted.map(|_| Self).map_err(|_| ENOSPC)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        ITEM_COUNT.fetch_sub(1, Relaxed);
    }
}

/// One description, under one of its numbers.
struct Item {
    /// It ends first, since the probe may own the slot.
    subscription: Subscription,
    probe: Probe,
    /// The events and flags, which its watcher reads too. After a single shot only the flags are left.
    wanted: Arc<AtomicU32>,
    data: u64,
    descriptor: i32,
    interests: Arc<Interests>,
    _charge: Charge,
}

impl Item {
    fn events(&self, task: &Task) -> u32 {
        self.probe.events(task) & self.wanted.load(Relaxed)
    }
}

/// The events for which a change is an edge.
fn edges(Change { events, news }: Change) -> u32 {
    const FOR_WRITERS: u32 = WRITABLE | EPOLLWRBAND;
    let input = if news & (INPUT | URGENT) == 0 { 0 } else { EVENTS & !FOR_WRITERS };
    events & (ALWAYS | input | if news & OUTPUT == 0 { 0 } else { FOR_WRITERS })
}

/// A set of watched descriptions.
pub struct Epoll {
    /// Its holder may take an item off the ready list and put it back, so others judge that list only under this lock.
    items: SpinLock<Slab<Item>>,
    ready: SpinLock<ReadyList>,
    /// For those who poll it. Threads in `epoll_wait` sleep elsewhere, since an event wakes only one of them.
    beacon: Beacon,
    /// The items of other `epoll`s that watch it.
    parents: Arc<Interests>,
}

impl Epoll {
    fn new() -> Result<Arc<Self>> {
        let (beacon, parents) = (Beacon::new(READABLE)?, try_arc(Interests::default())?);
        try_arc(Self { items: SpinLock::default(), ready: SpinLock::new(ReadyList::new()), beacon, parents })
    }

    /// A slot that changes whenever an item is queued.
    pub fn slot(&self) -> Slot {
        self.beacon.slot()
    }

    /// Queues an item, and says whether that woke a thread in `epoll_wait`.
    fn queue(&self, index: u32) -> bool {
        self.ready.lock().push(index);
        self.beacon.publish(READABLE);
        self.wake_one()
    }

    fn wake_one(&self) -> bool {
        wait::wake(Key::of(&self.ready), wait::ANY, 1) > 0
    }

    fn add(this: &Arc<Self>, task: &Task, target: Target, probe: Probe, event: Event) -> Result<()> {
        let Target { interests, descriptor } = target;
        let (wanted, charge) = (try_arc(AtomicU32::new(event.events | ALWAYS))?, Charge::new()?);
        let mut items = this.items.lock();
        if interests.find(this, descriptor).is_some() {
            return Err(EEXIST);
        }
        let index = items.next_index();
        this.ready.lock().make_room(index)?;
        let (epoll, filter) = (this.clone(), wanted.clone());
        let hear = move |change| edges(change) & filter.load(Relaxed) != 0 && epoll.queue(index);
        let subscription = Subscription::new(probe.slot(), event.events & EPOLLEXCLUSIVE != 0, hear)?;
        let (data, interests) = (event.data, interests.clone());
        let item = Item { subscription, probe, wanted, data, descriptor, interests, _charge: charge };
        let is_ready = item.events(task) != 0;
        let interest = Interest { epoll: this.clone(), descriptor, index };
        items
            .try_insert(item)
            .and_then(|_| target.interests.0.lock().try_push(interest))
            .inspect_err(|_| this.forget(&mut items, index))?;
        if is_ready {
            this.queue(index);
        }
        Ok(())
    }

    fn modify(&self, task: &Task, target: Target, event: Event) -> Result<()> {
        let mut items = self.items.lock();
        let index = target.interests.find(self, target.descriptor).ok_or(ENOENT)?;
        let item = items.get_mut(index).ok_or(ENOENT)?;
        if item.wanted.load(Relaxed) & EPOLLEXCLUSIVE != 0 {
            return Err(EINVAL);
        }
        item.data = event.data;
        item.wanted.store(event.events | ALWAYS, Relaxed);
        item.subscription.synchronize();
        if item.events(task) != 0 {
            self.queue(index);
        }
        Ok(())
    }

    fn remove(&self, target: Target) -> Result<()> {
        let mut items = self.items.lock();
        let index = target.interests.find(self, target.descriptor).ok_or(ENOENT)?;
        self.forget(&mut items, index);
        Ok(())
    }

    fn forget(&self, items: &mut Slab<Item>, index: u32) {
        if let Some(item) = items.remove(index) {
            let is_other = |interest: &Interest| interest.index != index || !core::ptr::eq(&*interest.epoll, self);
            item.interests.0.lock().retain(is_other);
        }
        // Its watcher has gone with it, and cannot queue it again.
        self.ready.lock().remove(index);
    }

    /// Ends it, at its last close. Until then it and its items keep each other alive.
    fn close(&self) {
        self.parents.withdraw();
        let span = self.ready.lock().span();
        for index in 0..span {
            self.forget(&mut self.items.lock(), index);
        }
    }

    fn next_queued(&self) -> Option<u32> {
        self.ready.lock().pop()
    }

    /// At most how many items are ready.
    fn queued(&self) -> usize {
        let _items = self.items.lock();
        self.ready.lock().len()
    }

    /// Its own `POLL*` events.
    pub fn events(&self, task: &Task) -> u32 {
        let items = self.items.lock();
        let is_ready = |&index: &u32| items.get(index).is_some_and(|item| item.events(task) != 0);
        let queued = self.ready.lock().len();
        // An item that is queued meanwhile changes the slot, so the caller will ask again.
        let Some(index) = (0..queued).map_while(|_| self.next_queued()).find(is_ready) else { return 0 };
        self.ready.lock().push_first(index);
        READABLE
    }

    /// Takes as many events as fit, and returns how many. A level-triggered item goes to the back, which is fair to the
    /// rest, and leaves the list only once it is found not ready.
    fn harvest(&self, task: &Task, into: &mut [Event]) -> usize {
        let items = self.items.lock();
        let (mut unseen, mut count) = (self.ready.lock().len(), 0);
        while unseen > 0
            && count < into.len()
            && let Some(index) = self.next_queued()
        {
            unseen -= 1;
            let Some(item) = items.get(index) else { continue };
            let (events, wanted) = (item.events(task), item.wanted.load(Relaxed));
            if events == 0 {
                continue;
            }
            into[count] = Event { events, data: item.data, ..Event::default() };
            count += 1;
            if wanted & EPOLLONESHOT != 0 {
                item.wanted.store(wanted & (EPOLLONESHOT | EPOLLET), Relaxed);
            } else if wanted & EPOLLET == 0 {
                self.ready.lock().push(index);
            }
        }
        count
    }

    /// Lets the next thread in `epoll_wait` have what is left.
    fn pass_on(&self) {
        if self.queued() > 0 {
            self.wake_one();
        }
    }

    fn sleep(&self, deadline: u64) -> Result<()> {
        wait::wait(Key::of(&self.ready), wait::ANY, || Ok(self.queued() == 0), deadline, true)
    }

    fn describe(&self, text: &mut Text) -> Result<()> {
        let span = self.ready.lock().span();
        for index in 0..span {
            let line = self.items.lock().get(index).map(|item| (item.descriptor, item.wanted.load(Relaxed), item.data));
            if let Some((descriptor, wanted, data)) = line {
                writeln!(text, "tfd: {descriptor:8} events: {wanted:8x} data: {data:16x}")?;
            }
        }
        Ok(())
    }
}

/// Names an item: a description, and a number that it had.
#[derive(Clone, Copy)]
struct Target<'a> {
    interests: &'a Arc<Interests>,
    descriptor: i32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_is_an_edge_only_in_its_own_direction() {
        let events = READABLE | WRITABLE;
        assert_eq!([INPUT, OUTPUT, URGENT].map(|news| edges(Change { events, news })), [READABLE, WRITABLE, READABLE]);
        assert_eq!(edges(Change { events: WRITABLE | EPOLLHUP, news: INPUT }), EPOLLHUP);
    }
}
