//! Setting the date, and steering it.

use super::clock::is_device;
use super::discipline::{Discipline, Parameters, mode};
use super::{Clock, SECOND, Timeval, deadline_at_date, start_urgent_thread};
use crate::dispatch::Handler;
use crate::user::UserPtr;
use crate::{Shim, Task};
use linux_raw_sys::general::{CAP_SYS_TIME, CLOCK_REALTIME};
use tessera_api::errno::{EINVAL, EOPNOTSUPP};
use tessera_core::clock;
use tessera_sdk::sync::{Condvar, Mutex};
use tessera_sdk::time::{monotonic, wall};
use tessera_sdk::{Error, Result};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_gettimeofday => get_with_zone,
    __NR_settimeofday => set_with_zone,
    __NR_adjtimex => |task: &mut Task, parameters: UserPtr<Parameters>| adjust(task, CLOCK_REALTIME as i32, parameters),
    __NR_clock_adjtime => adjust,
    #[cfg(target_arch = "x86_64")]
    __NR_time => |task: &mut Task, into: UserPtr<u64>| {
        let seconds = wall() / SECOND;
        into.write_optional(task, &seconds).map(|()| seconds)
    },
};

/// The date is set before this, which leaves thirty years until it overflows.
const LAST_DATE: u64 = (i64::MAX as u64 / SECOND - 30 * 365 * 86_400) * SECOND;
const MOST_MINUTES_WEST: u32 = 15 * 60;

/// Minutes west of Greenwich, and a kind of summer time.
type Zone = [i32; 2];

/// What is known about the date, beyond the core's clock.
#[derive(Default)]
pub struct Date {
    state: Mutex<State>,
    jumped: Condvar,
}

#[derive(Default)]
struct State {
    discipline: Discipline,
    zone: Option<Zone>,
    /// Whether a thread is applying the discipline each second.
    is_steered: bool,
}

impl Date {
    /// Makes the date, and with it TAI, jump by so many nanoseconds.
    fn step(&self, shim: &Shim, state: &mut State, step: i64) -> Result<()> {
        if !wall().checked_add_signed(step).is_some_and(|date| (monotonic()..LAST_DATE).contains(&date)) {
            return Err(EINVAL);
        }
        state.discipline.clear();
        clock::set_skew(state.discipline.skew());
        clock::shift(step, step);
        shim.timers.date_was_set();
        self.jumped.notify_all();
        Ok(())
    }

    /// Applies the discipline at the start of each second, for as long as there is anything to do.
    fn steer(&self, shim: &Shim) {
        let mut state = self.state.lock();
        while !state.discipline.is_at_rest() {
            let second = wall() / SECOND + 1;
            let outcome;
            (state, outcome) = self.jumped.wait(state, deadline_at_date(second * SECOND));
            if outcome == Err(Error::TIMED_OUT) {
                let leap = state.discipline.begin_second(second);
                clock::set_skew(state.discipline.skew());
                if leap != 0 {
                    clock::shift(i64::from(leap) * SECOND as i64, 0);
                    shim.timers.date_was_set();
                }
            }
        }
        state.is_steered = false;
    }
}

/// Sets the date.
pub fn set(task: &Task, date: u64) -> Result<()> {
    if date >= LAST_DATE {
        return Err(EINVAL);
    }
    task.require(CAP_SYS_TIME)?;
    let record = &task.shim.timers.date;
    let mut state = record.state.lock();
    record.step(task.shim, &mut state, date.wrapping_sub(wall()) as i64)
}

fn get_with_zone(task: &mut Task, date: UserPtr<Timeval>, zone: UserPtr<Zone>) -> Result<()> {
    date.write_optional(task, &Timeval::from_nanoseconds(wall()))?;
    if zone.is_null() {
        return Ok(());
    }
    let known = task.shim.timers.date.state.lock().zone;
    zone.write(task, &known.unwrap_or_default())
}

fn set_with_zone(task: &mut Task, date: UserPtr<Timeval>, zone: UserPtr<Zone>) -> Result<()> {
    let date = date.read_optional(task)?.map(Timeval::to_nanoseconds).transpose()?;
    let zone = zone.read_optional(task)?;
    task.require(CAP_SYS_TIME)?;
    if let Some(zone @ [west, _]) = zone {
        if west.unsigned_abs() > MOST_MINUTES_WEST {
            return Err(EINVAL);
        }
        let record = &task.shim.timers.date;
        let mut state = record.state.lock();
        // A first zone that comes alone says that the machine's clock was keeping local time.
        if state.zone.replace(zone).is_none() && date.is_none() && west != 0 {
            record.step(task.shim, &mut state, i64::from(west) * 60 * SECOND as i64)?;
        }
    }
    date.map_or(Ok(()), |date| set(task, date))
}

fn adjust(task: &mut Task, id: i32, pointer: UserPtr<Parameters>) -> Result<u32> {
    let mut parameters = pointer.read(task)?;
    if id as u32 != CLOCK_REALTIME {
        let is_clock = !is_device(id) && (id < 0 || Clock::from_id(task, id).is_ok());
        return Err(if is_clock { EOPNOTSUPP } else { EINVAL });
    }
    const ASKS_FOR_GRADUAL: u32 = mode::GRADUAL | mode::ONLY_ASKS;
    if parameters.modes != 0 && parameters.modes & (ASKS_FOR_GRADUAL | mode::STEP) != ASKS_FOR_GRADUAL {
        task.require(CAP_SYS_TIME)?;
    }
    let (shim, step) = (task.shim, parameters.check()?);
    let record = &shim.timers.date;
    let mut state = record.state.lock();
    if parameters.modes != 0 && !state.is_steered {
        // It is started first, since that can fail. It ends at once if it finds nothing to do.
        start_urgent_thread(move || record.steer(shim))?;
        state.is_steered = true;
    }
    step.map_or(Ok(()), |step| record.step(shim, &mut state, step))?;
    let old_tai = state.discipline.tai;
    let condition = state.discipline.exchange(&mut parameters, wall());
    clock::set_skew(state.discipline.skew());
    if state.discipline.tai != old_tai {
        clock::shift(0, i64::from(state.discipline.tai - old_tai) * SECOND as i64);
        shim.timers.date_was_set();
    }
    drop(state);
    pointer.write(task, &parameters).map(|()| condition)
}
