//! The clock page.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tessera_abi::info::{Info, counter};

/// A page of its own, since every domain and program maps it.
pub(crate) static INFO: Info = Info {
    counter_origin: AtomicU64::new(0),
    counter_scale: AtomicU64::new(0),
    wall_origin: AtomicU64::new(0),
    cpu_count: AtomicU64::new(1),
};

pub(crate) fn start(frequency: u64) {
    INFO.counter_origin.store(counter(), Relaxed);
    INFO.counter_scale.store((1_000_000_000 << 32) / frequency, Relaxed);
}

/// Nanoseconds since boot.
#[inline(always)]
pub(crate) fn now() -> u64 {
    INFO.monotonic()
}

pub(crate) fn set_wall(nanoseconds: u64) {
    INFO.wall_origin.store(nanoseconds.wrapping_sub(now()), Relaxed);
}
