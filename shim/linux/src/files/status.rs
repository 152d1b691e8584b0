//! The calls that ask about a file: `stat`, `statx` and `access`.

use super::Files;
use super::arch::Status;
use super::path::{UserPath, check_flags, with_path};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{
    AT_EACCESS, AT_EMPTY_PATH, AT_NO_AUTOMOUNT, AT_STATX_SYNC_TYPE, AT_SYMLINK_NOFOLLOW, R_OK, STATX__RESERVED,
    STATX_BASIC_STATS, STATX_BTIME, STATX_MNT_ID, STATX_MNT_ID_UNIQUE, W_OK, X_OK, statx,
};
use tessera_api::errno::EINVAL;
use tessera_api::{ExtendedMetadata, Metadata, Origin, Timestamp, device_parts};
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

/// Linux keeps the unique numbers of mounts apart from those in `mountinfo`.
const FIRST_UNIQUE_MOUNT: u64 = 1 << 31;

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
    mount: u64,
    unreported: [u64; 13],
}

same_layout!(
    ExtendedStatus, statx, block_size: stx_blksize, links: stx_nlink, user: stx_uid, group: stx_gid, mode: stx_mode,
    inode: stx_ino, size: stx_size, blocks: stx_blocks, accessed: stx_atime, changed: stx_ctime, modified: stx_mtime,
    special: stx_rdev_major, device: stx_dev_major, born: stx_btime, mount: stx_mnt_id,
);

#[inline(always)]
fn metadata_of(task: &Task, descriptor: i32) -> Result<Metadata> {
    task.shim.files.status_of(task.files.descriptors.get_any(descriptor)?.handle())
}

/// Whether a path stands for the descriptor's own file. This is how C libraries spell `fstat`.
#[inline(always)]
fn is_empty(task: &Task, path: UserPath, flags: u32) -> bool {
    flags & AT_EMPTY_PATH != 0 && (path.is_null() || path.read(task) == Ok(0))
}

/// Runs `call` on a path, which may be null if it may be empty, with the flags that say how to follow it.
#[inline(always)]
fn with_file<T>(
    task: &Task,
    at: i32,
    path: UserPath,
    flags: u32,
    call: impl Fn(Origin, &[u8], u32) -> Result<T>,
) -> Result<T> {
    check_flags(flags, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)?;
    let call = |origin, path: &[u8]| call(origin, path, flags & (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH));
    match path.is_null() && flags & AT_EMPTY_PATH != 0 {
        true => call(Files::origin(task, at).1, b""),
        false => with_path(task, at, path, flags, call),
    }
}

#[inline(always)]
fn metadata_at(task: &Task, at: i32, path: UserPath, flags: u32) -> Result<Metadata> {
    if is_empty(task, path, flags) && at >= 0 {
        return metadata_of(task, at);
    }
    with_file(task, at, path, flags, |origin, path, flags| task.shim.files.status(origin, path, flags))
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
    let ExtendedMetadata { basic, born, mount, known, attributes, possible_attributes } =
        with_file(task, at, path, flags, |origin, path, flags| task.shim.files.extended_status(origin, path, flags))?;
    let Metadata { inode, size, blocks, device, special, mode, links, user, group, accessed, modified, changed } =
        basic;
    let known = known as u32 & (STATX_BASIC_STATS | wanted);
    let (mount_kind, first_mount) = match wanted & STATX_MNT_ID_UNIQUE {
        0 => (STATX_MNT_ID, 0),
        unique => (unique, FIRST_UNIQUE_MOUNT),
    };
    let status = ExtendedStatus {
        mask: known | mount_kind,
        attributes: attributes.into(),
        attributes_mask: possible_attributes.into(),
        born: if known & STATX_BTIME == 0 { Timestamp::default() } else { born },
        mount: first_mount + mount,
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
