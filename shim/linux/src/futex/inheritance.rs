//! Locks whose owners run at the priority of those who wait for them, directly or through other locks.
//!
//! Such a lock's word names its owner, and only its waiters are recorded here. A lock is handed straight to its next
//! owner, so a waiter that is woken has nothing left to do. One mutex guards every waiter, which makes a chain of
//! locks safe to follow. Each operation looks through all the waiters, of which there are few.

use super::{Futex, Timeout, Word, update};
use crate::Task;
use crate::dispatch::RESTART_ALWAYS;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use linux_raw_sys::general::{FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS};
use tessera_api::Pid;
use tessera_api::errno::{EAGAIN, EDEADLK, EINVAL, EPERM, ESRCH};
use tessera_core::memory::AddressSpace;
use tessera_core::thread::Thread;
use tessera_core::wait::{self, Key};
use tessera_sdk::fallible::{Arc, TryGrow};
use tessera_sdk::sync::{Mutex, MutexGuard};
use tessera_sdk::{Error, Result};

/// A longer chain of owners who wait counts as a deadlock, as on Linux.
const LONGEST_CHAIN: usize = 1024;

#[derive(Clone)]
struct Party {
    tid: Pid,
    thread: Arc<Thread>,
}

enum Stage {
    /// It waits on another futex, from which it will be moved to the lock.
    Parked(Key),
    /// It waits for this owner.
    Blocked(Party),
}

struct Waiter {
    party: Party,
    priority: u8,
    stage: Stage,
    /// The lock, as it appears in `memory`.
    lock: Futex,
    memory: Arc<AddressSpace>,
}

/// Reads a word without waiting for memory, since a process that is killed for that needs the waiters' lock to end.
fn peek(task: &Task, word: Word) -> Result<u32> {
    update(&task.tables, word, |_| Ok(None))
}

impl Waiter {
    fn owner(&self) -> Option<&Party> {
        if let Stage::Blocked(owner) = &self.stage { Some(owner) } else { None }
    }

    fn is_blocked_by(&self, tid: Pid) -> bool {
        self.owner().is_some_and(|owner| owner.tid == tid)
    }

    /// The futex on which it now waits.
    fn key(&self) -> Key {
        if let Stage::Parked(key) = self.stage { key } else { self.lock.key }
    }
}

/// The waiters, in the order in which they came. Those on one futex are all parked, or all blocked by one owner.
#[derive(Default)]
struct Waiters(Vec<Waiter>);

impl Waiters {
    fn position(&self, tid: Pid) -> Option<usize> {
        self.0.iter().position(|waiter| waiter.party.tid == tid)
    }

    /// The first among those of the highest priority that wait on a futex.
    fn first(&self, key: Key) -> Option<usize> {
        let waiting = self.0.iter().enumerate().filter(|(_, waiter)| waiter.key() == key);
        waiting.min_by_key(|(_, waiter)| Reverse(waiter.priority)).map(|(index, _)| index)
    }

    /// Takes a lock for a thread if it is free. Otherwise marks it as wanted, and returns its owner.
    fn claim(&self, task: &Task, lock: Futex, tid: Pid) -> Result<Option<Party>> {
        let known = self.first(lock.key).map(|index| self.0[index].owner().ok_or(EINVAL)).transpose()?;
        if wait::has_waiters(lock.key) {
            return Err(EINVAL);
        }
        loop {
            let old = update(&task.tables, lock.word, |old| match old & FUTEX_TID_MASK {
                named if named == tid.0 => Err(EDEADLK),
                0 if known.is_none() => Ok(Some(old & FUTEX_OWNER_DIED | tid.0)),
                _ => Ok(Some(old | FUTEX_WAITERS)),
            })?;
            let named = Pid(old & FUTEX_TID_MASK);
            let owner = match known {
                None if named.0 == 0 => return Ok(None),
                None => task.with_thread(named.0, |_, member| match member.futexes.departed {
                    true => Err(ESRCH),
                    false => Ok(Party { tid: named, thread: member.thread.clone() }),
                }),
                // An owner that is ending has cleared its number, and will hand the lock on next.
                Some(owner) if named == owner.tid || named.0 == 0 && old & FUTEX_OWNER_DIED != 0 => Ok(owner.clone()),
                Some(_) => return Err(EINVAL),
            };
            // An owner that has ended may have given the lock up since the word was read.
            if owner.is_ok() || peek(task, lock.word)? == old | FUTEX_WAITERS {
                return self.check_chain(owner?, tid).map(Some);
            }
        }
    }

