//! The limits on CPU time, which a thread checks at its ticks.

use crate::Task;
use crate::signal::Info;
use crate::time::{Clock, SECOND};
use linux_raw_sys::general::{RLIMIT_CPU, RLIMIT_RTTIME, SI_KERNEL, SIGKILL, SIGXCPU};
use tessera_sdk::Result;

const UNLIMITED: u64 = u64::MAX;
const MICROSECOND: u64 = 1000;

/// Where a real-time thread's running without a sleep began.
#[derive(Clone, Copy)]
pub struct Streak {
    sleeps: u64,
    start: u64,
}

impl Task {
    pub(super) fn enforce_time_limits(&mut self) {
        // Only the end of the process, or of `proc`, can make these fail.
        if self.limit(RLIMIT_CPU) != UNLIMITED {
            let _ = self.enforce(RLIMIT_CPU, Clock::own(self, false, false).now(), SECOND);
        }
        let streak = self.scheduling.streak.take();
        if self.limit(RLIMIT_RTTIME) != UNLIMITED && self.thread.lasting_priority() > 0 {
            let usage = self.thread.usage();
            let (sleeps, now) = (usage.voluntary_switches, usage.user_time + usage.system_time);
            let streak = streak.filter(|streak| streak.sleeps == sleeps).unwrap_or(Streak { sleeps, start: now });
            let _ = self.enforce(RLIMIT_RTTIME, now - streak.start, MICROSECOND);
            self.scheduling.streak = Some(streak);
        }
    }

    /// Past the soft limit, the process gets a warning and another second. At the hard one it is killed.
    fn enforce(&self, resource: u32, nanoseconds: u64, unit: u64) -> Result<()> {
        let used = nanoseconds / unit;
        if used < self.limit(resource) {
            return Ok(());
        }
        let limit = self.own_limit(resource)?;
        if used >= limit.hard {
            self.process.signal(&Info::at(SIGKILL, SI_KERNEL, 0))?;
        } else if used >= limit.soft {
            self.set_own_soft_limit(resource, limit.hard.min(limit.soft + SECOND / unit))?;
            self.process.signal(&Info::at(SIGXCPU, SI_KERNEL, 0))?;
        }
        Ok(())
    }
}
