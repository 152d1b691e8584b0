//! The rarer ways to open a file: `openat2` and `memfd_create`.

use crate::Task;
use crate::dispatch::Handler;
use crate::files::descriptors::open_flags;
use crate::files::{Buffer, Description, Files, PathBuffer, UserPath, with_path};
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use tessera_api::errno::{E2BIG, EINVAL, ENAMETOOLONG};
use tessera_api::{Handle, Opened, Origin};
use tessera_sdk::{PAGE_SIZE, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_openat2 => open_resolving,
    // Lacks: `MFD_HUGETLB`.
    __NR_memfd_create => open_memory,
};

/// Gives a descriptor, by `O_*` flags, to what `open` gets from `fs`.
pub fn install(task: &mut Task, flags: u32, open: impl FnOnce(&Task, Origin) -> Result<Opened>) -> Result<usize> {
    Files::check_room(task)?;
    let origin = Files::origin_at(task, Handle::NONE);
    let description = Description::from_opened(task.shim, origin, open(task, origin)?, flags)?;
    Files::install(task, &description, flags & O_CLOEXEC != 0)
}

/// Copies an `open_how` in: its flags, mode and rules. What a later Linux has added to it must be zero.
fn read_how(task: &Task, how: UserPtr<[u64; 3]>, size: usize) -> Result<[u64; 3]> {
    let (mut buffer, later) = (Buffer::<u8, 0>::new(), size.checked_sub(size_of::<open_how>()).ok_or(EINVAL)?);
    if size > PAGE_SIZE {
        return Err(E2BIG);
    }
    let rest = buffer.room(later)?;
    UserPtr::new(how.add(1).address()).read_slice(task, rest)?;
    if rest.iter().all(|&byte| byte == 0) { how.read(task) } else { Err(E2BIG) }
}

fn open_resolving(task: &mut Task, at: i32, path: UserPath, how: UserPtr<[u64; 3]>, size: usize) -> Result<usize> {
    let [Ok(asked), Ok(mode), Ok(resolve)] = read_how(task, how, size)?.map(u32::try_from) else { return Err(EINVAL) };
    let (flags, modes) = (open_flags(asked)?, if asked & (O_CREAT | __O_TMPFILE) == 0 { 0 } else { 0o7777 });
    // Unlike `openat`, it ignores nothing.
    if asked & !flags != 0 || mode & !modes != 0 {
        return Err(EINVAL);
    }
    install(task, flags, |task, _| {
        with_path(task, at, path, 0, |origin, path| task.shim.files.open_resolving(origin, path, flags, mode, resolve))
    })
}

fn open_memory(task: &mut Task, name: UserPath, flags: u32) -> Result<usize> {
    let mut buffer = PathBuffer::new();
    let name =
        buffer.read(task, name, AT_EMPTY_PATH).map_err(|error| if error == ENAMETOOLONG { EINVAL } else { error })?;
    let closing = if flags & MFD_CLOEXEC == 0 { 0 } else { O_CLOEXEC };
    install(task, O_RDWR | O_LARGEFILE | closing, |task, origin| {
        task.shim.files.open_memory(origin.credential, name, flags & !MFD_CLOEXEC)
    })
}
