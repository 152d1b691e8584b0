//! Moving bytes from one descriptor to another, through a buffer of the shim's.
//!
//! No byte is lost when the target takes less than was read: a file's position is put back, a pipe is only peeked at
//! until the count is known, and from anything else no more is read than the target, a pipe, has room for.

use super::buffer::Buffer;
use super::channel::{MAX_TRANSFER, conclude};
use super::description::Description;
use super::description::Direction::{self, Read, Write};
use super::parts::{Part, Sink, Source, Vector};
use super::path::check_flags;
use super::transfer::position;
use super::vectors::Access;
use super::{Files, Request};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{
    O_APPEND, O_NONBLOCK, POLLERR, POLLOUT, S_IFCHR, S_IFDIR, S_IFIFO, S_IFREG, S_IFSOCK, SEEK_CUR, SPLICE_F_GIFT,
    SPLICE_F_MORE, SPLICE_F_MOVE, SPLICE_F_NONBLOCK,
};
use linux_raw_sys::ioctl::FIONREAD;
use tessera_api::errno::{EAGAIN, EBADF, EINVAL, EISDIR, EOVERFLOW, EPIPE, ESPIPE, EXDEV};
use tessera_api::{CURRENT_POSITION, DISCARD, OVERFILL, PEEK, Transfer};
use tessera_sdk::{Error, Result};
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_sendfile => send_file,
    __NR_copy_file_range => copy_range,
    __NR_splice => splice,
    // Lacks: copying more than 64 KiB in one call.
    __NR_tee => tee,
    // Lacks: pages are copied, so a later change to them does not show in the pipe.
    __NR_vmsplice => splice_memory,
};

/// What is moved at a time.
const CHUNK: usize = 16 << 10;
/// The most that `tee` copies, which it must do in one step: all of a pipe of the usual size.
const TEE_CHUNK: usize = 64 << 10;
const SPLICE_FLAGS: u32 = SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT;

/// An offset in a program's memory, or null for the description's position.
type Offset = UserPtr<i64>;

/// A pipe's end, used with no regard to its `O_NONBLOCK`.
struct Pipe<'a> {
    task: &'a Task,
    description: &'a Description,
}

impl Pipe<'_> {
    fn transfer(&self, flags: u32) -> Transfer {
        let transfer = super::transfer(self.task, self.description);
        Transfer { flags: transfer.flags | flags, ..transfer }
    }

    fn read(&self, flags: u32, into: &mut [u8]) -> Result<usize> {
        self.description.stream.read(self.transfer(flags), CURRENT_POSITION, into.into())
    }

    /// Makes attempts until one does not give `EAGAIN`, or just one.
    fn retry<T>(&self, may_block: bool, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        Request::with_blocking(self.task, self.description, Read, may_block).block(attempt)
    }

    /// How much can be written now, which is more than nothing.
    fn room(&self) -> Result<usize> {
        let events = self.description.slot().map_or(0, |slot| slot.events());
        if events & POLLERR != 0 {
            return Err(EPIPE);
        }
        if events & POLLOUT == 0 {
            return Err(EAGAIN);
        }
        let (mut unread, stream) = (0u32, self.description.stream);
        stream.control(self.transfer(0), FIONREAD, 0, [].as_slice().into(), unread.as_mut_bytes().into())?;
        let capacity = self.task.shim.files.pipe_capacity(self.description.handle(), self.task.credential(), 0)?;
        Some(capacity.saturating_sub(unread.into()) as usize).filter(|&room| room > 0).ok_or(EAGAIN)
    }
}

/// One call's movement of bytes.
struct Flow<'a> {
    task: &'a Task,
    reader: Access<'a>,
    writer: Access<'a>,
    /// Whether it may wait for a pipe. Other things wait as their own flags say.
    waits_for_pipes: bool,
    /// Whether a pipe that is read keeps its bytes.
    only_copies: bool,
}

