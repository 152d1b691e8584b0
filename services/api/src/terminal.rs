//! Terminals, and the serial lines under them.

use crate::{Handle, Pid, Transfer};
use tessera_sdk::{Result, interface};

/// Whether a character device with this major number is a terminal.
pub const fn is_terminal_major(major: u32) -> bool {
    matches!(major, 4 | 5 | PSEUDO_TERMINAL_MAJOR)
}

/// The major number of `/dev/pts/N`, whose minor is N.
pub const PSEUDO_TERMINAL_MAJOR: u32 = 136;

/// What `tty` offers besides [`Stream`](crate::Stream).
#[interface]
pub trait Terminals {
    /// Opens the terminal with this device number, as the transfer's [handle](crate::Handles), which is also its
    /// readiness slot. `fs` has checked the permissions of the node that it has open as `node`.
    fn open(&self, transfer: Transfer, device: u32, node: Handle) -> Result<()>;
    /// `vhangup`: ends every present use of the process's controlling terminal, if it has one.
    fn revoke(&self, process: Pid) -> Result<()>;
    /// Takes a terminal from a session whose leader has exited. `proc` holds no lock while it calls.
    fn session_ended(&self, terminal: u32) -> Result<()>;
}

/// What the driver of a serial line offers.
#[interface]
pub trait Serial {
    /// Sleeps until bytes have arrived, and returns as many as fit. For one thread, of `tty`'s own.
    fn receive(&self, into: &mut [u8]) -> Result<usize>;
    /// Sends all of the bytes, sleeping while the line is busy. For one thread, of `tty`'s own.
    fn send(&self, bytes: &[u8]) -> Result<()>;
}
