//! The calls that read and change the tree of names, and a thread's place in it.

use super::Files;
use super::channel::lend;
use super::path::{PathBuffer, UserPath, check_flags, with_path};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{
    AT_EMPTY_PATH, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, RENAME_EXCHANGE, RENAME_NOREPLACE, RENAME_WHITEOUT,
    S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFMT, S_IFREG, S_IFSOCK,
};
use tessera_api::Handle;
use tessera_api::errno::{EFAULT, EINVAL, ENOTDIR, EPERM, ERANGE};
use tessera_sdk::{LeaseMut, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_mkdirat => make_directory,
    __NR_mknodat => make_node,
    __NR_symlinkat => make_symlink,
    // Lacks: `AT_EMPTY_PATH` takes a child for the opener of a descriptor, until its credentials change.
    __NR_linkat => link,
    __NR_renameat => |task: &mut Task, at: i32, path: UserPath, new_at: i32, new_path: UserPath| {
        rename(task, at, path, new_at, new_path, 0)
    },
    __NR_renameat2 => rename,
    __NR_unlinkat => remove,
    __NR_readlinkat => read_link,
    __NR_getdents64 => list,
    __NR_getcwd => working_directory,
    __NR_chdir => |task: &mut Task, path: UserPath| change_directory(task, path, false),
    __NR_chroot => |task: &mut Task, path: UserPath| change_directory(task, path, true),
    __NR_fchdir => enter_directory,
    __NR_umask => |task: &mut Task, mask: u32| task.shim.files.set_umask(task.files.context_id, mask & 0o777),
};

/// `mkdirat`.
pub fn make_directory(task: &mut Task, at: i32, path: UserPath, mode: u32) -> Result<()> {
    with_path(task, at, path, 0, |origin, path| task.shim.files.make_node(origin, path, S_IFDIR | mode & 0o1777, 0))
}

/// `mknodat`.
pub fn make_node(task: &mut Task, at: i32, path: UserPath, mode: u32, device: u32) -> Result<()> {
    let (kind, device) = match mode & S_IFMT {
        0 => (S_IFREG, 0),
        kind @ (S_IFREG | S_IFIFO | S_IFSOCK) => (kind, 0),
        kind @ (S_IFCHR | S_IFBLK) => (kind, device),
        S_IFDIR => return Err(EPERM),
        _ => return Err(EINVAL),
    };
    with_path(task, at, path, 0, |origin, path| task.shim.files.make_node(origin, path, kind | mode & 0o7777, device))
}

/// `symlinkat`.
pub fn make_symlink(task: &mut Task, target: UserPath, at: i32, path: UserPath) -> Result<()> {
    let mut buffer = PathBuffer::new();
    let target = buffer.read(task, target, 0)?;
    with_path(task, at, path, 0, |origin, path| task.shim.files.make_symlink(origin, path, target))
}

/// `linkat`.
pub fn link(task: &mut Task, at: i32, path: UserPath, new_at: i32, new_path: UserPath, flags: u32) -> Result<()> {
    check_flags(flags, AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)?;
    with_path(task, at, path, flags, |origin, path| {
        with_path(task, new_at, new_path, 0, |new, new_path| {
            task.shim.files.link(origin, path, new.at, new_path, flags)
        })
    })
}

/// `renameat2`.
pub fn rename(task: &mut Task, at: i32, path: UserPath, new_at: i32, new_path: UserPath, flags: u32) -> Result<()> {
    if flags != RENAME_EXCHANGE {
        check_flags(flags, RENAME_NOREPLACE | RENAME_WHITEOUT)?;
    }
    with_path(task, at, path, 0, |origin, path| {
        with_path(task, new_at, new_path, 0, |new, new_path| {
            task.shim.files.rename(origin, path, new.at, new_path, flags)
        })
    })
}

/// `unlinkat`.
pub fn remove(task: &mut Task, at: i32, path: UserPath, flags: u32) -> Result<()> {
    check_flags(flags, AT_REMOVEDIR)?;
    with_path(task, at, path, 0, |origin, path| task.shim.files.remove(origin, path, flags))
}

/// `readlinkat`.
pub fn read_link(task: &mut Task, at: i32, path: UserPath, into: UserPtr<u8>, size: i32) -> Result<usize> {
    if size <= 0 {
        return Err(EINVAL);
    }
    with_path(task, at, path, AT_EMPTY_PATH, |origin, path| {
        let mut buffer = PathBuffer::new();
        let target = buffer.fetch(|room| task.shim.files.read_link(origin, path, room))?;
        let length = target.len().min(size as usize);
        into.write_slice(task, &target[..length]).map(|()| length)
    })
}

/// `getdents64`.
pub fn list(task: &mut Task, descriptor: i32, address: usize, size: u32) -> Result<usize> {
    let open = task.files.descriptors.get(descriptor)?;
    if open.kind != S_IFDIR {
        return Err(ENOTDIR);
    }
    let size = size as usize;
    lend(task, address, size, |length| match task.shim.files.list(open.handle(), LeaseMut::user(address, length)) {
        // The buffer was large enough for an entry, but the good part of it is not.
        Err(EINVAL) if length < size => Err(EFAULT),
        outcome => outcome,
    })
}

fn working_directory(task: &mut Task, into: UserPtr<u8>, size: usize) -> Result<usize> {
    let origin = Files::origin_at(task, Handle::WORKING_DIRECTORY);
    let mut buffer = PathBuffer::new();
    let path = buffer.fetch(|room| task.shim.files.path_of(origin, room))?;
    if path.len() >= size {
        return Err(ERANGE);
    }
    into.write_slice(task, path)?;
    into.add(path.len()).write(task, &0).map(|()| path.len() + 1)
}

fn change_directory(task: &mut Task, path: UserPath, root: bool) -> Result<()> {
    with_path(task, AT_FDCWD, path, 0, |origin, path| task.shim.files.change_directory(origin, path, 0, root))
}

fn enter_directory(task: &mut Task, descriptor: i32) -> Result<()> {
    let open = task.files.descriptors.get_any(descriptor)?;
    task.shim.files.change_directory(Files::origin_at(task, open.handle()), b"", AT_EMPTY_PATH, false)
}
