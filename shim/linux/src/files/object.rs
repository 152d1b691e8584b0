//! Descriptions whose behaviour is the shim's: sockets, message queues, `eventfd` and the like.

use super::channel::{SMALL, transfer};
use super::description::{Description, Direction};
use super::parts::{Sink, Source};
use super::probe::Probe;
use super::readiness::Slot;
use crate::Task;
use core::any::Any;
use core::cell::Cell;
use linux_raw_sys::general::O_NONBLOCK;
use tessera_api::errno::{EAGAIN, EINTR, EINVAL, EIO};
use tessera_api::{CURRENT_POSITION, Transfer};
use tessera_sdk::fallible::Text;
use tessera_sdk::time::{FOREVER, monotonic};
use tessera_sdk::{Error, Result};

/// What stands behind such a description. It is dropped at the last close, after the stream is closed, with no lock held.
pub trait Object: Any + Send + Sync {
    /// The whole of a `read` or `readv`, or a step of `splice`. The room may be empty.
    fn read(&self, _request: &Request<'_>, _into: &mut Sink<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    /// The whole of a `write` or `writev`, or a step of `splice`. There may be no bytes. It raises `SIGPIPE` itself.
    fn write(&self, _request: &Request<'_>, _from: &mut Source<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    /// How many nanoseconds one call may sleep, if there is a limit. It is asked only when a call is about to.
    fn timeout(&self, _direction: Direction) -> Option<u64> {
        None
    }

    /// How to poll it, if its description has no slot. By default it is always ready.
    fn probe(&self, _task: &Task) -> Result<Option<Probe>> {
        Ok(None)
    }

    /// `lseek`, on anything but a socket.
    fn seek(&self, _offset: i64, _whence: u32) -> Result<u64> {
        Ok(0)
    }

    /// `ioctl`. `None` leaves the request to the stream.
    fn control(&self, _task: &Task, _request: u32, _argument: usize) -> Option<Result<u64>> {
        None
    }

    /// Adds its own lines of `/proc/N/fdinfo`. It calls no service.
    fn describe(&self, _text: &mut Text) -> Result<()> {
        Ok(())
    }
}

/// One system call's use of a description, for as long as the call may block.
pub struct Request<'a> {
    /// The caller.
    pub task: &'a Task,
    /// What it uses.
    pub description: &'a Description,
    direction: Direction,
    may_block: Cell<bool>,
    /// Known from the first sleep on.
    deadline: Cell<Option<u64>>,
}

impl<'a> Request<'a> {
    /// One that sleeps, unless the description has `O_NONBLOCK`, within the object's timeout for the direction.
    #[inline]
    pub fn new(task: &'a Task, description: &'a Description, direction: Direction) -> Self {
        Self::with_blocking(task, description, direction, description.flags() & O_NONBLOCK == 0)
    }

    /// The same, whatever the description's flags say.
    #[inline]
    pub fn with_blocking(task: &'a Task, description: &'a Description, direction: Direction, may_block: bool) -> Self {
        Self { task, description, direction, may_block: Cell::new(may_block), deadline: Cell::new(None) }
    }

    /// Makes the rest of the call give `EAGAIN` where it would sleep.
    pub fn stop_blocking(&self) {
        self.may_block.set(false);
    }

    /// Whether it may sleep.
    pub fn may_block(&self) -> bool {
        self.may_block.get()
    }

    /// Who is using which stream.
    #[inline]
    pub fn transfer(&self) -> Transfer {
        let transfer = transfer(self.task, self.description);
        Transfer { flags: transfer.flags | if self.may_block() { 0 } else { O_NONBLOCK }, ..transfer }
    }

    /// Makes attempts until one does not give `EAGAIN`, sleeping on the description's slot in between. A timeout ends
    /// in `EAGAIN`, and a call that has one is not restarted after a signal.
    #[inline]
    pub fn block<T>(&self, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        self.block_on(self.description.slot(), attempt)
    }

    /// The same, on another slot.
    #[inline]
    pub fn block_on<T>(&self, slot: Option<Slot>, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            // A change during the attempt cuts the sleep short.
            let seen = slot.map_or(0, Slot::load);
            match attempt() {
                Err(EAGAIN) => self.sleep(slot, seen)?,
                outcome => return outcome,
            }
        }
    }

    #[inline(never)]
    fn sleep(&self, slot: Option<Slot>, seen: u32) -> Result<()> {
        self.description.note_blocked(self.direction);
        let slot = slot.filter(|_| self.may_block()).ok_or(EAGAIN)?;
        let deadline = self.deadline.get().unwrap_or_else(|| {
            let timeout = self.description.any_object().and_then(|object| object.timeout(self.direction));
            timeout.map_or(FOREVER, |timeout| monotonic().saturating_add(timeout))
        });
        self.deadline.set(Some(deadline));
        if deadline == FOREVER {
            return slot.wait(seen, FOREVER);
        }
        match slot.wait(seen, deadline) {
            Err(Error::INTERRUPTED) => Err(EINTR),
            Err(Error::TIMED_OUT) => Err(EAGAIN),
            // A slot that keeps changing must not put the deadline off.
            Ok(()) if monotonic() >= deadline => {
                self.stop_blocking();
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Reads at most `limit` bytes with a single successful call to the stream, even if there is no room.
    pub fn read_once(&self, into: &mut Sink<'_>, limit: usize) -> Result<usize> {
        let (stream, length) = (self.description.stream, into.len().min(limit));
        self.block(|| {
            // Bytes that have left a stream cannot be put back, so a doubtful address takes the careful way.
            if length > SMALL || !into.can_take(length) {
                return into.lend(length, |lease| stream.read(self.transfer(), CURRENT_POSITION, lease));
            }
            let mut bytes = [0; SMALL];
            let count = stream.read_small(self.transfer(), CURRENT_POSITION, &mut bytes[..length])?;
            into.put(bytes[..length].get(..count).ok_or(EIO)?)
        })
    }

    /// Offers at most `limit` bytes in a single successful call to the stream, even if there are none.
    pub fn write_once(&self, from: &mut Source<'_>, limit: usize) -> Result<usize> {
        let (stream, length) = (self.description.stream, from.len().min(limit));
        if length > SMALL {
            return from.lend(length, |lease| self.block(|| stream.write(self.transfer(), CURRENT_POSITION, lease)));
        }
        let mut room = [0; SMALL];
        let bytes = from.peek(&mut room[..length])?;
        self.block(|| stream.write_small(self.transfer(), CURRENT_POSITION, bytes)).inspect(|&count| from.skip(count))
    }
}
