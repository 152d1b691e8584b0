//! Clocks, in nanoseconds. Reading one makes no call.

use crate::{Result, backend};
use tessera_abi::call::Call;
pub use tessera_abi::call::FOREVER;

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
