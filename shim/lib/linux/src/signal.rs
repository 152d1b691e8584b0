//! Sending, blocking and being woken by signals.

use linux_raw_sys::general::*;

use crate::arch;
use crate::call::{Result, call};
use crate::process::Pid;

/// A set of signals, in the kernel's layout.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct SignalSet(u64);

impl SignalSet {
    /// No signals.
    pub const EMPTY: Self = Self(0);

    /// This set with `signal` added.
    pub const fn with(self, signal: u32) -> Self {
        Self(self.0 | 1 << (signal - 1))
    }
}

/// Blocks the signals in `set`, and no others.
pub fn block_only(set: SignalSet) -> Result<()> {
    // SAFETY: the kernel only reads the set.
    unsafe { call(__NR_rt_sigprocmask, [SIG_SETMASK as usize, &raw const set as usize, 0, size_of::<SignalSet>()]) }
        .map(drop)
}

/// Makes `signal` interrupt a wait and do nothing else. `execve` undoes this.
pub fn interrupt_on(signal: u32) -> Result<()> {
    extern "C" fn do_nothing(_signal: i32) {}
    let action = kernel_sigaction {
        sa_handler_kernel: Some(do_nothing),
        sa_flags: SA_RESTORER.into(),
        sa_restorer: Some(arch::return_from_signal),
        sa_mask: kernel_sigset_t { sig: [0] },
    };
    // SAFETY: the kernel only reads the action, whose handler touches nothing and returns through `rt_sigreturn`.
    unsafe { call(__NR_rt_sigaction, [signal as usize, &raw const action as usize, 0, size_of::<SignalSet>()]) }
        .map(drop)
}

/// Who gets a signal.
#[derive(Clone, Copy)]
pub enum Recipients {
    /// The process group with this leader.
    Group(Pid),
    /// Every process but the first and the caller.
    Everyone,
}

/// Sends `signal`.
pub fn send(recipients: Recipients, signal: u32) -> Result<()> {
    let target = match recipients {
        Recipients::Group(leader) => -(leader.0 as isize),
        Recipients::Everyone => -1,
    };
    // SAFETY: the call touches no memory.
    unsafe { call(__NR_kill, [target as usize, signal as usize]) }.map(drop)
}
