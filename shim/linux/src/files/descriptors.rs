//! The calls that make and end descriptors: `open`, `pipe`, `dup` and `close`.

use super::Files;
use super::description::Description;
use super::path::{PathBuffer, UserPath, check_flags};
use super::table::{Open, index};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{
    __O_SYNC, __O_TMPFILE, FASYNC, O_ACCMODE, O_APPEND, O_CLOEXEC, O_CREAT, O_DIRECT, O_DIRECTORY, O_DSYNC, O_EXCL,
    O_LARGEFILE, O_NOATIME, O_NOCTTY, O_NOFOLLOW, O_NONBLOCK, O_PATH, O_RDONLY, O_SYNC, O_TRUNC, O_WRONLY,
    RLIMIT_NOFILE,
};
use tessera_api::errno::{EBADF, EINVAL, EMFILE};
use tessera_sdk::Result;
use tessera_sdk::fallible::Arc;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_openat => open_at,
    __NR_pipe2 => pipe,
    __NR_dup => |task: &mut Task, descriptor: i32| duplicate(task, descriptor, 0, false),
    __NR_dup3 => duplicate_onto,
    __NR_close => |task: &mut Task, descriptor: i32| task.files.descriptors.close(index(descriptor)),
    __NR_close_range => close_range,
};

/// Linux's `fs.nr_open`, which bounds every table whatever the resource limit says.
const MAX_DESCRIPTORS: u64 = 1 << 20;
const CLOSE_RANGE_UNSHARE: u32 = 1 << 1;
const CLOSE_RANGE_CLOEXEC: u32 = 1 << 2;

/// New descriptors are below this.
#[inline]
pub fn limit(task: &Task) -> usize {
    task.limit(RLIMIT_NOFILE).min(MAX_DESCRIPTORS) as usize
}

impl Files {
    /// A descriptor's description. `EBADF` if there is none, or it was opened with `O_PATH`.
    #[inline(always)]
    pub fn get(task: &Task, descriptor: i32) -> Result<Open<'_>> {
        task.files.descriptors.get(descriptor)
    }

    /// A reference that keeps any descriptor's description open. Dropping it may call services.
    pub fn hold(task: &Task, descriptor: i32) -> Result<Arc<Description>> {
        task.files.descriptors.get_counted(descriptor).ok_or(EBADF)
    }

    /// `EMFILE` if no number is free, for a call that must know before it does something that cannot be undone.
    #[inline]
    pub fn check_room(task: &Task) -> Result<()> {
        if task.files.descriptors.inspect(|slots| slots.next_free(0)) < limit(task) { Ok(()) } else { Err(EMFILE) }
    }

    /// Gives a description the lowest free number.
    #[inline]
    pub fn install(task: &mut Task, description: &Arc<Description>, close_on_exec: bool) -> Result<usize> {
        let limit = limit(task);
        task.files.descriptors.install(description, 0, limit, close_on_exec)
    }

    /// Gives both descriptions numbers and stores those, or else installs neither.
    pub fn install_pair(
        task: &mut Task,
        pair: [&Arc<Description>; 2],
        close_on_exec: bool,
        numbers: UserPtr<[i32; 2]>,
    ) -> Result<()> {
        let first = Self::install(task, pair[0], close_on_exec)?;
        let second = Self::install(task, pair[1], close_on_exec);
        let outcome = second.and_then(|second| numbers.write(task, &[first as i32, second as i32]));
        if outcome.is_err() {
            [Ok(first), second].into_iter().flatten().for_each(|number| Self::withdraw(task, number));
        }
        outcome
    }

    /// Closes a number that the program could not be told of.
    pub fn withdraw(task: &mut Task, number: usize) {
        // It fails only if another thread has guessed the number and closed it.
        let _ = task.files.descriptors.close(number);
    }
}

/// The flags that an `open` really has. Linux ignores those that it does not know.
#[inline]
pub fn open_flags(flags: u32) -> Result<u32> {
    const FOR_PATH: u32 = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    const CREATION: u32 = O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | __O_TMPFILE;
    const STATUS: u32 = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | FASYNC | O_DIRECT | O_NOATIME;
    if flags & O_PATH != 0 {
        return Ok(flags & FOR_PATH);
    }
    let flags = flags & (FOR_PATH | CREATION | STATUS) | O_LARGEFILE;
    if flags & (O_CREAT | O_DIRECTORY) == O_CREAT | O_DIRECTORY
        || (flags & __O_TMPFILE != 0 && (flags & O_DIRECTORY == 0 || flags & O_ACCMODE == O_RDONLY))
    {
        return Err(EINVAL);
    }
    Ok(if flags & __O_SYNC == 0 { flags } else { flags | O_DSYNC })
}

