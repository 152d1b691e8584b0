//! Scheduling policies and real-time priorities.

use super::{check_owner, nice};
use crate::Task;
use crate::dispatch::Handler;
use crate::process::{Member, Process};
use crate::time::Timespec;
use crate::user::UserPtr;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::errno::{E2BIG, EINVAL, EOPNOTSUPP};
use tessera_core::thread::{self, Policy, ROUND_ROBIN_TURN, TICK};
use tessera_sdk::{PAGE_SIZE, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_sched_yield => |_: &mut Task| {
        thread::yield_now();
        Ok(())
    },
    __NR_sched_getscheduler => |task: &mut Task, tid: i32| {
        let (choice, _) = choice_of(task, tid)?;
        Ok(choice.policy | if choice.resets_on_fork { SCHED_RESET_ON_FORK } else { 0 })
    },
    __NR_sched_getparam => |task: &mut Task, tid: i32, into: UserPtr<u32>| {
        if into.is_null() { Err(EINVAL) } else { into.write(task, &choice_of(task, tid)?.0.priority) }
    },
    __NR_sched_getattr => get_attributes,
    __NR_sched_setscheduler => |task: &mut Task, tid: i32, policy: i32, priority: UserPtr<u32>| {
        set_priority(task, tid, Some(policy.try_into().map_err(|_| EINVAL)?), priority)
    },
    __NR_sched_setparam => |task: &mut Task, tid: i32, priority: UserPtr<u32>| set_priority(task, tid, None, priority),
    // Lacks: `SCHED_DEADLINE`, and clamps on utilisation.
    __NR_sched_setattr => set_attributes,
    __NR_sched_get_priority_min => |_: &mut Task, policy: u32| Ok(highest_priority(policy)?.min(1)),
    __NR_sched_get_priority_max => |_: &mut Task, policy: u32| highest_priority(policy),
    __NR_sched_rr_get_interval => |task: &mut Task, tid: i32, into: UserPtr<Timespec>| {
        into.write(task, &Timespec::from_nanoseconds(choice_of(task, tid)?.0.turn()))
    },
};

/// What a thread has chosen, but for its nice value.
#[derive(Clone, Copy, Default)]
pub struct Choice {
    /// `SCHED_*`.
    pub policy: u32,
    /// The real-time priority, or zero.
    pub priority: u32,
    resets_on_fork: bool,
}

impl Choice {
    /// How long it runs before an equal does, or zero for no limit.
    fn turn(self) -> u64 {
        match self.policy {
            SCHED_FIFO => 0,
            SCHED_RR => ROUND_ROBIN_TURN,
            _ => TICK,
        }
    }
}

/// Has the core schedule a thread as it has chosen.
pub fn apply(member: &Member) {
    let (Choice { policy, priority, .. }, nice) = (member.scheduling, member.nice);
    member.thread.set_policy(match policy {
        SCHED_FIFO | SCHED_RR => Policy::RealTime { priority: priority as u8, round_robin: policy == SCHED_RR },
        SCHED_BATCH => Policy::Batch { nice },
        SCHED_IDLE => Policy::Background,
        _ => Policy::Fair { nice },
    });
}

/// Gives a thread that has not started what it inherits.
pub fn inherit(child: &mut Member, parent: &Member) {
    (child.scheduling, child.nice) = match parent.scheduling {
        choice @ Choice { resets_on_fork: false, .. } => (choice, parent.nice),
        choice @ Choice { priority: 0, .. } => (Choice { resets_on_fork: false, ..choice }, parent.nice.max(0)),
        _ => (Choice::default(), 0),
    };
    apply(child);
}

fn highest_priority(policy: u32) -> Result<u32> {
    match policy {
        SCHED_FIFO | SCHED_RR => Ok(99),
        SCHED_NORMAL | SCHED_BATCH | SCHED_IDLE | SCHED_DEADLINE | SCHED_EXT => Ok(0),
        _ => Err(EINVAL),
    }
}

fn check_tid(tid: i32) -> Result<u32> {
    tid.try_into().map_err(|_| EINVAL)
}

/// A thread's choice, and its nice value.
fn choice_of(task: &Task, tid: i32) -> Result<(Choice, i8)> {
    task.with_thread(check_tid(tid)?, |_, member| Ok((member.scheduling, member.nice)))
}

/// Whether a change gives a thread more than it has, and more than its process's limits allow.
fn needs_privilege(process: &Process, member: &Member, new: Choice, new_nice: i8) -> bool {
    let (old, limit) = (member.scheduling, process.limits[RLIMIT_RTPRIO as usize].load(Relaxed));
    let leaves_idle = old.policy == SCHED_IDLE && new.policy != SCHED_IDLE;
    new_nice < member.nice && !nice::is_within_limit(process, new_nice)
        || leaves_idle && !nice::is_within_limit(process, member.nice)
        || new.priority > 0 && new.policy != old.policy && limit == 0
        || new.priority > old.priority && u64::from(new.priority) > limit
        || old.resets_on_fork && !new.resets_on_fork
}