impl<'a> Flow<'a> {
    /// A flow that does not wait for pipes if `flags` say so, or if one of them has `O_NONBLOCK`.
    fn new(task: &'a Task, reader: Access<'a>, writer: Access<'a>, flags: u32) -> Self {
        let is_impatient = |end: &Description| end.kind == S_IFIFO && end.flags() & O_NONBLOCK != 0;
        let waits_for_pipes =
            flags & SPLICE_F_NONBLOCK == 0 && !is_impatient(reader.description) && !is_impatient(writer.description);
        Self { task, reader, writer, waits_for_pipes, only_copies: false }
    }

    fn pipe(&self, end: &Access<'a>) -> Option<Pipe<'a>> {
        (end.description.kind == S_IFIFO).then_some(Pipe { task: self.task, description: end.description })
    }

    /// Moves up to `length` bytes. After the first it waits neither for a source nor for a pipe, whose other end may
    /// be the caller's; and a signal ends it early.
    fn run(&mut self, length: usize) -> Result<usize> {
        let (length, mut buffer, mut done) = (length.min(MAX_TRANSFER), Buffer::<u8, 0>::new(), 0);
        let room = buffer.room(length.min(CHUNK))?;
        while done < length && (done == 0 || !self.task.thread.is_interrupted()) {
            let count = match self.step(&mut room[..CHUNK.min(length - done)]) {
                Err(error) if done == 0 => return Err(error),
                Ok(0) | Err(_) => break,
                Ok(count) => count,
            };
            // Saturating leaves `CURRENT_POSITION` as it is.
            self.reader.offset = self.reader.offset.saturating_add(count as u64);
            self.writer.offset = self.writer.offset.saturating_add(count as u64);
            self.reader.flags |= O_NONBLOCK;
            (self.waits_for_pipes, done) = (false, done + count);
            // A further read could cut a datagram short, or use up an error.
            if self.reader.description.kind == S_IFSOCK {
                break;
            }
        }
        Ok(done)
    }

    fn step(&self, room: &mut [u8]) -> Result<usize> {
        match (self.pipe(&self.reader), self.pipe(&self.writer)) {
            (Some(source), target) => self.drain(&source, target.is_some(), room),
            (None, Some(target)) => self.fill(&target, room).or_else(|error| conclude(self.task, 0, Err(error))),
            (None, None) => self.copy(room),
        }
    }

    /// A step from a pipe, whose other readers are held off meanwhile. So it waits for the target between attempts.
    fn drain(&self, source: &Pipe<'_>, to_pipe: bool, room: &mut [u8]) -> Result<usize> {
        let (mut writer, target) = (self.writer, self.writer.description);
        writer.flags |= O_NONBLOCK;
        let waits = if to_pipe { self.waits_for_pipes } else { target.flags() & O_NONBLOCK == 0 };
        // The inner result is the source's, whose `EAGAIN` is no reason to wait for the target.
        Request::with_blocking(self.task, target, Write, waits).block(|| {
            let count = match source.retry(self.waits_for_pipes, || source.read(PEEK, room)) {
                Ok(count @ 1..) => count.min(room.len()),
                ended => return Ok(ended),
            };
            let written = writer.write(Source::Shim(&room[..count]));
            let taken = if self.only_copies { 0 } else { written.unwrap_or(0).min(count) };
            source.read(DISCARD, &mut room[..taken])?;
            written.map(Ok)
        })?
    }

    /// A step into a pipe.
    fn fill(&self, target: &Pipe<'_>, room: &mut [u8]) -> Result<usize> {
        let length = target.retry(self.waits_for_pipes, || target.room())?.min(room.len());
        let count = self.reader.read(Sink::Shim(&mut room[..length]))?.min(length);
        let written =
            target.description.stream.write(target.transfer(OVERFILL), CURRENT_POSITION, room[..count].into());
        self.put_back(count, written)
    }

    /// A step from something with a position.
    fn copy(&self, room: &mut [u8]) -> Result<usize> {
        let count = self.reader.read(Sink::Shim(room))?;
        let written = if count == 0 { Ok(0) } else { self.writer.write(Source::Shim(&room[..count])) };
        self.put_back(count, written)
    }

    /// Moves the source's position, if it has one, back over what was read and not written.
    fn put_back(&self, read: usize, written: Result<usize>) -> Result<usize> {
        let left = read.saturating_sub(written.unwrap_or(0));
        if left > 0 && self.reader.offset == CURRENT_POSITION && !self.reader.description.is_sequential() {
            self.task.shim.files.seek(self.reader.description.handle(), -(left as i64), SEEK_CUR)?;
        }
        written
    }

    /// Runs it, and stores the offsets that it has reached.
    fn run_between(mut self, length: usize, offsets: [Offset; 2]) -> Result<usize> {
        let done = self.run(length)?;
        offsets[0].write_optional(self.task, &(self.reader.offset as i64))?;
        offsets[1].write_optional(self.task, &(self.writer.offset as i64)).map(|()| done)
    }
}

/// Leave to use a description at the offset that a program gave, if it gave one, for `length` bytes.
fn access<'a>(
    task: &'a Task,
    of: &'a Description,
    way: Direction,
    at: Option<i64>,
    length: usize,
) -> Result<Access<'a>> {
    let access = Access::new(task, of, way, at.map_or(Ok(CURRENT_POSITION), position)?)?;
    isize::try_from(length).map_err(|_| EINVAL)?;
    access.check_end(length).map(|()| access)
}

