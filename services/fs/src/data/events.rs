//! The queue of an inotify instance.

use alloc::{collections::VecDeque, vec::Vec};
use linux_raw_sys::general::{IN_IGNORED, IN_Q_OVERFLOW, POLLIN, POLLRDNORM};
use tessera_api::errno::{EAGAIN, EINVAL};
use tessera_api::{Handle, readiness::Readiness};
use tessera_sdk::fallible::{Arc, TryGrow, try_to_vec};
use tessera_sdk::{LeaseMut, Result, sync::Mutex};
use zerocopy::IntoBytes;

/// The size of an `inotify_event`, to a multiple of which a name is padded.
const HEADER: usize = 16;

/// Something that happened to a file.
#[derive(Clone, Copy, Default)]
pub struct Event<'a> {
    /// `IN_*`.
    pub mask: u32,
    /// What joins the two halves of a move.
    pub cookie: u32,
    /// The file's name, for the watchers of its directory.
    pub name: &'a [u8],
}

struct Record {
    watch: u32,
    mask: u32,
    cookie: u32,
    name: Vec<u8>,
}

impl Record {
    fn length(&self) -> usize {
        HEADER + if self.name.is_empty() { 0 } else { (self.name.len() + 1).next_multiple_of(HEADER) }
    }
}

#[derive(Default)]
struct State {
    /// It always has room for the record of an overflow.
    records: VecDeque<Record>,
    /// Whether that record is among them.
    overflowed: bool,
}

pub struct EventQueue {
    state: Mutex<State>,
    limit: usize,
    readiness: Arc<Readiness>,
    slot: u32,
}

impl EventQueue {
    /// An empty one for `limit` events, whose readiness slot is its handle.
    pub fn new(readiness: &Arc<Readiness>, handle: Handle, limit: usize) -> Result<Self> {
        let mut state = State::default();
        state.records.try_make_room(1)?;
        readiness.reserve(handle.0)?;
        readiness.publish(handle.0, 0);
        Ok(Self { state: Mutex::new(state), limit, readiness: readiness.clone(), slot: handle.0 })
    }

    /// Queues an event, unless it repeats the one before. One that finds no room is reported as an overflow.
    pub fn push(&self, watch: u32, Event { mask, cookie, name }: Event<'_>) {
        let State { records, overflowed } = &mut *self.state.lock();
        let is_full = records.len() >= self.limit;
        let repeats = |last: &Record| (last.watch, last.mask, last.name.as_slice()) == (watch, mask, name);
        if !is_full && mask != IN_IGNORED && records.back().is_some_and(repeats) {
            return;
        }
        let mut append = || {
            records.try_make_room(2)?;
            records.try_push(Record { watch, mask, cookie, name: try_to_vec(name)? })
        };
        if is_full || append().is_err() {
            if *overflowed {
                return;
            }
            let overflow = Record { watch: u32::MAX, mask: IN_Q_OVERFLOW, cookie: 0, name: Vec::new() };
            *overflowed = records.try_push(overflow).is_ok();
        }
        self.readiness.publish(self.slot, POLLIN | POLLRDNORM);
    }

    /// Takes as many whole events as fit.
    pub fn read(&self, mut into: LeaseMut<'_>) -> Result<usize> {
        let State { records, overflowed } = &mut *self.state.lock();
        let (mut bytes, mut count) = (Vec::new(), 0);
        for record @ Record { watch, mask, cookie, name } in records.iter() {
            let end = bytes.len() + record.length();
            if end > into.len() {
                break;
            }
            bytes.try_extend([*watch, *mask, *cookie, (record.length() - HEADER) as u32].as_bytes())?;
            bytes.try_extend(name)?;
            bytes.try_resize_with(end, || 0)?;
            count += 1;
        }
        if count == 0 {
            return Err(if records.is_empty() { EAGAIN } else { EINVAL });
        }
        into.write(0, &bytes)?;
        let took_overflow = records.drain(..count).any(|record| record.mask == IN_Q_OVERFLOW);
        *overflowed &= !took_overflow;
        if records.is_empty() {
            self.readiness.publish(self.slot, 0);
        }
        Ok(bytes.len())
    }

    /// The number of bytes that wait to be read.
    pub fn unread(&self) -> usize {
        self.state.lock().records.iter().map(Record::length).sum()
    }
}
