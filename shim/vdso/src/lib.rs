//! The vDSO: Linux's clock functions, answered from the core's [`Info`] page without a system call.
//!
//! The shim maps that page directly below the image. The image's ELF entry point is where a signal handler returns to.
#![no_std]

#[cfg(target_os = "none")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
#[cfg(target_os = "none")]
mod functions;

use linux_raw_sys::general as linux;
use tessera_abi::info::Info;

/// A clock that the [`Info`] page can answer for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The time since 1970.
    Wall,
    /// The same, with leap seconds.
    Atomic,
    /// The time since boot. The system never sleeps, so one clock serves for all such.
    Monotonic,
    /// The same, at the rate of the hardware.
    Raw,
}

impl Clock {
    /// The clock with this Linux id, or `None` if it takes a system call.
    #[inline]
    pub fn from_id(id: i32) -> Option<Self> {
        match id as u32 {
            linux::CLOCK_REALTIME | linux::CLOCK_REALTIME_COARSE => Some(Self::Wall),
            linux::CLOCK_MONOTONIC | linux::CLOCK_MONOTONIC_COARSE | linux::CLOCK_BOOTTIME => Some(Self::Monotonic),
            linux::CLOCK_TAI => Some(Self::Atomic),
            linux::CLOCK_MONOTONIC_RAW => Some(Self::Raw),
            _ => None,
        }
    }

    /// Whole seconds, and the nanoseconds past them.
    #[inline]
    pub fn read(self, info: &Info) -> (i64, u32) {
        const SECOND: u64 = 1_000_000_000;
        let now = match self {
            Self::Wall => info.wall(),
            Self::Atomic => info.atomic(),
            Self::Monotonic => info.monotonic(),
            Self::Raw => info.raw(),
        };
        ((now / SECOND) as i64, (now % SECOND) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_wall_clocks_count_from_1970() {
        let stopped = Info::new(0, 0);
        stopped.wall_origin.store(1_700_000_000_999_999_999, core::sync::atomic::Ordering::Relaxed);
        let read = |id: u32| Clock::from_id(id as i32).map(|clock| clock.read(&stopped));
        assert_eq!(read(linux::CLOCK_REALTIME_COARSE), Some((1_700_000_000, 999_999_999)));
        assert_eq!(read(linux::CLOCK_BOOTTIME), Some((0, 0)));
    }

    #[test]
    fn cpu_clocks_and_unknown_ones_are_left_to_the_kernel() {
        for id in [linux::CLOCK_PROCESS_CPUTIME_ID as i32, linux::CLOCK_THREAD_CPUTIME_ID as i32, -6, 10, 12] {
            assert_eq!(Clock::from_id(id), None);
        }
    }
}
