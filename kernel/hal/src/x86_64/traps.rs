//! Decodes traps, and hands those of the kernel and of domains to the core.
#![cfg_attr(not(target_os = "none"), allow(dead_code, reason = "only the trap assembly calls in"))]

use super::gate::Gate;
use super::user::Registers;
use crate::trap::{Exception, Pending, Position, Trap, tessera_domain_trap, tessera_kernel_trap};
use tessera_abi::layout::REGION_SIZE;
use tessera_abi::paging::Access;
use x86_64::registers::control::Cr2;

pub(super) const BREAKPOINT: u64 = 3;
/// The non-maskable interrupt, the double fault and the machine check. They arrive on a stack of their own.
pub(super) const FATAL: [u64; 3] = [2, 8, 18];
/// In place of a vector: a system call.
pub(super) const CALL: u64 = 256;

#[cfg(target_os = "none")]
mod assembly {
    use super::super::local::{Local, TRAP_STACK};
    use super::*;
    use core::mem::offset_of;

    core::arch::global_asm!(include_str!("copy.S"));
    core::arch::global_asm!(
        include_str!("traps.S"),
        window = const crate::layout::WINDOW as isize,
        rights_register = const tessera_isolation::pks::RIGHTS_REGISTER,
        call_vector = const CALL,
        rpc = const tessera_abi::call::Call::Rpc as u8,
        dead = const tessera_abi::Error::DEAD.code(),
        frame_size = const offset_of!(Registers, continuation),
        scratch = const offset_of!(Local, scratch),
        kernel_stack = const offset_of!(Local, kernel_stack),
        entry_offset = const offset_of!(Local, entry_offset),
        trap_stack = const TRAP_STACK,
        far_frame = const offset_of!(Local, public.far_frame),
        trap_frame = const offset_of!(Local, public.trap_frame),
        frames = const offset_of!(Local, public.frames),
        gate_entry = const offset_of!(Gate, entry),
        gate_entry_stacks = const offset_of!(Gate, entry_stacks),
        gate_rights = const offset_of!(Gate, rights),
        gate_closed = const offset_of!(Gate, closed),
        kernel_trap = sym kernel_trap,
        domain_trap = sym domain_trap,
    );
}

// SAFETY: `traps.S` defines these, and only their addresses are used.
unsafe extern "C" {
    safe static trap_stubs: u8;
    #[link_name = "system_call_entry"]
    safe static SYSTEM_CALL_ENTRY: u8;
}

pub(super) fn stub(vector: u64) -> u64 {
    &raw const trap_stubs as u64 + 16 * vector
}

pub(super) fn system_call_entry() -> u64 {
    &raw const SYSTEM_CALL_ENTRY as u64
}

/// Says what a trap was. Interrupts must have stayed masked since.
#[inline]
pub(super) fn decode(vector: u64, error_code: u64) -> Trap {
    Trap::Exception(match vector {
        14 => {
            let access = match error_code {
                code if code & 1 << 4 != 0 => Access::EXECUTE,
                code if code & 1 << 1 != 0 => Access::WRITE,
                _ => Access::READ,
            };
            return Trap::Memory(Cr2::read_raw() as usize, access);
        }
        32.. => return Trap::Interrupt(Pending(vector as u8)),
        0 => Exception::Division,
        1 => Exception::SingleStep,
        BREAKPOINT => Exception::Breakpoint,
        6 | 7 => Exception::IllegalInstruction,
        16 | 19 => Exception::FloatingPoint,
        17 => Exception::Alignment(None),
        _ => Exception::Protection,
    })
}

/// # Safety
/// The pointer must lead to a frame that a trap pushed. That is less than a whole `Registers`, so it is never borrowed.
unsafe fn examine(frame: *const Registers) -> (Trap, Position) {
    // SAFETY: the caller's promise.
    unsafe {
        (
            decode((*frame).vector, (*frame).error_code),
            Position { instruction: (*frame).rip as usize, frame: (*frame).rbp as usize },
        )
    }
}

/// # Safety
/// As for `examine`.
unsafe extern "C" fn kernel_trap(frame: *mut Registers) {
    // SAFETY: the caller's promise.
    unsafe {
        let (trap, position) = examine(frame);
        if let Trap::Memory(address, _) = trap
            && let Some(recovery) = crate::copy::recovery(position.instruction)
        {
            ((*frame).rip, (*frame).rax) = (recovery as u64, address as u64 | 1);
        } else {
            tessera_kernel_trap(trap, position);
        }
    }
}

/// # Safety
/// As for `examine`.
unsafe extern "C" fn domain_trap(frame: *mut Registers, gate: &Gate) {
    // SAFETY: the caller's promise.
    let (trap, position) = unsafe {
        // The domain's other threads could have rewritten the frame while it lay on an entry stack.
        (*frame).rflags = harmless_flags((*frame).rflags);
        examine(frame)
    };
    let gate_frame = frame as usize + core::mem::offset_of!(Registers, continuation);
    tessera_domain_trap(trap, position, gate_frame);
    if (position.instruction ^ gate.entry) >= REGION_SIZE {
        tessera_domain_trap(Trap::Exception(Exception::Protection), position, gate_frame);
    }
}

/// Keeps the flags that an outer ring can set by itself, with interrupts on.
#[inline(always)]
pub(super) fn harmless_flags(flags: u64) -> u64 {
    flags & 0x24_0dd5 | 0x202
}
