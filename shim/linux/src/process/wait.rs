//! Waiting for a child to end, stop or continue.

use super::pidfd;
use crate::Task;
use crate::dispatch::Handler;
use crate::time::ResourceUsage;
use crate::user::UserPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use linux_raw_sys::general::*;
use tessera_api::child_status::explain;
use tessera_api::errno::{EAGAIN, EINVAL, ESRCH};
use tessera_api::readiness::WAITER;
use tessera_api::{ChildEvent, Pid};
use tessera_core::wait;
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_wait4 => wait4, __NR_waitid => waitid };

const COMMON_OPTIONS: u32 = WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL;

/// The next event, or with `WNOHANG` perhaps none.
fn next_event(task: &Task, kind: u32, id: u32, options: u32) -> Result<Option<ChildEvent>> {
    let word = &task.process.identity.children;
    let mut interrupted = false;
    loop {
        let seen = word.load(Acquire) | WAITER;
        let event = task.shim.control.wait(task.tid, kind, id, options)?;
        if event.process.0 != 0 || options & WNOHANG != 0 {
            return Ok((event.process.0 != 0).then_some(event));
        }
        // The `SIGCHLD` of the very child that is awaited must not cause `EINTR`, so the question is asked once more.
        if interrupted {
            return Err(Error::INTERRUPTED);
        }
        let unchanged = || Ok(word.fetch_or(WAITER, AcqRel) | WAITER == seen);
        let key = task.shim.identities.key(word);
        interrupted = wait::wait(key, wait::ANY, unchanged, FOREVER, true) == Err(Error::INTERRUPTED);
    }
}

fn wait4(
    task: &mut Task,
    which: i32,
    status: UserPtr<u32>,
    options: u32,
    usage: UserPtr<ResourceUsage>,
) -> Result<Pid> {
    if options & !COMMON_OPTIONS != 0 {
        return Err(EINVAL);
    }
    let kind = match which {
        i32::MIN => return Err(ESRCH),
        -1 => P_ALL,
        1.. => P_PID,
        _ => P_PGID,
    };
    let Some(event) = next_event(task, kind, which.unsigned_abs(), options | WEXITED)? else { return Ok(Pid(0)) };
    status.write_optional(task, &event.status)?;
    if !usage.is_null() {
        usage.write(task, &event.usage.into())?;
    }
    Ok(event.process)
}

/// The fields of a `siginfo_t` that `waitid` sets: the signal, the error, the code, padding, the pid, uid and status.
type Report = [u32; 7];

fn waitid(
    task: &mut Task,
    kind: u32,
    id: i32,
    into: UserPtr<Report>,
    options: u32,
    usage: UserPtr<ResourceUsage>,
) -> Result<()> {
    let Some(event) = find_event(task, kind, id, options).transpose() else {
        return into.write_optional(task, &[0; 7]);
    };
    let event = event.or_else(|error| into.write_optional(task, &[0; 7]).and(Err(error)))?;
    let (code, status) = if event.trapped == 0 { explain(event.status) } else { (CLD_TRAPPED, event.status >> 8) };
    usage.write_optional(task, &event.usage.into())?;
    into.write_optional(task, &[SIGCHLD, 0, code, 0, event.process.0, event.user, status])
}

fn find_event(task: &Task, kind: u32, id: i32, options: u32) -> Result<Option<ChildEvent>> {
    if options & !(COMMON_OPTIONS | WEXITED | WNOWAIT) != 0 || options & (WEXITED | WSTOPPED | WCONTINUED) == 0 {
        return Err(EINVAL);
    }
    match (kind, id) {
        (P_ALL, _) | (P_PID, 1..) | (P_PGID, 0..) => next_event(task, kind, id as u32, options),
        (P_PIDFD, 0..) => {
            let open = pidfd::get(task, id)?;
            let impatient = open.flags() & O_NONBLOCK != 0 && options & WNOHANG == 0;
            match next_event(task, kind, open.stream_handle().0, if impatient { options | WNOHANG } else { options })? {
                None if impatient => Err(EAGAIN),
                event => Ok(event),
            }
        }
        _ => Err(EINVAL),
    }
}
