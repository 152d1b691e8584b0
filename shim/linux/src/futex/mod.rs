//! Futexes, on the core's waiting primitive.

mod coded;
mod inheritance;
mod robust;
mod split;

pub use inheritance::Locks;
pub use robust::{Holder, depart};

use crate::dispatch::Handler;
use crate::time::{Timespec, deadline_after};
use crate::user::UserPtr;
use crate::{RESTART_UNLESS_HANDLED, Task};
use linux_raw_sys::general::*;
use tessera_api::errno::{EAGAIN, EINVAL, ENOSYS};
use tessera_core::memory::AddressSpace;
use tessera_core::wait::{self, Key};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = join_calls![OWN_CALLS, robust::CALLS, split::CALLS];
const OWN_CALLS: &[(u32, Handler)] = calls! { __NR_futex => futex };

type Word = UserPtr<u32>;

/// A word of a program, and the name under which threads wait on it.
#[derive(Clone, Copy)]
struct Futex {
    word: Word,
    key: Key,
}

impl Futex {
    /// Of the `flags`, only `FUTEX_PRIVATE_FLAG` matters.
    #[inline]
    fn new(task: &Task, word: Word, flags: u32) -> Result<Self> {
        if !word.address().is_multiple_of(size_of::<u32>()) {
            return Err(EINVAL);
        }
        Ok(Self { word, key: task.tables.key(word.address(), flags & FUTEX_PRIVATE_FLAG == 0)? })
    }

    #[inline]
    fn wait(self, task: &Task, expected: u32, mask: u32, timeout: Timeout) -> Result<()> {
        let unchanged = || Ok(self.word.read(task)? == expected);
        timeout.bound(task, |deadline| wait::wait(self.key, mask, unchanged, deadline, true))
    }

    /// Wakes at least one waiter if there is one, whatever the count: so does Linux.
    #[inline]
    fn wake(self, task: &Task, mask: u32, count: u32) -> Result<usize> {
        match wait::wake(self.key, mask, (count as i32).max(1) as usize) {
            0 => task.shim.futexes.refuse_lock(self.key).map(|()| 0),
            woken => Ok(woken),
        }
    }

    /// Wakes some waiters and moves some more to another futex, if the word holds what is expected.
    fn requeue(self, task: &Task, to: Self, counts: [u32; 2], expected: Option<u32>) -> Result<usize> {
        if counts.iter().any(|&count| (count as i32) < 0) {
            return Err(EINVAL);
        }
        let holds = || expected.map_or(Ok(true), |expected| self.word.read(task).map(|value| value == expected));
        if !holds()? {
            return Err(EAGAIN);
        }
        task.shim.futexes.refuse_lock(self.key)?;
        let count = wait::requeue(self.key, to.key, counts[0] as usize, counts[1] as usize);
        // The comparison and the move are not one step, so a thread that waited for a newer value may have been moved.
        // A futex may wake for no reason, which puts that right.
        if holds() != Ok(true) {
            wait::wake(to.key, wait::ANY, usize::MAX);
        }
        Ok(count)
    }
}

/// When a wait gives up.
#[derive(Clone, Copy, PartialEq)]
enum Timeout {
    Never,
    Deadline(u64),
    Date(u64),
}

impl Timeout {
    /// The absolute time at an address that may be null.
    fn read(task: &Task, from: UserPtr<Timespec>, on_date: bool) -> Result<Self> {
        let time = from.read_optional(task)?.map(Timespec::to_nanoseconds).transpose()?;
        Ok(time.map_or(Self::Never, if on_date { Self::Date } else { Self::Deadline }))
    }

    /// Runs an interruptible wait, with the deadline that this stands for.
    #[inline]
    fn bound<T>(self, task: &Task, wait: impl FnOnce(u64) -> Result<T>) -> Result<T> {
        match self {
            Self::Never => wait(FOREVER),
            Self::Deadline(deadline) => wait(deadline),
            Self::Date(date) => task.until_date(date, wait),
        }
    }
}

