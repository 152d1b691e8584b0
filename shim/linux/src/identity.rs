//! Who a process is: its numbers, credentials, limits and name. Asking for a number makes no call.

use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::{CAP_SETGID, NGROUPS_MAX, RLIMIT_STACK};
use linux_raw_sys::prctl::*;
use tessera_api::errno::{EINVAL, ESRCH};
use tessera_api::id_change::{FILES, ONE, REAL_EFFECTIVE, REAL_EFFECTIVE_SAVED};
use tessera_api::{CredentialId, Credentials, Identity, Ids, Limit, Pid};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Error, Result};
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_getpid => |task: &mut Task| Ok(task.pid()),
    __NR_gettid => |task: &mut Task| Ok(task.tid),
    __NR_getppid => |task: &mut Task| Ok(task.process.identity.parent.load(Relaxed)),
    __NR_getpgid => |task: &mut Task, pid: u32| relative(task, pid, |identity| &identity.group),
    __NR_getsid => |task: &mut Task, pid: u32| relative(task, pid, |identity| &identity.session),
    #[cfg(target_arch = "x86_64")]
    __NR_getpgrp => |task: &mut Task| relative(task, 0, |identity| &identity.group),
    __NR_setpgid => set_group,
    __NR_setsid => |task: &mut Task| task.shim.processes.create_session(task.pid()),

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

    __NR_prlimit64 => limit,
    __NR_getrlimit => |task: &mut Task, resource: u32, old: Bounds| {
        let limit = exchange_limit(task, task.pid(), resource, None)?;
        old.write(task, &[limit.soft, limit.hard])
    },
    __NR_setrlimit => |task: &mut Task, resource: u32, new: Bounds| {
        exchange_limit(task, task.pid(), resource, Some(new.read(task)?)).map(drop)
    },
    __NR_prctl => control,
    __NR_personality => personality,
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
        self.credentials = credentials;
        let mut state = self.process.state.lock();
        let member = state.member(self.slot);
        (member.credentials, member.user) = (credentials, credentials.user.real);
    }

    /// Both of its process's limits on a resource.
    pub fn own_limit(&self, resource: u32) -> Result<Limit> {
        exchange_limit(self, self.pid(), resource, None)
    }

    /// Sets the soft one, to at most the hard one.
    pub fn set_own_soft_limit(&self, resource: u32, soft: u64) -> Result<()> {
        let hard = self.own_limit(resource)?.hard;
        exchange_limit(self, self.pid(), resource, Some([soft.min(hard), hard])).map(drop)
    }
}

fn relative(task: &Task, pid: u32, field: impl Fn(&Identity) -> &AtomicU32) -> Result<u32> {
    // A slot is zeros once its process has been waited for.
    Some(field(task.shim.identity(task.owner_of(pid)?)?).load(Relaxed)).filter(|&id| id != 0).ok_or(ESRCH)
}

fn set_group(task: &mut Task, pid: i32, group: i32) -> Result<()> {
    let pid = if pid == 0 { task.pid().0 as i32 } else { pid };
    let group = u32::try_from(if group == 0 { pid } else { group }).map_err(|_| EINVAL)?;
    task.shim.processes.set_group(task.pid(), Pid(pid as u32), Pid(group))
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
    task.shim.processes.set_ids(task.pid(), task.credential(), KIND, CHANGE, ids).map(|new| task.assume(new))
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
    task.shim.processes.set_groups(task.pid(), task.credential(), groups.as_bytes().into()).map(|new| task.assume(new))
}

/// A `struct rlimit`: the soft limit, and then the hard one.
type Bounds = UserPtr<[u64; 2]>;

fn limit(task: &mut Task, pid: u32, resource: u32, new: Bounds, old: Bounds) -> Result<()> {
    let new = new.read_optional(task)?;
    let previous = exchange_limit(task, task.owner_of(pid)?, resource, new)?;
    old.write_optional(task, &[previous.soft, previous.hard])
}

fn exchange_limit(task: &Task, pid: Pid, resource: u32, new: Option<[u64; 2]>) -> Result<Limit> {
    let shim = task.shim;
    let Some([soft, hard]) = new else {
        return shim.processes.limits(task.credential(), pid)?.get(resource as usize).copied().ok_or(EINVAL);
    };
    let set = || shim.processes.set_limit(task.credential(), pid, resource, Limit { soft, hard });
    let Ok(process) = shim.registry.find(pid) else { return set() };
    let _changing = process.limit_changes.lock();
    let old = set()?;
    process.limits.get(resource as usize).ok_or(EINVAL)?.store(soft, Relaxed);
    if resource == RLIMIT_STACK {
        let space = process.state.lock().space.clone();
        space.map_or(Ok(()), |space| shim.memory.set_stack_limit(space.id(), soft))?;
    }
    Ok(old)
}

fn control(task: &mut Task, option: u32, value: usize, third: u64, fourth: u64, fifth: u64) -> Result<u32> {
    match (option, value, third | fourth | fifth) {
        (PR_SET_NAME, ..) => set_name(task, value)?,
        (PR_GET_NAME, ..) => {
            let name = task.name.map_or_else(|| task.shim.processes.name(task.pid()), Ok)?;
            UserPtr::new(value).write(task, &name)?;
        }
        (PR_SET_NO_NEW_PRIVS, 1, 0) => task.no_new_privileges = true,
        (PR_GET_NO_NEW_PRIVS, 0, 0) => return Ok(task.no_new_privileges.into()),
        _ => return Err(EINVAL),
    }
    Ok(0)
}

fn set_name(task: &mut Task, address: usize) -> Result<()> {
    let mut name = [0; 16];
    let length = match task.memory().read_string(address, &mut name[..15]) {
        Err(Error::TOO_BIG) => 15,
        length => length?,
    };
    name[length..].fill(0);
    task.name = Some(name);
    if task.tid == task.pid() { task.shim.processes.set_name(task.pid(), &name[..length]) } else { Ok(()) }
}

/// There is one personality, plain Linux, whose number is zero.
fn personality(_: &mut Task, wanted: u32) -> Result<()> {
    if matches!(wanted, 0 | UNCHANGED) { Ok(()) } else { Err(EINVAL) }
}
