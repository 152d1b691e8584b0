//! A thread's registers as a tracer sees them. All of this runs on the traced thread, whose state is in the CPU.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod chosen;

pub use chosen::{AUDIT_ARCH, begin_call_stop, end_call_stop, read_user, write_user};

use crate::Task;
use tessera_api::errno::EINVAL;
use tessera_core::user::{self, FpuState};
use tessera_sdk::Result;
use zerocopy::{FromZeros, IntoBytes};

/// The types of ELF note that name the sets which every architecture has.
const GENERAL: u32 = 1;
const FLOATING_POINT: u32 = 2;

/// Room for any set of registers. None is larger than that of the FPU.
type Room = [u8; size_of::<FpuState>()];

/// Copies out the start of a set, and returns how many bytes.
pub fn read_set(task: &Task, note: u32, into: &mut [u8]) -> Result<usize> {
    let mut room = Room::new_zeroed();
    let length = shared_length(chosen::load(task, note, &mut room)?, note, into.len())?;
    into[..length].copy_from_slice(&room[..length]);
    Ok(length)
}

/// Replaces the start of a set, and returns how many bytes. A value that is refused changes nothing.
pub fn write_set(task: &mut Task, note: u32, from: &[u8]) -> Result<usize> {
    let mut room = Room::new_zeroed();
    let length = shared_length(chosen::load(task, note, &mut room)?, note, from.len())?;
    room[..length].copy_from_slice(&from[..length]);
    chosen::store(task, note, &room).map(|()| length)
}

/// Has the thread trap after each instruction of its program, or no longer.
pub fn set_stepping(task: &Task, stepping: bool) {
    task.thread.set_stepping(stepping);
}

fn shared_length(whole: usize, note: u32, offered: usize) -> Result<usize> {
    if offered.is_multiple_of(chosen::unit(note)) { Ok(whole.min(offered)) } else { Err(EINVAL) }
}

fn fill(room: &mut Room, bytes: &[u8]) -> usize {
    room[..bytes.len()].copy_from_slice(bytes);
    bytes.len()
}

fn load_fpu(room: &mut Room) -> usize {
    let mut state = FpuState::new_zeroed();
    user::save_fpu(&mut state);
    fill(room, state.as_bytes())
}

fn store_fpu(room: &Room) -> Result<()> {
    let state: FpuState = zerocopy::transmute!(*room);
    state.is_loadable().then(|| user::load_fpu(&state)).ok_or(EINVAL)
}

/// The number of the call that the thread is stopped in, or -1.
fn shown_call(task: &Task) -> i64 {
    task.signals.shown_call.map_or(-1, i64::from)
}

fn show_call(task: &mut Task, number: i32) {
    task.signals.shown_call = number.try_into().ok();
}
