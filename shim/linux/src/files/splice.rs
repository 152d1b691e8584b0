//! Moving bytes from one descriptor to another.

use super::buffer::Buffer;
use super::channel::MAX_TRANSFER;
use super::description::Direction::{Read, Write};
use super::parts::{Sink, Source};
use super::transfer::position;
use super::vectors::Access;
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{O_APPEND, O_NONBLOCK, PIPE_BUF, S_IFIFO, S_IFREG, SEEK_CUR};
use tessera_api::CURRENT_POSITION;
use tessera_api::errno::EINVAL;
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_sendfile => send_file };

/// What is moved at a time.
const CHUNK: usize = 16 << 10;

fn send_file(task: &mut Task, to: i32, from: i32, offset: UserPtr<i64>, length: usize) -> Result<usize> {
    let start = offset.read_optional(task)?;
    let source = task.files.descriptors.get(from)?;
    let mut reader = Access::new(task, &source, Read, start.map_or(Ok(CURRENT_POSITION), position)?)?;
    isize::try_from(length).map_err(|_| EINVAL)?;
    reader.check_end(length)?;
    let target = task.files.descriptors.get(to)?;
    let mut writer = Access::new(task, &target, Write, CURRENT_POSITION)?;
    let to_pipe = target.kind == S_IFIFO;
    if source.kind != S_IFREG || (target.flags() & O_APPEND != 0 && !to_pipe) {
        return Err(EINVAL);
    }
    let (length, mut buffer, mut done) = (length.min(MAX_TRANSFER), Buffer::<u8, 0>::new(), 0);
    let room = buffer.room(length.min(CHUNK))?;
    while done < length {
        // A write of at most `PIPE_BUF` goes in whole, so it never sleeps after making progress.
        let wanted = (length - done).min(if to_pipe && done == 0 { PIPE_BUF as usize } else { CHUNK });
        let read = reader.read(Sink::Shim(&mut room[..wanted]))?;
        let written = writer.write(Source::Shim(&room[..read]));
        let taken = written.unwrap_or(0);
        (done, reader.offset) = (done + taken, reader.offset.saturating_add(taken as u64));
        if taken < read && start.is_none() {
            task.shim.files.seek(source.handle(), -((read - taken) as i64), SEEK_CUR)?;
        }
        if done == 0 {
            written?;
        }
        if taken < wanted {
            break;
        }
        if to_pipe {
            writer.flags = O_NONBLOCK;
        }
    }
    offset.write_optional(task, &(reader.offset as i64)).map(|()| done)
}
