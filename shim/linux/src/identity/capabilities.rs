//! `capget` and `capset`.

use crate::Task;
use crate::dispatch::Handler;
use crate::user::UserPtr;
use linux_raw_sys::general::{_LINUX_CAPABILITY_VERSION_1, _LINUX_CAPABILITY_VERSION_2, _LINUX_CAPABILITY_VERSION_3};
use tessera_api::errno::{EINVAL, EPERM};
use tessera_api::{Capabilities, Pid};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_capget => get, __NR_capset => set };

/// The version of the data, and then the thread that is meant.
type Header = UserPtr<u32>;
/// 32 bits each of the effective, permitted and inheritable sets.
type Half = [u32; 3];

/// How many halves the data has. A program that names an unknown version is told the best one.
fn count_halves(task: &Task, header: Header) -> Result<usize> {
    match header.read(task)? {
        _LINUX_CAPABILITY_VERSION_1 => Ok(1),
        _LINUX_CAPABILITY_VERSION_2 | _LINUX_CAPABILITY_VERSION_3 => Ok(2),
        _ => header.write(task, &_LINUX_CAPABILITY_VERSION_3).and(Err(EINVAL)),
    }
}

fn get(task: &mut Task, header: Header, into: UserPtr<Half>) -> Result<()> {
    let count = match count_halves(task, header) {
        Ok(_) | Err(EINVAL) if into.is_null() => return Ok(()),
        count => count?,
    };
    let Capabilities { effective, permitted, inheritable, .. } = match header.add(1).read(task)? {
        0 => task.credentials.capabilities,
        tid if tid.cast_signed() < 0 => return Err(EINVAL),
        tid => task.shim.control.credentials_of(Pid(tid))?.capabilities,
    };
    let halves = [0, 32].map(|shift| [effective, permitted, inheritable].map(|set| (set >> shift) as u32));
    into.write_slice(task, &halves[..count])
}

fn set(task: &mut Task, header: Header, from: UserPtr<Half>) -> Result<()> {
    let (count, mut halves) = (count_halves(task, header)?, [[0; 3]; 2]);
    if ![0, task.tid.0].contains(&header.add(1).read(task)?) {
        return Err(EPERM);
    }
    from.read_slice(task, &mut halves[..count])?;
    let set = |index: usize| u64::from(halves[1][index]) << 32 | u64::from(halves[0][index]);
    task.shim.control.set_capabilities(task.tid, set(0), set(1), set(2)).map(|new| task.assume(new))
}
