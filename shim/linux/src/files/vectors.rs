//! `readv`, `writev` and their positioned forms, and the general way into any description.
//!
//! Up to `PIPE_BUF` bytes go through one buffer, so that the stream sees a single transfer. More go part by part.

use super::buffer::Buffer;
use super::channel::Channel;
use super::description::Description;
use super::description::Direction::{self, Read, Write};
use super::extras;
use super::object::Request;
use super::parts::{Part, Parts, Sink, Source, Vector};
use super::transfer::position;
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{
    O_APPEND, O_NONBLOCK, PIPE_BUF, RLIMIT_FSIZE, RWF_APPEND, RWF_DSYNC, RWF_HIPRI, RWF_NOWAIT, RWF_SYNC, S_IFDIR,
    S_IFIFO, S_IFREG, SIGXFSZ,
};
use tessera_api::errno::{EBADF, EFBIG, EINVAL, EOPNOTSUPP, ESPIPE};
use tessera_api::{CURRENT_POSITION, SIZE_LIMITED};
use tessera_sdk::Result;

/// The calls. On a 64-bit machine the low word of an offset is all of it.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_readv => |task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: u32| {
        transfer_parts(task, descriptor, Read, CURRENT_POSITION, parts, count, 0)
    },
    __NR_writev => |task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: u32| {
        transfer_parts(task, descriptor, Write, CURRENT_POSITION, parts, count, 0)
    },
    __NR_preadv => |task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: u32, offset: i64| {
        transfer_parts(task, descriptor, Read, position(offset)?, parts, count, 0)
    },
    __NR_pwritev => |task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: u32, offset: i64| {
        transfer_parts(task, descriptor, Write, position(offset)?, parts, count, 0)
    },
    __NR_preadv2 => |task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: u32, offset: i64, _: u64, flags: u32| {
        transfer_parts(task, descriptor, Read, position_or_current(offset)?, parts, count, flags)
    },
    __NR_pwritev2 => |task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: u32, offset: i64, _: u64, flags: u32| {
        transfer_parts(task, descriptor, Write, position_or_current(offset)?, parts, count, flags)
    },
};

type Bytes = Buffer<u8, 256>;

fn position_or_current(offset: i64) -> Result<u64> {
    if offset == -1 { Ok(CURRENT_POSITION) } else { position(offset) }
}

fn transfer_parts(
    task: &Task,
    descriptor: i32,
    direction: Direction,
    offset: u64,
    pointer: UserPtr<Part>,
    count: u32,
    flags: u32,
) -> Result<usize> {
    let open = task.files.descriptors.get_any(descriptor)?;
    let mut access = Access::new(task, &open, direction, offset)?;
    let mut vector = Vector::new();
    let parts = vector.read(task, pointer, count as usize)?;
    if parts.len() == 0 { Ok(0) } else { access.apply(flags).and_then(|()| access.transfer(parts)) }
}

/// Whether `RLIMIT_FSIZE` is finite.
#[inline(always)]
pub fn has_size_limit(task: &Task) -> bool {
    task.limit(RLIMIT_FSIZE) != u64::MAX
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
    waived_flags: u32,
}

impl<'a> Access<'a> {
    /// Checks that the description can be used so.
    #[inline]
    pub fn new(task: &'a Task, description: &'a Description, direction: Direction, offset: u64) -> Result<Self> {
        if offset != CURRENT_POSITION && description.is_sequential() {
            return Err(ESPIPE);
        }
        if description.allows(direction) {
            Ok(Self { task, description, direction, offset, flags: 0, waived_flags: 0 })
        } else {
            Err(EBADF)
        }
    }

    /// Applies the `RWF_*` flags of one call. Those about speed and durability change nothing where all is in memory.
    fn apply(&mut self, flags: u32) -> Result<()> {
        const RWF_NOAPPEND: u32 = 0x20;
        let description = self.description;
        // Linux offers no such promise for a file in memory, a FIFO or a terminal.
        let can_refuse_to_wait = match description.kind {
            S_IFREG | S_IFDIR => false,
            S_IFIFO => description.slot_predicts_reads(),
            _ => description.terminal_handle().is_none(),
        };
        let known = RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_APPEND | RWF_NOAPPEND;
        if flags & !(known | if can_refuse_to_wait { RWF_NOWAIT } else { 0 }) != 0 {
            return Err(EOPNOTSUPP);
        }
        self.flags |= if flags & RWF_NOWAIT == 0 { 0 } else { O_NONBLOCK };
        match flags & (RWF_APPEND | RWF_NOAPPEND) {
            0 => {}
            RWF_APPEND => self.flags |= O_APPEND,
            RWF_NOAPPEND => {
                extras::check_status_flags(self.task, description, description.flags() & !O_APPEND)?;
                self.waived_flags = O_APPEND;
            }
            _ => return Err(EINVAL),
        }
        Ok(())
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
        let is_limited = self.description.can_grow() && has_size_limit(self.task);
        let channel = Self { flags: self.flags | if is_limited { SIZE_LIMITED } else { 0 }, ..*self }.channel();
        let outcome = match (self.description.any_object(), from) {
            (Some(object), _) => object.write(&self.request(), &mut from),
            (None, Source::User(parts)) => channel.run(|channel| write_parts(channel, parts)),
            (None, Source::Shim(bytes)) => channel.run(|channel| channel.write_bytes(bytes)),
        };
        if is_limited && outcome == Err(EFBIG) {
            self.task.raise(SIGXFSZ);
        }
        outcome
    }

    fn request(&self) -> Request<'a> {
        let request = Request::new(self.task, self.description, self.direction);
        if self.flags & O_NONBLOCK != 0 {
            request.stop_blocking();
        }
        request
    }

    fn channel(&self) -> Channel<'a> {
        Channel::new(self.task, self.description, self.offset).with_flags(self.flags, self.waived_flags)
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
