//! Entering a domain: ring 1 under its protection keys for IC1, ring 3 for IC2.

use super::cpu;
use crate::trap::Position;
use core::arch::asm;
use core::sync::atomic::AtomicBool;
use tessera_abi::Reply;
use tessera_abi::boot::kernel_base;
use tessera_abi::layout::ENTRY_STACKS;
use tessera_isolation::{Mechanism, pks};

/// What enforces IC1 here.
pub const MECHANISM: Mechanism = Mechanism::Pks;
/// Whether an IC1 domain needs a page for each CPU at `ENTRY_STACKS`: the CPU's push of a trap frame obeys the keys.
pub const NEEDS_ENTRY_STACKS: bool = true;

pub use pks::is_present as mechanism_is_present;

// SAFETY: `traps.S` defines these, and only assembly calls the functions.
unsafe extern "C" {
    fn enter_ic1();
    fn enter_ic2();
}

/// The way into one domain.
#[derive(Debug)]
#[repr(C)]
pub struct Gate {
    pub(super) entry: usize,
    pub(super) entry_stacks: usize,
    pub(super) rights: u32,
    /// Once set, a thread that would go back into the domain returns from its gate with `Error::DEAD`.
    pub closed: AtomicBool,
}

macro_rules! enter {
    ($function:ident, $gate:expr, $words:expr) => {{
        let (status, value);
        asm!(
            "call {}", sym $function, in("r11") $gate,
            in("rdi") $words[0], inlateout("rsi") $words[1] => status, inlateout("r10") $words[2] => value,
            inlateout("r12") $words[3] => _, in("r8") $words[4], in("r9") $words[5],
            lateout("r13") _, lateout("r14") _, lateout("r15") _, clobber_abi("C"),
        );
        Reply { status, value }
    }};
}

impl Gate {
    /// The gate of an IC2 domain.
    pub const fn ic2(entry: usize) -> Self {
        Self { entry, entry_stacks: 0, rights: 0, closed: AtomicBool::new(false) }
    }

    /// The gate of the IC1 domain in a slot. Unless `armed`, it leaves all memory open.
    pub fn ic1(entry: usize, slot: usize, armed: bool) -> Self {
        let rights = if armed { pks::rights(slot) } else { 0 };
        Self { entry_stacks: kernel_base(slot) + ENTRY_STACKS, rights, ..Self::ic2(entry) }
    }

    /// Readies this CPU before a thread goes into the domain, or back into it. The assembly does all of that here.
    #[inline(always)]
    pub fn prepare(&self, _cpu: &cpu::State) {}

    /// Given the kernel's frame that serves a call from the domain, and a way to read the kernel stack: where the
    /// domain will go on, and the address of the gate's frame.
    pub fn caller(&self, frame: usize, word: impl Fn(usize) -> Option<usize>) -> Option<(usize, usize)> {
        // Above the return address, `serve_call` has the domain's instruction and stack pointers.
        (word(frame + 40)? == core::ptr::from_ref(self).addr()).then_some((word(frame + 16)?, frame + 32))
    }

    /// Given the gate's frame: where the core will go on when the domain returns.
    pub fn entered_from(&self, gate_frame: usize, word: impl Fn(usize) -> Option<usize>) -> Option<Position> {
        let return_address = if self.entry_stacks == 0 { 40 } else { 24 };
        Some(Position { instruction: word(gate_frame + return_address)?, frame: word(gate_frame + 16)? })
    }

    /// Runs an IC1 domain until it returns or dies. The last word is the top of its stack.
    ///
    /// # Safety
    /// Interrupts must be masked, the gate prepared, and the core must know that this thread is in this domain.
    #[inline(always)]
    pub unsafe fn enter_ic1(&self, words: [u64; 6]) -> Reply {
        // SAFETY: the caller's promise; the assembly saves the registers that are not listed.
        unsafe { enter!(enter_ic1, self, words) }
    }

    /// Runs an IC2 domain until it returns or dies.
    ///
    /// # Safety
    /// As for [`enter_ic1`](Self::enter_ic1), and the domain's address space must be loaded.
    #[inline(always)]
    pub unsafe fn enter_ic2(&self, words: [u64; 6]) -> Reply {
        // SAFETY: as above.
        unsafe { enter!(enter_ic2, self, words) }
    }
}
