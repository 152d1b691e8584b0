//! `fcntl` and `ioctl`.

use super::channel::{lend, transfer};
use super::description::Description;
use super::descriptors::{duplicate, limit};
use super::locks::{self, Scope};
use super::table::index;
use super::{extras, notify};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::{
    FIGETBSZ, FIOASYNC, FIOCLEX, FIOGETOWN, FIONBIO, FIONCLEX, FIOQSIZE, FIOSETOWN, SIOCGPGRP, SIOCSPGRP, TIOCGPTPEER,
};
use tessera_api::errno::{EBADF, EFAULT, EINVAL, ENOTTY};
use tessera_sdk::{Lease, LeaseMut, PAGE_SIZE, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: F_NOTIFY, F_CREATED_QUERY and the hints about how long written data lives.
    __NR_fcntl => control_descriptor,
    // Lacks: TFD_IOC_SET_TICKS, and epoll's parameters for busy polling.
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
        F_DUPFD_QUERY => return Ok(core::ptr::eq(&*open, &*task.files.descriptors.get_any(number as i32)?).into()),
        _ if open.is_path() => Err(EBADF),
        F_SETFL => set_status_flags(task, descriptor, &open, number),
        F_GETLK => locks::test(task, &open, Scope::Table, request),
        F_OFD_GETLK => locks::test(task, &open, Scope::Description, request),
        F_SETLK | F_SETLKW => locks::set(task, descriptor, &open, Scope::Table, request, command == F_SETLKW),
        F_OFD_SETLK | F_OFD_SETLKW => {
            locks::set(task, descriptor, &open, Scope::Description, request, command == F_OFD_SETLKW)
        }
        F_GETPIPE_SZ => return pipe_capacity(0),
        F_SETPIPE_SZ => return pipe_capacity(number.max(1).into()),
        F_ADD_SEALS | F_GET_SEALS | F_SETLEASE | F_GETLEASE => return extras::control(task, &open, command, number),
        _ => return notify::control(task, &open, command, argument),
    }
    .map(|()| 0)
}

fn set_close_on_exec(task: &mut Task, descriptor: i32, close: bool) {
    task.files.descriptors.change(|slots| slots.set_close_on_exec(index(descriptor), close));
}

fn set_status_flags(task: &Task, descriptor: i32, description: &Description, flags: u32) -> Result<()> {
    let changed = flags ^ description.flags();
    if (changed & O_APPEND != 0 && description.kind == S_IFREG) || changed & flags & O_NOATIME != 0 {
        extras::check_status_flags(task, description, flags)?;
    }
    if flags & O_DIRECT != 0 && !matches!(description.kind, S_IFREG | S_IFIFO) {
        return Err(EINVAL);
    }
    if changed & FASYNC != 0 && description.can_signal() {
        notify::set_asynchronous(task, description, descriptor, flags & FASYNC != 0)?;
    }
    description.set_flags(O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME, flags);
    Ok(())
}

fn control_stream(task: &mut Task, descriptor: i32, request: u32, argument: usize) -> Result<u64> {
    let open = task.files.descriptors.get(descriptor)?;
    let integer = UserPtr::<i32>::new(argument);
    match request {
        FIOCLEX | FIONCLEX => {
            drop(open);
            set_close_on_exec(task, descriptor, request == FIOCLEX);
            Ok(())
        }
        TIOCGPTPEER => {
            drop(open);
            return extras::open_peer(task, descriptor, argument as u32);
        }
        FIONBIO => integer.read(task).map(|on| open.set_flags(O_NONBLOCK, if on != 0 { O_NONBLOCK } else { 0 })),
        FIOASYNC => match integer.read(task)? != 0 {
            is_on if is_on == (open.flags() & FASYNC != 0) => Ok(()),
            is_on if open.can_signal() => notify::set_asynchronous(task, &open, descriptor, is_on),
            _ => Err(ENOTTY),
        },
        FIOSETOWN | SIOCSPGRP if open.kind == S_IFSOCK => notify::set_owner(task, &open, integer.read(task)?),
        FIOGETOWN | SIOCGPGRP if open.kind == S_IFSOCK => integer.write(task, &notify::owner(task, &open)),
        FIGETBSZ => integer.write(task, &(PAGE_SIZE as i32)),
        FIOQSIZE if matches!(open.kind, S_IFREG | S_IFDIR) => {
            UserPtr::new(argument).write(task, &(task.shim.files.status_of(open.handle())?.blocks * 512))
        }
        _ => return pass_on(task, &open, request, argument),
    }
    .map(|()| 0)
}

/// Leaves a request to the description's object, or else to its service.
fn pass_on(task: &Task, description: &Description, request: u32, argument: usize) -> Result<u64> {
    if let Some(outcome) = description.any_object().and_then(|object| object.control(task, request, argument)) {
        return outcome;
    }
    lend(task, argument, PAGE_SIZE, |length| {
        // The service touches only what the request defines, so it has no use for less.
        if length < PAGE_SIZE {
            return Err(EFAULT);
        }
        let (from, into) = (Lease::user(argument, length), LeaseMut::user(argument, length));
        description.stream.control(transfer(task, description), request, argument as u64, from, into)
    })
}
