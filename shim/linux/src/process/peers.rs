//! Looking into another process: its memory, and what it shares.

use super::{Member, Space, State};
use crate::Task;
use crate::dispatch::{Handler, RESTART_ALWAYS};
use crate::files::{Buffer, Part, Parts, Vector, check_flags};
use crate::user::UserPtr;
use core::cmp::Ordering;
use tessera_api::errno::{EBADF, EFAULT, EINVAL, ESRCH};
use tessera_api::{Inspected, Pid, Viewer};
use tessera_core::memory::AddressSpace;
use tessera_sdk::fallible::Arc;
use tessera_sdk::time::monotonic;
use tessera_sdk::{PAGE_SIZE, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_process_vm_readv => transfer::<false>,
    __NR_process_vm_writev => transfer::<true>,
    // Lacks: KCMP_IO, KCMP_SYSVSEM and KCMP_EPOLL_TFD.
    __NR_kcmp => compare,
};

/// Nanoseconds to give an `exec` to finish.
const EXEC_PAUSE: u64 = 200_000;

// What `kcmp` compares.
const DESCRIPTION: u32 = 0;
const SPACE: u32 = 1;
const DESCRIPTORS: u32 = 2;
const CONTEXT: u32 = 3;
const HANDLERS: u32 = 4;

impl Task {
    /// `EPERM` unless it may trace a thread.
    pub fn may_inspect(&self, tid: u32) -> Result<Inspected> {
        self.shim.control.may_inspect(Viewer { process: self.pid(), credential: self.credential() }, Pid(tid))
    }

    /// Looks at a thread that it may trace, under the lock of its process.
    pub fn look_into<T>(&self, tid: u32, look: impl FnOnce(&State, &Member) -> T) -> Result<T> {
        let Inspected { space, process, thread } = self.may_inspect(tid)?;
        let process = self.shim.registry.find(process)?;
        let state = process.state.lock();
        if state.survivor.is_none() && state.space.as_ref().ok_or(ESRCH)?.id() == space {
            return Ok(look(&state, state.member_numbered(thread).ok_or(ESRCH)?));
        }
        // The leave was for one program, and it is passing to or from another.
        drop(state);
        self.sleep(monotonic() + EXEC_PAUSE);
        Err(RESTART_ALWAYS)
    }

    /// The address space of such a thread.
    pub fn space_of(&self, tid: u32) -> Result<Arc<Space>> {
        self.look_into(tid, |state, _| state.space.clone())?.ok_or(ESRCH)
    }
}

fn transfer<const WRITE: bool>(
    task: &mut Task,
    tid: u32,
    local: UserPtr<Part>,
    local_count: usize,
    remote: UserPtr<Part>,
    remote_count: usize,
    flags: u64,
) -> Result<usize> {
    check_flags((flags != 0).into(), 0)?;
    let (mut local_room, mut remote_room) = (Vector::new(), Vector::new());
    let local = local_room.read(task, local, local_count)?;
    if local.len() == 0 {
        return Ok(0);
    }
    let remote = remote_room.read(task, remote, remote_count)?;
    if remote.len() == 0 {
        return Ok(0);
    }
    let space = task.space_of(tid)?;
    let (local, remote) = ((&*task.tables, local), (&*space.tables, remote));
    match if WRITE { copy(local, remote) } else { copy(remote, local) }? {
        0 => Err(EFAULT),
        count => Ok(count),
    }
}

/// Copies until either side ends or has a bad page.
fn copy((source, from): (&AddressSpace, Parts<'_>), (target, to): (&AddressSpace, Parts<'_>)) -> Result<usize> {
    let mut room = Buffer::<u8, 256>::new();
    let buffer = room.room(from.len().min(to.len()).min(4 * PAGE_SIZE))?;
    let (mut sinks, mut sink, mut done) = (to.iter(), Part::default(), 0);
    for mut part in from.iter() {
        while part.length != 0 {
            if sink.length == 0 {
                let Some(next) = sinks.next() else { return Ok(done) };
                sink = next;
            }
            let wanted = part.length.min(sink.length).min(buffer.len());
            let read = source.read_part(part.address, &mut buffer[..wanted], false);
            let count = target.write_part(sink.address, &buffer[..read], false);
            done += count;
            if count < wanted {
                return Ok(done);
            }
            [part, sink] = [part, sink].map(|rest| Part { address: rest.address + count, length: rest.length - count });
        }
    }
    Ok(done)
}

fn compare(task: &mut Task, first: u32, second: u32, kind: u32, first_number: u32, second_number: u32) -> Result<u32> {
    // A description is held until both are known, so that its address cannot pass to the other.
    let identify = |tid: u32, number: u32| {
        task.look_into(tid, |state, member| match kind {
            DESCRIPTION => {
                let (held, _) = member.files.description(number).ok_or(EBADF)?;
                Ok((Arc::as_ptr(&held).addr(), Some(held)))
            }
            SPACE => Ok((state.space.as_ref().map_or(0, |space| space.id().0 as usize), None)),
            DESCRIPTORS => Ok((member.files.table_address(), None)),
            CONTEXT => Ok((member.files.context().map_or(usize::MAX, |context| context.0 as usize), None)),
            HANDLERS => Ok((state.actions.identity(), None)),
            _ => Err(EINVAL),
        })
    };
    let (first, second) = (identify(first, first_number)?, identify(second, second_number)?);
    Ok(match first?.0.cmp(&second?.0) {
        Ordering::Equal => 0,
        Ordering::Less => 1,
        Ordering::Greater => 2,
    })
}
