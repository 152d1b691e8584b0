//! The instructions that differ on AArch64.

use core::arch::{asm, naked_asm};

/// Makes a system call.
///
/// # Safety
/// The arguments must be what the call expects, and its effects must not break Rust's rules for memory.
pub(crate) unsafe fn system_call(number: u32, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel changes only x0, and the caller answers for the call itself.
    unsafe {
        asm!(
            "svc #0",
            in("x8") number as usize,
            inlateout("x0") arguments[0] => result,
            in("x1") arguments[1], in("x2") arguments[2], in("x3") arguments[3],
            in("x4") arguments[4], in("x5") arguments[5],
            options(nostack),
        );
    }
    result
}

/// Where a signal handler returns to.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn return_from_signal() {
    naked_asm!("mov x8, #{}", "svc #0", const linux_raw_sys::general::__NR_rt_sigreturn)
}

// A zero frame pointer ends backtraces.
#[cfg(target_os = "none")]
core::arch::global_asm!(".globl _start", "_start:", "mov x29, xzr", "bl tessera_linux_main");
