//! The locks that a thread gives up when it ends.

use super::{Word, update, wake_one};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use tessera_api::errno::EINVAL;
use tessera_sdk::Result;
use zerocopy::{FromBytes, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_set_robust_list => set_list, __NR_get_robust_list => get_list };

/// The lowest bit of a link, which says that it leads to a lock with priority inheritance.
const INHERITS: usize = 1;

/// The head of a program's ring of the locks that a thread holds. Each entry starts with the address of the next.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct RobustList {
    first: usize,
    /// From an entry to its futex.
    offset: isize,
    /// An entry that is on its way in or out, or zero.
    pending: usize,
}

same_layout!(RobustList, robust_list_head, offset: futex_offset, pending: list_op_pending);

/// What others may know of the locks that a thread holds.
#[derive(Default)]
pub struct Holder {
    list: UserPtr<RobustList>,
    /// Whether it has given them up, so that no one may wait for it any more.
    pub(super) departed: bool,
}

fn set_list(task: &mut Task, head: UserPtr<RobustList>, size: usize) -> Result<()> {
    if size != size_of::<RobustList>() {
        return Err(EINVAL);
    }
    task.process.state.lock().member(task.slot).futexes.list = head;
    Ok(())
}

fn get_list(task: &mut Task, tid: u32, head: UserPtr<usize>, size: UserPtr<usize>) -> Result<()> {
    let list = task.look_into(if tid == 0 { task.tid.0 } else { tid }, |_, member| member.futexes.list)?;
    size.write(task, &size_of::<RobustList>())?;
    head.write(task, &list.address())
}

/// Gives up the locks that a thread holds, as it leaves its address space.
pub fn depart(task: &Task) {
    let head = task.process.state.lock().member(task.slot).futexes.list;
    if !head.is_null() {
        // The list is the program's own, so a bad one only ends the walk.
        let _ = abandon_locks(task, head);
    }
    task.process.state.lock().member(task.slot).futexes.departed = true;
    task.shim.futexes.bequeath(task);
}

/// Marks each lock that the thread still holds as having lost its owner, and wakes a waiter.
fn abandon_locks(task: &Task, head: UserPtr<RobustList>) -> Result<()> {
    let RobustList { first: mut link, offset, pending } = head.read(task)?;
    for _ in 0..ROBUST_LIST_LIMIT {
        if link & !INHERITS == head.address() {
            break;
        }
        // Once the lock is given up, its entry is another thread's.
        let next = UserPtr::new(link & !INHERITS).read(task);
        if link & !INHERITS != pending & !INHERITS {
            abandon_lock(task, link, offset, false)?;
        }
        link = next?;
    }
    if pending & !INHERITS == 0 { Ok(()) } else { abandon_lock(task, pending, offset, true) }
}

fn abandon_lock(task: &Task, link: usize, offset: isize, pending: bool) -> Result<()> {
    let word = Word::new((link & !INHERITS).wrapping_add_signed(offset));
    if !word.address().is_multiple_of(size_of::<u32>()) {
        return Err(EINVAL);
    }
    let is_own = |value: u32| value & FUTEX_TID_MASK == task.tid.0;
    let old = update(&task.tables, word, |old| Ok(is_own(old).then_some(old & FUTEX_WAITERS | FUTEX_OWNER_DIED)))?;
    // A thread that died between unlocking and waking still owes the wake-up.
    if link & INHERITS == 0 && (is_own(old) && old & FUTEX_WAITERS != 0 || pending && old & FUTEX_TID_MASK == 0) {
        wake_one(task, word);
    }
    Ok(())
}
