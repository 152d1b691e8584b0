//! Reading and setting clocks.

use super::{Timespec, Timeval};
use crate::Task;
use crate::dispatch::Handler;
use crate::process::add_usage;
use crate::user::UserPtr;
use core::sync::atomic::Ordering::Release;
use linux_raw_sys::general::*;
use tessera_api::errno::{EINVAL, EPERM};
use tessera_api::{Pid, Usage};
use tessera_core::wait::{self, Key};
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

/// What a clock id names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    /// The date.
    Wall,
    /// The time since boot. The machine never suspends and its clock is never slewed, so all of Linux's agree.
    Monotonic,
    /// The CPU time of a process or a thread, which is the caller's if `owner` is zero.
    Cpu { owner: Pid, thread: bool, user_only: bool },
}

impl Clock {
    /// Decodes an id.
    pub fn from_id(id: i32) -> Result<Self> {
        const THREAD: i32 = 4;
        const KIND: i32 = 3;
        const USER_ONLY: i32 = 1;
        Ok(match id as u32 {
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_TAI => Self::Wall,
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_RAW | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME => Self::Monotonic,
            CLOCK_PROCESS_CPUTIME_ID => Self::Cpu { owner: Pid(0), thread: false, user_only: false },
            CLOCK_THREAD_CPUTIME_ID => Self::Cpu { owner: Pid(0), thread: true, user_only: false },
            _ if id < 0 && id & KIND != KIND => {
                Self::Cpu { owner: Pid(!(id >> 3) as u32), thread: id & THREAD != 0, user_only: id & KIND == USER_ONLY }
            }
            _ => return Err(EINVAL),
        })
    }

    /// Its time now.
    pub fn read(self, task: &Task) -> Result<u64> {
        let (owner, thread, user_only) = match self {
            Self::Wall => return Ok(wall()),
            Self::Monotonic => return Ok(monotonic()),
            Self::Cpu { owner, thread, user_only } => (owner, thread, user_only),
        };
        let usage = match (thread, owner) {
            (true, Pid(0)) => add_usage(Usage::default(), &task.thread),
            (true, _) => {
                let mut state = task.process.state.lock();
                let slot = state.slot_of(owner).ok_or(EINVAL)?;
                add_usage(Usage::default(), &state.member(slot).thread)
            }
            (false, _) if owner == Pid(0) || owner == task.tid => task.process.state.lock().usage(),
            (false, _) => task.shim.registry.find(owner).map_err(|_| EINVAL)?.state.lock().usage(),
        };
        Ok(cpu_time(usage, user_only))
    }
}

/// The time in user mode, or in both modes.
pub fn cpu_time(usage: Usage, user_only: bool) -> u64 {
    usage.user_time + if user_only { 0 } else { usage.system_time }
}

fn get(task: &mut Task, id: i32, into: UserPtr<Timespec>) -> Result<()> {
    into.write(task, &Timespec::from_nanoseconds(Clock::from_id(id)?.read(task)?))
}

fn resolution(task: &mut Task, id: i32, into: UserPtr<Timespec>) -> Result<()> {
    Clock::from_id(id)?.read(task)?;
    into.write_optional(task, &Timespec::from_nanoseconds(1))
}

fn set(task: &mut Task, id: i32, from: UserPtr<Timespec>) -> Result<()> {
    match Clock::from_id(id)? {
        Clock::Wall if id as u32 == CLOCK_REALTIME => set_date(task, from.read(task)?.to_nanoseconds()?),
        cpu @ Clock::Cpu { .. } if id < 0 => cpu.read(task).and(Err(EPERM)),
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
    task.shim.date_changes.fetch_add(1, Release);
    wait::wake(Key::of(&task.shim.date_changes), wait::ANY, usize::MAX);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_id_names_the_cpu_time_of_a_process_or_thread() {
        assert_eq!(Clock::from_id(!7 << 3 | 2), Ok(Clock::Cpu { owner: Pid(7), thread: false, user_only: false }));
        assert_eq!(Clock::from_id(!0 << 3 | 5), Ok(Clock::Cpu { owner: Pid(0), thread: true, user_only: true }));
        assert_eq!([!7 << 3 | 3, 99].map(Clock::from_id), [Err(EINVAL); 2]);
    }
}
