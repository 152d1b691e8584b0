//! Which pages are in memory: bringing them in, locking them there, and asking.

use super::{PAGE, requester};
use crate::Task;
use crate::dispatch::Handler;
use crate::files::check_range;
use crate::user::UserPtr;
use core::ops::Range;
use linux_raw_sys::general::*;
use tessera_api::Placed;
use tessera_api::errno::{EAGAIN, EINTR, EINVAL, ENOMEM};
use tessera_sdk::paging::USER_END;
use tessera_sdk::{Error, PAGE_SIZE, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_mlock => |task: &mut Task, address: u64, length: u64| lock(task, address, length, 0),
    __NR_mlock2 => lock,
    __NR_munlock => |task: &mut Task, address: u64, length: u64| {
        let (start, length) = whole_pages(address, length);
        task.shim.memory.unlock(task.space, start, length)
    },
    __NR_mlockall => lock_all,
    __NR_munlockall => |task: &mut Task| task.shim.memory.lock_all(requester(task), 0),
    __NR_mincore => report_presence,
};

/// How much is brought in between looks at whether the thread has been killed.
const STEP: u64 = 256 * PAGE;

/// The start and length of the pages that hold some bytes. The length wraps as Linux's does.
fn whole_pages(address: u64, length: u64) -> (u64, u64) {
    (address / PAGE * PAGE, length.wrapping_add(address % PAGE + PAGE - 1) / PAGE * PAGE)
}

/// Touches each page, and gives `EINTR` once the thread is doomed.
fn touch(task: &Task, range: Range<u64>, write: bool) -> Result<()> {
    range.clone().step_by(STEP as usize).try_for_each(|start| {
        if task.thread.is_interrupted() && task.process.state.lock().dooms(task.slot) {
            return Err(EINTR);
        }
        task.with_frames(|| task.tables.populate(start as usize, (range.end - start).min(STEP) as usize, write))
    })
}

/// Brings in what is mapped of a range, with its own copy of each private page that may be written. `on_failure`
/// decides whether a mapping that cannot be filled ends the work.
fn bring_in(task: &Task, mut range: Range<u64>, on_failure: impl Fn(Error) -> Result<()>) -> Result<()> {
    while !range.is_empty()
        && let Ok(extent) = task.shim.memory.extent(task.space, range.start)
    {
        let write = u32::from(extent.protection) & PROT_WRITE != 0 && extent.shared == 0;
        if extent.locks_on_fault == 0 {
            touch(task, extent.start.max(range.start)..extent.end.min(range.end), write).or_else(&on_failure)?;
        }
        range.start = extent.end;
    }
    Ok(())
}

/// Brings in as much as can be had. As on Linux, a shortfall is not reported.
#[inline(never)]
fn try_to_bring_in(task: &Task, range: Range<u64>) {
    let _ = bring_in(task, range, |error| if matches!(error, EINTR | Error::NO_MEMORY) { Err(error) } else { Ok(()) });
}

/// Brings in what a call has newly locked, and returns the call's value.
#[inline]
pub fn finish_mapping(task: &Task, Placed { address, locked: [start, end] }: Placed) -> u64 {
    if start < end {
        try_to_bring_in(task, start..end);
    }
    address
}

/// `MADV_POPULATE_READ` and `MADV_POPULATE_WRITE`.
pub fn populate(task: &Task, address: u64, length: u64, write: bool) -> Result<()> {
    let end = length.checked_next_multiple_of(PAGE).and_then(|length| address.checked_add(length));
    let end = end.filter(|_| address.is_multiple_of(PAGE)).ok_or(EINVAL)?;
    touch(task, address..end, write).map_err(|error| match error {
        Error::UNMAPPED => ENOMEM,
        Error::PROTECTED => EINVAL,
        _ => error,
    })
}

fn lock(task: &mut Task, address: u64, length: u64, flags: u32) -> Result<()> {
    if flags & !MLOCK_ONFAULT != 0 {
        return Err(EINVAL);
    }
    let (start, length) = whole_pages(address, length);
    task.shim.memory.lock(requester(task), start, length, flags == MLOCK_ONFAULT)?;
    bring_in(task, start..start + length, |error| Err(if error == Error::NO_MEMORY { EAGAIN } else { ENOMEM }))
}

fn lock_all(task: &mut Task, flags: u32) -> Result<()> {
    if flags & !(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0 || flags & (MCL_CURRENT | MCL_FUTURE) == 0 {
        return Err(EINVAL);
    }
    task.shim.memory.lock_all(requester(task), flags)?;
    if flags & MCL_CURRENT != 0 {
        try_to_bring_in(task, 0..u64::MAX);
    }
    Ok(())
}

fn report_presence(task: &mut Task, address: usize, length: usize, into: UserPtr<u8>) -> Result<()> {
    if !address.is_multiple_of(PAGE_SIZE) {
        return Err(EINVAL);
    }
    address.checked_add(length).filter(|&end| end <= USER_END).ok_or(ENOMEM)?;
    let (pages, mut marks) = (length.div_ceil(PAGE_SIZE), [0; 256]);
    check_range(into.address(), pages)?;
    for first in (0..pages).step_by(marks.len()) {
        let (wanted, mut done) = (marks.len().min(pages - first), 0);
        while done < wanted
            && let Ok(present) = task.tables.has_page(address + (first + done) * PAGE_SIZE)
        {
            (marks[done], done) = (present.into(), done + 1);
        }
        into.add(first).write_slice(task, &marks[..done])?;
        if done < wanted {
            return Err(ENOMEM);
        }
    }
    Ok(())
}
