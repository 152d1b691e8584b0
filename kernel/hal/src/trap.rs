//! Why code stopped running, and the functions by which the core hears of it.

use crate::machine::Machine;
#[doc(hidden)]
pub use tessera_abi::Reply;
use tessera_abi::paging::Access;

/// An exception that is neither a call nor a page fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exception {
    /// An undefined or forbidden instruction.
    IllegalInstruction,
    /// A breakpoint instruction.
    Breakpoint,
    /// The trap after one instruction.
    SingleStep,
    /// An integer division by zero, or one that overflows.
    Division,
    /// An unmasked floating-point exception.
    FloatingPoint,
    /// A misaligned access, stack or program counter, with the address if the CPU gives it.
    Alignment(Option<usize>),
    /// Any other refusal by the CPU.
    Protection,
}

/// What the CPU trapped for, other than a call.
#[derive(Clone, Copy, Debug)]
pub enum Trap {
    /// An interrupt, to be passed to `interrupt::serve`.
    Interrupt(Pending),
    /// An access that the page tables, a protection key or a watchpoint refused.
    Memory(usize, Access),
    /// Anything else.
    Exception(Exception),
}

/// An interrupt that has not been served yet.
#[derive(Clone, Copy, Debug)]
pub struct Pending(#[cfg_attr(target_arch = "aarch64", allow(dead_code))] pub(crate) u8);

/// What an interrupt turned out to be.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// This CPU's timer expired.
    Timer,
    /// A CPU called `interrupt::kick`.
    Kick,
    /// A device's line fired. If it is level-triggered, it is masked until `interrupt::unmask`.
    Line(u32),
}

/// Where code was when it trapped.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// The program counter.
    pub instruction: usize,
    /// The frame pointer.
    pub frame: usize,
}

/// Whether an instruction is of the assembly that enters domains and takes their calls.
pub fn is_in_gate(instruction: usize) -> bool {
    // SAFETY: each architecture's `traps.S` defines these, and only their addresses are used.
    unsafe extern "C" {
        safe static gates_start: u8;
        safe static gates_end: u8;
    }
    (&raw const gates_start as usize..&raw const gates_end as usize).contains(&instruction)
}

/// The code of a domain that reads the word at its second argument, or if its third is not zero writes that there.
pub fn self_test_code() -> &'static [u8] {
    // SAFETY: each architecture's `traps.S` defines these around the code, in the kernel's readable text.
    unsafe extern "C" {
        safe static self_test_start: u8;
        safe static self_test_end: u8;
    }
    let (start, end) = (&raw const self_test_start, &raw const self_test_end);
    // SAFETY: as above.
    unsafe { core::slice::from_raw_parts(start, end as usize - start as usize) }
}

// SAFETY: `upcalls!` defines these symbols with these signatures, and nothing else does.
unsafe extern "Rust" {
    pub(crate) safe fn tessera_boot(machine: &Machine) -> !;
    pub(crate) safe fn tessera_boot_secondary(cpu: usize) -> !;
    pub(crate) safe fn tessera_kernel_trap(trap: Trap, position: Position);
    /// `gate_frame` is the address of what the gate left on the kernel stack.
    pub(crate) safe fn tessera_domain_trap(trap: Trap, position: Position, gate_frame: usize);
}

/// Names the core's functions that the hardware layer calls. All are entered, and return, with interrupts masked.
#[macro_export]
macro_rules! upcalls {
    (
        boot: $boot:path,
        secondary: $secondary:path,
        kernel_trap: $kernel:path,
        domain_trap: $domain:path,
        domain_rpc: $rpc:path,
        domain_call: $call:path,
        domain_left: $left:path,
    ) => {
        #[unsafe(no_mangle)]
        extern "C" fn tessera_domain_rpc(call: u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> $crate::trap::Reply {
            $rpc(call, a, b, c, d, e)
        }

        #[unsafe(no_mangle)]
        extern "C" fn tessera_domain_left() {
            $left()
        }

        #[unsafe(no_mangle)]
        fn tessera_boot(machine: &$crate::machine::Machine) -> ! {
            $boot(machine)
        }

        #[unsafe(no_mangle)]
        fn tessera_boot_secondary(cpu: usize) -> ! {
            $secondary(cpu)
        }

        #[unsafe(no_mangle)]
        fn tessera_kernel_trap(trap: $crate::trap::Trap, position: $crate::trap::Position) {
            $kernel(trap, position)
        }

        #[unsafe(no_mangle)]
        fn tessera_domain_trap(trap: $crate::trap::Trap, position: $crate::trap::Position, gate_frame: usize) {
            $domain(trap, position, gate_frame)
        }

        #[unsafe(no_mangle)]
        extern "C" fn tessera_domain_call(call: u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> $crate::trap::Reply {
            $call(call, a, b, c, d, e)
        }
    };
}
