//! The newer futex calls, each of which does one thing.

use super::{Futex, Timeout, Word};
use crate::Task;
use crate::dispatch::Handler;
use crate::time::Timespec;
use crate::user::UserPtr;
use alloc::vec::Vec;
use linux_raw_sys::general::*;
use tessera_api::errno::EINVAL;
use tessera_core::wait;
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;
use zerocopy::{FromBytes, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_futex_wait => wait_on_one,
    __NR_futex_waitv => wait_on_many,
    __NR_futex_wake => wake,
    __NR_futex_requeue => requeue,
};

/// A `struct futex_waitv`.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Item {
    expected: u64,
    address: usize,
    flags: u32,
    reserved: u32,
}

same_layout!(Item, futex_waitv, address: uaddr, flags: flags);

impl Item {
    fn check(&self, task: &Task) -> Result<(Futex, u32)> {
        let expected = u32::try_from(self.expected).ok().filter(|_| self.reserved == 0).ok_or(EINVAL)?;
        Ok((futex(task, Word::new(self.address), self.flags)?, expected))
    }
}

/// As on Linux, words of other sizes have flags but are refused.
fn futex(task: &Task, word: Word, flags: u32) -> Result<Futex> {
    if flags & !FUTEX2_PRIVATE == FUTEX2_SIZE_U32 { Futex::new(task, word, flags) } else { Err(EINVAL) }
}

fn check_mask(mask: u64) -> Result<u32> {
    u32::try_from(mask).ok().filter(|&mask| mask != 0).ok_or(EINVAL)
}

fn read_timeout(task: &Task, from: UserPtr<Timespec>, clock: u32) -> Result<Timeout> {
    if !from.is_null() && !matches!(clock, CLOCK_REALTIME | CLOCK_MONOTONIC) {
        return Err(EINVAL);
    }
    Timeout::read(task, from, clock == CLOCK_REALTIME)
}

fn wait_on_one(
    task: &mut Task,
    address: usize,
    expected: u64,
    mask: u64,
    flags: u32,
    timeout: UserPtr<Timespec>,
    clock: u32,
) -> Result<()> {
    let (mask, timeout) = (check_mask(mask)?, read_timeout(task, timeout, clock)?);
    let (futex, expected) = Item { expected, address, flags, reserved: 0 }.check(task)?;
    futex.wait(task, expected, mask, timeout)
}

fn wait_on_many(
    task: &mut Task,
    items: UserPtr<Item>,
    count: u32,
    flags: u32,
    timeout: UserPtr<Timespec>,
    clock: u32,
) -> Result<usize> {
    if flags != 0 || items.is_null() || !(1..=FUTEX_WAITV_MAX).contains(&count) {
        return Err(EINVAL);
    }
    let timeout = read_timeout(task, timeout, clock)?;
    let (mut keys, mut words) = (Vec::new(), Vec::new());
    for index in 0..count as usize {
        let (Futex { word, key }, expected) = items.add(index).read(task)?.check(task)?;
        keys.try_push(key)?;
        words.try_push((word, expected))?;
    }
    let unchanged = || words.iter().try_fold(true, |same, &(word, expected)| Ok(same && word.read(task)? == expected));
    timeout.bound(task, |deadline| wait::wait_which(&keys, unchanged, deadline))
}

fn wake(task: &mut Task, word: Word, mask: u64, count: u32, flags: u32) -> Result<usize> {
    let (mask, futex) = (check_mask(mask)?, futex(task, word, flags)?);
    if count == 0 { Ok(0) } else { futex.wake(task, mask, count) }
}

fn requeue(task: &mut Task, items: UserPtr<[Item; 2]>, flags: u32, woken: u32, moved: u32) -> Result<usize> {
    if flags != 0 || items.is_null() {
        return Err(EINVAL);
    }
    let [from, to] = items.read(task)?;
    let ((from, expected), (to, _)) = (from.check(task)?, to.check(task)?);
    from.requeue(task, to, [woken, moved], Some(expected))
}
