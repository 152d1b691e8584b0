//! The rules by which NTP steers the clock: its frequency, a phase-locked loop, gradual offsets and leap seconds.
//!
//! Offsets and rates here are in nanoseconds, and nanoseconds a second, with 32 bits of fraction.

use super::SECOND;
use tessera_api::errno::EINVAL;
use tessera_sdk::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The bits of [`Parameters::modes`].
pub mod mode {
    pub const OFFSET: u32 = 0x1;
    pub const FREQUENCY: u32 = 0x2;
    pub const MAXIMUM_ERROR: u32 = 0x4;
    pub const ESTIMATED_ERROR: u32 = 0x8;
    pub const STATUS: u32 = 0x10;
    pub const TIME_CONSTANT: u32 = 0x20;
    pub const TAI: u32 = 0x80;
    pub const STEP: u32 = 0x100;
    pub const MICROSECONDS: u32 = 0x1000;
    pub const NANOSECONDS: u32 = 0x2000;
    pub const TICK: u32 = 0x4000;
    /// The call stands for `adjtime`, and the next bit says that it only asks.
    pub const GRADUAL: u32 = 0x8000;
    pub const ONLY_ASKS: u32 = NANOSECONDS;
}

const PHASE_LOCKED: u32 = 0x1;
const FREQUENCY_LOCKED: u32 = 0x8;
const INSERTS_LEAP: u32 = 0x10;
const DELETES_LEAP: u32 = 0x20;
const UNSYNCHRONISED: u32 = 0x40;
const HOLDS_FREQUENCY: u32 = 0x80;
const IN_NANOSECONDS: u32 = 0x2000;
const FOLLOWS_FREQUENCY: u32 = 0x4000;
const READ_ONLY_STATUS: u32 = 0xff00;

const DAY: u64 = 86_400;
/// Microseconds in a tick of `times`.
const NOMINAL_TICK: i64 = 10_000;
/// In microseconds a second: how fast a gradual offset is made up, how fast the error grows, and the most frequency.
const SLEW: i64 = 500;
/// The error, in microseconds, of a clock that nothing is known about.
const UNKNOWN_ERROR: i64 = 16_000_000;
/// From the parts in a million, with 16 bits of fraction, in which programs give a frequency.
const FREQUENCY_UNIT: i64 = 1000 << 16;
const MOST_FREQUENCY: i64 = (SLEW * 1000) << 32;
const MOST_OFFSET: i64 = SECOND as i64 / 2;
const MOST_TIME_CONSTANT: i64 = 10;
const MOST_TAI: i64 = 100_000;

/// A `struct timex`.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Parameters {
    /// Which of the rest are to be set.
    pub modes: u32,
    padding: u32,
    offset: i64,
    frequency: i64,
    errors: [i64; 2],
    status: u32,
    more_padding: u32,
    time_constant: i64,
    precision: i64,
    tolerance: i64,
    time: [i64; 2],
    tick: i64,
    pulses: [i64; 8],
    tai: i32,
    reserved: [u32; 11],
}

const _: () = assert!(size_of::<Parameters>() == 208);

impl Parameters {
    fn has(&self, mode: u32) -> bool {
        self.modes & mode != 0
    }

    /// Checks the values, and returns the nanoseconds by which the date is to jump, if it is.
    pub fn check(&self) -> Result<Option<i64>> {
        let ([seconds, fraction], unit) = (self.time, if self.has(mode::NANOSECONDS) { 1 } else { 1000 });
        if self.has(mode::TICK)
            && !self.has(mode::GRADUAL)
            && self.tick.abs_diff(NOMINAL_TICK) > NOMINAL_TICK as u64 / 10
            || self.has(mode::FREQUENCY) && self.frequency.checked_mul(FREQUENCY_UNIT).is_none()
            || self.has(mode::STEP) && !(0..SECOND as i64 / unit).contains(&fraction)
        {
            return Err(EINVAL);
        }
        Ok(self.has(mode::STEP).then(|| seconds.saturating_mul(SECOND as i64).saturating_add(fraction * unit)))
    }
}

/// What `adjtimex` returns.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Leap {
    None,
    Insert,
    Delete,
    Under,
    Past,
    Unknown,
}

/// All that NTP has asked for.
pub struct Discipline {
    status: u32,
    leap: Leap,
    /// Microseconds in a tick.
    tick: i64,
    frequency: i64,
    /// What the loop has yet to make up, and the second in which it was told.
    offset: i64,
    told_at: u64,
    time_constant: i64,
    /// Microseconds that `adjtime` has yet to make up.
    gradual: i64,
    /// What those two add during this second.
    slew: i64,
    /// The most and the likely error, in microseconds.
    errors: [i64; 2],
    /// Seconds by which TAI is ahead.
    pub tai: i32,
}

