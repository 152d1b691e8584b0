//! The three interval timers of a process.

use super::{Clock, Setting, Timer, Timeval};
use crate::Task;
use crate::dispatch::Handler;
use crate::signal::Info;
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use tessera_api::errno::EINVAL;
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_getitimer => |task: &mut Task, kind: u32, into: Values| with_timer(task, kind, |timer| Ok(timer.get()))?.write(task, into),
    __NR_setitimer => set,
    #[cfg(target_arch = "x86_64")]
    __NR_alarm => |task: &mut Task, seconds: u32| {
        use super::SECOND;
        let setting = Setting { interval: 0, value: u64::from(seconds) * SECOND };
        let left = with_timer(task, ITIMER_REAL, |timer| timer.set(setting, false))?.value;
        // An alarm that is still to come never shows as none.
        Ok((left.saturating_add(SECOND / 2) / SECOND).max((left != 0).into()))
    },
};

/// A `struct itimerval`.
type Values = UserPtr<[Timeval; 2]>;

fn with_timer(task: &Task, kind: u32, act: impl FnOnce(&Timer) -> Result<Setting>) -> Result<Setting> {
    let (clock, signal) = match kind {
        ITIMER_REAL => (Clock::Monotonic, SIGALRM),
        ITIMER_VIRTUAL => (Clock::own(task, false, true), SIGVTALRM),
        ITIMER_PROF => (Clock::own(task, false, false), SIGPROF),
        _ => return Err(EINVAL),
    };
    let process = task.process.clone();
    let tell = move |_| {
        let info = Info::at(signal, SI_KERNEL, 0);
        // Only the real-time one waits for its signal to be taken. Only a process that is ending refuses a signal.
        if kind == ITIMER_REAL { process.signal_from_timer(None, &info, None) } else { process.signal(&info).is_err() }
    };
    match &mut task.process.timers.intervals.lock()[kind as usize] {
        Some(timer) => act(timer),
        empty => act(empty.insert(Timer::new(task.shim, clock, tell)?)),
    }
}

fn set(task: &mut Task, kind: u32, new: Values, old: Values) -> Result<()> {
    let mut new = if new.is_null() { Setting::default() } else { Setting::read(task, new)? };
    if kind == ITIMER_REAL && new.value == 0 {
        new.interval = 0;
    }
    let previous = with_timer(task, kind, |timer| timer.set(new, false))?;
    if old.is_null() { Ok(()) } else { previous.write(task, old) }
}
