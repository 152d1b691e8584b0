//! `read`, `write` and their positioned forms, `lseek` and `sendfile`.

use super::buffer::Buffer;
use super::channel::{Channel, MAX_TRANSFER, conclude, with_channel};
use super::description::Direction::{Read, Write};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{O_APPEND, PIPE_BUF, S_IFIFO, S_IFREG, SEEK_CUR, SEEK_MAX};
use tessera_api::CURRENT_POSITION;
use tessera_api::errno::{EINVAL, ESPIPE};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_read => read,
    __NR_write => write,
    __NR_pread64 => read_at,
    __NR_pwrite64 => write_at,
    __NR_lseek => seek,
    __NR_sendfile => send_file,
};

/// What `sendfile` moves at a time.
const SEND_CHUNK: usize = 16 << 10;

/// An offset that a program gave.
pub fn position(offset: i64) -> Result<u64> {
    u64::try_from(offset).map_err(|_| EINVAL)
}

#[inline]
fn read(task: &mut Task, descriptor: i32, address: usize, length: usize) -> Result<usize> {
    let open = task.files.descriptors.get_any(descriptor)?;
    Channel::new(task, &open, Read, CURRENT_POSITION)?.read_user(address, length)
}

#[inline]
fn write(task: &mut Task, descriptor: i32, address: usize, length: usize) -> Result<usize> {
    with_channel(task, descriptor, Write, CURRENT_POSITION, |channel| channel.write_user(address, length))
}

fn read_at(task: &mut Task, descriptor: i32, address: usize, length: usize, offset: i64) -> Result<usize> {
    with_channel(task, descriptor, Read, position(offset)?, |channel| {
        channel.check_end(length)?;
        channel.read_user(address, length).map(drop)
    })
}

fn write_at(task: &mut Task, descriptor: i32, address: usize, length: usize, offset: i64) -> Result<usize> {
    with_channel(task, descriptor, Write, position(offset)?, |channel| {
        channel.check_end(length)?;
        channel.write_user(address, length)
    })
}

fn seek(task: &mut Task, descriptor: i32, offset: i64, whence: u32) -> Result<u64> {
    let open = task.files.descriptors.get(descriptor)?;
    match whence {
        0..=SEEK_MAX if open.is_sequential() => Err(ESPIPE),
        0..=SEEK_MAX => task.shim.files.seek(open.handle(), offset, whence),
        _ => Err(EINVAL),
    }
}

fn send_file(task: &mut Task, to: i32, from: i32, offset: UserPtr<i64>, length: usize) -> Result<usize> {
    let start = offset.read_optional(task)?;
    let source = task.files.descriptors.get(from)?;
    let mut reader = Channel::new(task, &source, Read, start.map_or(Ok(CURRENT_POSITION), position)?)?;
    isize::try_from(length).map_err(|_| EINVAL)?;
    reader.check_end(length)?;
    let target = task.files.descriptors.get(to)?;
    let mut writer = Channel::new(task, &target, Write, CURRENT_POSITION)?;
    let to_pipe = target.kind == S_IFIFO;
    if source.kind != S_IFREG || (target.flags() & O_APPEND != 0 && !to_pipe) {
        return Err(EINVAL);
    }
    let outcome = copy(&mut reader, &mut writer, length.min(MAX_TRANSFER), to_pipe);
    match start {
        Some(start) => offset.write(task, &start.saturating_add(writer.done as i64))?,
        None if reader.done > writer.done => {
            task.shim.files.seek(source.handle(), -((reader.done - writer.done) as i64), SEEK_CUR)?;
        }
        None => {}
    }
    conclude(task, writer.done, outcome)
}

/// Copies until the source ends. It waits for a pipe only until that takes something: the caller may be its reader.
fn copy(reader: &mut Channel<'_>, writer: &mut Channel<'_>, length: usize, to_pipe: bool) -> Result<()> {
    let mut buffer = Buffer::<u8, 0>::new();
    let room = buffer.room(length.min(SEND_CHUNK))?;
    while writer.done < length && writer.done == reader.done {
        let wanted = room.len().min(length - writer.done);
        let bytes = reader.read_bytes(&mut room[..wanted])?;
        if bytes.is_empty() {
            break;
        }
        let mut rest = bytes;
        if to_pipe && writer.done == 0 {
            // A write of at most `PIPE_BUF` goes in whole, so it never sleeps after making progress.
            let first;
            (first, rest) = bytes.split_at(bytes.len().min(PIPE_BUF as usize));
            writer.write_bytes(first)?;
            writer.stop_blocking();
        }
        if !rest.is_empty() {
            writer.write_bytes(rest)?;
        }
    }
    Ok(())
}
