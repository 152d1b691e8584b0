//! The alternate stack on which a thread may handle signals.

use core::ops::Range;
use linux_raw_sys::general::{MINSIGSTKSZ, SS_AUTODISARM, SS_DISABLE, SS_ONSTACK, sigaltstack};
use tessera_api::errno::{EINVAL, ENOMEM, EPERM};
use tessera_sdk::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A `stack_t`.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SignalStack {
    base: usize,
    flags: u32,
    padding: u32,
    size: usize,
}

same_layout!(SignalStack, sigaltstack, flags: ss_flags, size: ss_size);

impl Default for SignalStack {
    fn default() -> Self {
        Self { base: 0, flags: SS_DISABLE, padding: 0, size: 0 }
    }
}

impl SignalStack {
    /// Whether the thread is running on it. One that disarms itself is never found in use.
    #[inline(always)]
    fn is_in_use(&self, stack_pointer: usize) -> bool {
        stack_pointer.wrapping_sub(self.base).wrapping_sub(1) < self.size && self.flags & SS_AUTODISARM == 0
    }

    /// What `sigaltstack` reports.
    pub fn describe(&self, stack_pointer: usize) -> Self {
        let state = match self.size {
            0 => SS_DISABLE,
            _ if self.is_in_use(stack_pointer) => SS_ONSTACK,
            _ => 0,
        };
        Self { flags: state | self.flags & SS_AUTODISARM, ..*self }
    }

    /// What `sigaltstack` does.
    #[inline(always)]
    pub fn replace(&mut self, new: Self, stack_pointer: usize) -> Result<()> {
        if self.is_in_use(stack_pointer) {
            return Err(EPERM);
        }
        *self = match new.flags & !SS_AUTODISARM {
            SS_DISABLE => Self { flags: new.flags, ..Self::default() },
            0 | SS_ONSTACK if new.size < MINSIGSTKSZ as usize => return Err(ENOMEM),
            0 | SS_ONSTACK => Self { padding: 0, ..new },
            _ => return Err(EINVAL),
        };
        Ok(())
    }

    /// Where a frame may go, at the top, given the first free address of the thread's stack and the handler's wish.
    #[inline(always)]
    pub fn room(&self, free: usize, wanted: bool) -> Range<usize> {
        if self.is_in_use(free) {
            self.base..free
        } else if wanted && self.size != 0 {
            self.base..self.base.wrapping_add(self.size)
        } else {
            0..free
        }
    }

    /// Notes that a handler is entered, whose frame holds what its return restores.
    #[inline(always)]
    pub fn enter_handler(&mut self) {
        if self.flags & SS_AUTODISARM != 0 {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STACK: SignalStack = SignalStack { base: 0x10000, flags: 0, padding: 0, size: 0x8000 };

    #[test]
    fn a_nested_handler_stays_below_the_first_and_within_the_stack() {
        assert_eq!(STACK.room(0x90000, false), 0..0x90000);
        assert_eq!(STACK.room(0x90000, true), 0x10000..0x18000);
        assert_eq!(STACK.room(0x12000, true), 0x10000..0x12000);
        assert_eq!(SignalStack::default().room(0x90000, true), 0..0x90000);
    }

    #[test]
    fn a_stack_in_use_is_kept_unless_it_disarms_itself() {
        let mut stack = SignalStack::default();
        assert_eq!(stack.replace(SignalStack { size: 100, ..STACK }, 0), Err(ENOMEM));
        assert_eq!(stack.replace(STACK, 0), Ok(()));
        assert_eq!((stack.describe(0x18000).flags, stack.replace(STACK, 0x18000)), (SS_ONSTACK, Err(EPERM)));
        assert_eq!(stack.replace(SignalStack { flags: SS_AUTODISARM, ..STACK }, 0x10000), Ok(()));
        stack.enter_handler();
        assert_eq!(stack, SignalStack::default());
    }
}
