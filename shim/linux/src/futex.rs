//! Futexes, on the core's waiting primitive, and the list of locks that a dying thread gives up.

use crate::Task;
use crate::dispatch::Handler;
use crate::time::{Timespec, deadline_after, deadline_at_date};
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use tessera_api::errno::{EAGAIN, EINVAL, ENOSYS, EPERM};
use tessera_core::wait::{self, Key};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, Result};
use zerocopy::{FromBytes, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_futex => futex,
    __NR_set_robust_list => set_robust_list,
    __NR_get_robust_list => get_robust_list,
};

type Word = UserPtr<u32>;

/// The threads that wait for locks with priority inheritance.
#[derive(Default)]
pub struct Locks {}

/// What others may know of the locks that a thread holds.
#[derive(Default)]
pub struct Holder {}

/// Gives up the locks that a thread holds, as it leaves its address space.
pub fn depart(_task: &Task) {}

fn key(task: &Task, word: Word, operation: u32) -> Result<Key> {
    if !word.address().is_multiple_of(size_of::<u32>()) {
        return Err(EINVAL);
    }
    task.memory().key(word.address(), operation & FUTEX_PRIVATE_FLAG == 0)
}

fn command(operation: u32) -> u32 {
    operation & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME)
}

/// Wakes at least one waiter if there is one, whatever the count: so does Linux.
fn wake(key: Key, mask: u32, count: u32) -> usize {
    wait::wake(key, mask, (count as i32).max(1) as usize)
}

/// Wakes a waiter on a word that a thread has changed in ending.
pub fn wake_one(task: &Task, word: Word) {
    if let Ok(key) = key(task, word, FUTEX_WAKE) {
        wake(key, wait::ANY, 1);
    }
}

/// `fourth` is the address of a timeout or a second count, and `third` a mask, a value or a coded operation.
fn futex(
    task: &mut Task,
    word: Word,
    operation: u32,
    value: u32,
    fourth: usize,
    other: Word,
    third: u32,
) -> Result<u64> {
    let on_date = operation & FUTEX_CLOCK_REALTIME != 0;
    let timeout = |task: &Task| UserPtr::new(fourth).read_optional(task)?.map(Timespec::to_nanoseconds).transpose();
    let woken = match command(operation) {
        FUTEX_WAIT_BITSET => {
            let deadline = timeout(task)?.map_or(FOREVER, |time| if on_date { deadline_at_date(time) } else { time });
            return wait_until(task, deadline);
        }
        _ if on_date => return Err(ENOSYS),
        FUTEX_WAIT => return wait_until(task, timeout(task)?.map_or(FOREVER, deadline_after)),
        FUTEX_WAKE => wake(key(task, word, operation)?, wait::ANY, value),
        FUTEX_WAKE_BITSET if third == 0 => return Err(EINVAL),
        FUTEX_WAKE_BITSET => wake(key(task, word, operation)?, third, value),
        FUTEX_REQUEUE => requeue(task, operation, [word, other], [value, fourth as u32], None)?,
        FUTEX_CMP_REQUEUE => requeue(task, operation, [word, other], [value, fourth as u32], Some(third))?,
        FUTEX_WAKE_OP => {
            let (first, second) = (key(task, word, operation)?, key(task, other, operation)?);
            let old = update(task, other, |old| apply(third, old).map(Some))?;
            let also = compare(third, old)?;
            wake(first, wait::ANY, value) + if also { wake(second, wait::ANY, fourth as u32) } else { 0 }
        }
        _ => return Err(ENOSYS),
    };
    Ok(woken as u64)
}

/// Takes the arguments of `futex` from the registers, since it also resumes that call.
fn wait_until(task: &mut Task, deadline: u64) -> Result<u64> {
    let (word, operation, expected): (Word, u32, u32) = (task.argument(0), task.argument(1), task.argument(2));
    let mask = if command(operation) == FUTEX_WAIT_BITSET { task.argument(5) } else { wait::ANY };
    if mask == 0 {
        return Err(EINVAL);
    }
    let timed = task.argument::<usize>(3) != 0;
    match wait::wait(key(task, word, operation)?, mask, || Ok(word.read(task)? == expected), deadline, true) {
        Err(Error::INTERRUPTED) if timed => Err(task.resume_later(deadline, wait_until)),
        outcome => outcome.map(|()| 0),
    }
}

fn requeue(task: &Task, operation: u32, words: [Word; 2], counts: [u32; 2], expected: Option<u32>) -> Result<usize> {
    if counts.iter().any(|&count| (count as i32) < 0) {
        return Err(EINVAL);
    }
    let (from, to) = (key(task, words[0], operation)?, key(task, words[1], operation)?);
    let holds = || expected.map_or(Ok(true), |expected| words[0].read(task).map(|value| value == expected));
    if !holds()? {
        return Err(EAGAIN);
    }
    let count = wait::requeue(from, to, counts[0] as usize, counts[1] as usize);
    // The comparison and the move are not one step, so a thread that waited for a newer value may have been moved.
    // A futex may wake for no reason, which puts that right.
    if holds() != Ok(true) {
        wait::wake(to, wait::ANY, usize::MAX);
    }
    Ok(count)
}

