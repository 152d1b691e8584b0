//! Reading and setting clocks.

use super::clock::is_device;
use super::{Clock, Timespec, Timeval};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use tessera_api::errno::{EINVAL, EPERM};
use tessera_sdk::Result;
use tessera_sdk::time::{monotonic, set_wall, wall};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_clock_gettime => get,
    __NR_clock_getres => resolution,
    __NR_clock_settime => set,
    __NR_gettimeofday => get_date,
    __NR_settimeofday => set_date_and_zone,
    #[cfg(target_arch = "x86_64")]
    __NR_time => |task: &mut Task, into: UserPtr<u64>| {
        let seconds = wall() / super::SECOND;
        into.write_optional(task, &seconds).map(|()| seconds)
    },
};

/// Minutes west of Greenwich, and a kind of summer time. The system's is always UTC.
type Zone = [i32; 2];

fn get(task: &mut Task, id: i32, into: UserPtr<Timespec>) -> Result<()> {
    into.write(task, &Timespec::from_nanoseconds(Clock::from_id(task, id)?.now()))
}

fn resolution(task: &mut Task, id: i32, into: UserPtr<Timespec>) -> Result<()> {
    Clock::from_id(task, id)?;
    into.write_optional(task, &Timespec::from_nanoseconds(1))
}

fn set(task: &mut Task, id: i32, from: UserPtr<Timespec>) -> Result<()> {
    match id {
        ..0 if !is_device(id) => from.read(task).and(Clock::from_id(task, id)).and(Err(EPERM)),
        _ if id as u32 == CLOCK_REALTIME => set_date(task, from.read(task)?.to_nanoseconds()?),
        _ => Err(EINVAL),
    }
}

fn set_date(task: &Task, date: u64) -> Result<()> {
    if date > i64::MAX as u64 {
        return Err(EINVAL);
    }
    task.require_privilege()?;
    if date < monotonic() {
        return Err(EINVAL);
    }
    set_wall(date)?;
    task.shim.timers.date_was_set();
    Ok(())
}

fn get_date(task: &mut Task, date: UserPtr<Timeval>, zone: UserPtr<Zone>) -> Result<()> {
    date.write_optional(task, &Timeval::from_nanoseconds(wall()))?;
    zone.write_optional(task, &Zone::default())
}

fn set_date_and_zone(task: &mut Task, date: UserPtr<Timeval>, zone: UserPtr<Zone>) -> Result<()> {
    let date = date.read_optional(task)?.map(Timeval::to_nanoseconds).transpose()?;
    if zone.read_optional(task)?.is_some_and(|zone| zone != Zone::default()) {
        return Err(EINVAL);
    }
    date.map_or_else(|| task.require_privilege(), |date| set_date(task, date))
}