/// `openat`.
pub fn open_at(task: &mut Task, directory: i32, path: UserPath, flags: u32, mode: u32) -> Result<usize> {
    let flags = open_flags(flags)?;
    let mut buffer = PathBuffer::new();
    let path = buffer.read(task, path, 0)?;
    // A full table must be noticed before anything is created or truncated.
    Files::check_room(task)?;
    let description = {
        let (_open, origin) = Files::origin(task, directory);
        Description::open(task.shim, origin, path, flags, mode & 0o7777)?
    };
    Files::install(task, &description, flags & O_CLOEXEC != 0)
}

/// `pipe2`.
pub fn pipe(task: &mut Task, numbers: UserPtr<[i32; 2]>, flags: u32) -> Result<()> {
    check_flags(flags, O_CLOEXEC | O_NONBLOCK | O_DIRECT)?;
    let [reader, writer] = task.shim.files.pipe(task.credential())?;
    // Each end gets an owner before any failure can return.
    let reader = Description::pipe_end(task.shim, reader, flags & !O_DIRECT | O_RDONLY);
    let writer = Description::pipe_end(task.shim, writer, flags | O_WRONLY);
    Files::install_pair(task, [&reader?, &writer?], flags & O_CLOEXEC != 0, numbers)
}

/// Gives a descriptor's description another number, the lowest free one from `from`.
pub fn duplicate(task: &mut Task, descriptor: i32, from: usize, close_on_exec: bool) -> Result<usize> {
    let limit = limit(task);
    let description = Files::hold(task, descriptor)?;
    task.files.descriptors.install(&description, from, limit, close_on_exec)
}

/// `dup3`.
pub fn duplicate_onto(task: &mut Task, from: i32, to: i32, flags: u32) -> Result<i32> {
    check_flags(flags, O_CLOEXEC)?;
    if from == to {
        return Err(EINVAL);
    }
    if index(to) >= limit(task) {
        return Err(EBADF);
    }
    task.files.descriptors.duplicate_onto(index(from), index(to), flags != 0).map(|()| to)
}

fn close_range(task: &mut Task, first: u32, last: u32, flags: u32) -> Result<()> {
    check_flags(flags, CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC)?;
    if first > last {
        return Err(EINVAL);
    }
    if flags & CLOSE_RANGE_UNSHARE != 0 {
        task.files.descriptors.unshare()?;
        task.process.state.lock().member(task.slot).files = task.files.view();
    }
    let (mut from, last) = (first as usize, last as usize);
    let descriptors = &mut task.files.descriptors;
    while let Some(number) = descriptors.inspect(|slots| slots.next_used(from)).filter(|&number| number <= last) {
        if flags & CLOSE_RANGE_CLOEXEC == 0 {
            // It fails only if another thread has closed it first.
            let _ = descriptors.close(number);
        } else {
            descriptors.change(|slots| slots.set_close_on_exec(number, true));
        }
        from = number + 1;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use linux_raw_sys::general::{O_RDWR, O_TMPFILE};

    #[test]
    fn open_drops_the_flags_that_do_not_apply() {
        assert_eq!(open_flags(O_PATH | O_RDWR | O_CREAT | O_DIRECTORY), Ok(O_PATH | O_DIRECTORY));
        assert_eq!(open_flags(O_RDWR | __O_SYNC | 1 << 30), Ok(O_RDWR | O_SYNC | O_LARGEFILE));
    }

    #[test]
    fn open_refuses_flags_that_contradict_each_other() {
        for flags in [O_CREAT | O_DIRECTORY, O_TMPFILE, __O_TMPFILE | O_RDWR, O_TMPFILE | O_RDWR | O_CREAT] {
            assert_eq!(open_flags(flags), Err(EINVAL));
        }
        assert_eq!(open_flags(O_TMPFILE | O_RDWR), Ok(O_TMPFILE | O_RDWR | O_LARGEFILE));
    }
}