impl Default for Discipline {
    fn default() -> Self {
        Self {
            status: UNSYNCHRONISED,
            leap: Leap::None,
            tick: NOMINAL_TICK,
            frequency: 0,
            offset: 0,
            told_at: 0,
            time_constant: 2,
            gradual: 0,
            slew: 0,
            errors: [UNKNOWN_ERROR; 2],
            tai: 0,
        }
    }
}

impl Discipline {
    fn is(&self, status: u32) -> bool {
        self.status & status != 0
    }

    fn unit(&self) -> i64 {
        if self.is(IN_NANOSECONDS) { 1 } else { 1000 }
    }

    /// The fraction of the time that the clock should gain, in units of 2^-32.
    pub fn skew(&self) -> i32 {
        let by_tick = ((self.tick - NOMINAL_TICK) * (SECOND as i64 / NOMINAL_TICK)) << 32;
        ((by_tick + self.frequency + self.slew) / SECOND as i64) as i32
    }

    /// Forgets the offsets, since the date has been set.
    pub fn clear(&mut self) {
        (self.offset, self.gradual, self.slew, self.errors) = (0, 0, 0, [UNKNOWN_ERROR; 2]);
        self.status |= UNSYNCHRONISED;
    }

    /// Sets what is asked, which has been checked, and fills in the rest. Returns the state of the clock.
    pub fn exchange(&mut self, given: &mut Parameters, date: u64) -> u32 {
        given.offset = match given.has(mode::GRADUAL) {
            true if given.has(mode::ONLY_ASKS) => self.gradual,
            true => core::mem::replace(&mut self.gradual, given.offset),
            false => {
                self.set(given, date / SECOND);
                self.offset / (1 << 32) / self.unit()
            }
        };
        (given.frequency, given.tolerance) = (self.frequency / FREQUENCY_UNIT, MOST_FREQUENCY / FREQUENCY_UNIT);
        (given.errors, given.status, given.time_constant) = (self.errors, self.status, self.time_constant);
        (given.precision, given.tick, given.pulses, given.tai) = (1, self.tick, [0; _], self.tai);
        given.time = [(date / SECOND) as i64, (date % SECOND) as i64 / self.unit()];
        (if self.is(UNSYNCHRONISED) { Leap::Unknown } else { self.leap }) as u32
    }

    fn set(&mut self, given: &Parameters, second: u64) {
        if given.has(mode::STATUS) {
            match (self.is(PHASE_LOCKED), given.status & PHASE_LOCKED != 0) {
                (true, false) => (self.leap, self.status) = (Leap::None, UNSYNCHRONISED),
                (false, true) => self.told_at = second,
                _ => {}
            }
            self.status = self.status & READ_ONLY_STATUS | given.status & !READ_ONLY_STATUS;
        }
        if given.has(mode::NANOSECONDS | mode::MICROSECONDS) {
            self.status =
                self.status & !IN_NANOSECONDS | if given.has(mode::MICROSECONDS) { 0 } else { IN_NANOSECONDS };
        }
        if given.has(mode::FREQUENCY) {
            self.frequency = (given.frequency * FREQUENCY_UNIT).clamp(-MOST_FREQUENCY, MOST_FREQUENCY);
        }
        for (index, mode) in [mode::MAXIMUM_ERROR, mode::ESTIMATED_ERROR].into_iter().enumerate() {
            if given.has(mode) {
                self.errors[index] = given.errors[index].clamp(0, UNKNOWN_ERROR);
            }
        }
        if given.has(mode::TIME_CONSTANT) {
            let older_scale = if self.is(IN_NANOSECONDS) { 0 } else { 4 };
            self.time_constant =
                (given.time_constant.clamp(0, MOST_TIME_CONSTANT) + older_scale).min(MOST_TIME_CONSTANT);
        }
        if given.has(mode::TAI) && (0..=MOST_TAI).contains(&given.time_constant) {
            self.tai = given.time_constant as i32;
        }
        if given.has(mode::OFFSET) && self.is(PHASE_LOCKED) {
            self.lock_on(given.offset.saturating_mul(self.unit()).clamp(-MOST_OFFSET, MOST_OFFSET), second);
        }
        if given.has(mode::TICK) {
            self.tick = given.tick;
        }
    }

