//! Running a program on the current thread. What its system calls and faults mean is the caller's business.

use crate::memory::AddressSpace;
use crate::sync::Masked;
use crate::thread::{self, Thread};
use crate::trap;
use core::ptr::null;
use tessera_abi::paging::Access;
use tessera_abi::{Error, Result};
pub use tessera_hal::context::FpuState;
pub use tessera_hal::trap::Exception;
use tessera_hal::trap::Trap;
pub use tessera_hal::user::*;
use tessera_hal::{context, cpu};
use tessera_heap::fallible::Arc;

/// Why a program stopped.
#[derive(Clone, Copy, Debug)]
pub enum Exit {
    /// It made a system call.
    SystemCall,
    /// Its thread is interrupted or recalled, and must [acknowledge](Thread::acknowledge) that.
    Interrupted,
    /// It did something that cannot be put right.
    Fault(Fault),
}

/// What a program did wrong.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// An access that neither the core nor the pager could make possible.
    Memory {
        /// Where.
        address: usize,
        /// What kind.
        access: Access,
        /// `UNMAPPED`, `PROTECTED`, `PAST_END` or `NO_MEMORY`; or `DEAD`, if the pager is.
        error: Error,
    },
    /// Anything else.
    Exception(Exception),
}

/// Runs the program until it needs attention. The thread must not be serving a call.
#[inline(always)]
pub fn run(registers: &mut Registers) -> Exit {
    let thread = thread::current();
    loop {
        // With interrupts masked, a kick that follows the flag is sure to find the thread in its program.
        cpu::disable_interrupts();
        let made_call = if !thread.needs_attention() {
            // SAFETY: outside any call, the thread's own space and state are the ones that are loaded.
            unsafe { registers.run() }
        } else if thread.is_only_stepping() {
            // SAFETY: as above.
            unsafe { registers.step() }
        } else {
            cpu::enable_interrupts();
            return Exit::Interrupted;
        };
        if made_call {
            cpu::enable_interrupts();
            return Exit::SystemCall;
        }
        if let Some(fault) = handle_trap(thread, registers) {
            return Exit::Fault(fault);
        }
    }
}

/// Entered with interrupts masked, and unmasks them only to return a fault.
#[inline(never)]
fn handle_trap(thread: &Thread, registers: &Registers) -> Option<Fault> {
    let switches = thread.switches();
    let fault = serve_trap(thread, registers);
    if fault.is_none() {
        cpu::disable_interrupts();
        if thread.switches() != switches {
            thread.recall();
        }
    }
    fault
}

/// Entered with interrupts masked, and returns with them on.
#[inline(always)]
fn serve_trap(thread: &Thread, registers: &Registers) -> Option<Fault> {
    let trap = registers.trap();
    if let Trap::Interrupt(pending) = trap {
        trap::serve_interrupt(pending, None);
    }
    cpu::enable_interrupts();
    Some(match trap {
        Trap::Interrupt(_) => {
            thread.honour_quota();
            return None;
        }
        Trap::Memory(address, access) => {
            thread.faults.add(1);
            // SAFETY: the thread holds a reference to its space.
            let space = unsafe { thread.user_space.get().as_ref() };
            let error = space.map_or(Err(Error::UNMAPPED), |space| space.fault(address, access)).err()?;
            Fault::Memory { address, access, error }
        }
        Trap::Exception(exception) => Fault::Exception(exception),
    })
}

/// Sets the address space in which the thread runs its program, and from which it lends.
pub fn set_space(space: Option<Arc<AddressSpace>>) {
    let thread = thread::current();
    assert!(thread.serving.get().is_none(), "a thread changes its space only outside calls");
    let new = space.map_or(null(), Arc::into_raw);
    let old = {
        let _masked = Masked::new();
        if new != thread.loaded_space.get() {
            // SAFETY: the thread holds a reference to the space from here on.
            unsafe { thread.load_space(new) };
        }
        thread.user_space.replace(new)
    };
    if !old.is_null() {
        // SAFETY: this is the reference that an earlier call stored.
        drop(unsafe { Arc::from_raw(old) });
    }
}

/// The program's thread pointer.
pub fn thread_pointer() -> usize {
    context::thread_pointer(thread::current().thread_pointer.get())
}

/// Sets the program's thread pointer, if the CPU can hold the value.
pub fn set_thread_pointer(pointer: usize) -> Result<()> {
    if context::loadable(pointer) != pointer {
        return Err(Error::INVALID);
    }
    let _masked = Masked::new();
    thread::current().thread_pointer.set(pointer);
    context::set_thread_pointer(pointer);
    Ok(())
}

/// A second such pointer, which only the kernel can set.
pub fn second_pointer() -> usize {
    thread::current().second_pointer.get()
}

/// Sets it, to the nearest value that the CPU can hold.
pub fn set_second_pointer(pointer: usize) {
    let (pointer, _masked) = (context::loadable(pointer), Masked::new());
    if thread::current().second_pointer.replace(pointer) != pointer {
        context::set_second_pointer(pointer);
    }
}

/// Copies the program's FPU state. A thread that has none leaves `state` as it is.
#[inline]
pub fn save_fpu(state: &mut FpuState) {
    if thread::current().user_state_live.get() {
        state.save();
    }
}

/// Sets the program's FPU state, less whatever the CPU would refuse.
#[inline]
pub fn load_fpu(state: &FpuState) {
    let thread = thread::current();
    let _masked = Masked::new();
    if !thread.user_state_live.replace(true) {
        // SAFETY: the thread's own state is not in use while it runs. Saving does not write every byte of it.
        unsafe { thread.fpu().write(FpuState::INITIAL) };
        thread.runs_program.set(true);
        context::set_fpu_enabled(true);
        context::set_thread_pointer(thread.thread_pointer.get());
    }
    if state.is_loadable() {
        state.load();
    } else {
        state.sanitised().load();
    }
}

/// Gives the program all the state, beyond its [`Registers`], in which programs start.
pub fn reset() {
    reset_fpu();
    // Any CPU can hold zero.
    let _ = set_thread_pointer(0);
    set_second_pointer(0);
}

/// Gives the program the FPU state in which programs start.
#[inline]
pub fn reset_fpu() {
    load_fpu(&FpuState::INITIAL);
}
