//! Decodes traps, and hands those of the kernel and of domains to the core.
#![cfg_attr(not(target_os = "none"), allow(dead_code, reason = "only the trap assembly calls in"))]

use super::user::Registers;
use crate::trap::{Exception, Pending, Position, Trap, tessera_domain_trap, tessera_kernel_trap};
use tessera_abi::paging::Access;

/// In place of a syndrome: an interrupt.
const INTERRUPT: u64 = u64::MAX;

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

// SAFETY: `traps.S` defines it, and only its address is used.
unsafe extern "C" {
    safe static trap_vectors: u8;
}

pub(super) fn vectors() -> usize {
    &raw const trap_vectors as usize
}

/// Says what a trap was. Interrupts must have stayed masked since.
#[inline]
pub(super) fn decode(syndrome: u64) -> Trap {
    const WRITE: u64 = 1 << 6;
    const CACHE_MAINTENANCE: u64 = 1 << 8;
    if syndrome == INTERRUPT {
        return Trap::Interrupt(Pending(0));
    }
    let memory = |access| Trap::Memory(read_register!("far_el1") as usize, access);
    let data = if syndrome & (WRITE | CACHE_MAINTENANCE) == WRITE { Access::WRITE } else { Access::READ };
    // Below 16, an abort's status is a fault of translation or permission.
    Trap::Exception(match (syndrome >> 26 & 0x3f, syndrome & 0x3f) {
        (0x20 | 0x21, ..16) => return memory(Access::EXECUTE),
        (0x24 | 0x25, ..16) | (0x34 | 0x35, _) => return memory(data),
        (0x24 | 0x25, 0x21) | (0x22 | 0x26, _) => Exception::Alignment,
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

fn position(frame: &Registers) -> Position {
    Position { instruction: frame.pc as usize, frame: frame.x[29] as usize }
}

/// The words past the state are not the frame's, and are left alone.
extern "C" fn kernel_trap(frame: &mut Registers, interrupt: bool) {
    let trap = decode_now(interrupt);
    if !interrupt && let Some(recovery) = crate::copy::recovery(frame.pc as usize) {
        (frame.pc, frame.x[0]) = (recovery as u64, read_register!("far_el1") | 1);
    } else {
        tessera_kernel_trap(trap, position(frame));
    }
}

extern "C" fn domain_trap(frame: &Registers, interrupt: bool) {
    tessera_domain_trap(decode_now(interrupt), position(frame));
}

/// A kernel stack overflowed, or a system error, a fast interrupt or a 32-bit trap came.
extern "C" fn unexpected(frame: usize) -> ! {
    let instruction = read_register!("elr_el1") as usize;
    loop {
        tessera_kernel_trap(Trap::Exception(Exception::Protection), Position { instruction, frame });
    }
}
