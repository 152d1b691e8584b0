//! The rest of System V IPC: finding and controlling objects, messages, and shared memory.

use super::{await_outcome, caller, lend_all, receive};
use crate::dispatch::Handler;
use crate::memory::{finish_mapping, requester};
use crate::user::UserPtr;
use crate::{RESTART_UNLESS_HANDLED, Task};
use linux_raw_sys::general::RLIMIT_MEMLOCK;
use tessera_api::errno::EINVAL;
use tessera_api::{IpcCaller, IpcControl, PARKED, SystemV};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, Lease, LeaseMut, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_semget => |task: &mut Task, key: u32, count: i32, flags: u32| {
        task.shim.ipc.system_v.get_semaphores(caller(task), key, count, flags)
    },
    __NR_semctl => |task: &mut Task, id: i32, number: i32, command: u32, argument: usize| {
        control(task, <dyn SystemV>::control_semaphores, [id, number], command, argument)
    },
    __NR_msgget => |task: &mut Task, key: u32, flags: u32| task.shim.ipc.system_v.get_queue(caller(task), key, flags),
    __NR_msgsnd => send_message,
    __NR_msgrcv => receive_message,
    // Lacks: a thread that already waits is not checked against new permissions.
    __NR_msgctl => |task: &mut Task, id: i32, command: u32, buffer: usize| {
        control(task, <dyn SystemV>::control_queue, [id, 0], command, buffer)
    },
    // Lacks: huge pages; `SHM_HUGETLB` fails as on a Linux that has none set aside.
    __NR_shmget => |task: &mut Task, key: u32, size: u64, flags: u32| {
        task.shim.ipc.system_v.get_segment(caller(task), key, size, flags)
    },
    __NR_shmat => |task: &mut Task, id: i32, address: u64, flags: u32| {
        let placed = task.shim.ipc.system_v.attach_segment(caller(task), requester(task), id, address, flags)?;
        Ok(finish_mapping(task, placed))
    },
    __NR_shmdt => |task: &mut Task, address: u64| {
        task.shim.ipc.system_v.detach_segment(task.pid(), task.space, address)
    },
    // Lacks: `fork`, `munmap` and exit change the count of attachments, but not the dates or the last process.
    __NR_shmctl => |task: &mut Task, id: i32, command: u32, buffer: usize| {
        control(task, <dyn SystemV>::control_segment, [id, 0], command, buffer)
    },
};

type Control = fn(&'static dyn SystemV, IpcCaller, IpcControl, Lease<'_>, LeaseMut<'_>) -> Result<u32>;

fn control(task: &Task, method: Control, [id, number]: [i32; 2], command: u32, argument: usize) -> Result<u32> {
    /// More than any command uses.
    const LENT: usize = u32::MAX as usize;
    if id < 0 {
        return Err(EINVAL);
    }
    let (service, who) = (task.shim.ipc.system_v, caller(task));
    let what = IpcControl { id, command, number, value: argument as i32, lock_limit: task.limit(RLIMIT_MEMLOCK) };
    lend_all(task, || method(service, who, what, Lease::user(argument, LENT), LeaseMut::user(argument, LENT)))
}

fn await_queue(task: &Task, id: i32) -> Result<()> {
    let outcome = await_outcome(task, FOREVER, || task.shim.ipc.system_v.withdraw_message(id, task.tid));
    outcome.map_err(|error| if error == Error::INTERRUPTED { RESTART_UNLESS_HANDLED } else { error })
}

/// A message is its type, followed by its text.
fn send_message(task: &mut Task, id: i32, message: UserPtr<i64>, length: usize, flags: u32) -> Result<()> {
    let (kind, text) = (message.read(task)?, Lease::user(message.add(1).address(), length));
    match lend_all(task, || task.shim.ipc.system_v.send_message(caller(task), id, kind, flags, text)) {
        Err(PARKED) => await_queue(task, id),
        outcome => outcome,
    }
}

fn receive_message(task: &mut Task, id: i32, into: UserPtr<i64>, room: usize, kind: i64, flags: u32) -> Result<usize> {
    let call = |text: LeaseMut<'_>| task.shim.ipc.system_v.receive_message(caller(task), id, kind, flags, text);
    let received = receive(task, (into.add(1).address(), room), call, || await_queue(task, id))?;
    into.write(task, &received.rank).map(|()| received.length)
}
