//! The instructions that differ on x86-64.

use core::arch::{asm, naked_asm};

/// Makes a system call.
///
/// # Safety
/// The arguments must be what the call expects, and its effects must not break Rust's rules for memory.
pub(crate) unsafe fn system_call(number: u32, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel changes only the registers named here, and the caller answers for the call itself.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// Where a signal handler returns to.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn return_from_signal() {
    naked_asm!("mov eax, {}", "syscall", const linux_raw_sys::general::__NR_rt_sigreturn)
}

// The kernel leaves the stack aligned to 16 bytes, as a call expects. A zero frame pointer ends backtraces.
#[cfg(target_os = "none")]
core::arch::global_asm!(".globl _start", "_start:", "xor ebp, ebp", "call tessera_linux_main");
