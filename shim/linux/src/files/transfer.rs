//! `read`, `write` and their positioned forms, and `lseek`.

use super::channel::Channel;
use super::description::Description;
use super::description::Direction::{self, Read, Write};
use super::parts::Parts;
use super::vectors::{Access, has_size_limit};
use crate::Task;
use crate::dispatch::Handler;
use linux_raw_sys::general::{S_IFSOCK, SEEK_MAX};
use tessera_api::CURRENT_POSITION;
use tessera_api::errno::{EINVAL, ESPIPE};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_read => read,
    __NR_write => write,
    __NR_pread64 => |task: &mut Task, descriptor: i32, address: usize, length: usize, offset: i64| {
        let offset = position(offset)?;
        transfer_one(task, &*task.files.descriptors.get_any(descriptor)?, Read, offset, address, length)
    },
    __NR_pwrite64 => |task: &mut Task, descriptor: i32, address: usize, length: usize, offset: i64| {
        let offset = position(offset)?;
        transfer_one(task, &*task.files.descriptors.get_any(descriptor)?, Write, offset, address, length)
    },
    __NR_lseek => seek,
};

/// An offset that a program gave.
pub fn position(offset: i64) -> Result<u64> {
    u64::try_from(offset).map_err(|_| EINVAL)
}

#[inline]
fn read(task: &mut Task, descriptor: i32, address: usize, length: usize) -> Result<usize> {
    let open = task.files.descriptors.get_any(descriptor)?;
    if !open.is_direct(Read) {
        return transfer_one(task, &open, Read, CURRENT_POSITION, address, length);
    }
    Channel::new(task, &open, CURRENT_POSITION).read_user(address, length)
}

#[inline]
fn write(task: &mut Task, descriptor: i32, address: usize, length: usize) -> Result<usize> {
    let open = task.files.descriptors.get_any(descriptor)?;
    if !(open.is_direct(Write) || (open.can_grow() && !has_size_limit(task))) {
        return transfer_one(task, &open, Write, CURRENT_POSITION, address, length);
    }
    Channel::new(task, &open, CURRENT_POSITION).run(|channel| channel.write_user(address, length))
}

#[inline(never)]
fn transfer_one(
    task: &Task,
    description: &Description,
    direction: Direction,
    offset: u64,
    address: usize,
    length: usize,
) -> Result<usize> {
    Access::new(task, description, direction, offset)?.transfer(Parts::one(task, address, length)?)
}

fn seek(task: &mut Task, descriptor: i32, offset: i64, whence: u32) -> Result<u64> {
    let open = task.files.descriptors.get(descriptor)?;
    match whence {
        0..=SEEK_MAX if let Some(object) = open.any_object().filter(|_| open.kind != S_IFSOCK) => {
            object.seek(offset, whence)
        }
        0..=SEEK_MAX if open.is_sequential() => Err(ESPIPE),
        0..=SEEK_MAX => task.shim.files.seek(open.handle(), offset, whence),
        _ => Err(EINVAL),
    }
}
