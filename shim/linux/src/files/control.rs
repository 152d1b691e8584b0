//! `fcntl` and `ioctl`.

use super::channel::{lend, transfer};
use super::description::Description;
use super::descriptors::{duplicate, limit};
use super::locks::{self, Scope};
use super::table::index;
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{
    F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_GETFL, F_GETLK, F_GETOWN, F_GETPIPE_SZ, F_OFD_GETLK, F_OFD_SETLK,
    F_OFD_SETLKW, F_SETFD, F_SETFL, F_SETLK, F_SETLKW, F_SETPIPE_SZ, FASYNC, FD_CLOEXEC, O_APPEND, O_DIRECT, O_NOATIME,
    O_NONBLOCK, S_IFIFO, S_IFREG,
};
use linux_raw_sys::ioctl::{FIOCLEX, FIONBIO, FIONCLEX};
use tessera_api::errno::{EBADF, EFAULT, EINVAL, EPERM};
use tessera_sdk::{Lease, LeaseMut, PAGE_SIZE, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_fcntl => control_descriptor,
    __NR_ioctl => control_stream,
};

fn control_descriptor(task: &mut Task, descriptor: i32, command: u32, argument: usize) -> Result<u64> {
    let open = task.files.descriptors.get_any(descriptor)?;
    let (number, request) = (argument as u32, UserPtr::new(argument));
    let pipe_capacity = |bytes| match open.kind {
        S_IFIFO => task.shim.files.pipe_capacity(open.handle(), task.credential(), bytes),
        _ => Err(EBADF),
    };
    match command {
        F_DUPFD | F_DUPFD_CLOEXEC if number as usize >= limit(task) => Err(EINVAL),
        F_DUPFD | F_DUPFD_CLOEXEC => {
            drop(open);
            return duplicate(task, descriptor, number as usize, command == F_DUPFD_CLOEXEC).map(|new| new as u64);
        }
        F_GETFD => return Ok(task.files.descriptors.inspect(|slots| slots.closes_on_exec(index(descriptor))).into()),
        F_SETFD => {
            drop(open);
            set_close_on_exec(task, descriptor, number & FD_CLOEXEC != 0);
            Ok(())
        }
        F_GETFL => return Ok(open.flags().into()),
        _ if open.is_path() => Err(EBADF),
        F_SETFL => set_status_flags(task, &open, number),
        F_GETLK => locks::test(task, &open, Scope::Table, request),
        F_OFD_GETLK => locks::test(task, &open, Scope::Description, request),
        F_SETLK | F_SETLKW => locks::set(task, descriptor, &open, Scope::Table, request, command == F_SETLKW),
        F_OFD_SETLK | F_OFD_SETLKW => {
            locks::set(task, descriptor, &open, Scope::Description, request, command == F_OFD_SETLKW)
        }
        F_GETPIPE_SZ => return pipe_capacity(0),
        F_SETPIPE_SZ => return pipe_capacity(number.max(1).into()),
        // No owner can be set, so there is none.
        F_GETOWN => Ok(()),
        _ => Err(EINVAL),
    }
    .map(|()| 0)
}

fn set_close_on_exec(task: &mut Task, descriptor: i32, close: bool) {
    task.files.descriptors.change(|slots| slots.set_close_on_exec(index(descriptor), close));
}

fn set_status_flags(task: &Task, description: &Description, flags: u32) -> Result<()> {
    let (added, user) = (flags & !description.flags(), task.credentials.user);
    if added & O_NOATIME != 0
        && user.effective != 0
        && user.files != task.shim.files.status_of(description.handle())?.user
    {
        return Err(EPERM);
    }
    // There is no `SIGIO` and no packet mode. Linux too ignores `O_ASYNC` on what never blocks.
    if (added & FASYNC != 0 && description.slot().is_some()) || (added & O_DIRECT != 0 && description.kind != S_IFREG) {
        return Err(EINVAL);
    }
    description.set_flags(O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME, flags);
    Ok(())
}

fn control_stream(task: &mut Task, descriptor: i32, request: u32, argument: usize) -> Result<u64> {
    let open = task.files.descriptors.get(descriptor)?;
    match request {
        FIOCLEX | FIONCLEX => {
            drop(open);
            set_close_on_exec(task, descriptor, request == FIOCLEX);
            Ok(0)
        }
        FIONBIO => {
            let is_on = UserPtr::<i32>::new(argument).read(task)? != 0;
            open.set_flags(O_NONBLOCK, if is_on { O_NONBLOCK } else { 0 });
            Ok(0)
        }
        _ if let Some(outcome) = open.any_object().and_then(|object| object.control(task, request, argument)) => {
            outcome
        }
        _ => lend(task, argument, PAGE_SIZE, |length| {
            // The service touches only what the request defines, so it has no use for less.
            if length < PAGE_SIZE {
                return Err(EFAULT);
            }
            let (from, into) = (Lease::user(argument, length), LeaseMut::user(argument, length));
            open.stream.control(transfer(task, &open), request, argument as u64, from, into)
        }),
    }
}
