//! Entering and leaving an x86-64 domain.

use core::arch::{asm, global_asm};
use tessera_abi::Reply;

global_asm!(
    ".global _start",
    ".type _start, STT_FUNC",
    "_start:",
    // The third and fourth words arrive where `sysret` and `wrmsr` leave them alone.
    "mov rdx, r10",
    "mov rcx, r12",
    "call tessera_domain_entry",
    // `Call::Return`, with the reply.
    "xor edi, edi",
    "mov rsi, rax",
    "mov r10, rdx",
    "syscall",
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
            "syscall",
            inlateout("rdi") call => status, inlateout("rsi") a => value,
            in("r10") b, in("r12") c, in("r8") d, in("r9") e,
            clobber_abi("C"), options(nostack),
        );
    }
    Reply { status, value }
}

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

#[inline(always)]
pub(crate) fn frame_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register.
    unsafe { asm!("mov {}, rbp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}
