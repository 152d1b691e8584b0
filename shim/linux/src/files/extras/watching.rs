//! inotify. An instance is a stream of `fs`, which also keeps its watches.

use super::opening::install;
use crate::Task;
use crate::dispatch::Handler;
use crate::files::{Files, UserPath, check_flags, with_path};
use linux_raw_sys::general::{AT_FDCWD, O_CLOEXEC, O_NONBLOCK, O_RDONLY};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    #[cfg(target_arch = "x86_64")]
    __NR_inotify_init => |task: &mut Task| open_watcher(task, 0),
    __NR_inotify_init1 => open_watcher,
    // Lacks: the events of transfers to and from devices.
    __NR_inotify_add_watch => add_watch,
    __NR_inotify_rm_watch => |task: &mut Task, watcher: i32, number: u32| {
        task.shim.files.remove_watch(Files::get(task, watcher)?.handle(), number)
    },
};

fn open_watcher(task: &mut Task, flags: u32) -> Result<usize> {
    check_flags(flags, O_CLOEXEC | O_NONBLOCK)?;
    install(task, O_RDONLY | flags, |task, origin| task.shim.files.open_watcher(origin.credential))
}

fn add_watch(task: &mut Task, watcher: i32, path: UserPath, mask: u32) -> Result<u32> {
    let watcher = Files::get(task, watcher)?;
    with_path(task, AT_FDCWD, path, 0, |origin, path| task.shim.files.add_watch(watcher.handle(), origin, path, mask))
}
