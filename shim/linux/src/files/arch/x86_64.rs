//! x86-64's `struct stat`, and its older calls as adapters onto the ones that every architecture has.

use crate::dispatch::Handler;
use crate::files::Buffer;
use crate::files::attributes::{set_mode, set_owner, set_times};
use crate::files::descriptors::{duplicate_onto, open_at, pipe};
use crate::files::names::{link, list, make_directory, make_node, make_symlink, read_link, remove, rename};
use crate::files::path::UserPath;
use crate::files::poll::{Entry, poll};
use crate::files::select::{Set, select};
use crate::files::status::{access, status_at};
use crate::files::watch::{deadline, deadline_in_milliseconds, report_remaining};
use crate::time::Timeval;
use crate::user::UserPtr;
use crate::{RESTART_UNLESS_HANDLED, Task};
use core::mem::offset_of;
use linux_raw_sys::general::{AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, O_CREAT, O_TRUNC, O_WRONLY, linux_dirent64};
use tessera_api::errno::{EFAULT, EINVAL};
use tessera_api::{Metadata, Timestamp};
use tessera_sdk::{PAGE_SIZE, Result};
use zerocopy::{Immutable, IntoBytes, transmute};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_open => |task: &mut Task, path: UserPath, flags: u32, mode: u32| open_at(task, AT_FDCWD, path, flags, mode),
    __NR_creat => |task: &mut Task, path: UserPath, mode: u32| {
        open_at(task, AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode)
    },
    __NR_pipe => |task: &mut Task, numbers: UserPtr<[i32; 2]>| pipe(task, numbers, 0),
    __NR_dup2 => duplicate_or_keep,
    __NR_stat => |task: &mut Task, path: UserPath, into: UserPtr<Status>| status_at(task, AT_FDCWD, path, into, 0),
    __NR_lstat => |task: &mut Task, path: UserPath, into: UserPtr<Status>| {
        status_at(task, AT_FDCWD, path, into, AT_SYMLINK_NOFOLLOW)
    },
    __NR_access => |task: &mut Task, path: UserPath, mode: u32| access(task, AT_FDCWD, path, mode, 0),
    __NR_readlink => |task: &mut Task, path: UserPath, into: UserPtr<u8>, size: i32| {
        read_link(task, AT_FDCWD, path, into, size)
    },
    __NR_getdents => list_with_kind_last,
    __NR_mkdir => |task: &mut Task, path: UserPath, mode: u32| make_directory(task, AT_FDCWD, path, mode),
    __NR_mknod => |task: &mut Task, path: UserPath, mode: u32, device: u32| {
        make_node(task, AT_FDCWD, path, mode, device)
    },
    __NR_symlink => |task: &mut Task, target: UserPath, path: UserPath| make_symlink(task, target, AT_FDCWD, path),
    __NR_link => |task: &mut Task, path: UserPath, new: UserPath| link(task, AT_FDCWD, path, AT_FDCWD, new, 0),
    __NR_rename => |task: &mut Task, path: UserPath, new: UserPath| rename(task, AT_FDCWD, path, AT_FDCWD, new, 0),
    __NR_unlink => |task: &mut Task, path: UserPath| remove(task, AT_FDCWD, path, 0),
    __NR_rmdir => |task: &mut Task, path: UserPath| remove(task, AT_FDCWD, path, AT_REMOVEDIR),
    __NR_chmod => |task: &mut Task, path: UserPath, mode: u32| set_mode(task, AT_FDCWD, path, mode, 0),
    __NR_chown => |task: &mut Task, path: UserPath, user: u32, group: u32| {
        set_owner(task, AT_FDCWD, path, user, group, 0)
    },
    __NR_lchown => |task: &mut Task, path: UserPath, user: u32, group: u32| {
        set_owner(task, AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW)
    },
    __NR_utime => set_times_in_seconds,
    __NR_utimes => |task: &mut Task, path: UserPath, times: UserPtr<[[i64; 2]; 2]>| {
        set_times_in_microseconds(task, AT_FDCWD, path, times)
    },
    __NR_futimesat => set_times_in_microseconds,
    __NR_poll => |task: &mut Task, _: usize, _: u32, milliseconds: i32| {
        poll_until(task, deadline_in_milliseconds(milliseconds))
    },
    __NR_select => select_in_microseconds,
};

const MICROSECONDS_PER_SECOND: i64 = 1_000_000;

