//! Descriptors that stand for a process or a thread, and never for a later one with its number.

use super::Space;
use crate::Task;
use crate::dispatch::Handler;
use crate::files::{Description, Endpoint, Files, Object, Open, Slot, check_flags};
use crate::signal::Info;
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use tessera_api::errno::{EACCES, EBADF, EINVAL, EPERM, ESPIPE, ESRCH};
use tessera_api::{Pid, SignalInfo};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Text};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: one inode number for all pidfds of a process.
    __NR_pidfd_open => |task: &mut Task, tid: i32, flags: u32| {
        check_flags(flags, O_NONBLOCK | THREAD)?;
        if tid > 0 { open(task, Pid(tid as u32), flags) } else { Err(EINVAL) }
    },
    // Lacks: signalling the group of process 1, or of a process that has been waited for.
    __NR_pidfd_send_signal => send_signal,
    __NR_pidfd_getfd => copy_descriptor,
};

/// The flag of a pidfd that stands for one thread.
pub const THREAD: u32 = O_EXCL;

// Whom a signal is for.
const TO_THREAD: u32 = 1;
const TO_PROCESS: u32 = 2;
const TO_GROUP: u32 = 4;

/// What is behind one, besides a watch in `proc`.
struct Pidfd {
    task: Pid,
    thread: bool,
    slot: Option<Slot>,
}

impl Object for Pidfd {
    fn seek(&self, _: i64, _: u32) -> Result<u64> {
        Err(ESPIPE)
    }

    fn describe(&self, text: &mut Text) -> Result<()> {
        let forgotten = self.slot.is_some_and(|slot| slot.events() & POLLHUP != 0);
        writeln!(text, "Pid:\t{0}\nNSpid:\t{0}", if forgotten { -1 } else { self.task.0.cast_signed() })
    }
}

/// Makes one, which closes on `exec`.
pub fn open(task: &mut Task, target: Pid, flags: u32) -> Result<usize> {
    let (shim, thread) = (task.shim, flags & THREAD != 0);
    let (handle, (stream, slots)) = (shim.control.watch(target, thread)?, shim.watches);
    let node = shim.files.open_anonymous(task.credential(), 0o700, b"anon_inode:[pidfd]");
    let object = Pidfd { task: target, thread, slot: slots.slot(handle.0).unwrap_or(None) };
    let endpoint = Endpoint { stream, handle, slot: slots.slot(handle.0), number: None };
    Files::install(task, &Description::of_stream(shim, node, O_RDWR | flags, endpoint, object)?, true)
}

/// A descriptor's description, which must be a pidfd's. Its stream's handle is the watch.
pub fn get(task: &Task, descriptor: i32) -> Result<Open<'_>> {
    Some(Files::get(task, descriptor)?).filter(|open| open.object::<Pidfd>().is_some()).ok_or(EBADF)
}

/// Finds something by the number that `name` gives, and makes sure that the number did not pass on meanwhile.
fn by_number<T>(name: impl Fn() -> Result<Pid>, find: impl FnOnce(Pid) -> Result<T>) -> Result<T> {
    let found = find(name()?);
    name().and(found)
}

fn through<T>(task: &Task, descriptor: i32, find: impl FnOnce(Pid) -> Result<T>) -> Result<T> {
    let open = get(task, descriptor)?;
    by_number(|| task.shim.control.watched(open.stream_handle()), find)
}

/// The address space of a pidfd's process, or `EACCES` if the caller may not look into it.
pub fn space_of_pidfd(task: &Task, descriptor: i32) -> Result<Arc<Space>> {
    through(task, descriptor, |tid| task.space_of(tid.0)).map_err(|error| if error == EPERM { EACCES } else { error })
}

fn copy_descriptor(task: &mut Task, descriptor: i32, number: u32, flags: u32) -> Result<usize> {
    check_flags(flags, 0)?;
    let found = through(task, descriptor, |tid| task.look_into(tid.0, |_, member| member.files.description(number)))?;
    Files::install(task, &found.ok_or(EBADF)?.0, true)
}

/// The directory of a process in `/proc` will do in place of a pidfd.
fn send_signal(task: &mut Task, descriptor: i32, signal: u32, from: UserPtr<Info>, flags: u32) -> Result<()> {
    if !matches!(flags, 0 | TO_THREAD | TO_PROCESS | TO_GROUP) {
        return Err(EINVAL);
    }
    let (shim, open) = (task.shim, Files::get(task, descriptor)?);
    let pidfd = open.object::<Pidfd>();
    let name = || match pidfd {
        Some(_) => shim.control.watched(open.stream_handle()),
        None if shim.files.volume(Files::origin(task, descriptor).1, b"", AT_EMPTY_PATH)?.magic
            == PROC_SUPER_MAGIC.into() =>
        {
            shim.control.task_of_directory(shim.files.status_of(open.handle())?.inode)
        }
        None => Err(EBADF),
    };
    let target = name()?;
    let to_thread = flags == TO_THREAD || flags == 0 && pidfd.is_some_and(|pidfd| pidfd.thread);
    let info = if from.is_null() {
        let code = if to_thread { SI_TKILL } else { SI_USER as i32 };
        SignalInfo { signal, code, process: task.pid(), user: task.credentials.user.real, value: 0 }.into()
    } else {
        match task.read_signal(from)? {
            info if info.signal != signal => return Err(EINVAL),
            // Only to itself may a program pose as the system, or as a caller of `kill`.
            info if (info.code >= 0 || info.code == SI_TKILL) && (target != task.tid || flags == TO_GROUP) => {
                return Err(EPERM);
            }
            info => info,
        }
    };
    let kill = |whom: i32| shim.processes.kill(task.pid(), task.credential(), whom, info.summary());
    if flags == TO_GROUP {
        // To `kill`, -1 means everyone.
        return if target.0 == 1 { Err(ESRCH) } else { kill(-target.0.cast_signed()) };
    }
    let owner = |tid| shim.processes.may_signal(task.pid(), task.credential(), tid, signal);
    let sent = match by_number(name, |tid| Ok(shim.registry.find(owner(tid)?).ok()))? {
        Some(process) if to_thread => process.signal_thread(target, &info),
        Some(process) => process.signal(&info),
        // It has ended, or has not yet started.
        None => return kill(target.0.cast_signed()),
    };
    // What has ended takes any signal, to no effect, until it is forgotten.
    if sent == Err(ESRCH) { name().map(drop) } else { sent }
}
