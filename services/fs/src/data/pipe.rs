//! Pipes and FIFOs. A transfer never sleeps here: it fails with `EAGAIN`, and the shim waits on the end's readiness.

use super::ring::Ring;
use alloc::vec::Vec;
use linux_raw_sys::general::{PIPE_BUF, POLLERR, POLLHUP, POLLIN, POLLOUT, POLLRDNORM, POLLWRNORM};
use tessera_api::errno::{EAGAIN, EBUSY, EINVAL, ENXIO, EPERM, EPIPE};
use tessera_api::{Handle, readiness::Readiness};
use tessera_sdk::sync::{Condvar, Mutex};
use tessera_sdk::{Lease, LeaseMut, PAGE_SIZE, Result, fallible::TryGrow, time::FOREVER};

const DEFAULT_CAPACITY: usize = 64 << 10;
const UNPRIVILEGED_CAPACITY: usize = 1 << 20;
const CAPACITY_LIMIT: u64 = 1 << 31;
/// A write of up to this much goes in whole or not at all, so the pipe is writable while it has this much room.
const ATOMIC: usize = PIPE_BUF as usize;

const READABLE: u32 = POLLIN | POLLRDNORM;
const WRITABLE: u32 = POLLOUT | POLLWRNORM;

/// An open description of the pipe, and the events that it is told of.
#[derive(Clone, Copy)]
struct End {
    handle: Handle,
    mask: u32,
}

struct State {
    bytes: Ring,
    capacity: usize,
    /// An end that reads and writes is in both lists.
    readers: Vec<End>,
    writers: Vec<End>,
    /// Counts of opens, so that a sleeper notices a partner that has already left again.
    readers_seen: u32,
    writers_seen: u32,
    /// `POLLHUP` without writers, and `POLLERR` without readers.
    broken: u32,
}

impl Default for State {
    fn default() -> Self {
        Self {
            bytes: Ring::default(),
            capacity: DEFAULT_CAPACITY,
            readers: Vec::new(),
            writers: Vec::new(),
            readers_seen: 0,
            writers_seen: 0,
            broken: 0,
        }
    }
}

impl State {
    #[inline(always)]
    fn room(&self) -> usize {
        self.capacity - self.bytes.len()
    }

    #[inline(always)]
    fn tell(&self, ends: &[End], readiness: &Readiness) {
        let readable = if self.bytes.len() != 0 { READABLE } else { 0 };
        let events = readable | if self.room() >= ATOMIC { WRITABLE } else { 0 } | self.broken;
        match ends {
            [only] => readiness.publish(only.handle.0, events & only.mask),
            _ => ends.iter().for_each(|end| readiness.publish(end.handle.0, events & end.mask)),
        }
    }

    #[inline(never)]
    fn tell_writers(&self, readiness: &Readiness) {
        self.tell(&self.writers, readiness);
    }

    fn tell_all(&mut self, readiness: &Readiness) {
        let without = |ends: &[End], event| if ends.is_empty() { event } else { 0 };
        self.broken = without(&self.writers, POLLHUP) | without(&self.readers, POLLERR);
        self.tell(&self.readers, readiness);
        self.tell_writers(readiness);
    }
}

/// How an end is opened.
#[derive(Clone, Copy)]
pub struct Joining {
    pub reads: bool,
    pub writes: bool,
    pub blocking: bool,
    /// Whether it is a FIFO, whose opener needs a partner.
    pub named: bool,
}

#[derive(Default)]
pub struct Pipe {
    state: Mutex<State>,
    joined: Condvar,
}

