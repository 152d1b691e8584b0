//! Reporting what processes have used.

use super::{SECOND, Timeval};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{RUSAGE_CHILDREN, RUSAGE_SELF, RUSAGE_THREAD, rusage};
use tessera_api::Usage;
use tessera_api::errno::EINVAL;
use tessera_sdk::time::monotonic;
use tessera_sdk::{PAGE_SIZE, Result};
use zerocopy::{Immutable, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_getrusage => resource_usage, __NR_times => times };

/// The unit of `times`.
pub const TICKS_PER_SECOND: u64 = 100;

/// A time in that unit.
pub fn to_ticks(nanoseconds: u64) -> u64 {
    nanoseconds / (SECOND / TICKS_PER_SECOND)
}

/// A `struct rusage`.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
pub struct ResourceUsage {
    user_time: Timeval,
    system_time: Timeval,
    resident_kibibytes: u64,
    shared_size: u64,
    /// In a field that Linux leaves zero.
    service_kibibytes: u64,
    stack_size: u64,
    minor_faults: u64,
    transfers: [u64; 7],
    voluntary_switches: u64,
    involuntary_switches: u64,
}

same_layout!(ResourceUsage, rusage, service_kibibytes: ru_idrss, minor_faults: ru_minflt, voluntary_switches: ru_nvcsw);

impl From<Usage> for ResourceUsage {
    fn from(usage: Usage) -> Self {
        Self {
            user_time: Timeval::from_nanoseconds(usage.user_time),
            system_time: Timeval::from_nanoseconds(usage.system_time),
            resident_kibibytes: usage.peak_resident_pages * (PAGE_SIZE as u64 >> 10),
            service_kibibytes: usage.service_growth >> 10,
            minor_faults: usage.faults,
            voluntary_switches: usage.voluntary_switches,
            involuntary_switches: usage.involuntary_switches,
            ..Self::default()
        }
    }
}

fn resource_usage(task: &mut Task, who: i32, into: UserPtr<ResourceUsage>) -> Result<()> {
    let usage = match who as u32 {
        _ if who == RUSAGE_CHILDREN => task.shim.processes.children_usage(task.pid())?,
        RUSAGE_THREAD => task.thread_usage(),
        RUSAGE_SELF => task.usage(),
        _ => return Err(EINVAL),
    };
    into.write(task, &usage.into())
}

fn times(task: &mut Task, into: UserPtr<[u64; 4]>) -> Result<u64> {
    if !into.is_null() {
        let children = task.shim.processes.children_usage(task.pid())?;
        let own = task.process.state.lock().usage();
        into.write(task, &[own.user_time, own.system_time, children.user_time, children.system_time].map(to_ticks))?;
    }
    Ok(to_ticks(monotonic()))
}
