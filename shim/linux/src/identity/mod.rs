//! Who a thread is: its numbers, credentials, limits and options. Asking for a number makes no call.

mod capabilities;
mod limits;
mod options;

pub use options::Preferences;

use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::{CAP_SETGID, NGROUPS_MAX};
use tessera_api::errno::{EINVAL, ESRCH};
use tessera_api::id_change::{FILES, ONE, REAL_EFFECTIVE, REAL_EFFECTIVE_SAVED};
use tessera_api::{CredentialId, Credentials, Identity, Ids, Pid};
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = join_calls![IDS, capabilities::CALLS, limits::CALLS, options::CALLS];

const IDS: &[(u32, Handler)] = calls! {
    __NR_getpid => |task: &mut Task| Ok(task.pid()),
    __NR_gettid => |task: &mut Task| Ok(task.tid),
    __NR_getppid => |task: &mut Task| Ok(task.process.identity.parent.load(Relaxed)),
    __NR_getpgid => |task: &mut Task, pid: u32| relative(task, pid, |identity| &identity.group),
    __NR_getsid => |task: &mut Task, pid: u32| relative(task, pid, |identity| &identity.session),
    #[cfg(target_arch = "x86_64")]
    __NR_getpgrp => |task: &mut Task| relative(task, 0, |identity| &identity.group),
    __NR_setpgid => set_group,
    __NR_setsid => |task: &mut Task| task.shim.control.create_session(task.pid()),

    __NR_getuid => |task: &mut Task| Ok(task.credentials.user.real),
    __NR_geteuid => |task: &mut Task| Ok(task.credentials.user.effective),
    __NR_getgid => |task: &mut Task| Ok(task.credentials.group.real),
    __NR_getegid => |task: &mut Task| Ok(task.credentials.group.effective),
    __NR_getresuid => |task: &mut Task| report_ids(task, task.credentials.user),
    __NR_getresgid => |task: &mut Task| report_ids(task, task.credentials.group),
    __NR_setuid => set_ids::<USER, ONE>,
    __NR_setgid => set_ids::<GROUP, ONE>,
    __NR_setreuid => set_ids::<USER, REAL_EFFECTIVE>,
    __NR_setregid => set_ids::<GROUP, REAL_EFFECTIVE>,
    __NR_setresuid => set_ids::<USER, REAL_EFFECTIVE_SAVED>,
    __NR_setresgid => set_ids::<GROUP, REAL_EFFECTIVE_SAVED>,
    __NR_setfsuid => set_files_id::<USER>,
    __NR_setfsgid => set_files_id::<GROUP>,
    __NR_getgroups => groups,
    __NR_setgroups => set_groups,
};

const USER: bool = false;
const GROUP: bool = true;
const UNCHANGED: u32 = u32::MAX;

impl Task {
    /// The process that a process's or thread's number belongs to. Zero is the caller's.
    pub fn owner_of(&self, id: u32) -> Result<Pid> {
        if id == 0 || id == self.tid.0 || id == self.pid().0 {
            return Ok(self.pid());
        }
        self.shim.processes.may_signal(self.pid(), CredentialId::ROOT, Pid(id), 0)
    }

    fn assume(&mut self, credentials: Credentials) {
        self.has_changed_user |= credentials.user.real != self.credentials.user.real;
        self.credentials = credentials;
        self.process.state.lock().member(self.slot).credentials = credentials;
    }
}

fn relative(task: &Task, pid: u32, field: impl Fn(&Identity) -> &AtomicU32) -> Result<u32> {
    // A slot is zeros once its process has been waited for.
    Some(field(task.shim.identity(task.owner_of(pid)?)?).load(Relaxed)).filter(|&id| id != 0).ok_or(ESRCH)
}

fn set_group(task: &mut Task, pid: i32, group: i32) -> Result<()> {
    let pid = if pid == 0 { task.pid().0 as i32 } else { pid };
    let group = u32::try_from(if group == 0 { pid } else { group }).map_err(|_| EINVAL)?;
    task.shim.control.set_group(task.pid(), Pid(pid as u32), Pid(group))
}

fn report_ids(task: &Task, ids: Ids) -> Result<()> {
    let report = |(index, id)| task.argument::<UserPtr<u32>>(index).write(task, &id);
    [ids.real, ids.effective, ids.saved].into_iter().enumerate().try_for_each(report)
}

fn set_ids<const KIND: bool, const CHANGE: u32>(task: &mut Task, first: u32, second: u32, third: u32) -> Result<()> {
    let ids = match CHANGE {
        REAL_EFFECTIVE_SAVED => [first, second, third],
        REAL_EFFECTIVE => [first, second, UNCHANGED],
        _ => [first, UNCHANGED, UNCHANGED],
    };
    task.shim.control.set_ids(task.tid, KIND, CHANGE, ids).map(|new| task.assume(new))
}

/// Returns the old id, whether or not the change is allowed.
fn set_files_id<const KIND: bool>(task: &mut Task, id: u32) -> Result<u32> {
    let old = if KIND == GROUP { task.credentials.group } else { task.credentials.user };
    let _ = set_ids::<KIND, FILES>(task, id, UNCHANGED, UNCHANGED);
    Ok(old.files)
}

fn zeroed_groups(count: usize) -> Result<Vec<u32>> {
    let mut groups = Vec::new();
    groups.try_resize_with(count, || 0).map(|()| groups)
}

fn groups(task: &mut Task, room: i32, into: UserPtr<u32>) -> Result<usize> {
    let room = usize::try_from(room).map_err(|_| EINVAL)?;
    let fetch = |groups: &mut [u32]| task.shim.processes.groups(task.credential(), groups.as_mut_bytes().into());
    let count = fetch(&mut [])?;
    if room != 0 && count != 0 {
        let mut groups = zeroed_groups(if count <= room { count } else { return Err(EINVAL) })?;
        fetch(&mut groups)?;
        into.write_slice(task, &groups)?;
    }
    Ok(count)
}

fn set_groups(task: &mut Task, count: u32, from: UserPtr<u32>) -> Result<()> {
    task.require(CAP_SETGID)?;
    if count > NGROUPS_MAX {
        return Err(EINVAL);
    }
    let mut groups = zeroed_groups(count as usize)?;
    if count != 0 {
        from.read_slice(task, &mut groups)?;
    }
    task.shim.control.set_groups(task.tid, groups.as_bytes().into()).map(|new| task.assume(new))
}