    /// Refuses an owner that itself waits for `tid`.
    fn check_chain(&self, owner: Party, tid: Pid) -> Result<Party> {
        let chain = core::iter::successors(Some(&owner), |party| self.0[self.position(party.tid)?].owner());
        if chain.enumerate().any(|(depth, party)| party.tid == tid || depth == LONGEST_CHAIN) {
            Err(EDEADLK)
        } else {
            Ok(owner)
        }
    }

    /// Gives a thread the priority of its waiters, and passes any change on to the owner that it waits for.
    fn propagate(&mut self, mut party: Party) {
        loop {
            let priorities =
                self.0.iter().filter(|waiter| waiter.is_blocked_by(party.tid)).map(|waiter| waiter.priority);
            party.thread.set_boost(priorities.max().unwrap_or(0));
            let Some(index) = self.position(party.tid) else { return };
            let (waiter, priority) = (&mut self.0[index], party.thread.lasting_priority());
            let changed = core::mem::replace(&mut waiter.priority, priority) != priority;
            match waiter.owner() {
                Some(owner) if changed => party = owner.clone(),
                _ => return,
            }
        }
    }

    /// Makes a waiter the owner of its lock, whose word already says so.
    fn grant(&mut self, index: usize) {
        let Waiter { party, lock, .. } = self.0.remove(index);
        for waiter in self.0.iter_mut().filter(|waiter| waiter.key() == lock.key) {
            waiter.stage = Stage::Blocked(party.clone());
        }
        self.propagate(party.clone());
        wait::wake(Key::of(&*party.thread), wait::ANY, 1);
    }
}

/// The threads that wait for locks with priority inheritance.
#[derive(Default)]
pub struct Locks {
    waiters: Mutex<Waiters>,
    /// At least as many as there are.
    count: AtomicUsize,
}

impl Task {
    fn as_party(&self) -> Party {
        Party { tid: self.tid, thread: self.thread.clone() }
    }
}

impl Locks {
    /// Takes a lock. With no timeout at all, it only tries.
    pub(super) fn lock(&self, task: &Task, lock: Futex, timeout: Option<Timeout>) -> Result<()> {
        let waiters = self.waiters.lock();
        match (waiters.claim(task, lock, task.tid)?, timeout) {
            (None, _) => Ok(()),
            (Some(_), None) => Err(EAGAIN),
            (Some(owner), Some(timeout)) => self.sleep(task, waiters, lock, Stage::Blocked(owner), timeout),
        }
    }

    /// Waits on a futex, to be moved from there to a lock and to get that.
    pub(super) fn await_requeue(
        &self,
        task: &Task,
        futex: Futex,
        expected: u32,
        lock: Futex,
        timeout: Timeout,
    ) -> Result<()> {
        if futex.key == lock.key {
            return Err(EINVAL);
        }
        let waiters = self.waiters.lock();
        if peek(task, futex.word)? != expected {
            return Err(EAGAIN);
        } else if waiters.first(futex.key).is_some_and(|index| waiters.0[index].owner().is_some()) {
            return Err(EINVAL);
        }
        self.sleep(task, waiters, lock, Stage::Parked(futex.key), timeout)
    }

    /// Sleeps until the lock is granted.
    fn sleep(
        &self,
        task: &Task,
        mut waiters: MutexGuard<'_, Waiters>,
        lock: Futex,
        stage: Stage,
        timeout: Timeout,
    ) -> Result<()> {
        let (party, priority, memory) = (task.as_party(), task.thread.lasting_priority(), task.tables.clone());
        let waiter = Waiter { party, priority, stage, lock, memory };
        let owner = waiter.owner().cloned();
        let was_parked = owner.is_none();
        waiters.0.try_push(waiter)?;
        owner.into_iter().for_each(|owner| waiters.propagate(owner));
        self.count.fetch_add(1, Relaxed);
        // The mutex is released only once this thread is queued, so that no grant is missed.
        let release = move || {
            drop(waiters);
            Ok(true)
        };
        let key = Key::of(&*task.thread);
        let outcome = timeout.bound(task, |deadline| wait::wait(key, wait::ANY, release, deadline, true));
        let outcome = outcome.or_else(|error| self.withdraw(task, was_parked, error));
        self.count.fetch_sub(1, Relaxed);
        outcome
    }

