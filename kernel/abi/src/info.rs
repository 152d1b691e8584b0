//! The page that lets anyone tell the time without a call.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicI32, AtomicU64, fence};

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
    /// As `wall_origin`, for a clock that has no leap seconds.
    pub atomic_origin: AtomicU64,
    /// Guards what follows. It is zero until the rate is first corrected, and odd during a change.
    version: AtomicU64,
    /// What the clock gains on the raw time, with 32 bits of fraction.
    skew: AtomicI32,
    /// The raw time and the corrected one when that was set.
    skewed_since: [AtomicU64; 2],
}

impl Info {
    /// A clock that starts at a value of the [`counter`], in 1970, on one CPU.
    pub const fn new(counter_origin: u64, counter_scale: u64) -> Self {
        Self {
            counter_origin: AtomicU64::new(counter_origin),
            counter_scale: AtomicU64::new(counter_scale),
            wall_origin: AtomicU64::new(0),
            cpu_count: AtomicU64::new(1),
            atomic_origin: AtomicU64::new(0),
            version: AtomicU64::new(0),
            skew: AtomicI32::new(0),
            skewed_since: [const { AtomicU64::new(0) }; 2],
        }
    }

    /// Nanoseconds since boot, at the rate of the counter.
    #[inline(always)]
    pub fn raw(&self) -> u64 {
        let ticks = counter().wrapping_sub(self.counter_origin.load(Relaxed));
        ((u128::from(ticks) * u128::from(self.counter_scale.load(Relaxed))) >> 32) as u64
    }

    /// Nanoseconds since boot.
    #[inline]
    pub fn monotonic(&self) -> u64 {
        let raw = self.raw();
        if self.version.load(Relaxed) == 0 { raw } else { self.skewed() }
    }

    #[cold]
    fn skewed(&self) -> u64 {
        loop {
            let version = self.version.load(Acquire);
            let time = self.corrected(self.raw());
            fence(Acquire);
            if version.is_multiple_of(2) && version == self.version.load(Relaxed) {
                return time;
            }
        }
    }

    fn corrected(&self, raw: u64) -> u64 {
        let elapsed = raw.saturating_sub(self.skewed_since[0].load(Relaxed));
        self.skewed_since[1].load(Relaxed).wrapping_add(elapsed).wrapping_add_signed(self.gain(elapsed))
    }

    /// What the clock now gains in so many nanoseconds.
    #[inline]
    pub fn gain(&self, nanoseconds: u64) -> i64 {
        ((i128::from(nanoseconds) * i128::from(self.skew.load(Relaxed))) >> 32) as i64
    }

    /// Changes the rate without a jump. Callers take turns.
    pub fn set_skew(&self, skew: i32) {
        if skew != self.skew.load(Relaxed) {
            self.version.fetch_add(1, Relaxed);
            fence(SeqCst);
            let raw = self.raw();
            self.skewed_since[1].store(self.corrected(raw), Relaxed);
            self.skewed_since[0].store(raw, Relaxed);
            self.skew.store(skew, Relaxed);
            self.version.fetch_add(1, Release);
        }
    }

    /// Nanoseconds since 1970, leap seconds included.
    #[inline]
    pub fn atomic(&self) -> u64 {
        self.atomic_origin.load(Relaxed).wrapping_add(self.monotonic())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skew_changes_the_rate_from_when_it_is_set() {
        let info = Info::new(counter(), 1 << 32);
        let before = info.monotonic();
        info.set_skew(-(1 << 29));
        let since = info.skewed_since[0].load(Relaxed);
        assert_eq!([since, since + 8000].map(|raw| info.corrected(raw)), [since, since + 7000]);
        assert!((before..=info.monotonic()).contains(&since));
    }
}
