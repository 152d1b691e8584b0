//! Leases on a file: a holder is told of an open that conflicts, and has some time to give way.

use super::locks::{FileLocks, or_empty};
use linux_raw_sys::general::{F_RDLCK, F_UNLCK, F_WRLCK};
use tessera_api::{Addressee, Handle, Pid, errno::EAGAIN};
use tessera_sdk::{Error, Result, fallible::TryGrow, time};

pub struct Lease {
    holder: Handle,
    /// Who took it.
    owner: Addressee,
    /// `F_RDLCK` or `F_WRLCK`.
    kind: u32,
    /// What it must become, which is its kind unless it is being broken.
    target: u32,
    /// When it becomes that by itself.
    deadline: u64,
}

impl Lease {
    /// Its class, kind and process in `/proc/locks`.
    pub fn describe(&self) -> (&'static str, u32, Pid) {
        (if self.target == self.kind { "LEASE  ACTIVE" } else { "LEASE  BREAKING" }, self.target, self.owner.process)
    }

    /// Takes its target if its time is up, and says whether anything is left of it.
    fn outlives(&mut self, now: u64) -> bool {
        if self.deadline <= now {
            self.kind = self.target;
        }
        self.kind != F_UNLCK
    }
}

impl FileLocks {
    /// Takes or changes a lease. The caller has checked that no open description is in its way.
    pub fn set_lease(&self, holder: Handle, owner: Addressee, kind: u32) -> Result<()> {
        let mut guard = self.held.lock();
        let leases = &mut or_empty(&mut guard)?.leases;
        if leases.iter().any(|other| other.holder != holder && (kind == F_WRLCK || other.target == F_UNLCK)) {
            return Err(EAGAIN);
        }
        let Some(lease) = leases.iter_mut().find(|lease| lease.holder == holder) else {
            return leases.try_push(Lease { holder, owner, kind, target: kind, deadline: time::FOREVER });
        };
        if lease.target == lease.kind {
            lease.target = kind;
        }
        (lease.kind, lease.owner) = (kind, owner);
        self.released.notify_all();
        Ok(())
    }

    /// Gives a lease up, and says whether there was one.
    pub fn end_lease(&self, holder: Handle) -> bool {
        let Some(held) = &mut *self.held.lock() else { return false };
        let ended = held.leases.extract_if(.., |lease| lease.holder == holder).count() != 0;
        self.released.notify_all();
        ended
    }

    /// The kind of a holder's lease, or what it must become.
    pub fn lease(&self, holder: Handle) -> u32 {
        let Some(held) = &*self.held.lock() else { return F_UNLCK };
        held.leases.iter().find(|lease| lease.holder == holder).map_or(F_UNLCK, |lease| lease.target)
    }

    /// Has `tell` warn the holders who are in the way of an open, and with `wait` sleeps until they have given way or
    /// `patience` nanoseconds have passed.
    pub fn break_leases(&self, writes: bool, wait: bool, patience: u64, tell: impl Fn(Addressee)) -> Result<()> {
        let (mut guard, target) = (self.held.lock(), if writes { F_UNLCK } else { F_RDLCK });
        loop {
            let (leases, now, mut first_deadline) = (&mut or_empty(&mut guard)?.leases, time::monotonic(), u64::MAX);
            leases.retain_mut(|lease| lease.outlives(now));
            let mut obstacles = leases.iter_mut().filter(|lease| writes || lease.kind == F_WRLCK).peekable();
            if obstacles.peek().is_none() {
                return Ok(());
            }
            for lease in obstacles {
                if lease.target != target && lease.target != F_UNLCK {
                    (lease.target, lease.deadline) = (target, now.saturating_add(patience));
                    tell(lease.owner);
                }
                first_deadline = first_deadline.min(lease.deadline);
            }
            if !wait {
                return Err(EAGAIN);
            }
            let outcome;
            (guard, outcome) = self.released.wait(guard, first_deadline);
            if outcome != Err(Error::TIMED_OUT) {
                outcome?;
            }
        }
    }
}
