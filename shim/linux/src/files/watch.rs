//! Waiting for any of several descriptors: what `poll` and `select` share. It makes no call to a service.

use super::description::Description;
use super::table::Descriptions;
use crate::user::UserPtr;
use crate::{RESTART_UNLESS_HANDLED, Task};
use alloc::vec::Vec;
use linux_raw_sys::general::{POLLIN, POLLNVAL, POLLOUT, POLLRDNORM, POLLWRNORM};
use tessera_api::errno::{EINTR, EINVAL};
use tessera_api::readiness::EVENTS;
use tessera_core::wait::{self, Key};
use tessera_sdk::fallible::{Arc, TryGrow};
use tessera_sdk::time::{FOREVER, monotonic};
use tessera_sdk::{Error, Result};
use zerocopy::{Immutable, IntoBytes};

/// The deadline of a call that only looks.
const AT_ONCE: u64 = 0;

/// The deadline for a timeout in nanoseconds.
#[inline]
pub fn deadline(timeout: Option<u64>) -> u64 {
    match timeout {
        None => FOREVER,
        Some(0) => AT_ONCE,
        Some(timeout) => monotonic().saturating_add(timeout).min(FOREVER - 1),
    }
}

/// Blocks the signals in a mask, if there is one, for the length of the call.
#[inline]
pub fn apply_mask(task: &mut Task, mask: UserPtr<u64>, size: usize) -> Result<()> {
    if !mask.is_null() {
        if size != size_of::<u64>() {
            return Err(EINVAL);
        }
        let mask = mask.read(task)?;
        task.set_temporary_mask(mask);
    }
    Ok(())
}

/// Stores the time that is left in a call's timeout, so that a restart does not wait afresh.
#[inline]
pub fn report_remaining<T: IntoBytes + Immutable>(
    task: &Task,
    timeout: UserPtr<T>,
    convert: impl FnOnce(u64) -> T,
    deadline: u64,
    outcome: Result<usize>,
) -> Result<usize> {
    if matches!(deadline, AT_ONCE | FOREVER) {
        return outcome;
    }
    match timeout.write(task, &convert(deadline.saturating_sub(monotonic()))) {
        Err(_) if outcome == Err(RESTART_UNLESS_HANDLED) => Err(EINTR),
        _ => outcome,
    }
}

/// The descriptions that a scan has looked at.
#[derive(Default)]
pub struct Watch {
    /// Whether a sleep follows if nothing is ready. Until then nothing is recorded.
    is_armed: bool,
    /// Each is kept open through the sleep, with the word that its slot held.
    watched: Vec<(Arc<Description>, u32)>,
    keys: Vec<Key>,
}

impl Watch {
    /// The `POLL*` events that hold now for what a descriptor names.
    #[inline]
    pub fn events(&mut self, description: Option<&Arc<Description>>) -> Result<u32> {
        let Some(description) = description.filter(|description| !description.is_path()) else { return Ok(POLLNVAL) };
        let Some(slot) = description.slot() else { return Ok(POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM) };
        if !self.is_armed {
            return Ok(slot.load() & EVENTS);
        }
        let word = slot.watch();
        self.keys.try_push(slot.key())?;
        self.watched.try_push((description.clone(), word))?;
        Ok(word & EVENTS)
    }

    fn is_unchanged(&self) -> bool {
        self.watched.iter().all(|(description, word)| description.slot().is_some_and(|slot| slot.load() == *word))
    }
}

/// Repeats `scan`, which counts what is ready, until it finds something or the deadline has passed. A scan may run
/// under the table's spin lock.
#[inline]
pub fn until_ready(
    task: &Task,
    mut deadline: u64,
    mut scan: impl FnMut(&Descriptions, &mut Watch) -> Result<usize>,
) -> Result<usize> {
    let mut watch = Watch::default();
    loop {
        let ready = task.files.descriptors.inspect(|slots| scan(slots, &mut watch))?;
        if ready > 0 {
            return Ok(ready);
        }
        if task.thread.is_interrupted() {
            return Err(RESTART_UNLESS_HANDLED);
        }
        if deadline == AT_ONCE {
            return Ok(0);
        }
        if watch.is_armed {
            match wait::wait_any(&watch.keys, || Ok(watch.is_unchanged()), deadline) {
                Err(Error::TIMED_OUT) => deadline = AT_ONCE,
                // A stream that keeps changing without becoming ready must not put the deadline off.
                Ok(()) | Err(Error::CHANGED) if monotonic() >= deadline => deadline = AT_ONCE,
                Ok(()) | Err(Error::CHANGED | Error::INTERRUPTED) => {}
                Err(error) => return Err(error),
            }
            watch.watched.clear();
            watch.keys.clear();
        }
        watch.is_armed = !watch.is_armed;
    }
}
