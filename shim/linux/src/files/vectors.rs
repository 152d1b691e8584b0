//! `readv`, `writev` and their positioned forms, and the general way into any description.
//!
//! Up to `PIPE_BUF` bytes go through one buffer, so that the stream sees a single transfer. More go part by part.

use super::buffer::Buffer;
use super::channel::Channel;
use super::description::Description;
use super::description::Direction::{self, Read, Write};
use super::object::Request;
use super::parts::{Part, Parts, Sink, Source, Vector};
use super::transfer::position;
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{O_NONBLOCK, PIPE_BUF};
use tessera_api::CURRENT_POSITION;
use tessera_api::errno::{EBADF, EINVAL, ESPIPE};
use tessera_sdk::Result;

/// The calls. On a 64-bit machine the low word of an offset is all of it.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_readv => |task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: u32| {
        transfer_parts(task, descriptor, Read, CURRENT_POSITION, parts, count)
    },
    __NR_writev => |task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: u32| {
        transfer_parts(task, descriptor, Write, CURRENT_POSITION, parts, count)
    },
    __NR_preadv => |task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: u32, offset: i64| {
        transfer_parts(task, descriptor, Read, position(offset)?, parts, count)
    },
    __NR_pwritev => |task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: u32, offset: i64| {
        transfer_parts(task, descriptor, Write, position(offset)?, parts, count)
    },
};

type Bytes = Buffer<u8, 256>;

fn transfer_parts(
    task: &Task,
    descriptor: i32,
    direction: Direction,
    offset: u64,
    pointer: UserPtr<Part>,
    count: u32,
) -> Result<usize> {
    let open = task.files.descriptors.get_any(descriptor)?;
    let access = Access::new(task, &open, direction, offset)?;
    let mut vector = Vector::new();
    let parts = vector.read(task, pointer, count as usize)?;
    if parts.len() == 0 { Ok(0) } else { access.transfer(parts) }
}

/// Leave to move bytes one way through a description, be it a stream's or an object's.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    task: &'a Task,
    /// What is used.
    pub description: &'a Description,
    direction: Direction,
    /// Where, or [`CURRENT_POSITION`].
    pub offset: u64,
    /// Status flags to add to the description's.
    pub flags: u32,
}

impl<'a> Access<'a> {
    /// Checks that the description can be used so.
    #[inline]
    pub fn new(task: &'a Task, description: &'a Description, direction: Direction, offset: u64) -> Result<Self> {
        if offset != CURRENT_POSITION && description.is_sequential() {
            return Err(ESPIPE);
        }
        if description.allows(direction) {
            Ok(Self { task, description, direction, offset, flags: 0 })
        } else {
            Err(EBADF)
        }
    }

    /// Refuses a transfer whose end is past the largest offset.
    pub fn check_end(&self, length: usize) -> Result<()> {
        let fits = self.offset == CURRENT_POSITION || i64::try_from(self.offset.saturating_add(length as u64)).is_ok();
        if fits { Ok(()) } else { Err(EINVAL) }
    }

    /// Reads into a program's buffers, or writes them.
    #[inline]
    pub fn transfer(&self, parts: Parts<'_>) -> Result<usize> {
        self.check_end(parts.len())?;
        match self.direction {
            Read => self.read(Sink::User(parts)),
            Write => self.write(Source::User(parts)),
        }
    }

    /// Reads once.
    pub fn read(&self, mut into: Sink<'_>) -> Result<usize> {
        match (self.description.any_object(), &mut into) {
            (Some(object), into) => object.read(&self.request(), into),
            (None, Sink::User(parts)) => self.channel().run(|channel| read_parts(channel, *parts)),
            (None, Sink::Shim(room)) => self.channel().read_bytes(room).map(<[u8]>::len),
        }
    }

    /// Writes until all is taken, or no more can be.
    pub fn write(&self, mut from: Source<'_>) -> Result<usize> {
        match (self.description.any_object(), from) {
            (Some(object), _) => object.write(&self.request(), &mut from),
            (None, Source::User(parts)) => self.channel().run(|channel| write_parts(channel, parts)),
            (None, Source::Shim(bytes)) => self.channel().run(|channel| channel.write_bytes(bytes)),
        }
    }

    /// A way to wait for the description.
    pub fn request(&self) -> Request<'a> {
        let request = Request::new(self.task, self.description, self.direction);
        if self.flags & O_NONBLOCK != 0 {
            request.stop_blocking();
        }
        request
    }

    fn channel(&self) -> Channel<'a> {
        let mut channel = Channel::new(self.task, self.description, self.offset);
        channel.add_flags(self.flags);
        channel
    }
}

/// Whether there are several parts, which a stream must see as one.
fn is_gathered(parts: &Parts<'_>) -> bool {
    parts.len() <= PIPE_BUF as usize && parts.iter().nth(1).is_some()
}

fn read_parts(channel: &mut Channel<'_>, parts: Parts<'_>) -> Result<()> {
    let mut sink = Sink::User(parts);
    if is_gathered(&parts) && sink.can_take(parts.len()) {
        return sink.put(channel.read_bytes(Bytes::new().room(parts.len())?)?).map(drop);
    }
    for part in parts.iter() {
        if channel.read_user(part.address, part.length)? < part.length {
            break;
        }
        channel.stop_blocking();
    }
    Ok(())
}

fn write_parts(channel: &mut Channel<'_>, parts: Parts<'_>) -> Result<()> {
    // After a bad address, the other way writes what comes before it.
    if is_gathered(&parts)
        && let Ok(bytes) = Source::User(parts).peek(Bytes::new().room(parts.len())?)
    {
        return channel.write_bytes(bytes);
    }
    for part in parts.iter() {
        let expected = channel.done + part.length;
        channel.write_user(part.address, part.length)?;
        if channel.done < expected {
            break;
        }
    }
    Ok(())
}
