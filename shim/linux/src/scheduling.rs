//! How and where threads run: policies, nice values and affinity.

use crate::Task;
use crate::dispatch::Handler;
use crate::process::Member;
use crate::user::UserPtr;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::Pid;
use tessera_api::errno::{EACCES, EINVAL, EPERM, ESRCH};
use tessera_core::thread::{self, Policy};
use tessera_sdk::{Result, system};
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_sched_yield => |_: &mut Task| {
        thread::yield_now();
        Ok(())
    },
    __NR_getcpu => |task: &mut Task, cpu: UserPtr<u32>, node: UserPtr<u32>| {
        cpu.write_optional(task, &(thread::cpu_index() as u32)).and(node.write_optional(task, &0))
    },
    __NR_sched_getaffinity => affinity,
    __NR_sched_setaffinity => set_affinity,
    __NR_sched_getscheduler => |task: &mut Task, tid: i32| Ok(policy_of(task, tid)?.0),
    __NR_sched_getparam => |task: &mut Task, tid: i32, into: UserPtr<u32>| {
        if into.is_null() { Err(EINVAL) } else { into.write(task, &policy_of(task, tid)?.1) }
    },
    __NR_sched_setscheduler => |task: &mut Task, tid: i32, kind: u32, priority: UserPtr<u32>| {
        set_policy(task, tid, Some(kind), priority)
    },
    __NR_sched_setparam => |task: &mut Task, tid: i32, priority: UserPtr<u32>| set_policy(task, tid, None, priority),
    __NR_sched_get_priority_min => |_: &mut Task, kind: u32| Ok(highest_priority(kind)?.min(1)),
    __NR_sched_get_priority_max => |_: &mut Task, kind: u32| highest_priority(kind),
    __NR_getpriority => priority,
    __NR_setpriority => set_priority,
};

/// What a thread has chosen, but for its nice value.
#[derive(Clone, Copy, Default)]
pub struct Choice {
    /// `SCHED_*`.
    pub policy: u32,
    /// The real-time priority, or zero.
    pub priority: u32,
}

/// Gives a thread that has not started what it inherits.
pub fn inherit(child: &mut Member, parent: &Member) {
    child.nice = parent.nice;
}

/// The part of a thread's scheduling state that no other thread needs.
#[derive(Default)]
pub struct Private {}

impl Private {
    /// The state of a child.
    pub fn for_child(&self, _shares_memory: bool) -> Self {
        Self {}
    }
}

/// The entries of the auxiliary vector that are about scheduling.
pub const FACTS: [(u32, u64); 2] = [(27, 24), (28, 32)];

/// `getpriority` and `RLIMIT_NICE` count down from this, so that their values are positive.
const NICE_ORIGIN: i32 = 20;

/// Runs `act` on a thread, under its process's lock. Zero is the caller.
fn with_member<T>(task: &Task, tid: u32, act: impl FnOnce(&mut Member) -> Result<T>) -> Result<T> {
    if tid == 0 || tid == task.tid.0 {
        return act(task.process.state.lock().member(task.slot));
    }
    let process = task.shim.registry.find(task.owner_of(tid)?)?;
    let mut state = process.state.lock();
    let slot = state.slot_of(Pid(tid)).ok_or(ESRCH)?;
    act(state.member(slot))
}

fn check_owner(task: &Task, member: &Member) -> Result<()> {
    if member.tid == task.tid || member.user == task.credentials.user.effective {
        Ok(())
    } else {
        task.require_privilege()
    }
}

fn affinity(task: &mut Task, tid: u32, size: u32, into: UserPtr<u64>) -> Result<usize> {
    if size == 0 || !(size as usize).is_multiple_of(size_of::<u64>()) {
        return Err(EINVAL);
    }
    let mask = u64::from(with_member(task, tid, |member| Ok(member.thread.affinity()))?) & online_cpus();
    into.write(task, &mask).map(|()| size_of::<u64>())
}

fn online_cpus() -> u64 {
    (1 << system::cpu_count()) - 1
}

