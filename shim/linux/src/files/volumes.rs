//! The calls about file systems and their storage: `mount`, `statfs`, `sync` and their kin.

use super::path::{PathBuffer, UserPath, check_flags, with_path};
use super::{Direction, Files};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use alloc::vec::Vec;
use linux_raw_sys::general::*;
use tessera_api::Volume;
use tessera_api::errno::{EBADF, EINVAL, ENAMETOOLONG, ESPIPE};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{MAX_BYTES, PAGE_SIZE, Result};
use zerocopy::{Immutable, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_statfs => volume_at,
    __NR_fstatfs => volume_of,
    // Lacks: bind mounts, moves and propagation; the options of all types but tmpfs; file systems on devices.
    __NR_mount => mount,
    // Lacks: `MNT_EXPIRE`.
    __NR_umount2 => unmount,
    __NR_fsync => sync_file,
    __NR_fdatasync => sync_file,
    __NR_syncfs => |task: &mut Task, descriptor: i32| task.files.descriptors.get(descriptor).map(drop).and(sync(task)),
    __NR_sync => sync,
    __NR_sync_file_range => sync_range,
    __NR_fadvise64 => advise,
    __NR_readahead => read_ahead,
};

/// Says that the flags of `statfs` are filled in.
const ST_VALID: u32 = 0x20;
/// `MNT_FORCE`, `MNT_DETACH`, `MNT_EXPIRE` and `UMOUNT_NOFOLLOW`.
const UNMOUNT_FLAGS: u32 = 0xf;

/// Linux's `struct statfs`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct VolumeStatus {
    magic: u64,
    block_size: u64,
    blocks: u64,
    free_blocks: u64,
    available_blocks: u64,
    files: u64,
    free_files: u64,
    id: u64,
    name_length: u64,
    fragment_size: u64,
    flags: u64,
    spare: [u64; 4],
}

same_layout!(
    VolumeStatus, statfs, block_size: f_bsize, blocks: f_blocks, free_blocks: f_bfree, available_blocks: f_bavail,
    files: f_files, free_files: f_ffree, id: f_fsid, name_length: f_namelen, fragment_size: f_frsize, flags: f_flags,
);

impl From<Volume> for VolumeStatus {
    fn from(Volume { magic, blocks, free_blocks, files, free_files, device, flags }: Volume) -> Self {
        Self {
            magic,
            block_size: PAGE_SIZE as u64,
            blocks,
            free_blocks,
            available_blocks: free_blocks,
            files,
            free_files,
            id: device.into(),
            name_length: NAME_MAX.into(),
            fragment_size: PAGE_SIZE as u64,
            flags: (flags | ST_VALID).into(),
            spare: [0; 4],
        }
    }
}

fn volume_at(task: &mut Task, path: UserPath, into: UserPtr<VolumeStatus>) -> Result<()> {
    let volume = with_path(task, AT_FDCWD, path, 0, |origin, path| task.shim.files.volume(origin, path, 0))?;
    into.write(task, &volume.into())
}

fn volume_of(task: &mut Task, descriptor: i32, into: UserPtr<VolumeStatus>) -> Result<()> {
    let open = task.files.descriptors.get_any(descriptor)?;
    let volume = task.shim.files.volume(Files::origin_at(task, open.handle()), b"", AT_EMPTY_PATH)?;
    into.write(task, &volume.into())
}

fn mount(
    task: &mut Task,
    source: UserPath,
    path: UserPath,
    kind: UserPath,
    flags: u64,
    options: UserPath,
) -> Result<()> {
    let mut description = Vec::new();
    for text in [kind, source, options] {
        if !text.is_null() {
            let mut buffer = PathBuffer::new();
            let text = buffer.read(task, text, AT_EMPTY_PATH);
            description.try_extend(text.map_err(|error| if error == ENAMETOOLONG { EINVAL } else { error })?)?;
        }
        description.try_push(0)?;
    }
    description.pop();
    if description.len() > MAX_BYTES {
        return Err(EINVAL);
    }
    let magic = u64::from(MS_MGC_MSK);
    let flags = if flags & magic == MS_MGC_VAL.into() { flags & !magic } else { flags };
    with_path(task, AT_FDCWD, path, 0, |origin, path| task.shim.files.mount(origin, path, &description, flags))
}

fn unmount(task: &mut Task, path: UserPath, flags: u32) -> Result<()> {
    check_flags(flags, UNMOUNT_FLAGS)?;
    with_path(task, AT_FDCWD, path, 0, |origin, path| task.shim.files.unmount(origin, path, flags))
}

fn sync_file(task: &mut Task, descriptor: i32) -> Result<()> {
    task.shim.files.sync(task.files.descriptors.get(descriptor)?.handle())
}

/// Every file system keeps its files in memory only, so each is always as durable as it can be.
fn sync(_: &mut Task) -> Result<()> {
    Ok(())
}

/// No page of a file in memory ever waits to be written.
fn sync_range(task: &mut Task, descriptor: i32, offset: i64, length: i64, flags: u32) -> Result<()> {
    let kind = Files::get(task, descriptor)?.kind;
    check_flags(flags, SYNC_FILE_RANGE_WRITE_AND_WAIT)?;
    if offset < 0 || offset.checked_add(length).is_none_or(|end| end < offset) {
        return Err(EINVAL);
    }
    if matches!(kind, S_IFREG | S_IFDIR) { Ok(()) } else { Err(ESPIPE) }
}

/// Nor does one wait to be read.
fn read_ahead(task: &mut Task, descriptor: i32, _offset: i64, length: i64) -> Result<()> {
    match Files::get(task, descriptor)? {
        open if !open.allows(Direction::Read) => Err(EBADF),
        open if open.kind != S_IFREG || length < 0 => Err(EINVAL),
        _ => Ok(()),
    }
}

/// The advice is a hint, which Linux too ignores for files that are in memory.
fn advise(task: &mut Task, descriptor: i32, _offset: i64, length: i64, advice: u32) -> Result<()> {
    if task.files.descriptors.get(descriptor)?.kind == S_IFIFO {
        return Err(ESPIPE);
    }
    if length < 0 || advice > POSIX_FADV_NOREUSE { Err(EINVAL) } else { Ok(()) }
}
