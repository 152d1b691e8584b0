//! `unshare`: taking a copy of what `clone` left shared.

use crate::Task;
use crate::dispatch::Handler;
use linux_raw_sys::general::{CLONE_FILES, CLONE_FS, CLONE_SIGHAND, CLONE_SYSVSEM, CLONE_THREAD, CLONE_VM};
use tessera_api::errno::EINVAL;
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: namespaces.
    __NR_unshare => unshare,
};

/// What cannot be copied. A call may name it only if it is not shared anyway.
const FIXED: u32 = CLONE_THREAD | CLONE_SIGHAND | CLONE_VM;

fn unshare(task: &mut Task, flags: u64) -> Result<()> {
    let has = |wanted: u32| flags & u64::from(wanted) != 0;
    let state = task.process.state.lock();
    if flags & !u64::from(FIXED | CLONE_FILES | CLONE_FS | CLONE_SYSVSEM) != 0
        || has(FIXED) && state.member_count > 1
        || has(CLONE_SIGHAND | CLONE_VM) && state.actions.is_shared()
        || has(CLONE_VM) && state.space.as_ref().is_some_and(|space| !space.is_unique())
    {
        return Err(EINVAL);
    }
    drop(state);
    let _old_context = task.files.unshare(flags)?;
    let view = task.files.view();
    task.process.state.lock().member(task.slot).files = view;
    if has(CLONE_SYSVSEM) {
        task.semaphore_undo.release();
    }
    Ok(())
}
