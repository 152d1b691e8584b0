//! The memory that a transfer reads or fills: a program's buffer or vector of them, or the shim's own.

use super::buffer::Buffer;
use super::channel::{MAX_TRANSFER, check_range, lend};
use crate::Task;
use crate::user::UserPtr;
use core::mem;
use linux_raw_sys::general::{UIO_MAXIOV, iovec};
use tessera_api::errno::{EFAULT, EINVAL};
use tessera_sdk::{Lease, LeaseMut, Result};
use zerocopy::{FromBytes, IntoBytes};

/// Linux's `struct iovec`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Part {
    /// Where it starts.
    pub address: usize,
    /// Its bytes.
    pub length: usize,
}

same_layout!(Part, iovec, address: iov_base, length: iov_len);

/// Room for a copy of a program's array of parts.
pub struct Vector(Buffer<Part, 8>);

impl Vector {
    /// An empty one.
    #[inline(always)]
    pub fn new() -> Self {
        Self(Buffer::new())
    }

    /// Copies the array in, and checks it.
    pub fn read<'a>(&'a mut self, task: &'a Task, pointer: UserPtr<Part>, count: usize) -> Result<Parts<'a>> {
        if count > UIO_MAXIOV as usize {
            return Err(EINVAL);
        }
        let parts = self.0.room(count)?;
        if count > 0 {
            pointer.read_slice(task, parts)?;
        }
        let (parts, left) = tidy(parts)?;
        let (&first, rest) = parts.split_first().unwrap_or((&Part { address: 0, length: 0 }, &[]));
        Ok(Parts { task, first, rest, left })
    }
}

/// Checks the parts, cuts them to the most that one call moves, and drops the empty ones. Also gives their total.
fn tidy(parts: &mut [Part]) -> Result<(&[Part], usize)> {
    if parts.iter().any(|part| isize::try_from(part.length).is_err()) {
        return Err(EINVAL);
    }
    let (mut kept, mut total) = (0, 0);
    for index in 0..parts.len() {
        let Part { address, length } = parts[index];
        check_range(address, length)?;
        let length = length.min(MAX_TRANSFER - total);
        if length > 0 {
            parts[kept] = Part { address, length };
            (kept, total) = (kept + 1, total + length);
        }
    }
    Ok((&parts[..kept], total))
}

/// What is left of a program's buffers.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    task: &'a Task,
    /// Empty only when nothing is left.
    first: Part,
    rest: &'a [Part],
    left: usize,
}

impl<'a> Parts<'a> {
    /// One buffer.
    #[inline]
    pub fn one(task: &'a Task, address: usize, length: usize) -> Result<Self> {
        check_range(address, length)?;
        let length = length.min(MAX_TRANSFER);
        Ok(Self { task, first: Part { address, length }, rest: &[], left: length })
    }

    /// The bytes in all.
    pub fn len(&self) -> usize {
        self.left
    }

    /// The buffers, in order. There is one even if it is empty.
    pub fn iter(&self) -> impl Iterator<Item = Part> {
        core::iter::once(self.first).chain(self.rest.iter().copied())
    }

    /// Passes over up to `count` bytes, showing `each` where they are and how many came before.
    #[inline]
    fn pass(&mut self, count: usize, mut each: impl FnMut(Part, usize) -> Result<()>) -> Result<usize> {
        let (count, mut passed) = (count.min(self.left), 0);
        while passed < count {
            let Part { address, length } = self.first;
            let taken = length.min(count - passed);
            each(Part { address, length: taken }, passed)?;
            self.first = Part { address: address + taken, length: length - taken };
            if let (0, [next, rest @ ..]) = (self.first.length, self.rest) {
                (self.first, self.rest) = (*next, rest);
            }
            (self.left, passed) = (self.left - taken, passed + taken);
        }
        Ok(count)
    }

    /// Runs `call` with the address of `length` bytes of the first part, and with no fewer.
    fn lend_exactly<T>(&self, length: usize, mut call: impl FnMut(usize) -> Result<T>) -> Result<T> {
        let address = self.first.address;
        lend(self.task, address, length, |lent| if lent == length { call(address) } else { Err(EFAULT) })
    }
}

