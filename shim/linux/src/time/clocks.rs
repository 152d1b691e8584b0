//! Reading and setting clocks.

use super::clock::is_device;
use super::{Clock, Timespec, date};
use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use tessera_api::errno::{EINVAL, EPERM};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_clock_gettime => get,
    __NR_clock_getres => resolution,
    __NR_clock_settime => set,
};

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
        _ if id as u32 == CLOCK_REALTIME => date::set(task, from.read(task)?.to_nanoseconds()?),
        _ => Err(EINVAL),
    }
}
