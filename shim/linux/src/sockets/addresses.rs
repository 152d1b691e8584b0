//! Addresses on their way between a program and `net`, the files that Unix addresses name, and `bind`.

use super::{Socket, open};
use crate::Task;
use crate::dispatch::Handler;
use crate::files::{Files, transfer};
use crate::user::UserPtr;
use linux_raw_sys::general::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, S_IFMT, S_IFSOCK};
use linux_raw_sys::net::{AF_UNIX, UNIX_PATH_MAX};
use tessera_api::errno::{EADDRINUSE, EEXIST, EINVAL, EIO};
use tessera_api::{ADDRESS_ROOM, Handle, Metadata, SocketFile, socket_name};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_bind => bind,
    __NR_getsockname => |task: &mut Task, descriptor: i32, into: UserPtr<u8>, length: UserPtr<i32>| {
        give_name(task, open(task, descriptor)?.stream_handle(), socket_name::LOCAL, into, length)
    },
    __NR_getpeername => |task: &mut Task, descriptor: i32, into: UserPtr<u8>, length: UserPtr<i32>| {
        give_name(task, open(task, descriptor)?.stream_handle(), socket_name::PEER, into, length)
    },
};

/// Room for an address.
pub type Room = [u8; ADDRESS_ROOM];

/// Copies an address in.
#[inline]
pub fn take<'a>(task: &Task, from: UserPtr<u8>, length: i32, room: &'a mut Room) -> Result<&'a [u8]> {
    let address = room.get_mut(..length as u32 as usize).ok_or(EINVAL)?;
    if !address.is_empty() {
        from.read_slice(task, address)?;
    }
    Ok(address)
}

/// Copies out as much of an address as `length` has room for, and replaces that by the whole length.
#[inline]
pub fn give(task: &Task, address: &[u8], into: UserPtr<u8>, length: UserPtr<i32>) -> Result<()> {
    let count = usize::try_from(length.read(task)?).map_err(|_| EINVAL)?.min(address.len());
    if count > 0 {
        into.write_slice(task, &address[..count])?;
    }
    length.write(task, &(address.len() as i32))
}

/// Copies out one of a socket's names.
pub fn give_name(task: &Task, handle: Handle, which: u32, into: UserPtr<u8>, length: UserPtr<i32>) -> Result<()> {
    let mut room = [0; ADDRESS_ROOM];
    let used = task.shim.network.sockets.name(handle, which, &mut room)?;
    give(task, room.get(..used).ok_or(EIO)?, into, length)
}

impl Socket {
    /// The path in an address, if it has one that this socket could use.
    #[inline]
    fn path_in<'a>(&self, address: &'a [u8]) -> Option<&'a [u8]> {
        let name = address.strip_prefix(&(AF_UNIX as u16).to_ne_bytes())?;
        let path = name.split(|&byte| byte == 0).next()?;
        (self.family() == AF_UNIX && name.len() <= UNIX_PATH_MAX as usize && !path.is_empty()).then_some(path)
    }

    /// The file that an address leads to, if the caller may write to it.
    #[inline]
    pub fn locate(&self, task: &Task, address: &[u8]) -> Result<SocketFile> {
        let Some(path) = self.path_in(address) else { return Ok(SocketFile::default()) };
        let (_, origin) = Files::origin(task, AT_FDCWD);
        task.shim.files.find_socket(origin, path).map(identify)
    }
}

fn identify(status: Metadata) -> SocketFile {
    SocketFile { device: status.device.into(), inode: status.inode }
}

fn bind(task: &mut Task, descriptor: i32, address: UserPtr<u8>, length: i32) -> Result<()> {
    let (open, mut room) = (open(task, descriptor)?, [0; _]);
    let (address, files) = (take(task, address, length, &mut room)?, task.shim.files);
    let bind = |file| task.shim.network.sockets.bind(transfer(task, &open), file, address);
    let Some(path) = Socket::of(&open)?.path_in(address) else { return bind(SocketFile::default()) };
    let (_, origin) = Files::origin(task, AT_FDCWD);
    let made = files.make_node(origin, path, files.status_of(open.handle())?.mode, 0);
    made.map_err(|error| if error == EEXIST { EADDRINUSE } else { error })?;
    let status = files.status(origin, path, AT_SYMLINK_NOFOLLOW)?;
    // The name may have been given to another's socket meanwhile.
    if status.mode & S_IFMT != S_IFSOCK || status.user != task.credentials.user.files {
        return Err(EADDRINUSE);
    }
    bind(identify(status)).inspect_err(|_| _ = files.remove(origin, path, 0))
}