fn set_affinity(task: &mut Task, tid: u32, size: u32, from: UserPtr<u8>) -> Result<()> {
    let mut mask = 0u64;
    from.read_slice(task, &mut mask.as_mut_bytes()[..size_of::<u64>().min(size as usize)])?;
    let thread = with_member(task, tid, |member| check_owner(task, member).map(|()| member.thread.clone()))?;
    match mask & online_cpus() {
        0 => Err(EINVAL),
        mask => thread.set_affinity(mask as u32),
    }
}

fn highest_priority(kind: u32) -> Result<u32> {
    match kind {
        SCHED_FIFO | SCHED_RR => Ok(99),
        SCHED_NORMAL | SCHED_BATCH | SCHED_IDLE | SCHED_DEADLINE => Ok(0),
        _ => Err(EINVAL),
    }
}

/// The `SCHED_*` of a policy, and its priority.
fn describe(policy: Policy) -> (u32, u32) {
    match policy {
        Policy::Fair { .. } | Policy::Batch { .. } | Policy::Background => (SCHED_NORMAL, 0),
        Policy::RealTime { priority, round_robin } => {
            (if round_robin { SCHED_RR } else { SCHED_FIFO }, priority.into())
        }
    }
}

fn policy_of(task: &Task, tid: i32) -> Result<(u32, u32)> {
    with_member(task, tid.try_into().map_err(|_| EINVAL)?, |member| Ok(describe(member.thread.policy())))
}

fn set_policy(task: &Task, tid: i32, kind: Option<u32>, priority: UserPtr<u32>) -> Result<()> {
    let tid = tid.try_into().map_err(|_| EINVAL)?;
    let priority = priority.read_optional(task)?.ok_or(EINVAL)?;
    with_member(task, tid, |member| {
        let (old_kind, old_priority) = describe(member.thread.policy());
        let kind = kind.unwrap_or(old_kind);
        let policy = match (kind, priority) {
            (SCHED_NORMAL, 0) => Policy::Fair { nice: member.nice },
            (SCHED_FIFO | SCHED_RR, 1..=99) => {
                Policy::RealTime { priority: priority as u8, round_robin: kind == SCHED_RR }
            }
            _ => return Err(EINVAL),
        };
        check_owner(task, member)?;
        if priority > old_priority && u64::from(priority) > task.limit(RLIMIT_RTPRIO) && !task.is_privileged() {
            return Err(EPERM);
        }
        member.thread.set_policy(policy);
        Ok(())
    })
}

/// Runs `act` on each thread that `getpriority` or `setpriority` selects. Any failure is the outcome.
fn for_selected(task: &Task, which: u32, who: u32, mut act: impl FnMut(&mut Member) -> Result<()>) -> Result<()> {
    let who = match which {
        PRIO_PROCESS => return with_member(task, who, act),
        PRIO_PGRP | PRIO_USER if who != 0 => who,
        PRIO_PGRP => task.process.identity.group.load(Relaxed),
        PRIO_USER => task.credentials.user.real,
        _ => return Err(EINVAL),
    };
    let mut outcome = None;
    for process in task.shim.registry.all()? {
        let group = process.identity.group.load(Relaxed);
        for member in process.state.lock().members.values_mut() {
            if who == if which == PRIO_PGRP { group } else { member.user } {
                outcome = Some(act(member).and(outcome.unwrap_or(Ok(()))));
            }
        }
    }
    outcome.unwrap_or(Err(ESRCH))
}

fn priority(task: &mut Task, which: u32, who: u32) -> Result<i32> {
    let mut least = i8::MAX;
    for_selected(task, which, who, |member| {
        least = least.min(member.nice);
        Ok(())
    })?;
    Ok(NICE_ORIGIN - i32::from(least))
}

fn set_priority(task: &mut Task, which: u32, who: u32, nice: i32) -> Result<()> {
    let nice = nice.clamp(-NICE_ORIGIN, NICE_ORIGIN - 1);
    let may_lower = task.is_privileged() || (NICE_ORIGIN - nice) as u64 <= task.limit(RLIMIT_NICE);
    for_selected(task, which, who, |member| {
        check_owner(task, member)?;
        if nice < member.nice.into() && !may_lower {
            return Err(EACCES);
        }
        member.nice = nice as i8;
        if let Policy::Fair { .. } = member.thread.policy() {
            member.thread.set_policy(Policy::Fair { nice: member.nice });
        }
        Ok(())
    })
}
