//! Creating, replacing, awaiting and ending processes.

use core::convert::Infallible;
use core::ffi::CStr;

use linux_raw_sys::errno::ECHILD;
use linux_raw_sys::general::*;

use crate::call::{Errno, Result, call};
use crate::memory;

/// A process id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pid(pub u32);

/// The caller's process id.
pub fn id() -> Result<Pid> {
    // SAFETY: the call touches no memory.
    unsafe { call(__NR_getpid, []) }.map(|id| Pid(id as u32))
}

/// Copies the process. The parent gets the child's id, and the child gets `None`.
pub fn fork() -> Result<Option<Pid>> {
    // SAFETY: the child has its own copy of memory, so the two share nothing that Rust knows of.
    let child = unsafe { call(__NR_clone, [SIGCHLD as usize]) }?;
    Ok((child != 0).then_some(Pid(child as u32)))
}

/// Makes the caller the leader of a new session and process group.
pub fn start_session() -> Result<()> {
    // SAFETY: the call touches no memory.
    unsafe { call(__NR_setsid, []) }.map(drop)
}

/// Replaces the process with the program at `path`. It returns only if that fails.
pub fn execute<'a>(
    path: &CStr,
    arguments: impl Iterator<Item = &'a CStr> + Clone,
    environment: impl Iterator<Item = &'a CStr> + Clone,
) -> Result<Infallible> {
    let (arguments, environment) = (pointer_list(arguments)?, pointer_list(environment)?);
    // SAFETY: the kernel only reads the strings and the lists, all of which end in a zero.
    unsafe { call(__NR_execve, [path.as_ptr() as usize, arguments.as_ptr() as usize, environment.as_ptr() as usize]) }?;
    unreachable!("execve does not return when it succeeds")
}

fn pointer_list<'a>(strings: impl Iterator<Item = &'a CStr> + Clone) -> Result<&'static [usize]> {
    let count = strings.clone().count();
    let list = memory::leak_words(count + 1)?;
    for (slot, string) in list[..count].iter_mut().zip(strings) {
        *slot = string.as_ptr() as usize;
    }
    Ok(list)
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It exited with this status.
    Exited(u8),
    /// This signal killed it.
    Killed(u8),
}

/// Collects one child that has ended, without waiting for one.
pub fn reap() -> Result<Option<(Pid, Ending)>> {
    let mut status = 0i32;
    // SAFETY: the kernel writes one integer.
    let child = match unsafe { call(__NR_wait4, [-1isize as usize, &raw mut status as usize, WNOHANG as usize]) } {
        Err(Errno(error)) if u32::from(error) == ECHILD => return Ok(None),
        Ok(0) => return Ok(None),
        other => Pid(other? as u32),
    };
    let ending = match status as u8 & 0x7f {
        0 => Ending::Exited((status >> 8) as u8),
        signal => Ending::Killed(signal),
    };
    Ok(Some((child, ending)))
}

/// Ends the process.
pub fn exit(status: u8) -> ! {
    // SAFETY: nothing runs afterwards.
    let _ = unsafe { call(__NR_exit_group, [status.into()]) };
    unreachable!("exit_group does not return")
}
