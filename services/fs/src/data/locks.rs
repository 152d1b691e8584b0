//! Record locks and `flock`: taking them, waiting for them, and finding deadlocks.

use super::leases::Lease;
use super::record_set::{END_OF_FILE, Record, RecordSet};
use crate::handles::Description;
use alloc::{boxed::Box, vec::Vec};
use linux_raw_sys::general::{F_RDLCK, F_UNLCK, F_WRLCK, SEEK_CUR, SEEK_END, SEEK_SET};
use tessera_api::errno::{EAGAIN, EBADF, EDEADLK, EINVAL, ENOLCK, EOVERFLOW};
use tessera_api::{Handle, Pid, RecordLock};
use tessera_sdk::fallible::{HashMap, TryGrow, TryPut, try_box};
use tessera_sdk::sync::{Condvar, Mutex};
use tessera_sdk::{Result, time::FOREVER};

/// What a lock of an open description reports as its process. Its owner is no one thread, so it is in no deadlock.
const NO_PROCESS: Pid = Pid(u32::MAX);
/// The longest chain of waiting owners that is searched for a cycle.
const CHAIN_LIMIT: usize = 64;

/// For each owner that sleeps on a record lock, the owner that is in its way.
#[derive(Default)]
pub struct WaitGraph(Mutex<HashMap<u64, u64>>);

impl WaitGraph {
    fn add(&self, waiter: u64, holder: u64) -> Result<()> {
        let mut waits = self.0.lock();
        let chain = core::iter::successors(Some(holder), |owner| waits.get(owner).copied());
        if chain.take(CHAIN_LIMIT).any(|owner| owner == waiter) {
            return Err(EDEADLK);
        }
        waits.try_put(waiter, holder).map(drop)
    }

    fn remove(&self, waiter: u64) {
        self.0.lock().remove(&waiter);
    }
}

/// A checked request for a record lock.
pub struct Request {
    record: Record,
    unlocks: bool,
}

impl Request {
    /// Works out the bytes that `lock` means for a description.
    #[inline]
    pub fn new(description: &Description, lock: &RecordLock) -> Result<Self> {
        let base = match lock.whence.into() {
            SEEK_SET => 0,
            SEEK_CUR => description.position,
            SEEK_END => description.inode.attributes.lock().size,
            _ => return Err(EINVAL),
        };
        let start = (base as i64).checked_add(lock.start).ok_or(EOVERFLOW)?;
        let (first, last) = match lock.length {
            _ if start < 0 => return Err(EINVAL),
            0 => (start, END_OF_FILE as i64),
            1.. => (start, start.checked_add(lock.length - 1).ok_or(EOVERFLOW)?),
            _ => (start + lock.length, start - 1),
        };
        let kind = lock.kind.into();
        if first < 0 || !matches!(kind, F_RDLCK | F_WRLCK | F_UNLCK) {
            return Err(EINVAL);
        }
        let (owner, process, exclusive) = (lock.owner, lock.process, kind == F_WRLCK);
        let record = Record { owner, first: first as u64, last: last as u64, process, exclusive };
        Ok(Self { record, unlocks: kind == F_UNLCK })
    }

    /// The request to drop all that an owner has.
    pub fn unlock_all(owner: u64) -> Self {
        let record = Record { owner, first: 0, last: END_OF_FILE, process: NO_PROCESS, exclusive: false };
        Self { record, unlocks: true }
    }

    /// `EBADF` unless the description is open for what the lock protects.
    #[inline]
    pub fn require_access(&self, description: &Description) -> Result<()> {
        let open = if self.record.exclusive { description.writable } else { description.readable };
        if open || self.unlocks { Ok(()) } else { Err(EBADF) }
    }
}

/// A `flock` lock.
struct Whole {
    holder: Handle,
    process: Pid,
    exclusive: bool,
}

/// A lock of any kind, as `/proc/locks` lists it.
pub struct Listed {
    /// The kind and the state.
    pub class: &'static str,
    /// `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
    pub kind: u32,
    pub process: Pid,
    pub first: u64,
    /// None if it has no end.
    pub last: Option<u64>,
}

fn kind_of(exclusive: bool) -> u32 {
    if exclusive { F_WRLCK } else { F_RDLCK }
}

#[derive(Default)]
pub(super) struct Held {
    records: RecordSet,
    /// The owners that are in the graph of waits for this file. Whoever wakes them takes them out: once woken they
    /// wait for no one, even before they run.
    waiters: Vec<u64>,
    whole: Vec<Whole>,
    pub leases: Vec<Lease>,
}

/// The locks on one file.
#[derive(Default)]
pub struct FileLocks {
    pub(super) held: Mutex<Option<Box<Held>>>,
    pub(super) released: Condvar,
}

