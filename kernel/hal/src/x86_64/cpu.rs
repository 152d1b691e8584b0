//! The running CPU: its interrupt mask, its thread, and waiting.

use super::local::{self, Local};
use core::arch::asm;
use core::mem::offset_of;

pub use super::boot::start_cpu;

/// What the hardware layer keeps in the core's record of a CPU.
#[derive(Debug)]
pub struct State {
    pub(super) tags: super::tlb::Tags,
}

impl State {
    /// The state of a CPU that has just started.
    pub const fn new(_index: usize) -> Self {
        Self { tags: super::tlb::Tags::new() }
    }
}

/// Whether interrupts were masked.
#[derive(Clone, Copy, Debug)]
pub struct Mask(u64);

/// Masks interrupts. On the host, where tests take the core's locks, there are none to mask.
#[inline(always)]
pub fn mask() -> Mask {
    let mut flags = 0;
    if cfg!(target_os = "none") {
        // SAFETY: the core runs in ring 0.
        unsafe { asm!("pushfq", "pop {}", "cli", out(reg) flags) };
    }
    Mask(flags)
}

/// Undoes a [`mask`].
#[inline(always)]
pub fn restore(mask: Mask) {
    if mask.0 & 1 << 9 != 0 {
        enable_interrupts();
    }
}

/// Masks interrupts, where they are known to be unmasked.
#[inline(always)]
pub fn disable_interrupts() {
    // SAFETY: the core runs in ring 0.
    unsafe { asm!("cli", options(nostack, preserves_flags)) };
}

/// Unmasks interrupts.
#[inline(always)]
pub fn enable_interrupts() {
    // SAFETY: the core runs in ring 0.
    unsafe { asm!("sti", options(nostack, preserves_flags)) };
}

/// Sleeps until an interrupt comes.
pub fn halt() {
    x86_64::instructions::hlt();
}

/// One turn of a busy wait. It serves TLB shootdowns, whose sender may hold what this CPU waits for.
#[inline]
pub fn relax() {
    #[cfg(target_os = "none")]
    super::tlb::serve_requests();
    core::hint::spin_loop();
}

#[inline(always)]
pub(super) fn index() -> usize {
    local::read::<{ offset_of!(Local, index) }>()
}

/// The word that [`set_thread`] stored on this CPU.
#[inline(always)]
pub fn thread() -> usize {
    local::read::<{ offset_of!(Local, thread) }>()
}

/// Records the running thread.
///
/// # Safety
/// The core trusts the word to be the address of the thread that runs.
#[inline(always)]
pub unsafe fn set_thread(thread: usize) {
    // SAFETY: `gs` points to this CPU's `Local`.
    unsafe {
        asm!("mov gs:[{}], {}", const offset_of!(Local, thread), in(reg) thread, options(nostack, preserves_flags))
    };
}

/// The caller's frame pointer. A frame starts with the one before, and then the return address.
#[inline(always)]
pub fn frame_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register.
    unsafe { asm!("mov {}, rbp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}
