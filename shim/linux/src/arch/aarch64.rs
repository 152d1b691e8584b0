//! Linux's conventions on AArch64.

use crate::Task;
use crate::dispatch::Handler;
use crate::process::{CloneRequest, clone};
use crate::signal::{Delivery, Info, SignalSet, SignalStack};
use crate::user::UserPtr;
use core::mem::offset_of;
use linux_raw_sys::general::*;
use tessera_api::errno::{EFAULT, EINVAL};
use tessera_core::memory::AddressSpace;
use tessera_core::user::{self, Exception, Fault, FpuState, Registers};
use tessera_sdk::Result;
use zerocopy::{FromBytes, IntoBytes};

/// The calls that only this architecture has, or has in this form.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: namespaces.
    __NR_clone => |task: &mut Task, flags: u32, stack: usize, parent_tid: usize, pointer: usize, child_tid: usize| {
        clone(task, &CloneRequest { flags: flags.into(), stack, parent_tid, child_tid, thread_pointer: pointer })
    },
};

/// The machine's name, for `uname` and `AT_PLATFORM`.
pub const MACHINE: &[u8] = b"aarch64";
/// The bytes below the stack pointer that a function may use.
pub const RED_ZONE: usize = 0;

const INSTRUCTION_LENGTH: u64 = 4;
const CALL_NUMBER: usize = 8;
const FRAME_POINTER: usize = 29;
const LINK: usize = 30;

/// Whether a program may have this as its thread pointer.
pub fn is_thread_pointer(_value: usize) -> bool {
    true
}

/// The signal for an exception, unless the program can go on.
pub fn explain(task: &mut Task, exception: Exception) -> Option<Info> {
    let Registers { pc, sp, syndrome, .. } = task.registers;
    Some(match exception {
        Exception::IllegalInstruction if read_identification(task).is_some() => {
            return task.thread.is_stepping().then(|| Info::at(SIGTRAP, TRAP_TRACE, task.registers.pc));
        }
        Exception::IllegalInstruction => Info::at(SIGILL, ILL_ILLOPC, pc),
        Exception::Breakpoint => Info::at(SIGTRAP, TRAP_BRKPT, pc),
        Exception::SingleStep => Info::at(SIGTRAP, TRAP_TRACE, pc),
        Exception::Division | Exception::FloatingPoint => Info::at(SIGFPE, floating_point_code(syndrome), pc),
        Exception::Alignment(address) => Info::at(SIGBUS, BUS_ADRALN, address.map_or(sp, |address| address as u64)),
        Exception::Protection => Info::at(SIGBUS, BUS_OBJERR, 0),
    })
}

/// Carries out the instruction that trapped, if it is an `mrs` of an identification register.
fn read_identification(task: &mut Task) -> Option<()> {
    const OPERATION: u32 = 0xd5380;
    let read = UserPtr::<u32>::new(task.registers.pc as usize).read(task);
    let instruction = read.ok().filter(|instruction| instruction >> 12 == OPERATION)?;
    let value = user::identification(instruction >> 8 & 0xf, instruction >> 5 & 7)?;
    // The last number stands for the zero register.
    if let Some(register) = task.registers.x.get_mut(instruction as usize & 0x1f) {
        *register = value;
    }
    task.registers.pc += INSTRUCTION_LENGTH;
    Some(())
}

fn floating_point_code(syndrome: u64) -> u32 {
    const FLAGS_ARE_VALID: u64 = 1 << 23;
    const CODES: [u32; 5] = [FPE_FLTINV, FPE_FLTDIV, FPE_FLTOVF, FPE_FLTUND, FPE_FLTRES];
    let code = CODES.get(syndrome.trailing_zeros() as usize).filter(|_| syndrome & FLAGS_ARE_VALID != 0);
    code.copied().unwrap_or(FPE_FLTUNK)
}

/// What a frame says of the thread's last fault.
#[derive(Clone, Copy, Default)]
pub struct LastFault {
    syndrome: u64,
    address: u64,
}

impl LastFault {
    /// Notes a fault that causes a signal.
    pub fn record(&mut self, fault: Fault, registers: &Registers) {
        *self = match fault {
            Fault::Memory { address, .. } => Self { syndrome: registers.syndrome, address: address as u64 },
            Fault::Exception(Exception::IllegalInstruction) => Self::default(),
            Fault::Exception(Exception::Breakpoint | Exception::SingleStep) => *self,
            Fault::Exception(_) => Self { syndrome: registers.syndrome, address: 0 },
        };
    }
}

/// The number of the call being made.
#[inline(always)]
pub fn call_number(registers: &Registers) -> u32 {
    registers.x[CALL_NUMBER] as u32
}

/// Changes which call is being made.
pub fn set_call_number(registers: &mut Registers, number: u32) {
    registers.x[CALL_NUMBER] = number.into();
}

/// One of the six arguments.
#[inline(always)]
pub fn argument(registers: &Registers, index: usize) -> u64 {
    registers.x[index]
}

/// The register in which a call returns.
#[inline(always)]
pub fn result(registers: &Registers) -> u64 {
    registers.x[0]
}

/// Sets it.
#[inline(always)]
pub fn set_result(registers: &mut Registers, value: u64) {
    registers.x[0] = value;
}