#[inline]
pub(super) fn or_empty(held: &mut Option<Box<Held>>) -> Result<&mut Held> {
    match held {
        Some(held) => Ok(held),
        absent => Ok(absent.insert(try_box(Held::default()).map_err(|_| ENOLCK)?)),
    }
}

impl FileLocks {
    /// Takes or drops a record lock. With `wait` it sleeps while another owner is in the way.
    pub fn set(&self, graph: &WaitGraph, request: &Request, wait: bool) -> Result<()> {
        let (wanted, mut guard) = (&request.record, self.held.lock());
        if request.unlocks && guard.is_none() {
            return Ok(());
        }
        loop {
            let held = or_empty(&mut guard)?;
            let obstacle = if request.unlocks { None } else { held.records.obstacle(wanted) };
            let Some(&Record { owner: holder, .. }) = obstacle else {
                if held.records.replace(*wanted, !request.unlocks).map_err(|_| ENOLCK)? {
                    while let Some(waiter) = held.waiters.pop() {
                        graph.remove(waiter);
                    }
                    // Unlocked first, so that those who wake do not sleep again on the mutex.
                    drop(guard);
                    self.released.notify_all();
                }
                return Ok(());
            };
            if !wait {
                return Err(EAGAIN);
            }
            if wanted.process != NO_PROCESS {
                held.waiters.try_make_room(1)?;
                graph.add(wanted.owner, holder)?;
                held.waiters.try_push(wanted.owner)?;
            }
            let outcome;
            (guard, outcome) = self.released.wait(guard, FOREVER);
            let waiters = &mut or_empty(&mut guard)?.waiters;
            if let Some(index) = waiters.iter().position(|&waiter| waiter == wanted.owner) {
                graph.remove(waiters.swap_remove(index));
            }
            outcome?;
        }
    }

    /// The lock that is in the way of a request, if one is.
    pub fn test(&self, request: &Request) -> Result<Option<RecordLock>> {
        if request.unlocks {
            return Err(EINVAL);
        }
        let held = self.held.lock();
        Ok(held.as_ref().and_then(|held| held.records.obstacle(&request.record)).map(|record| RecordLock {
            owner: record.owner,
            start: record.first as i64,
            length: if record.last == END_OF_FILE { 0 } else { (record.last - record.first + 1) as i64 },
            process: record.process,
            kind: kind_of(record.exclusive) as u16,
            whence: SEEK_SET as u16,
        }))
    }

    /// Takes a `flock` lock. As on Linux, the holder first loses one of the other kind.
    pub fn lock_whole(&self, holder: Handle, process: Pid, exclusive: bool, wait: bool) -> Result<()> {
        let mut guard = self.held.lock();
        loop {
            let whole = &mut or_empty(&mut guard)?.whole;
            if whole.iter().any(|held| held.holder == holder && held.exclusive == exclusive) {
                return Ok(());
            }
            self.remove_whole(whole, holder);
            if whole.first().is_none_or(|held| !held.exclusive && !exclusive) {
                return whole.try_push(Whole { holder, process, exclusive }).map_err(|_| ENOLCK);
            }
            if !wait {
                return Err(EAGAIN);
            }
            let outcome;
            (guard, outcome) = self.released.wait(guard, FOREVER);
            outcome?;
        }
    }

    pub fn unlock_whole(&self, holder: Handle) {
        if let Some(held) = &mut *self.held.lock() {
            self.remove_whole(&mut held.whole, holder);
        }
    }

    /// Calls `each` for every lock and lease.
    pub fn list(&self, each: impl FnMut(Listed) -> Result<()>) -> Result<()> {
        let Some(held) = &*self.held.lock() else { return Ok(()) };
        let records = held.records.iter().map(|&Record { first, last, process, exclusive, .. }| Listed {
            class: if process == NO_PROCESS { "OFDLCK ADVISORY" } else { "POSIX  ADVISORY" },
            kind: kind_of(exclusive),
            process,
            first,
            last: (last != END_OF_FILE).then_some(last),
        });
        let whole = held.whole.iter().map(|lock| ("FLOCK  ADVISORY", kind_of(lock.exclusive), lock.process));
        let unbounded = whole.chain(held.leases.iter().map(Lease::describe));
        let unbounded = unbounded.map(|(class, kind, process)| Listed { class, kind, process, first: 0, last: None });
        records.chain(unbounded).try_for_each(each)
    }

    fn remove_whole(&self, whole: &mut Vec<Whole>, holder: Handle) {
        if let Some(index) = whole.iter().position(|held| held.holder == holder) {
            whole.swap_remove(index);
            self.released.notify_all();
        }
    }
}
