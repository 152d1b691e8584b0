//! Interval timers, which one thread serves for all processes.

use super::clocks::cpu_time;
use super::{Timeval, deadline_after};
use crate::Task;
use crate::dispatch::Handler;
use crate::process::Process;
use crate::signal::Info;
use crate::user::UserPtr;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::errno::EINVAL;
use tessera_core::thread::{Policy, Thread};
use tessera_sdk::fallible::{Arc, TryGrow, try_box};
use tessera_sdk::sync::{Condvar, Mutex};
use tessera_sdk::time::{FOREVER, monotonic};
use tessera_sdk::{Result, system};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_getitimer => get,
    __NR_setitimer => set,
    #[cfg(target_arch = "x86_64")]
    __NR_alarm => |task: &mut Task, seconds: u32| {
        use super::SECOND;
        let setting = Setting { interval: 0, left: u64::from(seconds) * SECOND };
        let left = task.shim.timers.set(&task.process, ITIMER_REAL, setting)?.left;
        // An alarm that is still to come never shows as none.
        Ok((left.saturating_add(SECOND / 2) / SECOND).max((left != 0).into()))
    },
};

/// The least time between two looks at a real-time timer, so that a short interval cannot take a whole CPU.
const REAL_PAUSE: u64 = 100_000;
/// The same for a timer of CPU time, which has to be polled.
const CPU_PAUSE: u64 = 4_000_000;
/// What a timer that is due but has not yet fired shows as left.
const LEAST_LEFT: u64 = 1000;

/// A `struct itimerval` in nanoseconds. Nothing left means that the timer is off.
#[derive(Clone, Copy, Default)]
struct Setting {
    interval: u64,
    left: u64,
}

struct Timer {
    /// When to look at it next.
    deadline: u64,
    process: Arc<Process>,
    /// `ITIMER_*`.
    kind: u32,
    /// When it fires, on its own clock.
    expiry: u64,
    interval: u64,
}

impl Timer {
    fn now(&self) -> u64 {
        match self.kind {
            ITIMER_REAL => monotonic(),
            kind => cpu_time(self.process.state.lock().usage(), kind == ITIMER_VIRTUAL),
        }
    }

    fn setting(&self) -> Setting {
        Setting { interval: self.interval, left: self.expiry.saturating_sub(self.now()).max(LEAST_LEFT) }
    }

    /// Sets the deadline to the earliest that it could fire.
    fn plan(&mut self) {
        let left = self.expiry.saturating_sub(self.now());
        self.deadline = deadline_after(match self.kind {
            ITIMER_REAL => left.max(REAL_PAUSE),
            _ => (left / system::cpu_count() as u64).max(CPU_PAUSE),
        });
    }

    /// Fires it if it is due, and says whether it is still on.
    fn poll(&mut self) -> bool {
        let Some(late) = self.now().checked_sub(self.expiry) else { return true };
        let signal = [SIGALRM, SIGVTALRM, SIGPROF][self.kind as usize];
        // Only a process that is ending refuses a standard signal.
        let _ = self.process.signal(&Info::at(signal, SI_KERNEL, 0));
        let Some(missed) = late.checked_div(self.interval) else { return false };
        self.expiry = self.expiry.saturating_add(self.interval.saturating_mul(missed + 1));
        true
    }
}

/// The timers that are on. They fire under the lock, so one that has been turned off sends nothing more.
#[derive(Default)]
pub struct Timers {
    /// The next to look at is last.
    queue: Mutex<Vec<Timer>>,
    changed: Condvar,
}

/// Puts a timer in its place, and says whether that is first in turn.
fn enqueue(queue: &mut Vec<Timer>, mut timer: Timer) -> Result<bool> {
    timer.plan();
    let index = queue.partition_point(|other| other.deadline > timer.deadline);
    queue.try_insert_at(index, timer).map(|()| index + 1 == queue.len())
}

fn position(queue: &[Timer], process: &Process, kind: u32) -> Option<usize> {
    queue.iter().position(|timer| timer.kind == kind && core::ptr::eq(&*timer.process, process))
}

impl Timers {
    /// Starts the thread, which no program's thread may keep waiting.
    pub fn start(&'static self) -> Result<()> {
        let thread = Thread::new()?;
        thread.set_policy(Policy::RealTime { priority: 99, round_robin: false });
        Thread::start(&thread, try_box(|| self.serve())?);
        Ok(())
    }

    fn serve(&self) {
        let mut queue = self.queue.lock();
        loop {
            let now = monotonic();
            while let Some(mut timer) = queue.pop_if(|timer| timer.deadline <= now) {
                if timer.poll() {
                    // It goes back into the room that it left, which cannot fail.
                    let _ = enqueue(&mut queue, timer);
                }
            }
            let deadline = queue.last().map_or(FOREVER, |timer| timer.deadline);
            queue = self.changed.wait(queue, deadline).0;
        }
    }

    fn get(&self, process: &Process, kind: u32) -> Setting {
        let queue = self.queue.lock();
        position(&queue, process, kind).map(|index| queue[index].setting()).unwrap_or_default()
    }

    fn set(&self, process: &Arc<Process>, kind: u32, Setting { interval, left }: Setting) -> Result<Setting> {
        let mut queue = self.queue.lock();
        let old = position(&queue, process, kind).map(|index| queue.remove(index).setting()).unwrap_or_default();
        if left != 0 {
            process.uses_timers.store(true, Relaxed);
            let mut timer = Timer { deadline: 0, process: process.clone(), kind, expiry: 0, interval };
            timer.expiry = timer.now().saturating_add(left);
            if enqueue(&mut queue, timer)? {
                drop(queue);
                self.changed.notify_all();
            }
        }
        Ok(old)
    }

    /// Turns off the timers of a process that has ended.
    pub fn cancel_all(&self, process: &Process) {
        if process.uses_timers.load(Relaxed) {
            self.queue.lock().retain(|timer| !core::ptr::eq(&*timer.process, process));
        }
    }
}

/// A `struct itimerval`: the interval, and then the time left.
type Values = UserPtr<[Timeval; 2]>;

fn report(task: &Task, into: Values, setting: Setting) -> Result<()> {
    into.write(task, &[setting.interval, setting.left].map(Timeval::from_nanoseconds))
}

fn get(task: &mut Task, kind: u32, into: Values) -> Result<()> {
    if kind > ITIMER_PROF { Err(EINVAL) } else { report(task, into, task.shim.timers.get(&task.process, kind)) }
}

fn set(task: &mut Task, kind: u32, new: Values, old: Values) -> Result<()> {
    let [interval, left] = new.read_optional(task)?.unwrap_or_default();
    let new = Setting { interval: interval.to_nanoseconds()?, left: left.to_nanoseconds()? };
    if kind > ITIMER_PROF {
        return Err(EINVAL);
    }
    let previous = task.shim.timers.set(&task.process, kind, new)?;
    if old.is_null() { Ok(()) } else { report(task, old, previous) }
}
