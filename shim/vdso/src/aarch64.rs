//! The names and instructions of the AArch64 vDSO.

use crate::functions;
use core::arch::{asm, global_asm};

functions::export! {
    functions::clock_gettime => "__kernel_clock_gettime";
    functions::clock_getres => "__kernel_clock_getres";
    functions::gettimeofday => "__kernel_gettimeofday";
    functions::getrandom => "__kernel_getrandom";
}

// Unwinders know a signal frame by the last two instructions. They look up the address before a return address, and
// the `nop` keeps that out of any function.
global_asm!(
    ".global return_from_signal, __kernel_rt_sigreturn",
    ".type __kernel_rt_sigreturn, %function",
    "nop",
    "return_from_signal:",
    "__kernel_rt_sigreturn:",
    "mov x8, #{}",
    "svc #0",
    ".size __kernel_rt_sigreturn, . - __kernel_rt_sigreturn",
    const linux_raw_sys::general::__NR_rt_sigreturn,
);

#[inline(always)]
pub(crate) fn image_start() -> usize {
    let address;
    // SAFETY: it only computes an address.
    unsafe { asm!("adr {}, __ehdr_start", out(reg) address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

/// # Safety
/// The arguments must be what the call expects.
#[inline(always)]
pub(crate) unsafe fn system_call(number: u32, [first, second, third]: [usize; 3]) -> isize {
    let result: usize;
    // SAFETY: the kernel changes only x0, and the caller answers for the call itself.
    unsafe {
        asm!(
            "svc #0",
            in("x8") number as usize, inlateout("x0") first => result, in("x1") second, in("x2") third,
            options(nostack),
        );
    }
    result as isize
}

pub(crate) fn trap() -> ! {
    // SAFETY: it raises a signal, and touches nothing.
    unsafe { asm!("udf #0", options(noreturn, nomem, nostack)) }
}