impl Pipe {
    /// Opens an end, whose readiness slot is its handle. It may sleep until there is a partner.
    pub fn join(&self, readiness: &Readiness, handle: Handle, how: Joining) -> Result<()> {
        let Joining { reads, writes, blocking, named } = how;
        let mut state = self.state.lock();
        let alone = named && reads != writes && if reads { state.writers.is_empty() } else { state.readers.is_empty() };
        if !reads && !writes {
            return Err(EINVAL);
        }
        if alone && writes && !blocking {
            return Err(ENXIO);
        }
        readiness.reserve(handle.0)?;
        state.readers.try_make_room(reads.into())?;
        state.writers.try_make_room(writes.into())?;
        // The reader of a FIFO is told of no hang-up until there has been a writer.
        let reading = if alone { READABLE } else { READABLE | POLLHUP };
        let end = End { handle, mask: if reads { reading } else { 0 } | if writes { WRITABLE | POLLERR } else { 0 } };
        if reads {
            state.readers.try_push(end)?;
            state.readers_seen = state.readers_seen.wrapping_add(1);
        }
        if writes {
            state.writers.try_push(end)?;
            state.writers_seen = state.writers_seen.wrapping_add(1);
            state.readers.iter_mut().for_each(|reader| reader.mask |= POLLHUP);
        }
        state.tell_all(readiness);
        self.joined.notify_all();

        let partners = |state: &State| if reads { state.writers_seen } else { state.readers_seen };
        let (seen, mut outcome) = (partners(&state), Ok(()));
        while alone && blocking && partners(&state) == seen {
            if outcome.is_err() {
                drop(state);
                self.leave(readiness, handle);
                return outcome;
            }
            (state, outcome) = self.joined.wait(state, FOREVER);
        }
        Ok(())
    }

    /// Closes an end. With the last, what is unread is lost.
    pub fn leave(&self, readiness: &Readiness, handle: Handle) {
        let mut state = self.state.lock();
        state.readers.retain(|end| end.handle != handle);
        state.writers.retain(|end| end.handle != handle);
        match (state.readers.is_empty(), state.writers.is_empty()) {
            (true, true) => *state = State::default(),
            (false, false) => {}
            _ => state.tell_all(readiness),
        }
    }

    #[inline(always)]
    pub fn read(&self, readiness: &Readiness, into: LeaseMut<'_>) -> Result<usize> {
        let state = &mut *self.state.lock();
        let count = state.bytes.len().min(into.len());
        if count == 0 {
            return if into.is_empty() || state.writers.is_empty() { Ok(0) } else { Err(EAGAIN) };
        }
        let was_full = state.room() < ATOMIC;
        state.bytes.pop(into, count)?;
        if was_full && state.room() >= ATOMIC {
            state.tell_writers(readiness);
        }
        if state.bytes.len() == 0 {
            state.tell(&state.readers, readiness);
        }
        Ok(count)
    }

    #[inline(always)]
    pub fn write(&self, readiness: &Readiness, from: Lease<'_>) -> Result<usize> {
        if from.is_empty() {
            return Ok(0);
        }
        let state = &mut *self.state.lock();
        if state.readers.is_empty() {
            return Err(EPIPE);
        }
        let count = from.len().min(state.room());
        if count < from.len().min(ATOMIC) {
            return Err(EAGAIN);
        }
        state.bytes.push(from, count)?;
        if state.room() < ATOMIC {
            state.tell_writers(readiness);
        }
        state.tell(&state.readers, readiness);
        Ok(count)
    }

    /// The number of bytes that wait to be read.
    pub fn unread(&self) -> usize {
        self.state.lock().bytes.len()
    }

    /// Sets the capacity unless `bytes` is zero, and returns it.
    pub fn capacity(&self, readiness: &Readiness, bytes: u64, privileged: bool) -> Result<u64> {
        let mut state = self.state.lock();
        if bytes > CAPACITY_LIMIT {
            return Err(EINVAL);
        }
        if bytes != 0 {
            let capacity = (bytes as usize).next_power_of_two().max(PAGE_SIZE);
            if capacity > state.capacity.max(UNPRIVILEGED_CAPACITY) && !privileged {
                return Err(EPERM);
            }
            if capacity < state.bytes.len() {
                return Err(EBUSY);
            }
            state.capacity = capacity;
            state.tell_writers(readiness);
        }
        Ok(state.capacity as u64)
    }
}