/// Goes back to the instruction of a call that has no result yet.
pub fn repeat_call(registers: &mut Registers) {
    registers.pc = registers.pc.wrapping_sub(INSTRUCTION_LENGTH);
}

/// The next instruction.
pub fn program_counter(registers: &Registers) -> u64 {
    registers.pc
}

/// Sets it.
pub fn set_program_counter(registers: &mut Registers, address: u64) {
    registers.pc = address;
}

/// The stack pointer.
#[inline(always)]
pub fn stack_pointer(registers: &Registers) -> usize {
    registers.sp as usize
}

/// Sets it.
pub fn set_stack_pointer(registers: &mut Registers, address: usize) {
    registers.sp = address as u64;
}

/// The part of a signal frame that is used: a `siginfo_t`, and a `struct ucontext` with its records.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Frame {
    info: Info,
    zeros: [u8; Info::PADDING],
    flags_and_link: [u64; 2],
    stack: SignalStack,
    mask: SignalSet,
    unused: [u8; 128],
    fault_address: u64,
    x: [u64; 31],
    sp: u64,
    pc: u64,
    pstate: u64,
    padding: u64,
    record: [u32; 2],
    status: u32,
    control: u32,
    /// The record ends with the vectors. What follows them is overwritten by the rest of the list of records.
    fpu: FpuState,
    end: [u64; 2],
}

const CONTEXT: usize = offset_of!(Frame, flags_and_link);
const RECORD_END: usize = offset_of!(Frame, fpu.status);
/// The whole frame, with all the room that it has for records.
const FRAME_SIZE: usize = offset_of!(Frame, record) + 4096;
/// The magic number and size of a `struct fpsimd_context`.
const FPU_RECORD: [u32; 2] = [0x4650_8001, 528];
/// The same for a `struct esr_context`, as one word.
const SYNDROME_RECORD: u64 = 16 << 32 | 0x4553_5201;
/// The mode and the masks of exceptions, which a program cannot choose.
pub(super) const PRIVILEGED_STATE: u64 = 0x3df;
const STACK_ALIGNMENT: usize = 16;
/// The type of the last branch, which a handler starts without.
const BRANCH_TYPE: u64 = 3 << 10;

const _: () = {
    assert!(offset_of!(Frame, fault_address) - CONTEXT == 176 && FRAME_SIZE == 4688);
    assert!(RECORD_END - offset_of!(Frame, record) == FPU_RECORD[1] as usize);
};

impl Frame {
    /// Saves the thread's state on its stack, and enters the handler. The registers are untouched on failure.
    #[inline(always)]
    pub fn push(&mut self, registers: &mut Registers, memory: &AddressSpace, delivery: &Delivery<'_>) -> Result<()> {
        // Above the frame goes a link in the chain of frame pointers, so that a backtrace passes through.
        let link = [registers.x[FRAME_POINTER], registers.x[LINK]];
        let link_address = delivery.room.end.wrapping_sub(size_of_val(&link)) & !(STACK_ALIGNMENT - 1);
        let base = link_address.wrapping_sub(FRAME_SIZE);
        if base < delivery.room.start {
            return Err(EFAULT);
        }
        (self.info, self.stack, self.mask) = (*delivery.info, delivery.stack, delivery.mask);
        (self.fault_address, self.record) = (delivery.last_fault.address, FPU_RECORD);
        self.x = registers.x;
        (self.sp, self.pc, self.pstate) = (registers.sp, registers.pc, registers.pstate);
        user::save_fpu(&mut self.fpu);
        (self.status, self.control) = (self.fpu.status, self.fpu.control);
        let syndrome = delivery.last_fault.syndrome;
        let rest = [if syndrome == 0 { 0 } else { SYNDROME_RECORD }, syndrome, 0, 0];
        self.as_mut_bytes()[RECORD_END..].copy_from_slice(rest.as_bytes());
        memory.write(link_address, link.as_bytes())?;
        memory.write(base, self.as_mut_bytes())?;

        (registers.pc, registers.sp) = (delivery.handler, base as u64);
        registers.x[..3].copy_from_slice(&[delivery.info.signal.into(), base as u64, (base + CONTEXT) as u64]);
        (registers.x[FRAME_POINTER], registers.x[LINK]) = (link_address as u64, delivery.restorer);
        registers.pstate &= !BRANCH_TYPE;
        Ok(())
    }

    /// Restores the state in the frame that a handler has returned from, and gives the rest of what it holds.
    #[inline(always)]
    pub fn pop(&mut self, registers: &mut Registers, memory: &AddressSpace) -> Result<(SignalSet, SignalStack)> {
        let base = stack_pointer(registers);
        memory.read(base.wrapping_add(CONTEXT), &mut self.as_mut_bytes()[CONTEXT..RECORD_END])?;
        if !base.is_multiple_of(STACK_ALIGNMENT) || self.record != FPU_RECORD || self.pstate & PRIVILEGED_STATE != 0 {
            return Err(EINVAL);
        }
        (self.fpu.status, self.fpu.control) = (self.status, self.control);
        user::load_fpu(&self.fpu);
        registers.x = self.x;
        (registers.sp, registers.pc, registers.pstate) = (self.sp, self.pc, self.pstate);
        Ok((self.mask, self.stack))
    }
}