/// Bytes to be written. It moves on as they are taken.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// A program's.
    User(Parts<'a>),
    /// The shim's, as for `sendfile`.
    Shim(&'a [u8]),
}

impl Source<'_> {
    /// The bytes that are left.
    pub fn len(&self) -> usize {
        match self {
            Self::User(parts) => parts.left,
            Self::Shim(bytes) => bytes.len(),
        }
    }

    /// How many of them lie together, so that lending them copies nothing.
    pub fn contiguous(&self) -> usize {
        match self {
            Self::User(parts) => parts.first.length,
            Self::Shim(bytes) => bytes.len(),
        }
    }

    /// Moves on.
    pub fn skip(&mut self, count: usize) {
        match self {
            Self::User(parts) => drop(parts.pass(count, |_, _| Ok(()))),
            Self::Shim(bytes) => *bytes = bytes.get(count..).unwrap_or_default(),
        }
    }

    /// Copies the next bytes, as many as fit, without moving on.
    #[inline]
    pub fn peek<'b>(&self, into: &'b mut [u8]) -> Result<&'b [u8]> {
        let count = self.len().min(into.len());
        match *self {
            Self::User(mut parts) => {
                let memory = parts.task.memory();
                parts.pass(count, |part, at| memory.read(part.address, &mut into[at..at + part.length]))?;
            }
            Self::Shim(bytes) => into[..count].copy_from_slice(&bytes[..count]),
        }
        Ok(&into[..count])
    }

    /// Lends the next bytes, at most `limit`, as one lease, and moves on by the count that `call` gives. They are
    /// gathered first if they do not lie together. Any bad address that the service touches gives `EFAULT`.
    pub fn lend(&mut self, limit: usize, mut call: impl FnMut(Lease<'_>) -> Result<usize>) -> Result<usize> {
        let length = self.len().min(limit);
        let count = match *self {
            Self::Shim(bytes) => call(bytes[..length].into()),
            Self::User(parts) if length <= parts.first.length => {
                parts.lend_exactly(length, |address| call(Lease::user(address, length)))
            }
            Self::User(_) => call(self.peek(Buffer::<u8, 256>::new().room(length)?)?.into()),
        }?;
        self.skip(count);
        Ok(count)
    }
}

/// Room for bytes that are read. It moves on as it is filled.
pub enum Sink<'a> {
    /// A program's.
    User(Parts<'a>),
    /// The shim's, as for `splice`.
    Shim(&'a mut [u8]),
}

impl Sink<'_> {
    /// The room that is left.
    pub fn len(&self) -> usize {
        match self {
            Self::User(parts) => parts.left,
            Self::Shim(room) => room.len(),
        }
    }

    /// How much of it lies together, so that lending it copies nothing.
    pub fn contiguous(&self) -> usize {
        match self {
            Self::User(parts) => parts.first.length,
            Self::Shim(room) => room.len(),
        }
    }

    /// Whether the next `count` bytes, at most a page, can surely be stored.
    #[inline]
    pub fn can_take(&self, count: usize) -> bool {
        let Self::User(mut parts) = *self else { return true };
        let memory = parts.task.memory();
        parts
            .pass(count, |part, _| if memory.is_writable(part.address, part.length) { Ok(()) } else { Err(EFAULT) })
            .is_ok()
    }

    /// Moves on.
    pub fn skip(&mut self, count: usize) {
        match self {
            Self::User(parts) => drop(parts.pass(count, |_, _| Ok(()))),
            Self::Shim(room) => *room = mem::take(room).get_mut(count..).unwrap_or_default(),
        }
    }

    /// Stores as many of the bytes as fit, and returns how many.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<usize> {
        match self {
            Self::User(parts) => {
                let memory = parts.task.memory();
                parts.pass(bytes.len(), |part, at| memory.write(part.address, &bytes[at..at + part.length]))
            }
            Self::Shim(room) => {
                let count = room.len().min(bytes.len());
                room[..count].copy_from_slice(&bytes[..count]);
                self.skip(count);
                Ok(count)
            }
        }
    }

    /// Lends the room, at most `limit` bytes, as one lease, and moves on by the count that `call` gives, which may be
    /// more than was lent. The bytes are scattered afterwards if the room does not lie together.
    pub fn lend(&mut self, limit: usize, mut call: impl FnMut(LeaseMut<'_>) -> Result<usize>) -> Result<usize> {
        let length = self.len().min(limit);
        let count = match self {
            Self::Shim(room) => call((&mut room[..length]).into()),
            Self::User(parts) if length <= parts.first.length => {
                parts.lend_exactly(length, |address| call(LeaseMut::user(address, length)))
            }
            Self::User(_) => {
                let mut buffer = Buffer::<u8, 256>::new();
                let room = buffer.room(length)?;
                let count = call((&mut *room).into())?;
                return self.put(&room[..count.min(length)]).map(|_| count);
            }
        }?;
        self.skip(count.min(length));
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tidied<const COUNT: usize>(lengths: [usize; COUNT]) -> Result<(usize, usize)> {
        tidy(&mut lengths.map(|length| Part { address: 4096, length })).map(|(parts, total)| (parts.len(), total))
    }

    #[test]
    fn empty_parts_vanish_and_the_total_is_capped() {
        assert_eq!(tidied([0, 2, 0, 5]), Ok((2, 7)));
        assert_eq!(tidied([1, 1 << 40, 9]), Ok((2, MAX_TRANSFER)));
    }

    #[test]
    fn a_negative_length_outranks_a_bad_range() {
        assert_eq!(tidied([isize::MAX as usize]), Err(EFAULT));
        assert_eq!(tidied([isize::MAX as usize, usize::MAX]), Err(EINVAL));
    }
}
