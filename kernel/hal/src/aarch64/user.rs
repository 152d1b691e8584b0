//! Running a program at EL0 until it traps.

use super::traps;
use crate::trap::Trap;
use core::arch::asm;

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
    syndrome: u64,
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
        self.pstate &= 0xf000_0000;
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
        syndrome >> 26 == 0x15
    }

    /// Why [`run`](Self::run) returned, if not for a system call. Interrupts must have stayed masked since.
    #[inline]
    pub fn trap(&self) -> Trap {
        traps::decode(self.syndrome)
    }
}

/// What the CPU offers to programs, in the two words that ELF's auxiliary vector has for it.
pub fn hardware_capabilities() -> [u64; 2] {
    const FLOATING_POINT_AND_VECTORS: u64 = 0b11;
    /// A field of `ID_AA64ISAR0_EL1`, the least value that it needs, and the bit: AES, PMULL, SHA-1, SHA-2, CRC32, LSE.
    const FEATURES: [(u32, u64, u32); 6] = [(4, 1, 3), (4, 2, 4), (8, 1, 5), (12, 1, 6), (16, 1, 7), (20, 2, 8)];
    let fields = read_register!("id_aa64isar0_el1");
    let present = FEATURES.iter().filter(|&&(shift, least, _)| fields >> shift & 0xf >= least);
    [present.fold(FLOATING_POINT_AND_VECTORS, |bits, &(_, _, bit)| bits | 1 << bit), 0]
}