/// Replaces a word atomically, unless `change` gives `None`, and returns what it held.
fn update(task: &Task, word: Word, change: impl Fn(u32) -> Result<Option<u32>>) -> Result<u32> {
    let mut old = word.read(task)?;
    while let Some(new) = change(old)? {
        match task.memory().compare_exchange(word.address(), old, new)? {
            found if found == old => break,
            found => old = found,
        }
    }
    Ok(old)
}

/// The change that a coded `FUTEX_WAKE_OP` makes. Its operands are signed, of 12 bits.
fn apply(code: u32, old: u32) -> Result<u32> {
    let mut operand = ((code << 8) as i32 >> 20) as u32;
    if code >> 28 & FUTEX_OP_OPARG_SHIFT != 0 {
        operand = 1u32.wrapping_shl(operand);
    }
    match code >> 28 & !FUTEX_OP_OPARG_SHIFT {
        FUTEX_OP_SET => Ok(operand),
        FUTEX_OP_ADD => Ok(old.wrapping_add(operand)),
        FUTEX_OP_OR => Ok(old | operand),
        FUTEX_OP_ANDN => Ok(old & !operand),
        FUTEX_OP_XOR => Ok(old ^ operand),
        _ => Err(ENOSYS),
    }
}

/// The test that a coded `FUTEX_WAKE_OP` makes.
fn compare(code: u32, old: u32) -> Result<bool> {
    let order = (old as i32).cmp(&((code << 20) as i32 >> 20));
    match code >> 24 & 0xf {
        FUTEX_OP_CMP_EQ => Ok(order.is_eq()),
        FUTEX_OP_CMP_NE => Ok(order.is_ne()),
        FUTEX_OP_CMP_LT => Ok(order.is_lt()),
        FUTEX_OP_CMP_LE => Ok(order.is_le()),
        FUTEX_OP_CMP_GT => Ok(order.is_gt()),
        FUTEX_OP_CMP_GE => Ok(order.is_ge()),
        _ => Err(ENOSYS),
    }
}

/// The head of a program's ring of the locks that a thread holds. Each entry starts with the address of the next.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct RobustList {
    first: usize,
    /// From an entry to its futex.
    offset: isize,
    /// An entry that is on its way in or out, or zero.
    pending: usize,
}

same_layout!(RobustList, robust_list_head, offset: futex_offset, pending: list_op_pending);

fn set_robust_list(task: &mut Task, head: UserPtr<RobustList>, size: usize) -> Result<()> {
    if size != size_of::<RobustList>() {
        return Err(EINVAL);
    }
    task.departure.robust_list = head;
    Ok(())
}

/// Only a thread itself knows its list.
fn get_robust_list(task: &mut Task, tid: u32, head: UserPtr<usize>, size: UserPtr<usize>) -> Result<()> {
    if tid != 0 && tid != task.tid.0 {
        return task.owner_of(tid).and(Err(EPERM));
    }
    size.write(task, &size_of::<RobustList>())?;
    head.write(task, &task.departure.robust_list.address())
}

/// Marks each lock that the thread still holds as having lost its owner, and wakes a waiter.
pub fn abandon_locks(task: &Task, head: UserPtr<RobustList>) -> Result<()> {
    // The lowest bit of a link says what kind of lock it leads to.
    let entry_of = |link: usize| link & !1;
    let list = head.read(task)?;
    let (mut entry, pending) = (entry_of(list.first), entry_of(list.pending));
    for _ in 0..ROBUST_LIST_LIMIT {
        if entry == head.address() {
            break;
        }
        // Once the lock is given up, its entry is another thread's.
        let next = UserPtr::new(entry).read(task);
        if entry != pending {
            abandon_lock(task, Word::new(entry.wrapping_add_signed(list.offset)), false)?;
        }
        entry = entry_of(next?);
    }
    if pending == 0 { Ok(()) } else { abandon_lock(task, Word::new(pending.wrapping_add_signed(list.offset)), true) }
}

fn abandon_lock(task: &Task, word: Word, pending: bool) -> Result<()> {
    if !word.address().is_multiple_of(size_of::<u32>()) {
        return Err(EINVAL);
    }
    let is_own = |value: u32| value & FUTEX_TID_MASK == task.tid.0;
    let old = update(task, word, |old| Ok(is_own(old).then_some(old & FUTEX_WAITERS | FUTEX_OWNER_DIED)))?;
    // A thread that died between unlocking and waking still owes the wake-up.
    if is_own(old) && old & FUTEX_WAITERS != 0 || pending && old & FUTEX_TID_MASK == 0 {
        wake_one(task, word);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coded_operation_has_signed_operands_and_may_shift() {
        let code = |change: u32, test: u32, operand: u32, bound: u32| change << 28 | test << 24 | operand << 12 | bound;
        assert_eq!(apply(code(FUTEX_OP_ADD, 0, 0xfff, 0), 5), Ok(4));
        assert_eq!(apply(code(FUTEX_OP_OR | FUTEX_OP_OPARG_SHIFT, 0, 4, 0), 1), Ok(17));
        assert_eq!(apply(code(7, 0, 0, 0), 1), Err(ENOSYS));
        assert_eq!(compare(code(0, FUTEX_OP_CMP_GT, 0, 0xfff), 0), Ok(true));
        assert_eq!(compare(code(0, FUTEX_OP_CMP_GT, 0, 1), u32::MAX), Ok(false));
    }
}
