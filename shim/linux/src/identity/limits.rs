//! Resource limits. `proc` keeps them, and each process has a copy of its soft ones.

use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::RLIMIT_STACK;
use tessera_api::errno::EINVAL;
use tessera_api::{Limit, Pid};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_prlimit64 => limit,
    __NR_getrlimit => |task: &mut Task, resource: u32, old: Bounds| old.write(task, &task.own_limit(resource)?),
    __NR_setrlimit => |task: &mut Task, resource: u32, new: Bounds| {
        exchange(task, task.tid, resource, Some(new.read(task)?)).map(drop)
    },
};

/// A `struct rlimit`.
type Bounds = UserPtr<Limit>;

same_layout!(Limit, linux_raw_sys::general::rlimit64, soft: rlim_cur, hard: rlim_max);

impl Task {
    /// Both of its process's limits on a resource.
    pub fn own_limit(&self, resource: u32) -> Result<Limit> {
        exchange(self, self.tid, resource, None)
    }

    /// Sets the soft one, to at most the hard one.
    pub fn set_own_soft_limit(&self, resource: u32, soft: u64) -> Result<()> {
        let hard = self.own_limit(resource)?.hard;
        exchange(self, self.tid, resource, Some(Limit { soft: soft.min(hard), hard })).map(drop)
    }
}

fn limit(task: &mut Task, tid: u32, resource: u32, new: Bounds, old: Bounds) -> Result<()> {
    let tid = if tid == 0 { task.tid } else { Pid(tid) };
    old.write_optional(task, &exchange(task, tid, resource, new.read_optional(task)?)?)
}

/// Returns the limit of a thread's process, and sets it if a new one is given.
fn exchange(task: &Task, tid: Pid, resource: u32, new: Option<Limit>) -> Result<Limit> {
    let shim = task.shim;
    let Some(new) = new else {
        return shim.processes.limits(task.credential(), tid)?.get(resource as usize).copied().ok_or(EINVAL);
    };
    let set = || shim.control.set_limit(task.credential(), tid, resource, new);
    let Ok(process) = shim.registry.find(task.owner_of(tid.0)?) else { return set() };
    let _changing = process.limit_changes.lock();
    let old = set()?;
    process.limits.get(resource as usize).ok_or(EINVAL)?.store(new.soft, Relaxed);
    if resource == RLIMIT_STACK {
        let space = process.state.lock().space.clone();
        space.map_or(Ok(()), |space| shim.memory.set_stack_limit(space.id(), new.soft))?;
    }
    Ok(old)
}
