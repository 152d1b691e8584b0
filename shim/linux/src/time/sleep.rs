//! Sleeping for a time, or until one.

use super::clocks::Clock;
use super::{Timespec, deadline_after, deadline_at_date};
use crate::dispatch::Handler;
use crate::user::UserPtr;
use crate::{RESTART_UNLESS_HANDLED, Task};
use core::sync::atomic::Ordering::Acquire;
use linux_raw_sys::general::*;
use tessera_api::errno::EOPNOTSUPP;
use tessera_core::wait::{self, Key};
use tessera_sdk::time::{monotonic, wall};
use tessera_sdk::{Error, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_nanosleep => sleep, __NR_clock_nanosleep => sleep_on_clock };

fn sleep(task: &mut Task, length: UserPtr<Timespec>) -> Result<u64> {
    let deadline = deadline_after(length.read(task)?.to_nanoseconds()?);
    sleep_reporting::<1>(task, deadline)
}

fn sleep_on_clock(task: &mut Task, id: i32, flags: u32, time: UserPtr<Timespec>) -> Result<u64> {
    let clock = Clock::from_id(id)?;
    if !matches!(id as u32, CLOCK_REALTIME | CLOCK_MONOTONIC | CLOCK_BOOTTIME | CLOCK_TAI) {
        return Err(EOPNOTSUPP);
    }
    let time = time.read(task)?.to_nanoseconds()?;
    if flags & TIMER_ABSTIME == 0 {
        return sleep_reporting::<3>(task, deadline_after(time));
    }
    if clock == Clock::Monotonic {
        return if task.sleep(time) == Error::TIMED_OUT { Ok(0) } else { Err(RESTART_UNLESS_HANDLED) };
    }
    let changes = &task.shim.date_changes;
    loop {
        let seen = changes.load(Acquire);
        if wall() >= time {
            return Ok(0);
        }
        let unchanged = || Ok(changes.load(Acquire) == seen);
        if wait::wait(Key::of(changes), wait::ANY, unchanged, deadline_at_date(time), true) == Err(Error::INTERRUPTED) {
            return Err(RESTART_UNLESS_HANDLED);
        }
    }
}

/// Sleeps, and if it is interrupted stores the time left through the call's argument number `REMAINDER`.
fn sleep_reporting<const REMAINDER: usize>(task: &mut Task, deadline: u64) -> Result<u64> {
    if task.sleep(deadline) == Error::TIMED_OUT {
        return Ok(0);
    }
    let Some(left @ 1..) = deadline.checked_sub(monotonic()) else { return Ok(0) };
    task.argument::<UserPtr<Timespec>>(REMAINDER).write_optional(task, &Timespec::from_nanoseconds(left))?;
    Err(task.resume_later(deadline, sleep_reporting::<REMAINDER>))
}