/// Linux's `struct stat`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub struct Status {
    pub(super) device: u64,
    pub(super) inode: u64,
    pub(super) links: u64,
    pub(super) mode: u32,
    pub(super) user: u32,
    pub(super) group: u64,
    pub(super) special: u64,
    pub(super) size: u64,
    pub(super) block_size: u64,
    pub(super) blocks: u64,
    pub(super) times: [Timestamp; 3],
    unused: [u64; 3],
}

impl From<&Metadata> for Status {
    #[inline(always)]
    fn from(file: &Metadata) -> Self {
        Self {
            device: file.device.into(),
            inode: file.inode,
            links: file.links.into(),
            mode: file.mode,
            user: file.user,
            group: file.group.into(),
            special: file.special.into(),
            size: file.size,
            block_size: PAGE_SIZE as u64,
            blocks: file.blocks,
            times: [file.accessed, file.modified, file.changed],
            unused: [0; 3],
        }
    }
}

fn duplicate_or_keep(task: &mut Task, from: i32, to: i32) -> Result<i32> {
    if from == to { task.files.descriptors.get_any(from).map(|_| to) } else { duplicate_onto(task, from, to, 0) }
}

/// `getdents`. Its records are as long as those of `getdents64`, and have the kind at the end instead of before the name.
fn list_with_kind_last(task: &mut Task, descriptor: i32, into: UserPtr<u8>, size: u32) -> Result<usize> {
    const LENGTH: usize = offset_of!(linux_dirent64, d_reclen);
    const KIND: usize = offset_of!(linux_dirent64, d_type);
    let (length, mut buffer) = (list(task, descriptor, into.address(), size)?, Buffer::<u8, 0>::new());
    let records = buffer.room(length)?;
    into.read_slice(task, records)?;
    let mut rest = &mut *records;
    while let Some(&[low, high]) = rest.get(LENGTH..KIND) {
        // Another thread may have written over them.
        let record = rest.split_off_mut(..usize::from(u16::from_ne_bytes([low, high]))).ok_or(EFAULT)?;
        record.get_mut(KIND..).filter(|tail| !tail.is_empty()).ok_or(EFAULT)?.rotate_left(1);
    }
    into.write_slice(task, records).map(|()| length)
}

fn set_times_in_seconds(task: &mut Task, path: UserPath, times: UserPtr<[i64; 2]>) -> Result<()> {
    let times = times.read_optional(task)?.map(|times| times.map(|seconds| Timestamp { seconds, nanoseconds: 0 }));
    set_times(task, AT_FDCWD, path, times, 0)
}

fn set_times_in_microseconds(task: &mut Task, at: i32, path: UserPath, times: UserPtr<[[i64; 2]; 2]>) -> Result<()> {
    let convert = |[seconds, microseconds]: [i64; 2]| match microseconds {
        0..MICROSECONDS_PER_SECOND => Ok(Timestamp { seconds, nanoseconds: microseconds * 1000 }),
        _ => Err(EINVAL),
    };
    let times = match times.read_optional(task)? {
        Some([accessed, modified]) => Some([convert(accessed)?, convert(modified)?]),
        None => None,
    };
    set_times(task, at, path, times, 0)
}

/// `poll`, which has nowhere to store the time that is left, and so resumes with its deadline.
fn poll_until(task: &mut Task, deadline: u64) -> Result<u64> {
    match poll(task, task.argument::<UserPtr<Entry>>(0), task.argument(1), deadline) {
        Err(RESTART_UNLESS_HANDLED) => Err(task.resume_later(deadline, poll_until)),
        outcome => outcome.map(|ready| ready as u64),
    }
}

fn select_in_microseconds(
    task: &mut Task,
    count: i32,
    readers: Set,
    writers: Set,
    exceptions: Set,
    timeout: UserPtr<Timeval>,
) -> Result<usize> {
    // Unlike other calls, it carries whole seconds out of the microseconds.
    let convert = |[seconds, microseconds]: [i64; 2]| {
        let seconds = seconds.saturating_add(microseconds / MICROSECONDS_PER_SECOND);
        let time: Timeval = transmute!([seconds, microseconds % MICROSECONDS_PER_SECOND]);
        time.to_nanoseconds()
    };
    let deadline = deadline(UserPtr::new(timeout.address()).read_optional(task)?.map(convert).transpose()?);
    let outcome = select(task, count, [readers, writers, exceptions], deadline);
    report_remaining(task, timeout, Timeval::from_nanoseconds, deadline, outcome)
}
