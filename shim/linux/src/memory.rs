//! The calls about memory. `mm` decides; the shim finds descriptors and brings pages in.

use crate::Task;
use crate::dispatch::Handler;
use crate::files::Files;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::errno::{EAGAIN, EINVAL, ENOMEM, EPERM};
use tessera_api::{Handle, MapRequest};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Error, PAGE_SIZE, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_brk => set_break,
    __NR_mmap => map,
    __NR_munmap => |task: &mut Task, address: u64, length: u64| task.shim.memory.unmap(task.space, address, length),
    __NR_mprotect => |task: &mut Task, address: u64, length: u64, protection: u32| {
        task.shim.memory.protect(task.space, address, length, protection)
    },
    __NR_mremap => remap,
    __NR_madvise => advise,
    __NR_msync => |task: &mut Task, address: u64, length: u64, flags: u32| {
        task.shim.memory.sync(task.space, address, length, flags)
    },
    __NR_mlock => |task: &mut Task, address: u64, length: u64| lock(task, address, length, 0),
    __NR_mlock2 => lock,
    __NR_munlock => |task: &mut Task, address: u64, length: u64| mapped_pages(task, address, length).map(drop),
    __NR_mlockall => lock_all,
    __NR_munlockall => |task: &mut Task| {
        task.process.populates.store(false, Relaxed);
        Ok(())
    },
};

const PAGE: u64 = PAGE_SIZE as u64;

fn populate(task: &Task, range: &Range<u64>, write: bool) -> Result<()> {
    task.memory().populate(range.start as usize, (range.end - range.start) as usize, write)
}

/// Brings pages in, with their own copies wherever they may be written.
fn bring_in(task: &Task, range: &Range<u64>) -> Result<()> {
    match populate(task, range, true) {
        Err(Error::PROTECTED) => range.clone().step_by(PAGE_SIZE).try_for_each(|page| {
            populate(task, &(page..page + PAGE), true).or_else(|_| populate(task, &(page..page + PAGE), false))
        }),
        outcome => outcome,
    }
}

/// Honours `MCL_FUTURE` for a range that has just been mapped. As on Linux, it is mapped even if this falls short.
fn after_growth(task: &Task, range: Range<u64>) {
    if task.process.populates.load(Relaxed) && !range.is_empty() {
        let _ = bring_in(task, &(range.start / PAGE * PAGE..range.end));
    }
}

fn set_break(task: &mut Task, address: u64) -> Result<u64> {
    let set = |address| task.shim.memory.set_break(task.space, address);
    if !task.process.populates.load(Relaxed) {
        return set(address);
    }
    let (old, new) = (set(0)?, set(address)?);
    after_growth(task, old..new);
    Ok(new)
}

fn map(task: &mut Task, address: u64, length: u64, protection: u32, flags: u32, file: i32, offset: u64) -> Result<u64> {
    if !offset.is_multiple_of(PAGE) {
        return Err(EINVAL);
    }
    let open = (flags & MAP_ANONYMOUS == 0).then(|| Files::handle_for_mapping(task, file)).transpose()?;
    let handle = open.as_ref().map_or(Handle::NONE, |open| open.handle());
    let start = task.shim.memory.map(task.space, MapRequest { address, length, offset, protection, flags }, handle)?;
    let asked = flags & MAP_LOCKED != 0 || flags & (MAP_POPULATE | MAP_NONBLOCK) == MAP_POPULATE;
    if asked || task.process.populates.load(Relaxed) {
        // Linux too returns the mapping when it cannot be filled.
        let _ = populate(task, &(start..start + length), protection & PROT_WRITE != 0 && flags & MAP_SHARED == 0);
    }
    Ok(start)
}

fn remap(task: &mut Task, address: u64, length: u64, new_length: u64, flags: u32, to: u64) -> Result<u64> {
    let start = task.shim.memory.remap(task.space, address, length, new_length, flags, to)?;
    after_growth(task, start.saturating_add(length)..start.saturating_add(new_length));
    Ok(start)
}

