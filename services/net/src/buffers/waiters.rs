//! Unix sockets that found another's queue full. Each waits on its own slot, so the other must know whom to tell.

use super::WRITABLE_IN_BAND;
use alloc::vec::Vec;
use tessera_api::readiness::OUTPUT;
use tessera_api::{Handle, readiness::Readiness};
use tessera_sdk::{Result, fallible::TryGrow, sync::Mutex};

#[derive(PartialEq)]
struct Wait {
    waiter: Handle,
    target: Handle,
    /// Whether the waiter polls as not writable meanwhile, as it does if it is connected to the target.
    shows: bool,
}

#[derive(Default)]
pub struct Waiters(Mutex<Vec<Wait>>);

impl Waiters {
    /// Hold the lock of the target's queue, as for [`Self::release`].
    #[cold]
    pub fn add(&self, readiness: &Readiness, waiter: Handle, target: Handle, shows: bool) -> Result<()> {
        let (mut waits, wait) = (self.0.lock(), Wait { waiter, target, shows });
        if !waits.contains(&wait) {
            waits.try_push(wait)?;
        }
        if shows {
            readiness.change(waiter.0, WRITABLE_IN_BAND, 0, 0);
        }
        Ok(())
    }

    /// Wakes all who wait for the target.
    #[cold]
    pub fn release(&self, readiness: &Readiness, target: Handle) {
        self.end(readiness, |wait| wait.target == target);
    }

    /// Ends a socket's waits, as it must before it changes its peer or its handle is used again.
    pub fn withdraw(&self, readiness: &Readiness, waiter: Handle) {
        self.end(readiness, |wait| wait.waiter == waiter);
    }

    fn end(&self, readiness: &Readiness, is_over: impl Fn(&Wait) -> bool) {
        for wait in self.0.lock().extract_if(.., |wait| is_over(wait)) {
            let events = super::when(wait.shows, WRITABLE_IN_BAND);
            readiness.change(wait.waiter.0, events, events, OUTPUT);
        }
    }
}
