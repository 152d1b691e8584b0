//! The calls that set a file's permissions, owner, times and size.

use super::Files;
use super::description::Direction;
use super::path::{UserPath, check_flags, with_descriptor, with_path};
use super::transfer::position;
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{
    __kernel_timespec, AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, S_IFREG, UTIME_NOW, UTIME_OMIT,
};
use tessera_api::errno::EINVAL;
use tessera_api::{Origin, Timestamp};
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

fn set_size(task: &mut Task, path: UserPath, size: i64) -> Result<()> {
    let size = position(size)?;
    with_path(task, AT_FDCWD, path, 0, |origin, path| task.shim.files.set_size(origin, path, 0, size))
}

fn set_size_of(task: &mut Task, descriptor: i32, size: i64) -> Result<()> {
    let size = position(size)?;
    let open = task.files.descriptors.get(descriptor)?;
    if open.kind != S_IFREG || !open.allows(Direction::Write) {
        return Err(EINVAL);
    }
    task.shim.files.set_size(Files::origin_at(task, open.handle()), b"", AT_EMPTY_PATH, size)
}
