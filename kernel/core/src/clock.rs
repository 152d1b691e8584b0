//! The clock page.

use crate::sync::SpinLock;
use core::sync::atomic::Ordering::Relaxed;
use tessera_abi::info::{Info, counter};

/// A page of its own, since every domain and program maps it.
pub static INFO: Info = Info::new(0, 0);
/// Held while the clock is changed. Readers wait for that to end, so it must not be preempted.
static CHANGING: SpinLock<()> = SpinLock::new(());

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
    let _changing = CHANGING.lock();
    let step = nanoseconds.wrapping_sub(INFO.wall()) as i64;
    shift(step, step);
}

/// Makes the wall clock and the atomic one jump, by so many nanoseconds each.
pub fn shift(wall: i64, atomic: i64) {
    INFO.wall_origin.fetch_add(wall as u64, Relaxed);
    INFO.atomic_origin.fetch_add(atomic as u64, Relaxed);
}

/// Makes every clock but the raw one gain this fraction of the time that passes, in units of 2^-32.
pub fn set_skew(skew: i32) {
    let _changing = CHANGING.lock();
    INFO.set_skew(skew);
}
