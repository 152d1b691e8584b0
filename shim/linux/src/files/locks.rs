//! Record locks and `flock`. The locks are in `fs`; what is here is who owns them.

use super::description::{Description, Direction};
use super::table::Open;
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use core::sync::atomic::{AtomicU64, Ordering};
use linux_raw_sys::general::{F_RDLCK, F_UNLCK, F_WRLCK, LOCK_EX, LOCK_NB, LOCK_SH, LOCK_UN, flock};
use tessera_api::errno::{EBADF, EINVAL};
use tessera_api::{Pid, RecordLock};
use tessera_sdk::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_flock => lock_whole };

/// The process that is reported for a description's lock: -1.
const NO_PROCESS: Pid = Pid(u32::MAX);

/// The name by which `fs` knows a table or a description. One that has never used record locks has none, so closing
/// its files need not mention them.
#[derive(Default)]
pub struct Owner(AtomicU64);

impl Owner {
    /// The name, if it has one.
    #[inline(always)]
    pub fn number(&self) -> Option<u64> {
        Some(self.0.load(Ordering::Relaxed)).filter(|&number| number != 0)
    }

    #[cold]
    fn assign(&self, task: &Task) -> u64 {
        let new = task.shim.streams.lock_owners.fetch_add(1, Ordering::Relaxed) + 1;
        self.0.compare_exchange(0, new, Ordering::Relaxed, Ordering::Relaxed).err().unwrap_or(new)
    }
}

/// What a record lock belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The descriptor table: a POSIX lock.
    Table,
    /// The open description: an `F_OFD_*` lock.
    Description,
}

/// Linux's `struct flock`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Request {
    kind: u16,
    whence: u16,
    padding: u32,
    start: i64,
    length: i64,
    process: Pid,
    end_padding: u32,
}

same_layout!(Request, flock, kind: l_type, whence: l_whence, start: l_start, length: l_len, process: l_pid);

impl Request {
    #[inline(always)]
    fn to_lock(&self, task: &Task, description: &Description, scope: Scope) -> Result<RecordLock> {
        let (owner, process) = match scope {
            Scope::Table => (task.files.descriptors.lock_owner(), task.pid()),
            Scope::Description if self.process != Pid(0) => return Err(EINVAL),
            Scope::Description => (&description.lock_owner, NO_PROCESS),
        };
        let owner = owner.number().unwrap_or_else(|| owner.assign(task));
        Ok(RecordLock { owner, start: self.start, length: self.length, process, kind: self.kind, whence: self.whence })
    }
}

/// `F_SETLK` and its kin.
#[inline]
pub fn set(
    task: &Task,
    descriptor: i32,
    open: &Open<'_>,
    scope: Scope,
    request: UserPtr<Request>,
    wait: bool,
) -> Result<()> {
    let request = request.read(task)?;
    task.shim.files.lock(open.handle(), request.to_lock(task, open, scope)?, wait)?;
    // If another thread has closed the descriptor meanwhile, no later close would drop the lock.
    if matches!(open, Open::Counted(_)) && scope == Scope::Table && u32::from(request.kind) != F_UNLCK {
        let descriptors = &task.files.descriptors;
        if !descriptors.get_any(descriptor).is_ok_and(|now| now.handle() == open.handle()) {
            open.drop_locks_of(descriptors.lock_owner());
            return Err(EBADF);
        }
    }
    Ok(())
}

/// `F_GETLK` and `F_OFD_GETLK`.
pub fn test(task: &Task, description: &Description, scope: Scope, pointer: UserPtr<Request>) -> Result<()> {
    let request = pointer.read(task)?;
    if !matches!(request.kind.into(), F_RDLCK | F_WRLCK) {
        return Err(EINVAL);
    }
    let RecordLock { kind, whence, start, length, process, .. } =
        task.shim.files.test_lock(description.handle(), request.to_lock(task, description, scope)?)?;
    let answer = match kind.into() {
        F_UNLCK => Request { kind, ..request },
        _ => Request { kind, whence, start, length, process, ..request },
    };
    pointer.write(task, &answer)
}

fn lock_whole(task: &mut Task, descriptor: i32, operation: u32) -> Result<()> {
    let kind = operation & !LOCK_NB;
    if !matches!(kind, LOCK_SH | LOCK_EX | LOCK_UN) {
        return Err(EINVAL);
    }
    let open = task.files.descriptors.get(descriptor)?;
    if kind != LOCK_UN && !open.allows(Direction::Read) && !open.allows(Direction::Write) {
        return Err(EBADF);
    }
    task.shim.files.lock_whole(open.handle(), task.pid(), operation)
}
