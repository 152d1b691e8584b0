//! Waiting for a child to end, stop or continue.

use crate::Task;
use crate::dispatch::Handler;
use crate::time::ResourceUsage;
use crate::user::UserPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use linux_raw_sys::general::*;
use tessera_api::errno::{EBADF, ECHILD, EINVAL, ESRCH};
use tessera_api::readiness::WAITER;
use tessera_api::{ChildEvent, Pid};
use tessera_core::wait;
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_wait4 => wait4, __NR_waitid => waitid };

const COMMON_OPTIONS: u32 = WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL;
const CONTINUED_STATUS: u32 = 0xffff;
const STOPPED_MARK: u32 = 0x7f;

/// The next event, or with `WNOHANG` perhaps none.
fn next_event(task: &Task, which: i32, options: u32) -> Result<Option<ChildEvent>> {
    let word = &task.process.identity.children;
    let mut interrupted = false;
    loop {
        let seen = word.load(Acquire) | WAITER;
        let event = task.shim.processes.wait(task.pid(), which, options)?;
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
    if which == i32::MIN {
        return Err(ESRCH);
    }
    let Some(event) = next_event(task, which, options | WEXITED)? else { return Ok(Pid(0)) };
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
    if options & !(COMMON_OPTIONS | WEXITED | WNOWAIT) != 0 || options & (WEXITED | WSTOPPED | WCONTINUED) == 0 {
        return Err(EINVAL);
    }
    let which = match kind {
        P_ALL => -1,
        P_PID if id > 0 => id,
        // `wait4`'s numbering cannot name group 1, except as the caller's own.
        P_PGID if id == 1 && task.process.identity.group.load(Acquire) == 1 => 0,
        P_PGID if id == 1 => return Err(ECHILD),
        P_PGID if id >= 0 => -id,
        P_PIDFD if id >= 0 => return Err(EBADF),
        _ => return Err(EINVAL),
    };
    let Some(event) = next_event(task, which, options)? else { return into.write_optional(task, &[0; 7]) };
    let (code, status) = explain(event.status);
    usage.write_optional(task, &event.usage.into())?;
    into.write_optional(task, &[SIGCHLD, 0, code, 0, event.process.0, event.user as u32, status])
}

/// The `CLD_*` code of a status, and the exit code or signal in it.
fn explain(status: u32) -> (u32, u32) {
    match status & STOPPED_MARK {
        _ if status == CONTINUED_STATUS => (CLD_CONTINUED, SIGCONT),
        0 => (CLD_EXITED, status >> 8),
        STOPPED_MARK => (CLD_STOPPED, status >> 8),
        signal => (CLD_KILLED, signal),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_status_is_explained() {
        assert_eq!(explain(0x0700), (CLD_EXITED, 7));
        assert_eq!(explain(SIGKILL), (CLD_KILLED, SIGKILL));
        assert_eq!(explain(SIGTSTP << 8 | 0x7f), (CLD_STOPPED, SIGTSTP));
        assert_eq!(explain(0xffff), (CLD_CONTINUED, SIGCONT));
    }
}
