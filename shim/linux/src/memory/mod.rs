//! The calls about memory. `mm` decides; the shim finds descriptors, tells it the limits, and brings pages in.

mod policy;
mod program;
mod residence;
mod shortage;

pub use policy::Policy;
pub use program::ProgramMemory;
pub use residence::finish_mapping;
pub use shortage::{Demand, Victim};

use crate::Task;
use crate::dispatch::Handler;
use crate::files::{Files, Part, Vector, check_flags};
use crate::process::space_of_pidfd;
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use tessera_api::errno::EINVAL;
use tessera_api::{Handle, MapRequest, MemoryLimits, Requester};
use tessera_sdk::{PAGE_SIZE, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = join_calls![MAPPING_CALLS, policy::CALLS, residence::CALLS];

const MAPPING_CALLS: &[(u32, Handler)] = calls! {
    __NR_brk => |task: &mut Task, address: u64| {
        Ok(finish_mapping(task, task.shim.memory.set_break(requester(task), address)?))
    },
    // Lacks: huge pages; `MAP_HUGETLB` fails as on a Linux that has none set aside.
    __NR_mmap => map,
    __NR_munmap => |task: &mut Task, address: u64, length: u64| task.shim.memory.unmap(task.space, address, length),
    __NR_mprotect => |task: &mut Task, address: u64, length: u64, protection: u32| {
        task.shim.memory.protect(requester(task), address, length, protection)
    },
    __NR_mremap => |task: &mut Task, address: u64, length: u64, new_length: u64, flags: u32, to: u64| {
        Ok(finish_mapping(task, task.shim.memory.remap(requester(task), address, length, new_length, flags, to)?))
    },
    __NR_remap_file_pages => remap_pages,
    __NR_madvise => advise,
    __NR_process_madvise => advise_process,
    __NR_msync => |task: &mut Task, address: u64, length: u64, flags: u32| {
        task.shim.memory.sync(task.space, address, length, flags)
    },
    __NR_mseal => |task: &mut Task, address: u64, length: u64, flags: u64| {
        if flags == 0 { task.shim.memory.seal(task.space, address, length) } else { Err(EINVAL) }
    },
};

const PAGE: u64 = PAGE_SIZE as u64;

/// The task, as `mm` must know it to give it more.
#[inline]
pub fn requester(task: &Task) -> Requester {
    let limits = MemoryLimits {
        address_space: task.limit(RLIMIT_AS),
        data: task.limit(RLIMIT_DATA),
        locked: if task.credentials.can(CAP_IPC_LOCK) { u64::MAX } else { task.limit(RLIMIT_MEMLOCK) },
        may_map_low: task.credentials.can(CAP_SYS_RAWIO).into(),
    };
    Requester { space: task.space, limits }
}

fn map(task: &mut Task, address: u64, length: u64, protection: u32, flags: u32, file: i32, offset: u64) -> Result<u64> {
    if !offset.is_multiple_of(PAGE) {
        return Err(EINVAL);
    }
    let open = (flags & MAP_ANONYMOUS == 0).then(|| Files::get(task, file)).transpose()?;
    let handle = open.as_ref().map_or(Handle::NONE, |open| open.handle());
    let request = MapRequest { address, length, offset, protection, flags };
    let mut placed = task.shim.memory.map(requester(task), request, handle)?;
    if flags & (MAP_POPULATE | MAP_NONBLOCK) == MAP_POPULATE {
        placed.locked = [placed.address, placed.address + length];
    }
    Ok(finish_mapping(task, placed))
}

fn remap_pages(task: &mut Task, address: u64, length: u64, protection: u64, page: u64, flags: u32) -> Result<()> {
    if protection != 0 {
        return Err(EINVAL);
    }
    let (start, length) = (address / PAGE * PAGE, length / PAGE * PAGE);
    let mut placed = task.shim.memory.remap_pages(task.space, start, length, page)?;
    if flags & MAP_NONBLOCK == 0 {
        placed.locked = [start, start + length];
    }
    finish_mapping(task, placed);
    Ok(())
}

fn advise(task: &mut Task, address: u64, length: u64, advice: u32) -> Result<()> {
    match advice {
        MADV_POPULATE_READ | MADV_POPULATE_WRITE => {
            residence::populate(task, address, length, advice == MADV_POPULATE_WRITE)
        }
        _ => task.shim.memory.advise(task.space, address, length, advice),
    }
}

/// Returns the bytes of the parts that took the advice. An error is reported only for the first.
fn advise_process(
    task: &mut Task,
    pidfd: i32,
    parts: UserPtr<Part>,
    count: usize,
    advice: u32,
    flags: u32,
) -> Result<usize> {
    check_flags(flags, 0)?;
    let (mut vector, mut done) = (Vector::new(), 0);
    let (parts, space) = (vector.read(task, parts, count)?, space_of_pidfd(task, pidfd)?);
    if !matches!(advice, MADV_COLD | MADV_PAGEOUT | MADV_WILLNEED) {
        return Err(EINVAL);
    }
    if space.id() != task.space {
        task.require(CAP_SYS_NICE)?;
    }
    for Part { address, length } in parts.iter() {
        match task.shim.memory.advise(space.id(), address as u64, length as u64, advice) {
            Ok(()) => done += length,
            Err(error) if done == 0 => return Err(error),
            Err(_) => break,
        }
    }
    Ok(done)
}
