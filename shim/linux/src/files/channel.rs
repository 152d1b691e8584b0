//! Moving bytes between a program and a stream: the choice of small transfer or lease, blocking, and progress.

use super::description::{Description, Direction};
use super::readiness::Slot;
use crate::Task;
use linux_raw_sys::general::{O_NONBLOCK, POLLERR, POLLHUP, POLLIN, SIGPIPE};
use tessera_api::Transfer;
use tessera_api::errno::{EAGAIN, EFAULT, EIO, EPIPE};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, Lease, LeaseMut, MAX_BYTES, Result};

/// Transfers up to this size are the fast path, where even clearing a buffer would show.
const TINY: usize = 16;
/// Transfers up to this size ride on the call, which saves the service a call to the core.
pub const SMALL: usize = 256;
/// The most that Linux moves in one call.
pub const MAX_TRANSFER: usize = 0x7fff_f000;

/// Runs `call`, which lends as many bytes of the program's memory at `address` as it is told to, until the pages that
/// the service needs are present. The lease is cut short at the first address that cannot be brought in.
#[inline]
pub fn lend<T>(task: &Task, address: usize, mut length: usize, mut call: impl FnMut(usize) -> Result<T>) -> Result<T> {
    loop {
        match call(length) {
            Err(Error::RETRY) => {}
            outcome => return outcome,
        }
        if let Err((bad, _)) = task.memory().repair_lease() {
            length = bad.checked_sub(address).filter(|good| (1..length).contains(good)).ok_or(EFAULT)?;
        }
    }
}

/// Refuses a range that reaches the kernel's half, as Linux does even where it would copy nothing.
#[inline]
pub fn check_range(address: usize, length: usize) -> Result<()> {
    address.checked_add(length).filter(|&end| isize::try_from(end).is_ok()).map(drop).ok_or(EFAULT)
}

/// Who is using a stream.
#[inline(always)]
pub fn transfer(task: &Task, description: &Description) -> Transfer {
    let (process, credential) = (task.pid(), task.credential());
    Transfer { handle: description.stream_handle(), flags: description.flags(), process, credential }
}

/// The result of a system call that has moved `done` bytes and then met `outcome`. Progress outranks an error.
#[inline(always)]
pub fn conclude(task: &Task, done: usize, outcome: Result<()>) -> Result<usize> {
    let Err(error) = outcome else { return Ok(done) };
    if error == EPIPE {
        task.raise(SIGPIPE);
    }
    if done > 0 { Ok(done) } else { Err(error) }
}

/// One system call's use of a stream.
#[derive(Clone)]
pub struct Channel<'a> {
    /// The caller.
    pub task: &'a Task,
    description: &'a Description,
    /// Where the call started, or `CURRENT_POSITION`.
    start: u64,
    /// The bytes moved so far.
    pub done: usize,
    /// Status flags of this call alone, such as `O_NONBLOCK` once it has enough to return.
    extra_flags: u32,
    /// Those of the description's that this call does without.
    waived_flags: u32,
}

impl<'a> Channel<'a> {
    /// Starts at an offset or at `CURRENT_POSITION`. The description has no object, and its use has been checked.
    #[inline(always)]
    pub fn new(task: &'a Task, description: &'a Description, start: u64) -> Self {
        Self { task, description, start, done: 0, extra_flags: 0, waived_flags: 0 }
    }