    /// Gives up waiting, unless the lock was granted meanwhile.
    fn withdraw(&self, task: &Task, was_parked: bool, error: Error) -> Result<()> {
        let mut waiters = self.waiters.lock();
        let Some(index) = waiters.position(task.tid) else { return Ok(()) };
        let mut was_moved = false;
        if let Stage::Blocked(owner) = waiters.0.remove(index).stage {
            waiters.propagate(owner);
            was_moved = was_parked;
        }
        Err(match error {
            // To start again would be to wait for a wake-up that has already come.
            Error::INTERRUPTED if was_moved => EAGAIN,
            Error::INTERRUPTED => RESTART_ALWAYS,
            _ => error,
        })
    }

    /// Hands a lock to its first waiter, or frees it.
    pub(super) fn unlock(&self, task: &Task, word: Word, flags: u32) -> Result<()> {
        let is_own = |value: u32| value & FUTEX_TID_MASK == task.tid.0;
        if !is_own(word.read(task)?) {
            return Err(EPERM);
        }
        let key = Futex::new(task, word, flags)?.key;
        let mut waiters = self.waiters.lock();
        let next = waiters.first(key);
        let new = match next.map(|index| &waiters.0[index]) {
            None => 0,
            Some(next) if next.is_blocked_by(task.tid) => FUTEX_WAITERS | next.party.tid.0,
            Some(_) => return Err(EINVAL),
        };
        update(&task.tables, word, |old| if is_own(old) { Ok(Some(new)) } else { Err(EPERM) })?;
        if let Some(index) = next {
            waiters.grant(index);
            waiters.propagate(task.as_party());
        }
        Ok(())
    }

    /// Moves one waiter of a futex, and up to `moved` more, to the lock that they named. Returns how many.
    pub(super) fn requeue(
        &self,
        task: &Task,
        futex: Futex,
        expected: u32,
        lock: Futex,
        [woken, moved]: [u32; 2],
    ) -> Result<usize> {
        if woken != 1 || (moved as i32) < 0 || futex.key == lock.key {
            return Err(EINVAL);
        }
        let mut waiters = self.waiters.lock();
        if peek(task, futex.word)? != expected {
            return Err(EAGAIN);
        } else if wait::has_waiters(futex.key) {
            return Err(EINVAL);
        }
        let mut count = 0;
        while count <= moved as usize
            && let Some(index) = waiters.first(futex.key)
        {
            let waiter = &waiters.0[index];
            if waiter.owner().is_some() || waiter.lock.key != lock.key {
                return Err(EINVAL);
            }
            match waiters.claim(task, lock, waiter.party.tid)? {
                None => waiters.grant(index),
                Some(owner) => {
                    waiters.0[index].stage = Stage::Blocked(owner.clone());
                    // It goes behind the lock's other waiters.
                    waiters.0[index..].rotate_left(1);
                    waiters.propagate(owner);
                }
            }
            count += 1;
        }
        Ok(count)
    }

    /// Hands on each lock of an ending thread for which others wait, with word that its owner died.
    pub(super) fn bequeath(&self, task: &Task) {
        let mut waiters = self.waiters.lock();
        while let Some(waiter) = waiters.0.iter().find(|waiter| waiter.is_blocked_by(task.tid))
            && let Some(index) = waiters.first(waiter.lock.key)
        {
            let Waiter { party, lock, memory, .. } = &waiters.0[index];
            // A word that its waiter has unmapped is no one's concern.
            let _ = update(memory, lock.word, |_| Ok(Some(FUTEX_WAITERS | FUTEX_OWNER_DIED | party.tid.0)));
            waiters.grant(index);
            waiters.propagate(task.as_party());
        }
    }

    /// Call it after a thread's own priority has changed.
    pub fn note_priority(&self, tid: Pid) {
        let mut waiters = self.waiters.lock();
        if let Some(party) = waiters.position(tid).map(|index| waiters.0[index].party.clone()) {
            waiters.propagate(party);
        }
    }

    /// `EINVAL` if threads wait here on a futex, since the plain operations cannot serve them.
    #[inline]
    pub(super) fn refuse_lock(&self, key: Key) -> Result<()> {
        if self.count.load(Relaxed) != 0 && self.waiters.lock().first(key).is_some() { Err(EINVAL) } else { Ok(()) }
    }
}
