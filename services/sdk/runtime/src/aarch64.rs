//! Entering and leaving an AArch64 domain.

use core::arch::{asm, global_asm};
use tessera_abi::Reply;

global_asm!(
    ".global _start",
    ".type _start, STT_FUNC",
    "_start:",
    "bl tessera_domain_entry",
    // `Call::Return`, with the reply.
    "mov x2, x1",
    "mov x1, x0",
    "mov x0, #0",
    "svc #0",
    ".size _start, . - _start",
);

/// # Safety
/// Memory that the words name must be valid for what the call does with it.
#[inline(always)]
pub(crate) unsafe fn call(call: u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> Reply {
    let (status, value);
    // SAFETY: the core preserves what a C function would, and the caller answers for the memory.
    unsafe {
        asm!(
            "svc #0",
            inlateout("x0") call => status, inlateout("x1") a => value,
            in("x2") b, in("x3") c, in("x4") d, in("x5") e,
            clobber_abi("C"), options(nostack),
        );
    }
    Reply { status, value }
}

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

#[inline(always)]
pub(crate) fn frame_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register.
    unsafe { asm!("mov {}, x29", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}
