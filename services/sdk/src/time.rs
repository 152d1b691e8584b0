//! Clocks and timers, in nanoseconds. Reading a clock makes no call.

use crate::sync::{self, Condvar, Mutex};
use crate::{Error, Result, backend, thread};
use core::sync::atomic::AtomicU32;
pub use tessera_abi::call::FOREVER;
use tessera_abi::call::{Call, WaitFlags};

/// The nanoseconds in a millisecond.
pub const MILLISECOND: u64 = 1_000_000;
/// Those in a second.
pub const SECOND: u64 = 1000 * MILLISECOND;

/// The time since boot, on which deadlines are set.
#[inline]
pub fn monotonic() -> u64 {
    backend::info().monotonic()
}

/// The time since 1970.
#[inline]
pub fn wall() -> u64 {
    backend::info().wall()
}

/// Sets the time since 1970. Needs the `clock` grant.
pub fn set_wall(nanoseconds: u64) -> Result<()> {
    backend::call(Call::ClockSet, [nanoseconds]).map(drop)
}

/// Sleeps until a time since boot. `INTERRUPTED` if the caller has a signal to handle, or has died.
pub fn sleep_until(deadline: u64) -> Result<()> {
    loop {
        match sync::wait(&AtomicU32::new(0), 0, deadline, WaitFlags::INTERRUPTIBLE) {
            Ok(()) => {}
            Err(Error::TIMED_OUT) => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

/// Runs some work when a deadline has passed, on a thread of its own.
#[derive(Debug, Default)]
pub struct Timer {
    deadline: Mutex<Option<u64>>,
    changed: Condvar,
}

impl Timer {
    /// Says what to do at each expiry. Call it once, from `Service::start`. The work may set the timer again.
    pub fn start(&'static self, mut work: impl FnMut() + Send + 'static) -> Result<()> {
        thread::spawn(move || {
            loop {
                // There is a wait even when the timer is overdue, so that a busy one is not taken for a hang.
                let deadline = self.deadline.lock();
                let until = deadline.unwrap_or(FOREVER);
                let expired = self.changed.wait(deadline, until).0.take_if(|deadline| *deadline <= monotonic());
                if expired.is_some() {
                    work();
                }
            }
        })
    }

    /// Sets it to expire once, at a time since boot, in place of any earlier setting.
    pub fn set(&self, deadline: u64) {
        *self.deadline.lock() = Some(deadline);
        self.changed.notify_all();
    }

    /// Keeps it from expiring. Work that has begun goes on.
    pub fn cancel(&self) {
        *self.deadline.lock() = None;
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;

    #[test]
    fn a_timer_expires_once_for_its_last_setting_and_never_early() {
        let (timer, (sender, expiries)) = (crate::testing::peer(Timer::default()), std::sync::mpsc::channel());
        timer.start(move || sender.send(monotonic()).unwrap()).unwrap();
        timer.set(FOREVER - 1);
        let deadline = monotonic() + MILLISECOND;
        timer.set(deadline);
        assert!(expiries.recv().unwrap() >= deadline);
        assert_eq!((sleep_until(deadline + MILLISECOND), expiries.try_recv().ok()), (Ok(()), None));
        assert!(monotonic() >= deadline + MILLISECOND);
    }
}
