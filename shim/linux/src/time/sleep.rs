//! Sleeping for a time, or until one.

use super::{Clock, Setting, Timer, Timespec, deadline_after};
use crate::dispatch::Handler;
use crate::user::UserPtr;
use crate::{RESTART_UNLESS_HANDLED, Task};
use linux_raw_sys::general::*;
use tessera_api::errno::{EINVAL, EOPNOTSUPP};
use tessera_core::wait::{self, Key};
use tessera_sdk::time::{FOREVER, monotonic};
use tessera_sdk::{Error, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_nanosleep => sleep, __NR_clock_nanosleep => sleep_on_clock };

fn sleep(task: &mut Task, length: UserPtr<Timespec>) -> Result<u64> {
    let deadline = deadline_after(length.read(task)?.to_nanoseconds()?);
    sleep_reporting::<1>(task, deadline)
}

fn sleep_on_clock(task: &mut Task, id: i32, flags: u32, time: UserPtr<Timespec>) -> Result<u64> {
    if id as u32 == CLOCK_THREAD_CPUTIME_ID {
        return Err(EOPNOTSUPP);
    }
    let clock = Clock::for_timer(task, id)?;
    let time = time.read(task)?.to_nanoseconds()?;
    match (&clock, flags & TIMER_ABSTIME != 0) {
        (Clock::Cpu(cpu), _) if cpu.is_of(task) => Err(EINVAL),
        (Clock::Cpu(_), false) => sleep_on_cpu_time(task, clock.now().saturating_add(time)),
        (_, false) => sleep_reporting::<3>(task, deadline_after(time)),
        (_, true) if sleep_until(task, &clock, time)? => Ok(0),
        (_, true) => Err(RESTART_UNLESS_HANDLED),
    }
}

/// Sleeps until a clock shows a time, or until an interruption. Returns whether the time has come.
fn sleep_until(task: &Task, clock: &Clock, time: u64) -> Result<bool> {
    if *clock == Clock::Monotonic {
        return Ok(task.sleep(time) == Error::TIMED_OUT);
    }
    let key = Key::of(task);
    let timer = Timer::new(task.shim, clock.clone(), move |_| {
        wait::wake(key, wait::ANY, 1);
        true
    })?;
    while clock.now() < time {
        // It is set each time round, since the date may have gone back after it fired.
        let arm = || timer.set(Setting { interval: 0, value: time }, true).map(|_| true);
        match wait::wait(key, wait::ANY, arm, FOREVER, true) {
            Err(Error::INTERRUPTED) => return Ok(false),
            outcome => outcome?,
        }
    }
    Ok(true)
}

/// Sleeps, and if it is interrupted stores the time left through the call's argument number `REMAINDER`.
fn sleep_reporting<const REMAINDER: usize>(task: &mut Task, deadline: u64) -> Result<u64> {
    task.sleep(deadline);
    report(task, REMAINDER, deadline.saturating_sub(monotonic()), deadline, sleep_reporting::<REMAINDER>)
}

/// Takes the clock from the registers, since it also resumes the call.
fn sleep_on_cpu_time(task: &mut Task, time: u64) -> Result<u64> {
    let clock = Clock::from_id(task, task.argument(0))?;
    sleep_until(task, &clock, time)?;
    report(task, 3, time.saturating_sub(clock.now()), time, sleep_on_cpu_time)
}

/// Ends a sleep for a length of time, of which some may be `left`.
fn report(task: &mut Task, remainder: usize, left: u64, end: u64, resume: crate::task::Resume) -> Result<u64> {
    if left == 0 {
        return Ok(0);
    }
    task.argument::<UserPtr<Timespec>>(remainder).write_optional(task, &Timespec::from_nanoseconds(left))?;
    Err(task.resume_later(end, resume))
}
