//! Waiting for any of several descriptors: what `poll` and `select` share. It makes no call to a service.

use super::probe::Probe;
use super::table::Open;
use crate::user::UserPtr;
use crate::{RESTART_UNLESS_HANDLED, Task};
use alloc::vec::Vec;
use linux_raw_sys::general::POLLNVAL;
use tessera_api::errno::{EINTR, EINVAL};
use tessera_api::readiness::{READABLE, WRITABLE};
use tessera_core::wait::{self, Key};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::time::{FOREVER, monotonic};
use tessera_sdk::{Error, Result};
use zerocopy::{Immutable, IntoBytes};

/// The deadline of a call that only looks.
pub const AT_ONCE: u64 = 0;

/// The deadline for a timeout in nanoseconds.
#[inline]
pub fn deadline(timeout: Option<u64>) -> u64 {
    match timeout {
        None => FOREVER,
        Some(0) => AT_ONCE,
        Some(timeout) => monotonic().saturating_add(timeout).min(FOREVER - 1),
    }
}

/// The deadline for a timeout in milliseconds, where a negative one means none.
#[inline]
pub fn deadline_in_milliseconds(timeout: i32) -> u64 {
    deadline(u64::try_from(timeout).ok().map(|milliseconds| milliseconds * 1_000_000))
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
pub struct Watch<'a> {
    task: &'a Task,
    /// Whether a sleep follows if nothing is ready. Until then nothing is recorded.
    is_armed: bool,
    /// Each is kept open through the sleep, with the word that its slot held.
    watched: Vec<(Probe, u32, Open<'a>)>,
    keys: Vec<Key>,
}

impl<'a> Watch<'a> {
    /// The `POLL*` events that hold now for a descriptor.
    #[inline(always)]
    pub fn events(&mut self, descriptor: i32) -> Result<u32> {
        let Ok(open) = self.task.files.descriptors.get_any(descriptor) else { return Ok(POLLNVAL) };
        match open.slot() {
            Some(slot) if !self.is_armed => Ok(slot.events()),
            _ => self.probe(open),
        }
    }

    #[inline(never)]
    fn probe(&mut self, open: Open<'a>) -> Result<u32> {
        let Some(probe) = open.probe(self.task)? else {
            return Ok(if open.is_path() { POLLNVAL } else { READABLE | WRITABLE });
        };
        if !self.is_armed {
            return Ok(probe.events(self.task));
        }
        let (word, events) = (probe.slot().watch(), probe.events(self.task));
        self.keys.try_push(probe.slot().key())?;
        self.watched.try_push((probe, word, open)).map(|()| events)
    }

    fn is_unchanged(&self) -> bool {
        self.watched.iter().all(|(probe, word, _)| probe.slot().load() == *word)
    }
}

/// Repeats `scan`, which counts what is ready, until it finds something or the deadline has passed.
#[inline]
pub fn until_ready(
    task: &Task,
    mut deadline: u64,
    mut scan: impl FnMut(&mut Watch<'_>) -> Result<usize>,
) -> Result<usize> {
    let mut watch = Watch { task, is_armed: false, watched: Vec::new(), keys: Vec::new() };
    loop {
        let ready = scan(&mut watch)?;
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
