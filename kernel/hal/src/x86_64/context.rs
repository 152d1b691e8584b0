//! What a thread keeps while it does not run: its kernel registers, its FPU state and its thread pointer.

use core::arch::{asm, naked_asm};
use x86_64::registers::control::{Cr0, Cr0Flags};
use x86_64::registers::model_specific::Msr;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const FS_BASE: u32 = 0xc000_0100;
/// The base of `gs` that the outer rings have, while the core has its own.
const OUTER_GS_BASE: u32 = 0xc000_0102;
/// x87, SSE and AVX.
const COMPONENTS: u32 = 0b111;

/// The standard XSAVE image of x87, SSE and AVX.
#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(64))]
pub struct FpuState {
    control: u16,
    x87_environment: [u8; 22],
    mxcsr: u32,
    mxcsr_mask: u32,
    registers: [u8; 480],
    header: [u64; 8],
    upper_halves: [u8; 256],
}

impl FpuState {
    /// The components that programs can use.
    pub fn features() -> u64 {
        x86_64::registers::xcontrol::XCr0::read_raw()
    }

    /// The state in which a program starts.
    pub const INITIAL: Self = Self {
        control: 0x37f,
        x87_environment: [0; _],
        mxcsr: 0x1f80,
        mxcsr_mask: 0,
        registers: [0; _],
        header: [0; _],
        upper_halves: [0; _],
    };

    /// Stores the CPU's state here. The FPU must be on.
    #[inline(always)]
    pub fn save(&mut self) {
        // SAFETY: the image is aligned, and large enough for the components.
        unsafe { asm!("xsave64 [{}]", in(reg) self, in("eax") COMPONENTS, in("edx") 0, options(nostack)) };
    }

    /// Whether the CPU would accept the image.
    #[inline]
    pub fn is_loadable(&self) -> bool {
        let reserved = self.header[1..].iter().fold(self.header[0] & !Self::features(), |bits, word| bits | word);
        reserved == 0 && self.mxcsr <= 0xffff
    }

    /// The image without whatever would make the CPU refuse it.
    #[cold]
    pub fn sanitised(&self) -> Self {
        let header = [self.header[0] & Self::features(), 0, 0, 0, 0, 0, 0, 0];
        Self { mxcsr: self.mxcsr & 0xffff, header, ..self.clone() }
    }

    /// Loads the CPU's state from an image that is loadable. The FPU must be on.
    #[inline(always)]
    pub fn load(&self) {
        // SAFETY: the image is aligned, and the kernel keeps nothing in these registers.
        unsafe { asm!("xrstor64 [{}]", in(reg) self, in("eax") COMPONENTS, in("edx") 0, options(nostack)) };
    }
}

/// Enables the components, and leaves the FPU off.
///
/// # Safety
/// Only a CPU that is starting calls it, with XSAVE enabled.
pub(super) unsafe fn start_fpu() {
    let supported = core::arch::x86_64::__cpuid_count(0xd, 0).eax;
    // SAFETY: the CPU supports these components.
    unsafe { x86_64::registers::xcontrol::XCr0::write_raw((supported & COMPONENTS).into()) };
    set_fpu_enabled(false);
}

/// Turns the FPU on, or makes every use of it fault.
#[inline(always)]
pub fn set_fpu_enabled(enabled: bool) {
    // SAFETY: the kernel itself never uses the FPU.
    unsafe {
        if enabled {
            asm!("clts", options(nostack, preserves_flags));
        } else {
            Cr0::write_raw(Cr0::read_raw() | Cr0Flags::TASK_SWITCHED.bits());
        }
    }
}

/// The thread pointer of user mode, which was `known` when it was last set. Only the kernel sets it here.
#[inline(always)]
pub fn thread_pointer(known: usize) -> usize {
    known
}

/// The nearest value that can be a thread pointer: one that is not canonical would fault in ring 0.
pub fn loadable(pointer: usize) -> usize {
    ((pointer << 16) as isize >> 16) as usize
}

/// Sets the thread pointer of user mode, to a [`loadable`] value.
#[inline(always)]
pub fn set_thread_pointer(pointer: usize) {
    // SAFETY: the kernel does not use `fs`.
    unsafe { Msr::new(FS_BASE).write(pointer as u64) };
}

/// Sets the base of `gs` in user mode, to a [`loadable`] value.
#[cold]
pub fn set_second_pointer(pointer: usize) {
    // SAFETY: the core swaps it out on every entry.
    unsafe { Msr::new(OUTER_GS_BASE).write(pointer as u64) };
}

/// Hides the thread pointer from a domain. Without FSGSBASE none can read it, so there is nothing to do.
#[inline(always)]
pub fn hide_thread_pointer() {}

/// Prepares a stack on which [`switch`] calls `start`, and returns its saved stack pointer.
///
/// # Safety
/// `top` must be the aligned top of an unused stack.
pub unsafe fn prepare(top: usize, start: extern "C" fn() -> !) -> usize {
    let frame = (top as *mut [usize; 8]).wrapping_sub(1);
    // SAFETY: the caller's promise. Six registers, where to return, and a return address that ends backtraces.
    unsafe { frame.write([0, 0, 0, 0, 0, 0, start as usize, 0]) };
    frame as usize
}

/// Saves the stack pointer in `from`, and continues the thread whose saved stack pointer is `to`.
///
/// # Safety
/// `to` must come from `prepare` or from an earlier switch, and is used once.
#[unsafe(naked)]
pub unsafe extern "C" fn switch(from: *mut usize, to: usize) {
    naked_asm!(
        ".irp register, rbp, rbx, r12, r13, r14, r15",
        "push \\register",
        ".endr",
        "mov [rdi], rsp",
        "mov rsp, rsi",
        ".irp register, r15, r14, r13, r12, rbx, rbp",
        "pop \\register",
        ".endr",
        "ret",
    )
}
