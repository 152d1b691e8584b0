//! The calls on extended attributes. Each comes in three forms, which differ in how they name the file.

use crate::Task;
use crate::dispatch::{Argument, Handler};
use crate::files::path::with_descriptor;
use crate::files::{PathBuffer, UserPath, check_flags, lend, with_path};
use linux_raw_sys::general::{
    AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, XATTR_CREATE, XATTR_NAME_MAX, XATTR_REPLACE, XATTR_SIZE_MAX,
};
use tessera_api::Origin;
use tessera_api::errno::{E2BIG, EFAULT, ENAMETOOLONG, ENOENT, ERANGE};
use tessera_sdk::{Lease, LeaseMut, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: access control lists, which are the names in `system.`.
    __NR_setxattr => set::<PATH>,
    // Lacks: access control lists.
    __NR_lsetxattr => set::<LINK>,
    // Lacks: access control lists.
    __NR_fsetxattr => set::<DESCRIPTOR>,
    __NR_getxattr => get::<PATH>,
    __NR_lgetxattr => get::<LINK>,
    __NR_fgetxattr => get::<DESCRIPTOR>,
    __NR_listxattr => list::<PATH>,
    __NR_llistxattr => list::<LINK>,
    __NR_flistxattr => list::<DESCRIPTOR>,
    __NR_removexattr => remove::<PATH>,
    __NR_lremovexattr => remove::<LINK>,
    __NR_fremovexattr => remove::<DESCRIPTOR>,
};

/// The forms, as the `AT_*` flags with which the file is found.
const PATH: u32 = 0;
const LINK: u32 = AT_SYMLINK_NOFOLLOW;
const DESCRIPTOR: u32 = AT_EMPTY_PATH;

/// Runs `call` on the file that the first argument names in this form.
fn with_file<T>(task: &Task, form: u32, file: u64, call: impl FnOnce(Origin, &[u8]) -> Result<T>) -> Result<T> {
    match form {
        DESCRIPTOR => with_descriptor(task, Argument::from_register(file), |origin| call(origin, b"")),
        _ => with_path(task, AT_FDCWD, Argument::from_register(file), form, call),
    }
}

fn read_name<'a>(task: &Task, name: UserPath, buffer: &'a mut PathBuffer) -> Result<&'a [u8]> {
    match buffer.read(task, name, 0) {
        Ok(name) if name.len() <= XATTR_NAME_MAX as usize => Ok(name),
        Ok(_) | Err(ENOENT | ENAMETOOLONG) => Err(ERANGE),
        Err(error) => Err(error),
    }
}

/// Runs `call`, which lends the whole of a buffer, until the pages that the service touches are present.
fn lend_whole<T>(task: &Task, address: usize, size: usize, mut call: impl FnMut() -> Result<T>) -> Result<T> {
    lend(task, address, size, |length| if length == size { call() } else { Err(EFAULT) })
}

fn set<const FORM: u32>(task: &mut Task, file: u64, name: UserPath, value: usize, size: usize, how: u32) -> Result<()> {
    check_flags(how, XATTR_CREATE | XATTR_REPLACE)?;
    let mut buffer = PathBuffer::new();
    let name = read_name(task, name, &mut buffer)?;
    if size > XATTR_SIZE_MAX as usize {
        return Err(E2BIG);
    }
    with_file(task, FORM, file, |origin, path| {
        lend_whole(task, value, size, || {
            task.shim.files.set_attribute(origin, path, FORM, name, Lease::user(value, size), how)
        })
    })
}

fn get<const FORM: u32>(task: &mut Task, file: u64, name: UserPath, into: usize, size: usize) -> Result<usize> {
    let (mut buffer, size) = (PathBuffer::new(), size.min(XATTR_SIZE_MAX as usize));
    with_file(task, FORM, file, |origin, path| {
        let name = read_name(task, name, &mut buffer)?;
        lend_whole(task, into, size, || task.shim.files.attribute(origin, path, FORM, name, LeaseMut::user(into, size)))
    })
}

fn list<const FORM: u32>(task: &mut Task, file: u64, into: usize, size: usize) -> Result<usize> {
    let size = size.min(XATTR_SIZE_MAX as usize);
    with_file(task, FORM, file, |origin, path| {
        lend_whole(task, into, size, || task.shim.files.attribute_names(origin, path, FORM, LeaseMut::user(into, size)))
    })
}

fn remove<const FORM: u32>(task: &mut Task, file: u64, name: UserPath) -> Result<()> {
    let mut buffer = PathBuffer::new();
    let name = read_name(task, name, &mut buffer)?;
    with_file(task, FORM, file, |origin, path| task.shim.files.remove_attribute(origin, path, FORM, name))
}
