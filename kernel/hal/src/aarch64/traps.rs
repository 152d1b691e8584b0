//! Decodes traps, and hands those of the kernel and of domains to the core.
#![cfg_attr(not(target_os = "none"), allow(dead_code, reason = "only the trap assembly calls in"))]

use super::user::Registers;
use crate::trap::{Exception, Pending, Position, Trap, tessera_domain_trap, tessera_kernel_trap};
use tessera_abi::paging::Access;

/// In place of a syndrome: an interrupt.
pub(super) const INTERRUPT: u64 = u64::MAX;

#[cfg(target_os = "none")]
mod assembly {
    use super::super::gate::Gate;
    use super::*;
    use crate::layout::{STACK_GUARD, STACK_SLOT};
    use core::mem::offset_of;

    core::arch::global_asm!(include_str!("copy.S"));
    core::arch::global_asm!(
        include_str!("traps.S"),
        interrupt = const INTERRUPT as i64,
        rpc = const tessera_abi::call::Call::Rpc as u8,
        dead = const tessera_abi::Error::DEAD.code(),
        frame_size = const offset_of!(Registers, kernel_stack),
        stack_size = const STACK_SLOT,
        above_guard = const STACK_SLOT - STACK_GUARD,
        gate_entry = const offset_of!(Gate, entry),
        gate_watch = const offset_of!(Gate, watch),
        gate_closed = const offset_of!(Gate, closed),
        kernel_trap = sym kernel_trap,
        domain_trap = sym domain_trap,
        unexpected = sym unexpected,
    );
}

// SAFETY: `traps.S` defines these, and only their addresses are used.
unsafe extern "C" {
    safe static trap_vectors: u8;
    safe static trap_vectors_with_pan: u8;
}

/// Whether the CPU can keep EL1 from touching a program's memory.
pub(super) fn has_pan() -> bool {
    read_register!("id_aa64mmfr1_el1") >> 20 & 0xf != 0
}

pub(super) fn vectors() -> usize {
    (if has_pan() { &raw const trap_vectors_with_pan } else { &raw const trap_vectors }) as usize
}

/// The address that faulted, without the tag that a pointer to the lower half may carry.
fn fault_address() -> usize {
    let address = read_register!("far_el1") as usize;
    if address & 1 << 55 == 0 { address << 8 >> 8 } else { address }
}

/// Says what a trap was. Interrupts must have stayed masked since.
#[inline]
pub(super) fn decode(syndrome: u64) -> Trap {
    const WRITE: u64 = 1 << 6;
    const CACHE_MAINTENANCE: u64 = 1 << 8;
    if syndrome == INTERRUPT {
        return Trap::Interrupt(Pending(0));
    }
    let memory = |access| Trap::Memory(fault_address(), access);
    let data = if syndrome & (WRITE | CACHE_MAINTENANCE) == WRITE { Access::WRITE } else { Access::READ };
    // Below 16, an abort's status is a fault of translation or permission.
    Trap::Exception(match (syndrome >> 26 & 0x3f, syndrome & 0x3f) {
        (0x20 | 0x21, ..16) => return memory(Access::EXECUTE),
        (0x24 | 0x25, ..16) | (0x34 | 0x35, _) => return memory(data),
        (0x24 | 0x25, 0x21) | (0x22, _) => Exception::Alignment(Some(fault_address())),
        (0x26, _) => Exception::Alignment(None),
        (0x20 | 0x21 | 0x24 | 0x25, _) => Exception::Protection,
        (0x2c, _) => Exception::FloatingPoint,
        (0x32 | 0x33, _) => Exception::SingleStep,
        (0x30 | 0x31 | 0x3c, _) => Exception::Breakpoint,
        _ => Exception::IllegalInstruction,
    })
}

fn decode_now(interrupt: bool) -> Trap {
    decode(if interrupt { INTERRUPT } else { read_register!("esr_el1") })
}

/// # Safety
/// The pointer must lead to a frame that a trap pushed. That is less than a whole `Registers`, so it is never borrowed.
unsafe fn position(frame: *const Registers) -> Position {
    // SAFETY: the caller's promise.
    unsafe { Position { instruction: (*frame).pc as usize, frame: (*frame).x[29] as usize } }
}

/// # Safety
/// As for `position`.
unsafe extern "C" fn kernel_trap(frame: *mut Registers, interrupt: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        let position = position(frame);
        if !interrupt && let Some(recovery) = crate::copy::recovery(position.instruction) {
            ((*frame).pc, (*frame).x[0]) = (recovery as u64, fault_address() as u64 | 1);
        } else {
            tessera_kernel_trap(decode_now(interrupt), position);
        }
    }
}

/// # Safety
/// As for `position`.
unsafe extern "C" fn domain_trap(frame: *const Registers, interrupt: bool) {
    let gate_frame = frame as usize + core::mem::offset_of!(Registers, kernel_stack);
    // SAFETY: the caller's promise.
    tessera_domain_trap(decode_now(interrupt), unsafe { position(frame) }, gate_frame);
}

/// A kernel stack overflowed, or a system error, a fast interrupt or a 32-bit trap came.
extern "C" fn unexpected(frame: usize) -> ! {
    let instruction = read_register!("elr_el1") as usize;
    loop {
        tessera_kernel_trap(Trap::Exception(Exception::Protection), Position { instruction, frame });
    }
}
