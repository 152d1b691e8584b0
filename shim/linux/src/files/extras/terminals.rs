//! What is done to terminals that is more than a request to `tty` through a descriptor.

use super::opening::install;
use crate::Task;
use crate::dispatch::Handler;
use crate::files::{Files, transfer};
use linux_raw_sys::general::{CAP_SYS_TTY_CONFIG, O_ACCMODE, O_APPEND, O_CLOEXEC, O_NOCTTY, O_NONBLOCK};
use linux_raw_sys::ioctl::TIOCGPTN;
use tessera_api::errno::{EIO, ENOTTY};
use tessera_sdk::Result;
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_vhangup => revoke,
};

fn revoke(task: &mut Task) -> Result<()> {
    task.require(CAP_SYS_TTY_CONFIG)?;
    task.shim.terminals.revoke(task.pid())
}

/// `TIOCGPTPEER`: opens the slave of a master, which needs no path and so cannot be misled by one.
pub fn open_peer(task: &mut Task, descriptor: i32, flags: u32) -> Result<u64> {
    let (master, mut number) = (Files::hold(task, descriptor)?, 0u32);
    master.terminal_handle().ok_or(ENOTTY)?;
    let (caller, nothing) = (transfer(task, &master), [].as_slice().into());
    task.shim.terminal_stream.control(caller, TIOCGPTN, 0, nothing, number.as_mut_bytes().into()).map_err(|_| EIO)?;
    let flags = flags & (O_ACCMODE | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    install(task, flags, |task, origin| task.shim.files.open_pseudo_terminal(origin, number, flags))
        .map(|new| new as u64)
}
