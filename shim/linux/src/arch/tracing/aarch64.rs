//! The sets of registers on AArch64.

use super::{FLOATING_POINT, GENERAL, Room, fill, load_fpu, show_call, shown_call, store_fpu};
use crate::Task;
use crate::arch::{self, PRIVILEGED_STATE};
use linux_raw_sys::ptrace::AUDIT_ARCH_AARCH64;
use tessera_api::errno::{EINVAL, EIO};
use tessera_core::user::{self, Registers};
use tessera_sdk::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Names the convention of its calls.
pub const AUDIT_ARCH: u32 = AUDIT_ARCH_AARCH64;

const THREAD_POINTERS: u32 = 0x401;
const BREAKPOINTS: u32 = 0x402;
const WATCHPOINTS: u32 = 0x403;
const CALL: u32 = 0x404;
/// The version of the debug architecture, with no slots: the watchpoints fence the services.
const NO_SLOTS: u64 = 6 << 8;

/// A `struct user_pt_regs`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct General {
    x: [u64; 31],
    sp: u64,
    pc: u64,
    pstate: u64,
}

/// The size of the items of a set.
pub(super) fn unit(note: u32) -> usize {
    if matches!(note, GENERAL | THREAD_POINTERS) { size_of::<u64>() } else { size_of::<u32>() }
}

pub(super) fn load(task: &Task, note: u32, room: &mut Room) -> Result<usize> {
    let Registers { x, sp, pc, pstate, .. } = task.registers;
    Ok(match note {
        GENERAL => fill(room, General { x, sp, pc, pstate }.as_bytes()),
        FLOATING_POINT => load_fpu(room),
        THREAD_POINTERS => fill(room, [user::thread_pointer(), 0].as_bytes()),
        BREAKPOINTS | WATCHPOINTS => fill(room, NO_SLOTS.as_bytes()),
        CALL => fill(room, (shown_call(task) as i32).as_bytes()),
        _ => return Err(EINVAL),
    })
}

fn first<T: FromBytes>(room: &Room) -> Result<T> {
    T::read_from_prefix(room).map(|(value, _)| value).map_err(|_| EINVAL)
}

pub(super) fn store(task: &mut Task, note: u32, room: &Room) -> Result<()> {
    match note {
        GENERAL => {
            let (General { x, sp, pc, pstate }, registers) = (first(room)?, &mut task.registers);
            if pstate & PRIVILEGED_STATE != 0 {
                return Err(EINVAL);
            }
            (registers.x, registers.sp, registers.pc, registers.pstate) = (x, sp, pc, pstate);
            Ok(())
        }
        FLOATING_POINT => store_fpu(room),
        THREAD_POINTERS => user::set_thread_pointer(first(room)?),
        CALL => first(room).map(|number| show_call(task, number)),
        _ => Err(EINVAL),
    }
}

/// This architecture has no `struct user`.
pub fn read_user(_task: &Task, _offset: usize) -> Result<u64> {
    Err(EIO)
}

/// As [`read_user`].
pub fn write_user(_task: &mut Task, _offset: usize, _value: u64) -> Result<()> {
    Err(EIO)
}

/// Makes the registers show a call that is about to be made.
pub fn begin_call_stop(task: &mut Task) {
    show_call(task, arch::call_number(&task.registers) as i32);
}

/// Returns the call to make. If there is none, the result is what the tracer has left.
pub fn end_call_stop(task: &mut Task) -> Option<u32> {
    task.signals.shown_call
}
