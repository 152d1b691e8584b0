//! The nice values of threads, groups and users.

use super::{check_owner, policy};
use crate::Task;
use crate::dispatch::Handler;
use crate::process::{Member, Process};
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::errno::{EACCES, EINVAL, ESRCH};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_getpriority => get, __NR_setpriority => set };

/// `getpriority` and `RLIMIT_NICE` count down from this, so that their values are positive.
const ORIGIN: i32 = 20;

/// The nearest nice value that there is.
pub fn clamped(nice: i32) -> i8 {
    nice.clamp(-ORIGIN, ORIGIN - 1) as i8
}

/// Whether a process's limit lets its threads go down to a nice value.
pub fn is_within_limit(process: &Process, nice: i8) -> bool {
    (ORIGIN - i32::from(nice)) as u64 <= process.limits[RLIMIT_NICE as usize].load(Relaxed)
}

/// Runs `act` on each thread that `getpriority` or `setpriority` selects. Any failure is the outcome.
fn for_selected(
    task: &Task,
    which: u32,
    who: u32,
    mut act: impl FnMut(&Process, &mut Member) -> Result<()>,
) -> Result<()> {
    let who = match which {
        PRIO_PROCESS => return task.with_thread(who, act),
        PRIO_PGRP | PRIO_USER if who != 0 => who,
        PRIO_PGRP => task.process.identity.group.load(Relaxed),
        PRIO_USER => task.credentials.user.real,
        _ => return Err(EINVAL),
    };
    let mut outcome = None;
    for process in task.shim.registry.all()? {
        let group = process.identity.group.load(Relaxed);
        for member in process.state.lock().members.values_mut() {
            if who == if which == PRIO_PGRP { group } else { member.credentials.user.real } {
                outcome = Some(act(&process, member).and(outcome.unwrap_or(Ok(()))));
            }
        }
    }
    outcome.unwrap_or(Err(ESRCH))
}

fn get(task: &mut Task, which: u32, who: u32) -> Result<i32> {
    let mut least = i8::MAX;
    for_selected(task, which, who, |_, member| {
        least = least.min(member.nice);
        Ok(())
    })?;
    Ok(ORIGIN - i32::from(least))
}

fn set(task: &mut Task, which: u32, who: u32, nice: i32) -> Result<()> {
    let nice = clamped(nice);
    for_selected(task, which, who, |process, member| {
        check_owner(task, member)?;
        if nice < member.nice && !is_within_limit(process, nice) && !task.credentials.can(CAP_SYS_NICE) {
            return Err(EACCES);
        }
        member.nice = nice;
        policy::apply(member);
        Ok(())
    })
}
