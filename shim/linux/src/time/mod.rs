//! Clocks, sleeps, interval timers and the time that processes have used.

mod clock;
mod clocks;
mod heap;
mod interval;
mod sleep;
mod timer;
mod usage;
mod values;

pub use clock::Clock;
pub use interval::ProcessTimers;
pub use timer::{Event, Timer, Timers};
pub use usage::{ResourceUsage, TICKS_PER_SECOND};
pub use values::{SECOND, Setting, Timespec, Timeval};

use crate::dispatch::Handler;
use tessera_sdk::time::{monotonic, wall};

/// The calls.
pub const CALLS: &[(u32, Handler)] = join_calls![clocks::CALLS, sleep::CALLS, interval::CALLS, usage::CALLS];

/// The deadline that is so many nanoseconds away.
pub fn deadline_after(nanoseconds: u64) -> u64 {
    monotonic().saturating_add(nanoseconds)
}

/// The deadline at which the wall clock shows `date`, unless it is set meanwhile.
pub fn deadline_at_date(date: u64) -> u64 {
    // The wall clock is read first, so that the time between the readings makes the deadline late, never early.
    deadline_after(date.saturating_sub(wall()))
}