fn advise(task: &mut Task, address: u64, length: u64, advice: u32) -> Result<()> {
    if !matches!(advice, MADV_POPULATE_READ | MADV_POPULATE_WRITE) {
        return task.shim.memory.advise(task.space, address, length, advice);
    }
    if !address.is_multiple_of(PAGE) {
        return Err(EINVAL);
    }
    let outcome = populate(task, &mapped_pages(task, address, length)?, advice == MADV_POPULATE_WRITE);
    outcome.map_err(|error| if error == Error::PROTECTED { EINVAL } else { error })
}

/// The pages that hold a range, or `ENOMEM` unless all are mapped.
fn mapped_pages(task: &Task, address: u64, length: u64) -> Result<Range<u64>> {
    let end = address.checked_add(length).and_then(|end| end.checked_next_multiple_of(PAGE)).ok_or(EINVAL)?;
    let start = address / PAGE * PAGE;
    task.shim.memory.advise(task.space, start, end - start, MADV_NORMAL).map(|()| start..end)
}

fn check_lock_limit(task: &Task, bytes: u64) -> Result<()> {
    match task.limit(RLIMIT_MEMLOCK) {
        _ if task.is_privileged() => Ok(()),
        0 => Err(EPERM),
        limit if bytes > limit => Err(ENOMEM),
        _ => Ok(()),
    }
}

/// Nothing is ever paged out, so to lock a page is to bring it in, and there is nothing to undo.
fn lock(task: &mut Task, address: u64, length: u64, flags: u32) -> Result<()> {
    if flags & !MLOCK_ONFAULT != 0 {
        return Err(EINVAL);
    }
    check_lock_limit(task, length)?;
    let pages = mapped_pages(task, address, length)?;
    if flags == MLOCK_ONFAULT {
        return Ok(());
    }
    bring_in(task, &pages).map_err(|error| if error == Error::NO_MEMORY { EAGAIN } else { ENOMEM })
}

fn lock_all(task: &mut Task, flags: u32) -> Result<()> {
    if flags & !(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0 || flags & (MCL_CURRENT | MCL_FUTURE) == 0 {
        return Err(EINVAL);
    }
    let memory = task.shim.memory;
    check_lock_limit(task, if flags & MCL_CURRENT == 0 { 0 } else { memory.usage(task.space)?.virtual_pages * PAGE })?;
    task.process.populates.store(flags & (MCL_FUTURE | MCL_ONFAULT) == MCL_FUTURE, Relaxed);
    if flags & (MCL_CURRENT | MCL_ONFAULT) == MCL_CURRENT {
        let mut maps = Vec::new();
        while let length = memory.describe(task.space, maps.as_mut_slice().into())?
            && length != maps.len()
        {
            maps.try_resize_with(length, || 0)?;
        }
        for (range, write) in maps.split(|&byte| byte == b'\n').filter_map(parse_mapping) {
            // Linux too passes over what cannot be brought in.
            let _ = populate(task, &range, write);
        }
    }
    Ok(())
}

/// The range in a line of `/proc/N/maps`, and whether it is private and writable.
fn parse_mapping(line: &[u8]) -> Option<(Range<u64>, bool)> {
    let mut fields = line.splitn(3, |byte| matches!(byte, b'-' | b' '));
    let mut address = || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok();
    Some((address()?..address()?, matches!(fields.next()?, [_, b'w', _, b'p', ..])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_the_map_gives_a_range_and_whether_to_copy_it() {
        assert_eq!(parse_mapping(b"00400000-00401000 rw-p 00000000 00:00 0 "), Some((0x400000..0x401000, true)));
        assert_eq!(parse_mapping(b"7f000-80000 rw-s 00000000 00:01 5 /a-b"), Some((0x7f000..0x80000, false)));
        assert_eq!(parse_mapping(b""), None);
    }
}