    /// Takes a measured offset, in whole nanoseconds, and learns from it how far off the frequency is.
    fn lock_on(&mut self, offset: i64, second: u64) {
        let since = core::mem::replace(&mut self.told_at, second);
        let elapsed = if self.is(HOLDS_FREQUENCY) { 0 } else { second.saturating_sub(since) as i64 };
        // Measurements that are far apart say more about the frequency than about the phase.
        let far_apart = elapsed > 2048 || elapsed >= 256 && self.is(FREQUENCY_LOCKED);
        self.status = self.status & !FOLLOWS_FREQUENCY | if far_apart { FOLLOWS_FREQUENCY } else { 0 };
        let by_frequency = if far_apart { (offset << 30) / elapsed } else { 0 };
        let by_phase = (offset * elapsed.min(8 << self.time_constant)) << (24 - 2 * self.time_constant);
        self.frequency = (self.frequency + by_frequency + by_phase).clamp(-MOST_FREQUENCY, MOST_FREQUENCY);
        self.offset = offset << 32;
    }

    fn next_share(&self) -> i64 {
        self.offset / (4 << self.time_constant)
    }

    /// Whether [`Self::begin_second`] would change nothing.
    pub fn is_at_rest(&self) -> bool {
        let has_leap = self.leap != Leap::None || self.is(INSERTS_LEAP | DELETES_LEAP);
        let has_offset = self.next_share() != 0 || self.gradual != 0 || self.slew != 0;
        !has_leap && !has_offset && self.errors[0] == UNKNOWN_ERROR && self.is(UNSYNCHRONISED)
    }

    /// Moves on to a second of the date, and returns the seconds by which the date must leap.
    pub fn begin_second(&mut self, second: u64) -> i32 {
        let (share, gradual) = (self.next_share(), self.gradual.clamp(-SLEW, SLEW));
        (self.offset, self.gradual) = (self.offset - share, self.gradual - gradual);
        self.slew = share + ((gradual * 1000) << 32);
        if self.errors[0] + SLEW > UNKNOWN_ERROR {
            self.status |= UNSYNCHRONISED;
        }
        self.errors[0] = UNKNOWN_ERROR.min(self.errors[0] + SLEW);
        let (inserts, deletes) = (self.is(INSERTS_LEAP), self.is(DELETES_LEAP));
        let (next, leap) = match self.leap {
            Leap::None if inserts => (Leap::Insert, 0),
            Leap::None if deletes => (Leap::Delete, 0),
            Leap::Insert if inserts && second.is_multiple_of(DAY) => (Leap::Under, -1),
            Leap::Delete if deletes && (second + 1).is_multiple_of(DAY) => (Leap::Past, 1),
            Leap::Insert if inserts => (Leap::Insert, 0),
            Leap::Delete if deletes => (Leap::Delete, 0),
            Leap::Under => (Leap::Past, 0),
            Leap::Past if inserts || deletes => (Leap::Past, 0),
            _ => (Leap::None, 0),
        };
        (self.leap, self.tai) = (next, self.tai - leap);
        leap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(mut given: Parameters) -> Discipline {
        let mut discipline = Discipline::default();
        assert_eq!(given.check(), Ok(None));
        discipline.exchange(&mut given, 0);
        discipline
    }

    /// The nanoseconds that the clock gains in so many seconds.
    fn gain(discipline: &mut Discipline, seconds: u64) -> i64 {
        let skews = (0..seconds).map(|second| (discipline.begin_second(second), i64::from(discipline.skew())).1);
        (skews.sum::<i64>() * SECOND as i64) >> 32
    }

    #[test]
    fn the_tick_and_the_frequency_add_up() {
        let modes = mode::TICK | mode::FREQUENCY;
        let mut discipline = after(Parameters { modes, tick: 10_010, frequency: -9000 << 16, ..Parameters::default() });
        assert!(discipline.is_at_rest() && gain(&mut discipline, 1).abs_diff(500_000) <= 1);
    }

    #[test]
    fn offsets_are_made_up_in_full_and_then_the_clock_rests() {
        let gradual = Parameters { modes: mode::GRADUAL | mode::OFFSET, offset: -1200, ..Parameters::default() };
        let status = PHASE_LOCKED | UNSYNCHRONISED;
        let looped = Parameters { modes: mode::STATUS | mode::OFFSET, status, offset: -1200, ..Parameters::default() };
        for mut discipline in [gradual, looped].map(after) {
            assert!(!discipline.is_at_rest() && gain(&mut discipline, 1000).abs_diff(-1_200_000) < 100);
            assert!(discipline.is_at_rest());
        }
    }

    #[test]
    fn a_leap_second_comes_once_at_midnight() {
        for (status, leaps) in [(INSERTS_LEAP, [0, 0, -1, 0, 0]), (DELETES_LEAP, [0, 1, 0, 0, 0])] {
            let mut discipline = after(Parameters { modes: mode::STATUS, status, ..Parameters::default() });
            assert_eq!([DAY - 2, DAY - 1, DAY, DAY, 2 * DAY].map(|second| discipline.begin_second(second)), leaps);
            assert_eq!((discipline.leap, discipline.tai), (Leap::Past, -leaps.iter().sum::<i32>()));
        }
    }
}
