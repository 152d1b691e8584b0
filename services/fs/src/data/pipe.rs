//! Pipes and FIFOs. A transfer never sleeps here: it fails with `EAGAIN`, and the shim waits on the end's readiness.

use super::{packets::Packets, ring::Ring};
use alloc::vec::Vec;
use linux_raw_sys::general::{PIPE_BUF, POLLERR, POLLHUP};
use tessera_api::Handle;
use tessera_api::errno::{EAGAIN, EBUSY, EINVAL, ENXIO, EPERM, EPIPE};
use tessera_api::readiness::{READABLE, Readiness, WRITABLE};
use tessera_sdk::sync::{Condvar, Mutex};
use tessera_sdk::{Lease, LeaseMut, PAGE_SIZE, Result, fallible::TryGrow, time::FOREVER};

const DEFAULT_CAPACITY: usize = 64 << 10;
const CAPACITY_LIMIT: u64 = 1 << 31;
/// A write of up to this much goes in whole or not at all, so the pipe is writable while it has this much room.
const ATOMIC: usize = PIPE_BUF as usize;

/// An open description of the pipe, and the events that it is told of.
#[derive(Clone, Copy)]
struct End {
    handle: Handle,
    mask: u32,
}

struct State {
    bytes: Ring,
    capacity: usize,
    /// The capacity, less what packets take beyond their bytes.
    usable: usize,
    packets: Packets,
    /// Whether a reader has peeked, and has yet to say how much it took.
    lent: bool,
    /// Whether another reader has come meanwhile.
    turned_away: bool,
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
            usable: DEFAULT_CAPACITY,
            packets: Packets::default(),
            lent: false,
            turned_away: false,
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
        self.usable.saturating_sub(self.bytes.len())
    }

    #[inline(always)]
    fn events(&self) -> u32 {
        let readable = if self.bytes.len() != 0 { READABLE } else { 0 };
        readable | if self.room() >= ATOMIC { WRITABLE } else { 0 } | self.broken
    }

    #[inline(always)]
    fn tell(&self, ends: &[End], readiness: &Readiness) {
        let events = self.events();
        match ends {
            [only] => readiness.publish(only.handle.0, events & only.mask),
            _ => ends.iter().for_each(|end| readiness.publish(end.handle.0, events & end.mask)),
        }
    }

    #[inline(never)]
    fn tell_writers(&self, readiness: &Readiness) {
        self.tell(&self.writers, readiness);
    }

    /// Follows the coming or going of an end, which is news only to those whose events it changes.
    fn tell_of_ends(&mut self, readiness: &Readiness) {
        let without = |ends: &[End], event| if ends.is_empty() { event } else { 0 };
        self.broken = without(&self.writers, POLLHUP) | without(&self.readers, POLLERR);
        let events = self.events();
        for &End { handle, mask } in self.readers.iter().chain(&self.writers) {
            if readiness.events(handle.0) != events & mask {
                readiness.publish(handle.0, events & mask);
            }
        }
    }

    /// How many bytes a read could take if there were no packets.
    #[inline(always)]
    fn readable(&mut self, wanted: usize) -> Result<usize> {
        match self.bytes.len().min(wanted) {
            0 if wanted == 0 || self.writers.is_empty() => Ok(0),
            0 => Err(EAGAIN),
            count if !self.lent => Ok(count),
            _ => {
                self.turned_away = true;
                Err(EAGAIN)
            }
        }
    }

    /// Drops bytes, and with them what is left of a packet that they reach into.
    #[cold]
    fn skip(&mut self, count: usize) {
        let (moved, lost) = self.packets.measure(count);
        self.bytes.skip(moved + lost);
        self.usable += self.packets.consume(moved + lost);
    }

    /// Copies up to `count` bytes, but none past the first packet.
    #[cold]
    fn copy_to_packet_end(&self, into: LeaseMut<'_>, count: usize) -> Result<usize> {
        let (count, _) = self.packets.measure(count);
        self.bytes.copy_out(into, count).map(|()| count)
    }

    /// Appends `count` bytes, whatever the room.
    #[inline(always)]
    fn push(&mut self, readiness: &Readiness, from: Lease<'_>, count: usize) -> Result<usize> {
        self.bytes.push(from, count)?;
        if self.room() < ATOMIC {
            self.tell_writers(readiness);
        }
        self.tell(&self.readers, readiness);
        Ok(count)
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
        state.tell_of_ends(readiness);
        // Openers wait only while there is no partner at all.
        if reads && state.readers.len() == 1 || writes && state.writers.len() == 1 {
            self.joined.notify_all();
        }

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
            _ => state.tell_of_ends(readiness),
        }
    }

    #[inline(always)]
    pub fn read(&self, readiness: &Readiness, into: LeaseMut<'_>) -> Result<usize> {
        let state = &mut *self.state.lock();
        let mut count @ 1.. = state.readable(into.len())? else { return Ok(0) };
        let was_full = state.room() < ATOMIC;
        if state.packets.is_empty() {
            state.bytes.pop(into, count)?;
        } else {
            count = state.copy_to_packet_end(into, count)?;
            state.skip(count);
        }
        if was_full && state.room() >= ATOMIC {
            state.tell_writers(readiness);
        }
        if state.bytes.len() == 0 {
            state.tell(&state.readers, readiness);
        }
        Ok(count)
    }

    /// Copies what a read would take. If that is anything, no one else reads until the [`discard`](Self::discard).
    pub fn peek(&self, into: LeaseMut<'_>) -> Result<usize> {
        let mut state = self.state.lock();
        let count @ 1.. = state.readable(into.len())? else { return Ok(0) };
        state.copy_to_packet_end(into, count).inspect(|_| state.lent = true)
    }

    /// Drops as many of the bytes that were peeked at as were used.
    pub fn discard(&self, readiness: &Readiness, count: usize) -> usize {
        let mut state = self.state.lock();
        let (count, was_full) = (count.min(state.bytes.len()), state.room() < ATOMIC);
        state.lent = false;
        if count != 0 {
            state.skip(count);
        }
        if was_full && state.room() >= ATOMIC {
            state.tell_writers(readiness);
        }
        // As after a read: bytes that were already there are no edge.
        if core::mem::take(&mut state.turned_away) || state.bytes.len() == 0 {
            state.tell(&state.readers, readiness);
        }
        count
    }

    /// Runs a write that is not empty, if there is a reader.
    #[inline(always)]
    fn writing(&self, length: usize, write: impl FnOnce(&mut State) -> Result<usize>) -> Result<usize> {
        if length == 0 {
            return Ok(0);
        }
        let state = &mut *self.state.lock();
        if state.readers.is_empty() { Err(EPIPE) } else { write(state) }
    }

    #[inline(always)]
    pub fn write(&self, readiness: &Readiness, from: Lease<'_>) -> Result<usize> {
        self.writing(
            from.len(),
            #[inline(always)]
            |state| match from.len().min(state.room()) {
                count if count < from.len().min(ATOMIC) => Err(EAGAIN),
                count => state.push(readiness, from, count),
            },
        )
    }

    /// Writes bytes that cannot be put back where they came from, even past the capacity.
    pub fn overfill(&self, readiness: &Readiness, from: Lease<'_>) -> Result<usize> {
        self.writing(from.len(), |state| state.push(readiness, from, from.len()))
    }

    /// Writes a packet of up to a page, which takes a page of the capacity. The shim continues a longer write.
    pub fn write_packet(&self, readiness: &Readiness, from: Lease<'_>) -> Result<usize> {
        self.writing(from.len(), |state| {
            if state.room() < ATOMIC {
                return Err(EAGAIN);
            }
            state.packets.make_room()?;
            let before = state.bytes.len();
            let count = state.push(readiness, from, from.len().min(ATOMIC))?;
            state.usable -= state.packets.add(before, count)?;
            if state.room() < ATOMIC {
                state.tell_writers(readiness);
            }
            Ok(count)
        })
    }

    /// The number of bytes that wait to be read.
    pub fn unread(&self) -> usize {
        self.state.lock().bytes.len()
    }

    /// Sets the capacity unless `bytes` is zero, and returns it. It may not grow past `limit`.
    pub fn capacity(&self, readiness: &Readiness, bytes: u64, limit: usize) -> Result<u64> {
        let mut state = self.state.lock();
        if bytes > CAPACITY_LIMIT {
            return Err(EINVAL);
        }
        if bytes != 0 {
            let capacity = (bytes as usize).next_power_of_two().max(PAGE_SIZE);
            if capacity > state.capacity.max(limit) {
                return Err(EPERM);
            }
            let usable =
                capacity.checked_sub(state.capacity - state.usable).filter(|&usable| usable >= state.bytes.len());
            (state.usable, state.capacity) = (usable.ok_or(EBUSY)?, capacity);
            state.tell_writers(readiness);
        }
        Ok(state.capacity as u64)
    }
}
