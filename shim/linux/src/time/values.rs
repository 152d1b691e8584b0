//! Linux's forms of a length of time, and their conversion to nanoseconds.

use crate::Task;
use crate::user::UserPtr;
use linux_raw_sys::general::{__kernel_old_timeval, __kernel_timespec};
use tessera_api::errno::EINVAL;
use tessera_sdk::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Nanoseconds in a second.
pub const SECOND: u64 = 1_000_000_000;

/// Seconds and a fraction, in units of `UNIT` nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Time<const UNIT: u64>([i64; 2]);

/// `struct timespec`.
pub type Timespec = Time<1>;
/// `struct timeval`.
pub type Timeval = Time<1000>;

same_layout!(Timespec, __kernel_timespec);
same_layout!(Timeval, __kernel_old_timeval);

impl<const UNIT: u64> Time<UNIT> {
    /// Rounds down to the unit.
    pub const fn from_nanoseconds(nanoseconds: u64) -> Self {
        Self([(nanoseconds / SECOND) as i64, (nanoseconds % SECOND / UNIT) as i64])
    }

    /// The nanoseconds, which saturate. `EINVAL` if a part is negative or the fraction is a second or more.
    pub fn to_nanoseconds(self) -> Result<u64> {
        let [seconds, fraction] = self.0;
        if seconds < 0 || fraction as u64 >= SECOND / UNIT {
            return Err(EINVAL);
        }
        Ok((seconds as u64).saturating_mul(SECOND).saturating_add(fraction as u64 * UNIT))
    }
}

/// How a timer is set, in nanoseconds: a `struct itimerspec` or a `struct itimerval`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Setting {
    /// The time between expiries, or zero for only one.
    pub interval: u64,
    /// When the next is, or zero for never.
    pub value: u64,
}

impl Setting {
    /// Copies one in, and checks it.
    pub fn read<const UNIT: u64>(task: &Task, from: UserPtr<[Time<UNIT>; 2]>) -> Result<Self> {
        let [interval, value] = from.read(task)?;
        Ok(Self { interval: interval.to_nanoseconds()?, value: value.to_nanoseconds()? })
    }

    /// Copies it out. An expiry that is still to come never shows as none.
    pub fn write<const UNIT: u64>(self, task: &Task, into: UserPtr<[Time<UNIT>; 2]>) -> Result<()> {
        let value = if self.value == 0 { 0 } else { self.value.max(UNIT) };
        into.write(task, &[self.interval, value].map(Time::from_nanoseconds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_checked_and_saturates() {
        assert_eq!(Time::<1000>([2, 5]).to_nanoseconds(), Ok(2_000_005_000));
        assert_eq!(Time::<1>([i64::MAX, 1]).to_nanoseconds(), Ok(u64::MAX));
        for bad in [[-1, 0], [0, -1], [0, 1_000_000]] {
            assert_eq!(Time::<1000>(bad).to_nanoseconds(), Err(EINVAL));
        }
        assert_eq!(Timeval::from_nanoseconds(3_000_001_999), Time([3, 1]));
    }
}