/// Wakes a waiter on a word that a thread has changed in ending.
pub fn wake_one(task: &Task, word: Word) {
    if let Ok(futex) = Futex::new(task, word, 0) {
        wait::wake(futex.key, wait::ANY, 1);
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
) -> Result<usize> {
    let (command, on_date) =
        (operation & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME), operation & FUTEX_CLOCK_REALTIME != 0);
    let timeout = match command {
        FUTEX_WAIT | FUTEX_WAIT_BITSET | FUTEX_LOCK_PI | FUTEX_LOCK_PI2 | FUTEX_WAIT_REQUEUE_PI => {
            Timeout::read(task, UserPtr::new(fourth), on_date || command == FUTEX_LOCK_PI)?
        }
        _ => Timeout::Never,
    };
    if on_date && !matches!(command, FUTEX_WAIT_BITSET | FUTEX_LOCK_PI2 | FUTEX_WAIT_REQUEUE_PI) {
        return Err(ENOSYS);
    }
    if let (FUTEX_WAIT, Timeout::Deadline(length)) = (command, timeout) {
        return wait_for_length(task, deadline_after(length)).map(|_| 0);
    }
    let (locks, counts) = (&task.shim.futexes, [value, fourth as u32]);
    let (first, second) = (|| Futex::new(task, word, operation), || Futex::new(task, other, operation));
    match command {
        FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET if third == 0 => Err(EINVAL),
        FUTEX_WAIT | FUTEX_WAIT_BITSET => {
            match first()?.wait(task, value, if command == FUTEX_WAIT { wait::ANY } else { third }, timeout) {
                Err(Error::INTERRUPTED) if timeout != Timeout::Never => Err(RESTART_UNLESS_HANDLED),
                outcome => outcome.map(|()| 0),
            }
        }
        FUTEX_WAKE => first()?.wake(task, wait::ANY, value),
        FUTEX_WAKE_BITSET => first()?.wake(task, third, value),
        FUTEX_REQUEUE => first()?.requeue(task, second()?, counts, None),
        FUTEX_CMP_REQUEUE => first()?.requeue(task, second()?, counts, Some(third)),
        FUTEX_WAKE_OP => {
            let (first, second) = (first()?, second()?);
            let old = task.memory().access(|tables| update(tables, other, |old| coded::apply(third, old).map(Some)))?;
            let also = coded::compare(third, old)?;
            Ok(first.wake(task, wait::ANY, value)? + if also { second.wake(task, wait::ANY, counts[1])? } else { 0 })
        }
        FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => locks.lock(task, first()?, Some(timeout)).map(|()| 0),
        FUTEX_TRYLOCK_PI => locks.lock(task, first()?, None).map(|()| 0),
        FUTEX_UNLOCK_PI => locks.unlock(task, word, operation).map(|()| 0),
        FUTEX_WAIT_REQUEUE_PI => locks.await_requeue(task, first()?, value, second()?, timeout).map(|()| 0),
        FUTEX_CMP_REQUEUE_PI => locks.requeue(task, first()?, third, second()?, counts),
        _ => Err(ENOSYS),
    }
}

/// `FUTEX_WAIT` with a timeout. It takes the other arguments from the registers, since it also resumes that call.
fn wait_for_length(task: &mut Task, deadline: u64) -> Result<u64> {
    let futex = Futex::new(task, task.argument(0), task.argument(1))?;
    match futex.wait(task, task.argument(2), wait::ANY, Timeout::Deadline(deadline)) {
        Err(Error::INTERRUPTED) => Err(task.resume_later(deadline, wait_for_length)),
        outcome => outcome.map(|()| 0),
    }
}

/// Replaces a word atomically, unless `change` gives `None`, and returns what it held.
fn update(memory: &AddressSpace, word: Word, change: impl Fn(u32) -> Result<Option<u32>>) -> Result<u32> {
    let mut bytes = [0; 4];
    memory.read(word.address(), &mut bytes)?;
    let mut old = u32::from_ne_bytes(bytes);
    while let Some(new) = change(old)? {
        match memory.compare_exchange(word.address(), old, new)? {
            found if found == old => break,
            found => old = found,
        }
    }
    Ok(old)
}
