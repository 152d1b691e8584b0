//! What a thread keeps while it does not run: its kernel registers, its FPU state and its thread pointer.

use core::arch::{asm, naked_asm};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The floating-point and vector registers.
#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(16))]
pub struct FpuState {
    /// `v0` to `v31`.
    pub vectors: [u128; 32],
    /// `fpsr`.
    pub status: u32,
    /// `fpcr`.
    pub control: u32,
    padding: u64,
}

/// Loads or stores all the vector registers, four at a time, from the address in `x0`.
macro_rules! each_vector {
    ($operation:literal, $($first:literal $last:literal)*) => {
        concat!(".arch_extension simd\n", $($operation, " {{v", $first, ".2d-v", $last, ".2d}}, [x0], #64\n"),*)
    };
    ($operation:literal) => { each_vector!($operation, 0 3 4 7 8 11 12 15 16 19 20 23 24 27 28 31) };
}

impl FpuState {
    /// The state in which a program starts.
    pub const INITIAL: Self = Self { vectors: [0; _], status: 0, control: 0, padding: 0 };

    /// Stores the CPU's state here. The FPU must be on.
    #[inline(always)]
    pub fn save(&mut self) {
        // SAFETY: it writes the fields in their order.
        unsafe {
            asm!(
                each_vector!("st1"), "mrs x1, fpsr", "mrs x2, fpcr", "stp w1, w2, [x0]",
                inout("x0") &raw mut *self => _, out("x1") _, out("x2") _, options(nostack),
            );
        }
    }

    /// Whether the CPU would accept the image. It accepts any.
    #[inline]
    pub fn is_loadable(&self) -> bool {
        true
    }

    /// The image without whatever would make the CPU refuse it.
    pub fn sanitised(&self) -> Self {
        self.clone()
    }

    /// Loads the CPU's state. The FPU must be on.
    #[inline(always)]
    pub fn load(&self) {
        // SAFETY: it reads the fields in their order, and the kernel keeps nothing in these registers.
        unsafe {
            asm!(
                each_vector!("ld1"), "ldp w1, w2, [x0]", "msr fpsr, x1", "msr fpcr, x2",
                inout("x0") &raw const *self => _, out("x1") _, out("x2") _, options(nostack),
            );
        }
    }
}

/// Turns the FPU on, or makes every use of it fault.
#[inline(always)]
pub fn set_fpu_enabled(enabled: bool) {
    // SAFETY: the kernel itself never uses the FPU.
    unsafe {
        asm!("msr cpacr_el1, {}", "isb", in(reg) if enabled { 3u64 << 20 } else { 0 }, options(nostack, preserves_flags))
    };
}

/// The thread pointer of user mode, which a program can change by itself.
#[inline(always)]
pub fn thread_pointer(_known: usize) -> usize {
    read_register!("tpidr_el0") as usize
}

/// The nearest value that can be a thread pointer, which here any can.
pub fn loadable(pointer: usize) -> usize {
    pointer
}

/// Sets the thread pointer of user mode.
#[inline(always)]
pub fn set_thread_pointer(pointer: usize) {
    // SAFETY: the kernel does not use the register.
    unsafe { write_register!("tpidr_el0", pointer) };
}

/// Sets the thread pointer that user mode can only read.
#[cold]
pub fn set_second_pointer(pointer: usize) {
    // SAFETY: the kernel does not use the register.
    unsafe { write_register!("tpidrro_el0", pointer) };
}

/// Hides the thread pointer from a domain.
#[inline(always)]
pub fn hide_thread_pointer() {
    set_thread_pointer(0);
}

/// Prepares a stack on which [`switch`] calls `start`, and returns its saved stack pointer.
///
/// # Safety
/// `top` must be the aligned top of an unused stack.
pub unsafe fn prepare(top: usize, start: extern "C" fn() -> !) -> usize {
    let mut registers = [0; 12];
    registers[1] = start as usize;
    let frame = (top as *mut [usize; 12]).wrapping_sub(1);
    // SAFETY: the caller's promise. The zero frame pointer ends backtraces.
    unsafe { frame.write(registers) };
    frame as usize
}

/// Saves the stack pointer in `from`, and continues the thread whose saved stack pointer is `to`.
///
/// # Safety
/// `to` must come from `prepare` or from an earlier switch, and is used once.
#[unsafe(naked)]
pub unsafe extern "C" fn switch(from: *mut usize, to: usize) {
    naked_asm!(
        "stp x29, x30, [sp, #-96]!",
        "stp x19, x20, [sp, #16]",
        "stp x21, x22, [sp, #32]",
        "stp x23, x24, [sp, #48]",
        "stp x25, x26, [sp, #64]",
        "stp x27, x28, [sp, #80]",
        "mov x2, sp",
        "str x2, [x0]",
        // The thread may go on on another CPU, so its TLB and cache maintenance must be complete.
        "dsb ish",
        "mov sp, x1",
        "ldp x19, x20, [sp, #16]",
        "ldp x21, x22, [sp, #32]",
        "ldp x23, x24, [sp, #48]",
        "ldp x25, x26, [sp, #64]",
        "ldp x27, x28, [sp, #80]",
        "ldp x29, x30, [sp], #96",
        "ret",
    )
}
