//! Running a program at EL0 until it traps.

use super::traps;
use crate::trap::Trap;
use core::arch::asm;

pub use super::features::{hardware_capabilities, identification, processor_identity};

/// The registers of a program, laid out as a trap pushes them.
#[derive(Clone, Debug)]
#[repr(C, align(16))]
pub struct Registers {
    /// `x0` to `x30`.
    pub x: [u64; 31],
    /// The stack pointer.
    pub sp: u64,
    /// The program counter.
    pub pc: u64,
    /// The processor state, of which a program owns the condition flags.
    pub pstate: u64,
    pub(super) kernel_stack: usize,
    /// The syndrome of the last trap.
    pub syndrome: u64,
}

// SAFETY: `traps.S` defines it, and only assembly calls it.
unsafe extern "C" {
    fn run_user();
}

impl Registers {
    /// A program that is about to start.
    pub fn new(entry: usize, stack: usize) -> Self {
        Self { x: [0; 31], sp: stack as u64, pc: entry as u64, pstate: 0, kernel_stack: 0, syndrome: 0 }
    }

    /// Runs the program, with interrupts masked before and after. It returns whether it stopped for a system call.
    ///
    /// # Safety
    /// The loaded address space, the FPU and the thread pointer must be the program's.
    #[inline(always)]
    pub unsafe fn run(&mut self) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.enter(0) }
    }

    /// As [`run`](Self::run), but it traps after one instruction. Stepping is on only for the length of this, while the
    /// core has debug exceptions masked, so neither the core nor a domain is ever stepped.
    ///
    /// # Safety
    /// As for `run`.
    #[cold]
    #[inline(never)]
    pub unsafe fn step(&mut self) -> bool {
        const STEPPING: u64 = 1;
        const STEP_TO_COME: u64 = 1 << 21;
        const STEPPED: u64 = 0x32 << 26;
        let control = read_register!("mdscr_el1");
        // SAFETY: the caller's promise. The other bits, which the watchpoints need, stay as they are.
        let made_call = unsafe {
            // The OS lock holds back debug exceptions, and is still set where the watchpoints are not used.
            asm!("msr oslar_el1, xzr", "msr mdscr_el1, {}", "isb", in(reg) control | STEPPING, options(nostack));
            let made_call = self.enter(STEP_TO_COME);
            asm!("msr mdscr_el1, {}", "isb", in(reg) control & !STEPPING, options(nostack));
            made_call
        };
        // An interrupt may come between the instruction and its trap. It stays pending.
        if self.syndrome == traps::INTERRUPT && self.pstate & STEP_TO_COME == 0 {
            self.syndrome = STEPPED;
        }
        self.pstate &= !STEP_TO_COME;
        made_call
    }

    /// # Safety
    /// As for `run`, and the `state` that is added to the program's flags must give it no privilege.
    #[inline(always)]
    unsafe fn enter(&mut self, state: u64) -> bool {
        self.pstate = self.pstate & 0xf000_0000 | state;
        let syndrome: u64;
        // SAFETY: the state is EL0's with nothing masked, and the assembly saves x19 and x29.
        unsafe {
            asm!(
                "bl {}", sym run_user, inlateout("x0") &raw mut *self => syndrome,
                lateout("x20") _, lateout("x21") _, lateout("x22") _, lateout("x23") _, lateout("x24") _,
                lateout("x25") _, lateout("x26") _, lateout("x27") _, lateout("x28") _, clobber_abi("C"),
            );
        }
        self.syndrome = syndrome;
        self.is_in_call()
    }

    /// Whether the program last stopped for a system call.
    #[inline(always)]
    pub fn is_in_call(&self) -> bool {
        self.syndrome >> 26 == 0x15
    }

    /// Why [`run`](Self::run) returned, if not for a system call. Interrupts must have stayed masked since.
    #[inline]
    pub fn trap(&self) -> Trap {
        traps::decode(self.syndrome)
    }
}
