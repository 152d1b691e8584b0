//! Which CPUs a thread may use, and which it is on.

use super::check_owner;
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use tessera_api::errno::EINVAL;
use tessera_core::thread;
use tessera_sdk::Result;
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_getcpu => |task: &mut Task, cpu: UserPtr<u32>, node: UserPtr<u32>| {
        cpu.write_optional(task, &(thread::cpu_index() as u32)).and(node.write_optional(task, &0))
    },
    __NR_sched_getaffinity => get,
    __NR_sched_setaffinity => set,
};

fn get(task: &mut Task, tid: u32, size: u32, into: UserPtr<u64>) -> Result<usize> {
    if size == 0 || !(size as usize).is_multiple_of(size_of::<u64>()) {
        return Err(EINVAL);
    }
    let mask = task.with_thread(tid, |_, member| Ok(member.thread.affinity()))?;
    into.write(task, &mask.into()).map(|()| size_of::<u64>())
}

fn set(task: &mut Task, tid: u32, size: u32, from: UserPtr<u8>) -> Result<()> {
    let mut mask = 0u64;
    from.read_slice(task, &mut mask.as_mut_bytes()[..size_of::<u64>().min(size as usize)])?;
    let thread = task.with_thread(tid, |_, member| check_owner(task, member).map(|()| member.thread.clone()))?;
    thread.set_affinity(mask as u32)
}
