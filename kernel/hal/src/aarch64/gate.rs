//! Entering a domain: EL1 between watchpoints for IC1, EL0 for IC2.

use super::cpu;
use crate::layout::WINDOW;
use crate::trap::Position;
use core::arch::asm;
use core::sync::atomic::AtomicBool;
use tessera_abi::Reply;
use tessera_abi::boot::kernel_base;
use tessera_abi::layout::REGION_SIZE;
use tessera_isolation::Mechanism;
use tessera_isolation::watchpoint::{self, Fence};

/// What enforces IC1 here.
pub const MECHANISM: Mechanism = Mechanism::Watchpoint;
/// Whether an IC1 domain needs a page for each CPU at `ENTRY_STACKS`. A trap here pushes nothing.
pub const NEEDS_ENTRY_STACKS: bool = false;

const CORE: Fence = Fence { start: WINDOW, size: WINDOW.wrapping_neg() };
/// EL1 on the stack pointer of EL0, with nothing masked.
const EL1_THREAD: u64 = 0b0100;
const DEBUG_MASKED: u64 = 1 << 9;
const PAN: u64 = 1 << 22;

pub use watchpoint::is_present as mechanism_is_present;

/// # Safety
/// Only a CPU that is starting calls it.
pub(super) unsafe fn enable_mechanism() {
    if mechanism_is_present() {
        // SAFETY: the core always runs with debug exceptions masked.
        unsafe { watchpoint::enable(CORE) };
    }
}

// SAFETY: `traps.S` defines these, and only assembly calls them.
unsafe extern "C" {
    fn enter_ic1();
    fn enter_ic2();
}

/// The way into one domain.
#[derive(Debug)]
#[repr(C)]
pub struct Gate {
    pub(super) entry: usize,
    state: u64,
    /// The control value of the core's watchpoint, or zero if the domain is not fenced.
    pub(super) watch: u64,
    /// The base of the region that the other watchpoints leave open, or zero.
    open: usize,
    /// Once set, a thread that would go back into the domain returns from its gate with `Error::DEAD`.
    pub closed: AtomicBool,
}

macro_rules! enter {
    ($function:ident, $gate:expr, $words:expr) => {{
        let (status, value);
        asm!(
            "bl {}", sym $function, in("x9") $gate,
            in("x0") $words[0], inlateout("x1") $words[1] => status, inlateout("x2") $words[2] => value,
            in("x3") $words[3], in("x4") $words[4], in("x5") $words[5],
            lateout("x20") _, lateout("x21") _, lateout("x22") _, lateout("x23") _, lateout("x24") _,
            lateout("x25") _, lateout("x26") _, lateout("x27") _, lateout("x28") _, clobber_abi("C"),
        );
        Reply { status, value }
    }};
}

impl Gate {
    /// The gate of an IC2 domain.
    pub const fn ic2(entry: usize) -> Self {
        Self { entry, state: 0, watch: 0, open: 0, closed: AtomicBool::new(false) }
    }

    /// The gate of the IC1 domain in a slot. Unless `armed`, it leaves all memory open.
    pub fn ic1(entry: usize, slot: usize, armed: bool) -> Self {
        if armed {
            let state = EL1_THREAD | if super::traps::has_pan() { PAN } else { 0 };
            Self { state, watch: CORE.control(), open: kernel_base(slot), ..Self::ic2(entry) }
        } else {
            Self { state: EL1_THREAD | DEBUG_MASKED, ..Self::ic2(entry) }
        }
    }

    /// Readies this CPU before a thread goes into the domain, or back into it. The fences between domains stay where
    /// they are until another IC1 domain runs.
    #[inline(always)]
    pub fn prepare(&self, cpu: &cpu::State) {
        if cpu.fenced.get() != self.open && self.open != 0 {
            self.move_fences(cpu);
        }
    }

    #[inline(never)]
    fn move_fences(&self, cpu: &cpu::State) {
        let first = cpu.fenced.replace(self.open) == 0;
        // SAFETY: the core always runs with debug exceptions masked, and makes IC1 gates only where they can work.
        unsafe { watchpoint::raise(watchpoint::siblings(self.open, REGION_SIZE), first) };
    }

    /// Given the kernel's frame that serves a call from the domain, and a way to read the kernel stack: where the
    /// domain will go on, and the address of the gate's frame.
    pub fn caller(&self, frame: usize, word: impl Fn(usize) -> Option<usize>) -> Option<(usize, usize)> {
        // Up to five pairs of saved registers lie between the frame and the pair that `domain_call` pushed. They are
        // the domain's, so it can spoil its own sample.
        let marks = [Some(0), Some(core::ptr::from_ref(self).addr())];
        let gate_frame = (frame + 32..).step_by(16).take(6).find(|&at| [word(at), word(at + 8)] == marks)?;
        Some((word(gate_frame - 16)?, gate_frame))
    }

    /// Given the gate's frame: where the core will go on when the domain returns.
    pub fn entered_from(&self, gate_frame: usize, word: impl Fn(usize) -> Option<usize>) -> Option<Position> {
        Some(Position { instruction: word(gate_frame + 32)?, frame: word(gate_frame + 24)? })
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
