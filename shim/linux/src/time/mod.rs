//! Clocks, sleeps, interval timers and the time that processes have used.

mod clock;
mod clocks;
mod date;
mod discipline;
mod heap;
mod interval;
mod posix;
mod sleep;
mod timer;
mod usage;
mod values;

pub use clock::Clock;
pub use timer::{Event, Timer, Timers};
pub use usage::{ResourceUsage, TICKS_PER_SECOND, to_ticks};
pub use values::{SECOND, Setting, Timespec, Timeval};

use crate::dispatch::Handler;
use crate::process::Process;
use crate::signal::Info;
use linux_raw_sys::general::{ITIMER_REAL, SI_TIMER};
use tessera_core::thread::{Policy, Thread};
use tessera_sdk::Result;
use tessera_sdk::fallible::try_box;
use tessera_sdk::sync::Mutex;
use tessera_sdk::time::{monotonic, wall};

/// The calls.
pub const CALLS: &[(u32, Handler)] =
    join_calls![clocks::CALLS, date::CALLS, interval::CALLS, posix::CALLS, sleep::CALLS, usage::CALLS];

/// The timers of a process. Their locks come before that of all timers.
#[derive(Default)]
pub struct ProcessTimers {
    /// By `ITIMER_*`, once they have been used.
    intervals: Mutex<[Option<Timer>; 3]>,
    posix: Mutex<posix::Table>,
}

impl ProcessTimers {
    /// Deletes the timers that do not outlast `exec`, and their signals.
    pub fn on_exec(&self, process: &Process) {
        self.posix.lock().clear();
        process.state.lock().discard_from_posix_timers();
    }

    /// Deletes all, once the last thread has gone. They refer to the process, which could not be freed before.
    pub fn on_exit(&self) {
        self.posix.lock().clear();
        *self.intervals.lock() = Default::default();
    }

    /// Arms again the timer whose signal has been taken, and completes that.
    #[cold]
    pub fn acknowledge(&self, info: &mut Info) {
        if info.code == SI_TIMER {
            self.posix.lock().acknowledge(info);
        } else if let Some(timer) = &self.intervals.lock()[ITIMER_REAL as usize] {
            timer.collect();
        }
    }
}

/// Starts a thread of the shim's own, which no program's thread can keep waiting.
fn start_urgent_thread(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let (thread, work) = (Thread::new()?, try_box(work)?);
    thread.set_policy(Policy::RealTime { priority: Policy::URGENT, round_robin: false });
    thread.set_affinity(u32::MAX)?;
    Thread::start(&thread, work);
    Ok(())
}

/// The deadline that is so many nanoseconds away.
pub fn deadline_after(nanoseconds: u64) -> u64 {
    monotonic().saturating_add(nanoseconds)
}

/// The deadline at which the wall clock shows `date`, unless it is set meanwhile.
fn deadline_at_date(date: u64) -> u64 {
    // The wall clock is read first, so that the time between the readings makes the deadline late, never early.
    deadline_after(date.saturating_sub(wall()))
}
