//! Threads of a service's own.

use crate::fallible::try_box;
use crate::{Result, backend};
use alloc::boxed::Box;
use tessera_abi::call::Call;

pub(crate) type Work = Box<dyn FnOnce() + Send>;

/// Runs `work` on a new thread, which ends when it returns.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let work = Box::into_raw(try_box::<Work>(try_box(work)?)?);
    // SAFETY: the new thread takes the box over. If there is none, the box is still ours to free.
    unsafe { backend::call_with_memory(Call::ThreadSpawn, [work as u64]).inspect_err(|_| drop(Box::from_raw(work))) }
        .map(drop)
}

/// Shows that long work is making progress, and gives the thread its whole `cpu-budget` again. Any wait does the same.
///
/// `INTERRUPTED` if the caller has a signal to handle, or has died: then stop the work.
pub fn check_in() -> Result<()> {
    crate::time::sleep_until(0)
}
