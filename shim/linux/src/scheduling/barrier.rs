//! `membarrier`. Every command is served by the strongest kind of barrier, on every CPU.

use crate::Task;
use crate::dispatch::Handler;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::membarrier_cmd::*;
use tessera_api::errno::{EINVAL, EPERM, ESRCH};
use tessera_core::thread;
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_membarrier => barrier };

const QUERY: u32 = MEMBARRIER_CMD_QUERY as u32;
const GET_REGISTRATIONS: u32 = MEMBARRIER_CMD_GET_REGISTRATIONS as u32;
const SEQUENCES: u32 = MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ as u32;
const GLOBAL: u32 = MEMBARRIER_CMD_GLOBAL as u32 | MEMBARRIER_CMD_GLOBAL_EXPEDITED as u32;
const PRIVATE: u32 =
    MEMBARRIER_CMD_PRIVATE_EXPEDITED as u32 | MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE as u32 | SEQUENCES;
/// The command that registers for another is the next bit up.
const REGISTRATIONS: u32 = (MEMBARRIER_CMD_GLOBAL_EXPEDITED as u32 | PRIVATE) << 1;
const COMMANDS: u32 = GLOBAL | PRIVATE | REGISTRATIONS | GET_REGISTRATIONS;
const ONE_CPU: u32 = 1;

fn barrier(task: &mut Task, command: u32, flags: u32, cpu: i32) -> Result<u32> {
    if command & !COMMANDS != 0 || command.count_ones() > 1 || flags != 0 && (flags, command) != (ONE_CPU, SEQUENCES) {
        return Err(EINVAL);
    }
    let state = task.process.state.lock();
    let registered = state.space.as_ref().ok_or(ESRCH)?.barriers.fetch_or(command & REGISTRATIONS, Relaxed);
    drop(state);
    match command {
        QUERY => return Ok(COMMANDS),
        GET_REGISTRATIONS => return Ok(registered),
        _ if command & REGISTRATIONS != 0 => {}
        _ if command & PRIVATE != 0 && registered & command << 1 == 0 => return Err(EPERM),
        _ if flags == ONE_CPU && cpu >= 0 => thread::barrier(1u32.checked_shl(cpu as u32).unwrap_or(0)),
        _ => thread::barrier(u32::MAX),
    }
    Ok(0)
}