/// Refuses what Linux cannot splice, and a target that appends.
fn check_ends(source: &Description, target: &Description) -> Result<()> {
    let carries_bytes = |end: &Description| matches!(end.kind, S_IFREG | S_IFIFO | S_IFSOCK | S_IFCHR);
    let appends = target.flags() & O_APPEND != 0 && target.kind != S_IFIFO;
    if carries_bytes(source) && carries_bytes(target) && !appends { Ok(()) } else { Err(EINVAL) }
}

fn check_different_pipes(task: &Task, source: &Description, target: &Description) -> Result<()> {
    let identity = |end: &Description| task.shim.files.status_of(end.handle()).map(|file| (file.device, file.inode));
    let are_pipes = source.kind == S_IFIFO && target.kind == S_IFIFO;
    if are_pipes && identity(source)? != identity(target)? { Ok(()) } else { Err(EINVAL) }
}

fn send_file(task: &mut Task, to: i32, from: i32, offset: Offset, length: usize) -> Result<usize> {
    let (start, source) = (offset.read_optional(task)?, Files::get(task, from)?);
    let reader = access(task, &source, Read, start, length)?;
    let target = Files::get(task, to)?;
    let writer = Access::new(task, &target, Write, CURRENT_POSITION)?;
    check_ends(&source, &target)?;
    if source.kind == S_IFIFO || (source.is_sequential() && target.kind != S_IFIFO) {
        return Err(EINVAL);
    }
    Flow::new(task, reader, writer, 0).run_between(length, [offset, Offset::NULL])
}