    /// Runs `work`, and gives the system call's result.
    #[inline(always)]
    pub fn run(mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<usize> {
        let outcome = work(&mut self);
        conclude(self.task, self.done, outcome)
    }

    /// The same, with some status flags added and others waived.
    pub fn with_flags(self, extra_flags: u32, waived_flags: u32) -> Self {
        Self { extra_flags, waived_flags, ..self }
    }

    /// Makes the rest of the call give `EAGAIN` where it would sleep.
    pub fn stop_blocking(&mut self) {
        self.extra_flags |= O_NONBLOCK;
    }

    /// Makes attempts until one does not give `EAGAIN`, sleeping in between, and counts the bytes that it moved. The
    /// slot is loaded before each, so that a change during the attempt cuts the sleep short.
    #[inline(always)]
    fn advance(
        &mut self,
        direction: Direction,
        mut attempt: impl FnMut(Transfer, u64) -> Result<usize>,
    ) -> Result<usize> {
        let description = self.description;
        // Saturating leaves `CURRENT_POSITION` as it is.
        let offset = self.start.saturating_add(self.done as u64);
        loop {
            let seen = description.slot().map_or(0, Slot::load);
            let is_futile = direction == Direction::Read
                && description.slot_predicts_reads()
                && seen & (POLLIN | POLLHUP | POLLERR) == 0;
            if !is_futile {
                let mut transfer = transfer(self.task, description);
                transfer.flags = transfer.flags & !self.waived_flags | self.extra_flags;
                match attempt(transfer, offset) {
                    Err(EAGAIN) => {}
                    outcome => return outcome.inspect(|count| self.done += count),
                }
            }
            Self::sleep(description, direction, self.extra_flags, seen)?;
        }
    }

    #[inline(never)]
    fn sleep(description: &Description, direction: Direction, extra_flags: u32, seen: u32) -> Result<()> {
        description.note_blocked(direction);
        match description.slot() {
            Some(slot) if (description.flags() | extra_flags) & O_NONBLOCK == 0 => slot.wait(seen, FOREVER),
            _ => Err(EAGAIN),
        }
    }

    /// Takes a slower path on a copy, so that the fast path can keep the channel in registers.
    #[inline(always)]
    fn detour<T>(&mut self, path: impl FnOnce(&mut Self) -> T) -> T {
        let mut copy = self.clone();
        let outcome = path(&mut copy);
        self.done = copy.done;
        outcome
    }

    /// Reads once into the program's memory, and returns how much came.
    #[inline(always)]
    pub fn read_user(&mut self, address: usize, length: usize) -> Result<usize> {
        match length {
            1..=TINY => self.read_through::<TINY>(address, length),
            _ => self.detour(|channel| channel.read_larger(address, length)),
        }
    }

    #[inline(never)]
    fn read_larger(&mut self, address: usize, length: usize) -> Result<usize> {
        match length {
            0 if self.description.is_sequential() => Ok(0),
            1..=SMALL => self.read_through::<SMALL>(address, length),
            _ => {
                let (task, description) = (self.task, self.description);
                check_range(address, length)?;
                self.advance(Direction::Read, |transfer, offset| {
                    Self::read_leased(task, description, transfer, offset, address, length.min(MAX_TRANSFER))
                })
            }
        }
    }

    #[inline(always)]
    fn read_through<const SIZE: usize>(&mut self, address: usize, length: usize) -> Result<usize> {
        let (task, description) = (self.task, self.description);
        self.advance(
            Direction::Read,
            #[inline(always)]
            move |transfer, offset| {
                // Bytes that have left a stream cannot be put back, so a doubtful address takes the careful way.
                if !task.memory().is_writable(address, length) {
                    return Self::read_leased(task, description, transfer, offset, address, length);
                }
                let mut bytes = [0; SIZE];
                let count = description.stream.read_small(transfer, offset, &mut bytes[..length])?;
                task.memory().write(address, bytes[..length].get(..count).ok_or(EIO)?).map(|()| count)
            },
        )
    }

    #[inline(never)]
    fn read_leased(
        task: &Task,
        description: &Description,
        transfer: Transfer,
        offset: u64,
        address: usize,
        length: usize,
    ) -> Result<usize> {
        lend(task, address, length, |length| description.stream.read(transfer, offset, LeaseMut::user(address, length)))
    }

    /// Reads once into the shim's memory, and returns what came.
    pub fn read_bytes<'b>(&mut self, into: &'b mut [u8]) -> Result<&'b [u8]> {
        let stream = self.description.stream;
        let count =
            self.advance(Direction::Read, |transfer, offset| stream.read(transfer, offset, (&mut *into).into()))?;
        into.get(..count).ok_or(EIO)
    }

    /// Writes the program's memory until all is taken, or the stream takes no more.
    #[inline(always)]
    pub fn write_user(&mut self, address: usize, length: usize) -> Result<()> {
        match length {
            1..=TINY => self.write_through::<TINY>(address, length),
            _ => self.detour(|channel| channel.write_larger(address, length)),
        }
    }

    #[inline(never)]
    fn write_larger(&mut self, address: usize, length: usize) -> Result<()> {
        match length {
            0 if self.description.is_sequential() => Ok(()),
            1..=SMALL => self.write_through::<SMALL>(address, length),
            _ => self.write_leased(address, length),
        }
    }

    #[inline(always)]
    fn write_through<const SIZE: usize>(&mut self, address: usize, length: usize) -> Result<()> {
        let mut bytes = [0; SIZE];
        // A bad address is not always an error: part may be good, and `/dev/null` never looks.
        if self.task.memory().read(address, &mut bytes[..length]).is_err() {
            return self.detour(|channel| channel.write_leased(address, length));
        }
        let stream = self.description.stream;
        let count =
            self.advance(Direction::Write, |transfer, offset| stream.write_small(transfer, offset, &bytes[..length]))?;
        if count >= length || count == 0 {
            return Ok(());
        }
        self.detour(|channel| channel.write_leased(address + count, length - count))
    }

    #[inline(never)]
    fn write_leased(&mut self, address: usize, length: usize) -> Result<()> {
        check_range(address, length)?;
        let (task, stream, length) = (self.task, self.description.stream, length.min(MAX_TRANSFER));
        self.write_all(length, |transfer, offset, taken| {
            let address = address + taken;
            lend(task, address, length - taken, |length| stream.write(transfer, offset, Lease::user(address, length)))
        })
    }

    /// Writes the shim's memory until all is taken, or the stream takes no more.
    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        let stream = self.description.stream;
        self.write_all(bytes.len(), |transfer, offset, taken| match &bytes[taken..] {
            rest if rest.len() <= MAX_BYTES => stream.write_small(transfer, offset, rest),
            rest => stream.write(transfer, offset, rest.into()),
        })
    }

    /// Continues a short write. `attempt` is also told how many bytes have been taken.
    #[inline(always)]
    fn write_all(
        &mut self,
        length: usize,
        mut attempt: impl FnMut(Transfer, u64, usize) -> Result<usize>,
    ) -> Result<()> {
        let mut taken = 0;
        loop {
            let count = self.advance(Direction::Write, |transfer, offset| attempt(transfer, offset, taken))?;
            taken += count;
            if count == 0 || taken >= length {
                return Ok(());
            }
        }
    }
}
