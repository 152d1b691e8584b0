//! `readv`, `writev` and their positioned forms.
//!
//! Up to `PIPE_BUF` bytes go through one buffer, so that the stream sees a single transfer. More go part by part.

use super::buffer::Buffer;
use super::channel::{Channel, MAX_TRANSFER, check_range, with_channel};
use super::description::Direction::{self, Read, Write};
use super::transfer::position;
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{PIPE_BUF, UIO_MAXIOV, iovec};
use tessera_api::CURRENT_POSITION;
use tessera_api::errno::EINVAL;
use tessera_sdk::Result;
use zerocopy::{FromBytes, IntoBytes};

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

#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(C)]
struct Part {
    address: usize,
    length: usize,
}

same_layout!(Part, iovec, address: iov_base, length: iov_len);

type Bytes = Buffer<u8, 256>;

fn transfer_parts(
    task: &Task,
    descriptor: i32,
    direction: Direction,
    offset: u64,
    pointer: UserPtr<Part>,
    count: u32,
) -> Result<usize> {
    with_channel(task, descriptor, direction, offset, |channel| {
        if count > UIO_MAXIOV {
            return Err(EINVAL);
        }
        let mut buffer = Buffer::<Part, 8>::new();
        let parts = buffer.room(count as usize)?;
        if count > 0 {
            pointer.read_slice(channel.task, parts)?;
        }
        let (parts, total) = tidy(parts)?;
        channel.check_end(total)?;
        match direction {
            Read => read_parts(channel, parts, total),
            Write => write_parts(channel, parts, total),
        }
    })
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

fn read_parts(channel: &mut Channel<'_>, parts: &[Part], total: usize) -> Result<()> {
    let memory = channel.task.memory();
    if parts.len() > 1
        && total <= PIPE_BUF as usize
        && parts.iter().all(|part| memory.is_writable(part.address, part.length))
    {
        let mut buffer = Bytes::new();
        let mut bytes = channel.read_bytes(buffer.room(total)?)?;
        return parts.iter().try_for_each(|part| {
            let piece;
            (piece, bytes) = bytes.split_at(part.length.min(bytes.len()));
            memory.write(part.address, piece)
        });
    }
    for part in parts {
        if channel.read_user(part.address, part.length)? < part.length {
            break;
        }
        channel.stop_blocking();
    }
    Ok(())
}

fn write_parts(channel: &mut Channel<'_>, parts: &[Part], total: usize) -> Result<()> {
    if parts.len() > 1 && total <= PIPE_BUF as usize {
        let mut buffer = Bytes::new();
        let bytes = buffer.room(total)?;
        let gathered = parts.iter().try_fold(0, |start, part| {
            let end = start + part.length;
            channel.task.memory().read(part.address, &mut bytes[start..end]).map(|()| end)
        });
        // After a bad address, the other way writes what comes before it.
        if gathered.is_ok() {
            return channel.write_bytes(bytes);
        }
    }
    for part in parts {
        let expected = channel.done + part.length;
        channel.write_user(part.address, part.length)?;
        if channel.done < expected {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use tessera_api::errno::EFAULT;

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
