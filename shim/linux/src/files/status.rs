//! The calls that ask about a file: `stat`, `statx` and `access`.

use super::Files;
use super::arch::Status;
use super::path::{UserPath, check_flags, with_path};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{
    AT_EACCESS, AT_EMPTY_PATH, AT_NO_AUTOMOUNT, AT_STATX_SYNC_TYPE, AT_SYMLINK_NOFOLLOW, R_OK, STATX__RESERVED,
    STATX_BASIC_STATS, W_OK, X_OK, statx,
};
use tessera_api::errno::EINVAL;
use tessera_api::{Metadata, Timestamp, device_parts};
use tessera_sdk::{PAGE_SIZE, Result};
use zerocopy::{Immutable, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_fstat => status_of,
    __NR_newfstatat => status_at,
    __NR_statx => extended_status,
    __NR_faccessat => |task: &mut Task, at: i32, path: UserPath, mode: u32| access(task, at, path, mode, 0),
    __NR_faccessat2 => access,
};

/// Linux's `struct statx`. A time there has 32 bits of nanoseconds and 32 of zeros, as a [`Timestamp`] does.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
struct ExtendedStatus {
    mask: u32,
    block_size: u32,
    attributes: u64,
    links: u32,
    user: u32,
    group: u32,
    mode: u32,
    inode: u64,
    size: u64,
    blocks: u64,
    attributes_mask: u64,
    accessed: Timestamp,
    born: Timestamp,
    changed: Timestamp,
    modified: Timestamp,
    special: [u32; 2],
    device: [u32; 2],
    unreported: [u64; 14],
}

same_layout!(
    ExtendedStatus, statx, block_size: stx_blksize, links: stx_nlink, user: stx_uid, group: stx_gid, mode: stx_mode,
    inode: stx_ino, size: stx_size, blocks: stx_blocks, accessed: stx_atime, changed: stx_ctime, modified: stx_mtime,
    special: stx_rdev_major, device: stx_dev_major,
);

#[inline(always)]
fn metadata_of(task: &Task, descriptor: i32) -> Result<Metadata> {
    task.shim.files.status_of(task.files.descriptors.get_any(descriptor)?.handle())
}

#[inline(always)]
fn metadata_at(task: &Task, at: i32, path: UserPath, flags: u32) -> Result<Metadata> {
    // This is how C libraries spell `fstat`.
    let is_empty = flags & AT_EMPTY_PATH != 0 && (path.is_null() || path.read(task) == Ok(0));
    if is_empty && at >= 0 {
        return metadata_of(task, at);
    }
    check_flags(flags, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)?;
    let status =
        |origin, path: &[u8]| task.shim.files.status(origin, path, flags & (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH));
    if is_empty { status(Files::origin(task, at).1, b"") } else { with_path(task, at, path, flags, status) }
}

fn status_of(task: &mut Task, descriptor: i32, into: UserPtr<Status>) -> Result<()> {
    into.write(task, &Status::from(&metadata_of(task, descriptor)?))
}

/// `newfstatat`.
pub fn status_at(task: &mut Task, at: i32, path: UserPath, into: UserPtr<Status>, flags: u32) -> Result<()> {
    into.write(task, &Status::from(&metadata_at(task, at, path, flags)?))
}

fn extended_status(
    task: &mut Task,
    at: i32,
    path: UserPath,
    flags: u32,
    wanted: u32,
    into: UserPtr<ExtendedStatus>,
) -> Result<()> {
    if wanted & STATX__RESERVED != 0 || flags & AT_STATX_SYNC_TYPE == AT_STATX_SYNC_TYPE {
        return Err(EINVAL);
    }
    let Metadata { inode, size, blocks, device, special, mode, links, user, group, accessed, modified, changed } =
        metadata_at(task, at, path, flags)?;
    let status = ExtendedStatus {
        mask: STATX_BASIC_STATS,
        block_size: PAGE_SIZE as u32,
        links,
        user,
        group,
        mode,
        inode,
        size,
        blocks,
        accessed,
        changed,
        modified,
        special: device_parts(special).into(),
        device: device_parts(device).into(),
        ..ExtendedStatus::default()
    };
    into.write(task, &status)
}

/// `faccessat2`.
pub fn access(task: &mut Task, at: i32, path: UserPath, mode: u32, flags: u32) -> Result<()> {
    check_flags(mode, R_OK | W_OK | X_OK)?;
    check_flags(flags, AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)?;
    with_path(task, at, path, flags, |origin, path| task.shim.files.access(origin, path, mode, flags))
}