fn copy_range(
    task: &mut Task,
    from: i32,
    from_offset: Offset,
    to: i32,
    to_offset: Offset,
    length: usize,
    flags: u32,
) -> Result<usize> {
    let (source, target, files) = (Files::get(task, from)?, Files::get(task, to)?, task.shim.files);
    let (from_start, to_start) = (from_offset.read_optional(task)?, to_offset.read_optional(task)?);
    check_flags(flags, 0)?;
    match (source.kind, target.kind) {
        (S_IFDIR, _) | (_, S_IFDIR) => return Err(EISDIR),
        (S_IFREG, S_IFREG) => {}
        _ => return Err(EINVAL),
    }
    if !source.allows(Read) || !target.allows(Write) || target.flags() & O_APPEND != 0 {
        return Err(EBADF);
    }
    let (source_file, target_file) = (files.status_of(source.handle())?, files.status_of(target.handle())?);
    if source_file.device != target_file.device {
        return Err(EXDEV);
    }
    let start = |given: Option<i64>, end: &Description| {
        let start = given.map_or_else(|| files.seek(end.handle(), 0, SEEK_CUR), |given| Ok(given as u64))?;
        start.checked_add(length as u64).map(|_| start).ok_or(EOVERFLOW)
    };
    let starts = [start(from_start, &source)?, start(to_start, &target)?];
    let length = source_file.size.saturating_sub(starts[0]).min(length as u64);
    if source_file.inode == target_file.inode && starts[0].abs_diff(starts[1]) < length {
        return Err(EINVAL);
    }
    let length = length as usize;
    let (reader, writer) =
        (access(task, &source, Read, from_start, length)?, access(task, &target, Write, to_start, length)?);
    Flow::new(task, reader, writer, 0).run_between(length, [from_offset, to_offset])
}

fn splice(
    task: &mut Task,
    from: i32,
    from_offset: Offset,
    to: i32,
    to_offset: Offset,
    length: usize,
    flags: u32,
) -> Result<usize> {
    if length == 0 {
        return Ok(0);
    }
    check_flags(flags, SPLICE_FLAGS)?;
    let (source, target) = (Files::get(task, from)?, Files::get(task, to)?);
    let (from_pipe, to_pipe) = (source.kind == S_IFIFO, target.kind == S_IFIFO);
    if (from_pipe && !from_offset.is_null()) || (to_pipe && !to_offset.is_null()) {
        return Err(ESPIPE);
    }
    let (from_start, to_start) = (from_offset.read_optional(task)?, to_offset.read_optional(task)?);
    if !source.allows(Read) || !target.allows(Write) {
        return Err(EBADF);
    }
    check_ends(&source, &target)?;
    if from_pipe == to_pipe {
        check_different_pipes(task, &source, &target)?;
    }
    // An offset for something that has none is another error here than for `pread`.
    let access = |end, way, start, is_pipe| {
        let length = if is_pipe { 0 } else { length };
        access(task, end, way, start, length).map_err(|error: Error| if error == ESPIPE { EINVAL } else { error })
    };
    let (reader, writer) = (access(&source, Read, from_start, from_pipe)?, access(&target, Write, to_start, to_pipe)?);
    Flow::new(task, reader, writer, flags).run_between(length, [from_offset, to_offset])
}

fn tee(task: &mut Task, from: i32, to: i32, length: usize, flags: u32) -> Result<usize> {
    check_flags(flags, SPLICE_FLAGS)?;
    if length == 0 {
        return Ok(0);
    }
    let (source, target) = (Files::get(task, from)?, Files::get(task, to)?);
    let (reader, writer) = (access(task, &source, Read, None, 0)?, access(task, &target, Write, None, 0)?);
    check_different_pipes(task, &source, &target)?;
    let flow = Flow { only_copies: true, ..Flow::new(task, reader, writer, flags) };
    flow.step(Buffer::<u8, 0>::new().room(length.min(TEE_CHUNK))?)
}

fn splice_memory(task: &mut Task, descriptor: i32, parts: UserPtr<Part>, count: usize, flags: u32) -> Result<usize> {
    check_flags(flags, SPLICE_FLAGS)?;
    let open = Files::get(task, descriptor)?;
    let mut access = Access::new(task, &open, if open.allows(Write) { Write } else { Read }, CURRENT_POSITION)?;
    let mut vector = Vector::new();
    let parts = vector.read(task, parts, count)?;
    if parts.len() == 0 {
        return Ok(0);
    }
    if open.kind != S_IFIFO {
        return Err(EBADF);
    }
    access.flags |= O_NONBLOCK;
    Pipe { task, description: &open }.retry(flags & SPLICE_F_NONBLOCK == 0, || access.transfer(parts))
}