/// Gives a thread the choice and the nice value that `decide` makes of its own, if they are valid and allowed.
fn change(task: &Task, tid: u32, decide: impl FnOnce(Choice, i8) -> Result<(Choice, i8)>) -> Result<()> {
    let tid = task.with_thread(tid, |process, member| {
        let (new, nice) = decide(member.scheduling, member.nice)?;
        let highest = highest_priority(new.policy)?;
        if matches!(new.policy, SCHED_DEADLINE | SCHED_EXT) || !(highest.min(1)..=highest).contains(&new.priority) {
            return Err(EINVAL);
        }
        check_owner(task, member)?;
        if needs_privilege(process, member, new, nice) {
            task.require(CAP_SYS_NICE)?;
        }
        (member.scheduling, member.nice) = (new, nice);
        apply(member);
        Ok(member.tid)
    })?;
    task.shim.futexes.note_priority(tid);
    Ok(())
}

fn set_priority(task: &Task, tid: i32, policy: Option<u32>, priority: UserPtr<u32>) -> Result<()> {
    let (tid, priority) = (check_tid(tid)?, priority.read_optional(task)?.ok_or(EINVAL)?);
    let chosen = |policy| Choice {
        policy: policy & !SCHED_RESET_ON_FORK,
        priority,
        resets_on_fork: policy & SCHED_RESET_ON_FORK != 0,
    };
    change(task, tid, |old, nice| Ok((policy.map_or(Choice { priority, ..old }, chosen), nice)))
}

/// A `struct sched_attr`.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Attributes {
    size: u32,
    policy: u32,
    flags: u64,
    nice: i32,
    priority: u32,
    /// For a fair thread, a hint of how long its turns should be.
    runtime: u64,
    deadline_and_period: [u64; 2],
    clamps: [u32; 2],
}

/// The size of the first version, and of the whole.
const LEAST_SIZE: usize = core::mem::offset_of!(Attributes, clamps);
const SIZE: usize = size_of::<Attributes>();

fn get_attributes(task: &mut Task, tid: i32, into: UserPtr<u8>, size: u32, flags: u32) -> Result<()> {
    if into.is_null() || flags != 0 || !(LEAST_SIZE..=PAGE_SIZE).contains(&(size as usize)) {
        return Err(EINVAL);
    }
    let (choice @ Choice { policy, priority, resets_on_fork }, nice) = choice_of(task, tid)?;
    let (nice, runtime) = if priority == 0 { (nice.into(), choice.turn()) } else { (0, 0) };
    let (size, flags) = (size.min(SIZE as u32), if resets_on_fork { SCHED_FLAG_RESET_ON_FORK.into() } else { 0 });
    let attributes = Attributes { size, policy, flags, nice, priority, runtime, ..Attributes::default() };
    into.write_slice(task, &attributes.as_bytes()[..size as usize])
}

/// Reads attributes of any version. If they are too new, the program is told the size that is known.
fn read_attributes(task: &Task, from: UserPtr<u8>) -> Result<Attributes> {
    let size_field = UserPtr::<u32>::new(from.address());
    let size = Some(size_field.read(task)? as usize).filter(|&size| size != 0).unwrap_or(LEAST_SIZE);
    let is_known = (LEAST_SIZE..=PAGE_SIZE).contains(&size)
        && (SIZE..size).try_fold(0, |bits, offset| from.add(offset).read(task).map(|byte| bits | byte))? == 0;
    if !is_known {
        // As on Linux, the error is the same whether or not that can be written.
        let _ = size_field.write(task, &(SIZE as u32));
        return Err(E2BIG);
    }
    let mut attributes = Attributes::default();
    from.read_slice(task, &mut attributes.as_mut_bytes()[..size.min(SIZE)])?;
    Ok(Attributes { size: size as u32, ..attributes })
}

fn set_attributes(task: &mut Task, tid: i32, from: UserPtr<u8>, flags: u32) -> Result<()> {
    if from.is_null() || flags != 0 {
        return Err(EINVAL);
    }
    let (tid, Attributes { size, policy, flags, nice, priority, .. }) = (check_tid(tid)?, read_attributes(task, from)?);
    let has = |flag: u32| flags & u64::from(flag) != 0;
    if (policy as i32) < 0
        || flags & !u64::from(SCHED_FLAG_ALL) != 0
        || has(SCHED_FLAG_UTIL_CLAMP) && (size as usize) < SIZE
    {
        return Err(EINVAL);
    }
    change(task, tid, |old, old_nice| {
        let mut new = Choice { policy, priority, resets_on_fork: has(SCHED_FLAG_RESET_ON_FORK) };
        if has(SCHED_FLAG_KEEP_POLICY) {
            new = Choice { priority, ..old };
        }
        if has(SCHED_FLAG_UTIL_CLAMP) {
            Err(EOPNOTSUPP)
        } else if has(SCHED_FLAG_KEEP_PARAMS) {
            Ok((Choice { resets_on_fork: new.resets_on_fork, ..old }, old_nice))
        } else {
            Ok((new, if matches!(new.policy, SCHED_NORMAL | SCHED_BATCH) { nice::clamped(nice) } else { old_nice }))
        }
    })
}
