//! The page that lets anyone tell the time without a call.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Written by the core, and mapped read-only everywhere else.
#[derive(Debug)]
#[repr(C, align(4096))]
pub struct Info {
    /// The [`counter`] at boot.
    pub counter_origin: AtomicU64,
    /// Nanoseconds for each tick of the counter, with 32 bits of fraction.
    pub counter_scale: AtomicU64,
    /// The wall clock at boot, in nanoseconds since 1970.
    pub wall_origin: AtomicU64,
    /// How many CPUs run.
    pub cpu_count: AtomicU64,
}

impl Info {
    /// A clock that starts at a value of the [`counter`], in 1970, on one CPU.
    pub const fn new(counter_origin: u64, counter_scale: u64) -> Self {
        Self {
            counter_origin: AtomicU64::new(counter_origin),
            counter_scale: AtomicU64::new(counter_scale),
            wall_origin: AtomicU64::new(0),
            cpu_count: AtomicU64::new(1),
        }
    }

    /// Nanoseconds since boot.
    #[inline]
    pub fn monotonic(&self) -> u64 {
        let ticks = counter().wrapping_sub(self.counter_origin.load(Relaxed));
        ((u128::from(ticks) * u128::from(self.counter_scale.load(Relaxed))) >> 32) as u64
    }

    /// Nanoseconds since 1970.
    #[inline]
    pub fn wall(&self) -> u64 {
        self.wall_origin.load(Relaxed).wrapping_add(self.monotonic())
    }
}

/// The CPU's free-running counter, read after all earlier instructions.
#[inline(always)]
pub fn counter() -> u64 {
    let ticks: u64;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the core lets every privilege level read the time-stamp counter, and reading it changes nothing.
    unsafe {
        let (low, high): (u64, u64);
        core::arch::asm!("lfence", "rdtsc", out("rax") low, out("rdx") high, options(nostack, preserves_flags));
        ticks = high << 32 | low;
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the core lets every exception level read the virtual counter, and reading it changes nothing.
    unsafe {
        core::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags));
    }
    ticks
}
