//! The names and instructions of the x86-64 vDSO.

use crate::{Clock, functions};
use core::arch::{asm, global_asm};

functions::export! {
    functions::clock_gettime => "__vdso_clock_gettime" "clock_gettime";
    functions::clock_getres => "__vdso_clock_getres" "clock_getres";
    functions::gettimeofday => "__vdso_gettimeofday" "gettimeofday";
    functions::getrandom => "__vdso_getrandom" "getrandom";
    time => "__vdso_time" "time";
    getcpu => "__vdso_getcpu" "getcpu";
}

// Unwinders know a signal frame by these bytes, which have the long form of `mov`.
global_asm!(
    ".global return_from_signal",
    "return_from_signal:",
    "mov rax, {}",
    "syscall",
    const linux_raw_sys::general::__NR_rt_sigreturn,
);

unsafe extern "C" fn time(copy: *mut i64) -> i64 {
    let (seconds, _) = Clock::Wall.read(functions::info());
    if !copy.is_null() {
        // SAFETY: the caller passes null or a place for the result.
        unsafe { copy.write(seconds) };
    }
    seconds
}

unsafe extern "C" fn getcpu(cpu: *mut u32, node: *mut u32) -> i64 {
    /// The segment whose limit the core sets to the number of the CPU.
    const CPU_NUMBER: u32 = 0x7b;
    let number: u32;
    // SAFETY: reading a limit changes only a flag, and the caller passes null or a place for each result.
    unsafe {
        asm!("lsl {:e}, {:e}", lateout(reg) number, in(reg) CPU_NUMBER, options(nomem, nostack));
        for (place, value) in [(cpu, number), (node, 0)] {
            if !place.is_null() {
                place.write(value);
            }
        }
    }
    0
}

#[inline(always)]
pub(crate) fn image_start() -> usize {
    let address;
    // SAFETY: it only computes an address.
    unsafe { asm!("lea {}, [rip + __ehdr_start]", out(reg) address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

/// # Safety
/// The arguments must be what the call expects.
#[inline(always)]
pub(crate) unsafe fn system_call(number: u32, [first, second, third]: [usize; 3]) -> isize {
    let result: usize;
    // SAFETY: the kernel changes only the registers named here, and the caller answers for the call itself.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as usize => result, in("rdi") first, in("rsi") second, in("rdx") third,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result as isize
}

pub(crate) fn trap() -> ! {
    // SAFETY: it raises a signal, and touches nothing.
    unsafe { asm!("ud2", options(noreturn, nomem, nostack)) }
}
