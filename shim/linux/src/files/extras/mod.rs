//! The calls on files beyond the classic ones, and the `fcntl` and `ioctl` commands that belong with them.

mod extended;
mod opening;
mod terminals;
mod watching;

pub use terminals::open_peer;

use super::{Description, Files, transfer};
use crate::Task;
use crate::dispatch::Handler;
use linux_raw_sys::general::*;
use tessera_api::errno::{EINVAL, EPERM};
use tessera_api::{ExtendedMetadata, Transfer};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = join_calls![extended::CALLS, opening::CALLS, terminals::CALLS, watching::CALLS];

/// The commands of `fcntl` on seals and leases.
pub fn control(task: &Task, description: &Description, command: u32, argument: u32) -> Result<u64> {
    let (files, handle) = (task.shim.files, description.handle());
    match command {
        F_GET_SEALS => files.seals(handle).map(u64::from),
        F_ADD_SEALS => files.add_seals(handle, argument).map(|()| 0),
        F_GETLEASE => files.lease(handle).map(u64::from),
        F_SETLEASE => files.set_lease(file_transfer(task, description), argument).map(|()| 0),
        _ => Err(EINVAL),
    }
}

/// Who is using a description's file in `fs`, wherever its transfers go.
pub fn file_transfer(task: &Task, description: &Description) -> Transfer {
    Transfer { handle: description.handle(), ..transfer(task, description) }
}

/// Checks that the file lets `F_SETFL` change `O_APPEND`, and set `O_NOATIME`, as these flags would.
pub fn check_status_flags(task: &Task, description: &Description, flags: u32) -> Result<()> {
    let (origin, changed) = (Files::origin_at(task, description.handle()), flags ^ description.flags());
    let ExtendedMetadata { basic, attributes, .. } = task.shim.files.extended_status(origin, b"", AT_EMPTY_PATH)?;
    if changed & O_APPEND != 0 && attributes & STATX_ATTR_APPEND != 0 {
        return Err(EPERM);
    }
    let is_owners_right = changed & flags & O_NOATIME != 0;
    if is_owners_right && basic.user != task.credentials.user.files { task.require(CAP_FOWNER) } else { Ok(()) }
}
