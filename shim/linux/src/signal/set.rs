//! Sets of signals.

use core::ops::{BitAnd, BitOr, Not};
use linux_raw_sys::general::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Signals are numbered from 1 to this.
pub const SIGNAL_COUNT: u32 = 64;

/// A `sigset_t`: signal N is bit N - 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct SignalSet(pub u64);

impl SignalSet {
    /// No signal.
    pub const EMPTY: Self = Self(0);
    /// Every signal.
    pub const ALL: Self = Self(u64::MAX);
    /// Those that cannot be blocked, caught or ignored.
    pub const UNSTOPPABLE: Self = Self::of(&[SIGKILL, SIGSTOP]);
    /// Those that stop a process by default.
    pub const STOPPING: Self = Self::of(&[SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU]);
    /// Those that have no effect on delivery by default.
    pub const HARMLESS: Self = Self::of(&[SIGCHLD, SIGCONT, SIGURG, SIGWINCH]);
    /// Those that an instruction can cause.
    const SYNCHRONOUS: Self = Self::of(&[SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE, SIGSYS]);

    /// The set of one signal, whose number is valid.
    #[inline(always)]
    pub const fn only(signal: u32) -> Self {
        Self(1u64.wrapping_shl(signal.wrapping_sub(1)))
    }

    const fn of(signals: &[u32]) -> Self {
        match signals {
            [] => Self::EMPTY,
            [first, others @ ..] => Self(Self::only(*first).0 | Self::of(others).0),
        }
    }

    /// Whether the signal is in the set.
    #[inline(always)]
    pub fn contains(self, signal: u32) -> bool {
        !(self & Self::only(signal)).is_empty()
    }

    /// Whether there is none.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The one to deliver first: a fault's, whose frame must describe the faulting instruction, or else the lowest.
    #[inline(always)]
    pub fn first(self) -> Option<u32> {
        let urgent = self & Self::SYNCHRONOUS;
        (!self.is_empty()).then(|| if urgent.is_empty() { self } else { urgent }.0.trailing_zeros() + 1)
    }
}

impl BitOr for SignalSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for SignalSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for SignalSet {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_come_first_and_then_the_lowest() {
        assert_eq!(SignalSet::of(&[SIGHUP, SIGSEGV]).first(), Some(SIGSEGV));
        assert_eq!(SignalSet::of(&[64, SIGTERM, SIGINT]).first(), Some(SIGINT));
        assert_eq!(SignalSet::only(64).first(), Some(64));
        assert_eq!(SignalSet::EMPTY.first(), None);
    }
}
