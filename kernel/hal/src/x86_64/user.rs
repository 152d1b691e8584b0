//! Running a program in ring 3 until it traps.

use super::local::{USER_CODE, USER_DATA};
use super::traps;
use crate::trap::Trap;
use core::arch::asm;

/// The registers of a program, laid out as a trap pushes them.
#[derive(Clone, Debug)]
#[repr(C, align(16))]
#[allow(missing_docs, reason = "the registers have the names that the architecture gives them")]
pub struct Registers {
    pub r15: u64,
    pub r14: u64,
    pub r13: u64,
    pub r12: u64,
    pub rbp: u64,
    pub rbx: u64,
    pub r11: u64,
    pub r10: u64,
    pub r9: u64,
    pub r8: u64,
    pub rdi: u64,
    pub rsi: u64,
    pub rdx: u64,
    pub rcx: u64,
    /// The vector of the last trap.
    pub vector: u64,
    pub rax: u64,
    /// Its error code.
    pub error_code: u64,
    pub rip: u64,
    cs: u64,
    pub rflags: u64,
    pub rsp: u64,
    ss: u64,
    pub(super) continuation: usize,
    kernel_stack: usize,
}

// SAFETY: `traps.S` defines these, and only assembly calls them.
unsafe extern "C" {
    safe static user_call: u8;
    fn run_user();
}

impl Registers {
    /// A program that is about to start.
    pub fn new(entry: usize, stack: usize) -> Self {
        let continuation = &raw const user_call as usize;
        Self { rip: entry as u64, rsp: stack as u64, cs: USER_CODE, ss: USER_DATA, continuation, ..Self::zeroed() }
    }

    fn zeroed() -> Self {
        // SAFETY: every field is an integer.
        unsafe { core::mem::zeroed() }
    }

    /// Runs the program, with interrupts masked before and after. It returns whether it stopped for a system call.
    ///
    /// # Safety
    /// The loaded address space, the FPU and the thread pointer must be the program's.
    #[inline(always)]
    pub unsafe fn run(&mut self) -> bool {
        // Returning to an address that is not canonical would fault in ring 0.
        if self.rip >> 47 != 0 {
            self.vector = 13;
            return false;
        }
        self.rflags = traps::harmless_flags(self.rflags);
        // SAFETY: the segments and flags are those of ring 3, and the assembly saves rbx and rbp.
        unsafe {
            asm!(
                "call {}", sym run_user, in("rdi") &raw mut *self,
                lateout("r12") _, lateout("r13") _, lateout("r14") _, lateout("r15") _, clobber_abi("C"),
            );
        }
        self.is_in_call()
    }

    /// As [`run`](Self::run), but it traps after one instruction. Every way into the core clears the flag that does so.
    ///
    /// # Safety
    /// As for `run`.
    #[cold]
    #[inline(never)]
    pub unsafe fn step(&mut self) -> bool {
        const TRAP_FLAG: u64 = 1 << 8;
        let added = !self.rflags & TRAP_FLAG;
        self.rflags |= added;
        // SAFETY: the caller's promise.
        let made_call = unsafe { self.run() };
        self.rflags &= !added;
        made_call
    }

    /// Whether the program last stopped for a system call.
    #[inline(always)]
    pub fn is_in_call(&self) -> bool {
        self.vector == traps::CALL
    }

    /// Why [`run`](Self::run) returned, if not for a system call. Interrupts must have stayed masked since.
    #[inline]
    pub fn trap(&self) -> Trap {
        traps::decode(self.vector, self.error_code)
    }
}

/// What the CPU offers to programs, in the two words that ELF's auxiliary vector has for it.
pub fn hardware_capabilities() -> [u64; 2] {
    [core::arch::x86_64::__cpuid(1).edx.into(), 0]
}

/// The CPU's family, model and revision.
pub fn processor_identity() -> u64 {
    core::arch::x86_64::__cpuid(1).eax.into()
}
