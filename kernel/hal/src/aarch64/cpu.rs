//! The running CPU: its interrupt mask, its thread, and waiting.

use core::arch::asm;
use core::cell::Cell;

pub use super::boot::start_cpu;

/// What the hardware layer keeps in the core's record of a CPU.
#[derive(Debug)]
pub struct State {
    pub(super) index: usize,
    /// The base of the domain around which the sibling watchpoints stand, or zero.
    pub(super) fenced: Cell<usize>,
    /// How many of the CPU's slots for high frames are in use.
    pub(super) slots_used: Cell<usize>,
}

impl State {
    /// The state of a CPU that has just started.
    pub const fn new(index: usize) -> Self {
        Self { index, fenced: Cell::new(0), slots_used: Cell::new(0) }
    }
}

/// Whether interrupts were masked.
#[derive(Clone, Copy, Debug)]
pub struct Mask(u64);

/// Masks interrupts. On the host, where tests take the core's locks, there are none to mask.
#[inline(always)]
pub fn mask() -> Mask {
    if !cfg!(target_os = "none") {
        return Mask(0);
    }
    let mask = Mask(read_register!("daif"));
    disable_interrupts();
    mask
}

/// Undoes a [`mask`].
#[inline(always)]
pub fn restore(mask: Mask) {
    if cfg!(target_os = "none") {
        // SAFETY: it puts back masks that the core had.
        unsafe { write_register!("daif", mask.0) };
    }
}

/// Masks interrupts, where they are known to be unmasked.
#[inline(always)]
pub fn disable_interrupts() {
    // SAFETY: the core runs at EL1.
    unsafe { asm!("msr daifset, #2", options(nostack, preserves_flags)) };
}

/// Unmasks interrupts. Debug exceptions stay masked throughout the core.
#[inline(always)]
pub fn enable_interrupts() {
    // SAFETY: the core runs at EL1.
    unsafe { asm!("msr daifclr, #2", options(nostack, preserves_flags)) };
}

/// Sleeps until an interrupt comes.
pub fn halt() {
    aarch64_cpu::asm::wfi();
}

/// One turn of a busy wait.
#[inline]
pub fn relax() {
    // SAFETY: it is only a hint, which lets an emulator run the CPU that is waited for.
    unsafe { asm!("yield", options(nomem, nostack, preserves_flags)) };
}

/// The word that [`set_thread`] stored on this CPU.
#[inline(always)]
pub fn thread() -> usize {
    read_register!("tpidr_el1") as usize
}

/// Records the running thread.
///
/// # Safety
/// The core trusts the word to be the address of the thread that runs.
#[inline(always)]
pub unsafe fn set_thread(thread: usize) {
    // SAFETY: the register has no other use.
    unsafe { write_register!("tpidr_el1", thread) };
}

/// The caller's frame pointer. A frame starts with the one before, and then the return address.
#[inline(always)]
pub fn frame_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register.
    unsafe { asm!("mov {}, x29", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}
