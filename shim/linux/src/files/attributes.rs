//! The calls that set a file's permissions, owner, times and size.

use super::Files;
use super::description::Direction;
use super::extras::file_transfer;
use super::path::{UserPath, check_flags, with_descriptor, with_path};
use super::transfer::position;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use crate::{Shim, Task};
use linux_raw_sys::general::{
    __kernel_timespec, AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, RLIMIT_FSIZE, S_IFREG, SIGXFSZ, UTIME_NOW,
    UTIME_OMIT,
};
use tessera_api::errno::{EFBIG, EINVAL};
use tessera_api::{Cut, Handle, Metadata, Origin, SIZE_LIMITED, Timestamp, Transfer};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_fchmodat => |task: &mut Task, at: i32, path: UserPath, mode: u32| set_mode(task, at, path, mode, 0),
    __NR_fchmodat2 => set_mode,
    __NR_fchmod => set_mode_of,
    __NR_fchownat => set_owner,
    __NR_fchown => set_owner_of,
    __NR_utimensat => |task: &mut Task, at: i32, path: UserPath, times: UserPtr<[Timestamp; 2]>, flags: u32| {
        set_times(task, at, path, times.read_optional(task)?, flags)
    },
    __NR_truncate => set_size,
    __NR_ftruncate => set_size_of,
    // Lacks: memory behind what it allocates. It takes room in the file system, and pages come at first use.
    __NR_fallocate => allocate,
};

same_layout!(Timestamp, __kernel_timespec, seconds: tv_sec, nanoseconds: tv_nsec);

const LOOKUP_FLAGS: u32 = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
const NOW: i64 = UTIME_NOW as i64;
const OMIT: i64 = UTIME_OMIT as i64;

/// `fchmodat2`.
pub fn set_mode(task: &mut Task, at: i32, path: UserPath, mode: u32, flags: u32) -> Result<()> {
    check_flags(flags, LOOKUP_FLAGS)?;
    with_path(task, at, path, flags, |origin, path| task.shim.files.set_mode(origin, path, flags, mode & 0o7777))
}

fn set_mode_of(task: &mut Task, descriptor: i32, mode: u32) -> Result<()> {
    with_descriptor(task, descriptor, |origin| task.shim.files.set_mode(origin, b"", AT_EMPTY_PATH, mode & 0o7777))
}

/// `fchownat`.
pub fn set_owner(task: &mut Task, at: i32, path: UserPath, user: u32, group: u32, flags: u32) -> Result<()> {
    check_flags(flags, LOOKUP_FLAGS)?;
    with_path(task, at, path, flags, |origin, path| task.shim.files.set_owner(origin, path, flags, user, group))
}

fn set_owner_of(task: &mut Task, descriptor: i32, user: u32, group: u32) -> Result<()> {
    with_descriptor(task, descriptor, |origin| task.shim.files.set_owner(origin, b"", AT_EMPTY_PATH, user, group))
}

/// `utimensat`, with its times copied in. A null path means the descriptor's own file.
pub fn set_times(task: &Task, at: i32, path: UserPath, times: Option<[Timestamp; 2]>, flags: u32) -> Result<()> {
    let times = times.unwrap_or([Timestamp { seconds: 0, nanoseconds: NOW }; 2]);
    if times.iter().all(|time| time.nanoseconds == OMIT) {
        return Ok(());
    }
    let set = |origin: Origin, path: &[u8], flags| {
        if times.iter().all(|time| matches!(time.nanoseconds, 0..1_000_000_000 | NOW | OMIT)) {
            return task.shim.files.set_times(origin, path, flags, times);
        }
        // A bad path outranks a bad time.
        task.shim.files.status(origin, path, flags).and(Err(EINVAL))
    };
    if path.is_null() && at != AT_FDCWD {
        check_flags(flags, 0)?;
        return with_descriptor(task, at, |origin| set(origin, b"", AT_EMPTY_PATH));
    }
    check_flags(flags, LOOKUP_FLAGS)?;
    with_path(task, at, path, flags, |origin, path| set(origin, path, flags))
}

/// Runs a call that may make a file as large as `size`, with [`SIZE_LIMITED`] if that is past the caller's limit.
fn within_limit(task: &Task, size: u64, call: impl FnOnce(u32) -> Result<()>) -> Result<()> {
    if size <= task.limit(RLIMIT_FSIZE) {
        return call(0);
    }
    let outcome = call(SIZE_LIMITED);
    if outcome == Err(EFBIG) {
        task.raise(SIGXFSZ);
    }
    outcome
}

fn resize(shim: &Shim, origin: Origin, path: &[u8], flags: u32, size: u64) -> Result<()> {
    let cut = shim.files.set_size(origin, path, flags, size)?;
    if cut.inode == 0 { Ok(()) } else { shim.memory.drop_copies(cut) }
}

/// Takes from private mappings their copies of a file that `O_TRUNC` has emptied.
#[cold]
pub(super) fn drop_copies_of(shim: &Shim, file: Handle) -> Result<()> {
    let Metadata { inode, device, .. } = shim.files.status_of(file)?;
    shim.memory.drop_copies(Cut { inode, device: device.into(), size: 0 })
}

fn set_size(task: &mut Task, path: UserPath, size: i64) -> Result<()> {
    let size = position(size)?;
    within_limit(task, size, |limited| {
        with_path(task, AT_FDCWD, path, 0, |origin, path| resize(task.shim, origin, path, limited, size))
    })
}

fn set_size_of(task: &mut Task, descriptor: i32, size: i64) -> Result<()> {
    let size = position(size)?;
    let open = task.files.descriptors.get(descriptor)?;
    if open.kind != S_IFREG || !open.allows(Direction::Write) {
        return Err(EINVAL);
    }
    let origin = Files::origin_at(task, open.handle());
    within_limit(task, size, |limited| resize(task.shim, origin, b"", AT_EMPTY_PATH | limited, size))
}

fn allocate(task: &mut Task, descriptor: i32, mode: u32, offset: u64, length: u64) -> Result<()> {
    let open = Files::get(task, descriptor)?;
    let transfer = file_transfer(task, &open);
    // An end past the largest offset is too large for any file, whatever the limit.
    let end = offset.checked_add(length).filter(|&end| i64::try_from(end).is_ok()).unwrap_or(0);
    within_limit(task, end, |flags| task.shim.files.allocate(Transfer { flags, ..transfer }, mode, offset, length))
}
