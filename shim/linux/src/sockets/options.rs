//! Options, and the list of interfaces.

use super::open;
use crate::Task;
use crate::dispatch::Handler;
use crate::files::transfer;
use crate::user::UserPtr;
use linux_raw_sys::net::ifconf;
use tessera_api::errno::{EINVAL, EIO};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: multicast groups, packet filters, IP and IPv6 header options, `SO_PEEK_OFF`, `SO_PASSPIDFD`,
    // `SO_TIMESTAMPING` and `SO_ZEROCOPY`. Options that shape packets on a wire are only remembered.
    __NR_setsockopt => set,
    // Lacks: what `setsockopt` lacks, and `SO_PEERGROUPS`, `SO_PEERPIDFD` and `SO_MEMINFO`. `TCP_INFO` has no timings.
    __NR_getsockopt => get,
};

/// No value is longer, nor is the list of interfaces.
const ROOM: usize = 256;

fn room_for(length: i32) -> Result<usize> {
    usize::try_from(length).map(|length| length.min(ROOM)).map_err(|_| EINVAL)
}

fn set(task: &mut Task, descriptor: i32, level: u32, name: u32, value: UserPtr<u8>, length: i32) -> Result<()> {
    let open = open(task, descriptor)?;
    let bytes = &mut [0; ROOM][..room_for(length)?];
    if !bytes.is_empty() {
        value.read_slice(task, bytes)?;
    }
    task.shim.network.sockets.set_option(transfer(task, &open), level, name, bytes)
}

fn get(
    task: &mut Task,
    descriptor: i32,
    level: u32,
    name: u32,
    value: UserPtr<u8>,
    length: UserPtr<i32>,
) -> Result<()> {
    let open = open(task, descriptor)?;
    let room = &mut [0; ROOM][..room_for(length.read(task)?)?];
    let used = task.shim.network.sockets.option(open.stream_handle(), level, name, room)?;
    if used > 0 {
        value.write_slice(task, room.get(..used).ok_or(EIO)?)?;
    }
    length.write(task, &(used as i32))
}

/// `SIOCGIFCONF`, whose argument points on to a buffer. Without one it gives the length that is needed.
pub fn list_interfaces(task: &Task, argument: usize) -> Result<()> {
    let length = UserPtr::<i32>::new(argument);
    let buffer = UserPtr::<usize>::new(argument.wrapping_add(core::mem::offset_of!(ifconf, ifc_ifcu))).read(task)?;
    let room = &mut [0; ROOM][..if buffer == 0 { ROOM } else { room_for(length.read(task)?.max(0))? }];
    let used = task.shim.network.sockets.interface_addresses(room)?;
    if buffer != 0 && used > 0 {
        UserPtr::new(buffer).write_slice(task, room.get(..used).ok_or(EIO)?)?;
    }
    length.write(task, &(used as i32))
}
