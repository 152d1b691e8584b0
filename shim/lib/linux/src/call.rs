//! System calls as functions that return a `Result`.

use linux_raw_sys::errno;

/// A Linux error number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub u16);

impl Errno {
    /// `EAGAIN`
    pub const WOULD_BLOCK: Self = Self(errno::EAGAIN as u16);
    /// `EINTR`
    pub const INTERRUPTED: Self = Self(errno::EINTR as u16);
    /// `EINVAL`
    pub const INVALID: Self = Self(errno::EINVAL as u16);
    /// `EIO`
    pub const INPUT_OUTPUT: Self = Self(errno::EIO as u16);
    /// `EACCES`
    pub const NOT_PERMITTED: Self = Self(errno::EACCES as u16);
    /// `ENOENT`
    pub const NOT_FOUND: Self = Self(errno::ENOENT as u16);
    /// `E2BIG`
    pub const TOO_LONG: Self = Self(errno::E2BIG as u16);
    /// `EPIPE`
    pub const BROKEN_PIPE: Self = Self(errno::EPIPE as u16);
    /// `ESRCH`
    pub const NO_SUCH_PROCESS: Self = Self(errno::ESRCH as u16);
}

/// The outcome of a system call.
pub type Result<T> = core::result::Result<T, Errno>;

/// Makes a system call. Arguments that are not given are zero.
///
/// # Safety
/// The arguments must be what the call expects, and its effects must not break Rust's rules for memory.
pub(crate) unsafe fn call<const COUNT: usize>(number: u32, given: [usize; COUNT]) -> Result<usize> {
    let mut arguments = [0; 6];
    arguments[..COUNT].copy_from_slice(&given);
    // SAFETY: the caller makes the same promise.
    match unsafe { crate::arch::system_call(number, arguments) } {
        error @ -4095..0 => Err(Errno(-error as u16)),
        value => Ok(value as usize),
    }
}
