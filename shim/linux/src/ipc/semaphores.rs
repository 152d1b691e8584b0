//! Operations on System V semaphores, and undoing them at exit.

use super::{await_outcome, caller};
use crate::dispatch::Handler;
use crate::files::Buffer;
use crate::time::{Timespec, deadline_after};
use crate::user::UserPtr;
use crate::{Shim, Task};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use linux_raw_sys::general::CLONE_SYSVSEM;
use tessera_api::errno::{E2BIG, EAGAIN, EINTR, EINVAL};
use tessera_api::{PARKED, Pid, SemaphoreOperation as Operation};
use tessera_sdk::fallible::{Arc, try_arc};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, Result};
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_semop => |task: &mut Task, id: i32, from: UserPtr<Operation>, count: u32| {
        operate(task, id, from, count, UserPtr::NULL)
    },
    __NR_semtimedop => operate,
};

/// A thread's share of a list of adjustments, which is made on first use. The last share to go applies it.
#[derive(Default)]
pub struct Undo(Option<Arc<List>>);

struct List {
    shim: &'static Shim,
    /// Its name in `ipc`, which has its contents.
    number: u64,
    /// The last process to have added to it, or zero.
    user: AtomicU32,
}

impl Undo {
    fn list(&mut self, shim: &'static Shim) -> Result<&Arc<List>> {
        match &mut self.0 {
            Some(list) => Ok(list),
            absent => {
                let number = shim.ipc.undo_lists.fetch_add(1, Relaxed) + 1;
                Ok(absent.insert(try_arc(List { shim, number, user: AtomicU32::new(0) })?))
            }
        }
    }

    /// The share of a thread that `clone` makes with these flags.
    pub fn for_clone(&mut self, shim: &'static Shim, flags: u64) -> Result<Self> {
        (flags & u64::from(CLONE_SYSVSEM) != 0).then(|| self.list(shim).cloned()).transpose().map(Self)
    }

    /// Gives the share up. This may call `ipc`.
    pub fn release(&mut self) {
        self.0 = None;
    }
}

impl Drop for List {
    fn drop(&mut self) {
        if let user @ 1.. = *self.user.get_mut() {
            // It fails only if `ipc` is dead, and its semaphores with it.
            let _ = self.shim.ipc.system_v.undo(self.number, Pid(user));
        }
    }
}

fn operate(task: &mut Task, id: i32, from: UserPtr<Operation>, count: u32, timeout: UserPtr<Timespec>) -> Result<()> {
    let (timeout, mut buffer) = (timeout.read_optional(task)?, Buffer::<Operation, 8>::new());
    let operations = match count as usize {
        0 => return Err(EINVAL),
        count @ ..=Operation::MOST => buffer.room(count)?,
        _ => return Err(E2BIG),
    };
    from.read_slice(task, operations)?;
    let timeout = timeout.map(Timespec::to_nanoseconds).transpose()?;
    let (who, service, mut undo) = (caller(task), task.shim.ipc.system_v, 0);
    if operations.iter().any(Operation::is_undone) {
        let list = task.semaphore_undo.list(task.shim)?;
        list.user.store(who.process.0, Relaxed);
        undo = list.number;
    }
    match service.operate(who, id, undo, operations.as_bytes()) {
        Err(PARKED) => {}
        outcome => return outcome,
    }
    let withdraw = || service.withdraw_operations(id, who.thread);
    await_outcome(task, timeout.map_or(FOREVER, deadline_after), withdraw).map_err(|error| match error {
        Error::TIMED_OUT => EAGAIN,
        Error::INTERRUPTED => EINTR,
        _ => error,
    })
}
