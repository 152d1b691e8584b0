//! Linux's conventions on x86-64.

use crate::Task;
use crate::dispatch::Handler;
use crate::process::{CloneRequest, clone};
use crate::signal::{Delivery, Info, SignalSet, SignalStack};
use crate::user::UserPtr;
use core::mem::offset_of;
use linux_raw_sys::general::*;
use tessera_abi::layout::USER_END;
use tessera_api::Pid;
use tessera_api::errno::{EFAULT, EINVAL, ENODEV, EOPNOTSUPP, EPERM};
use tessera_core::memory::AddressSpace;
use tessera_core::user::{self, Exception, Fault, FpuState, Registers};
use tessera_sdk::Result;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

/// The calls that only this architecture has, or has in this form.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: namespaces.
    __NR_clone => |task: &mut Task, flags: u32, stack: usize, parent_tid: usize, child_tid: usize, pointer: usize| {
        clone(task, &CloneRequest { flags: flags.into(), stack, parent_tid, child_tid, thread_pointer: pointer })
    },
    __NR_fork => |task: &mut Task| fork(task, 0),
    __NR_vfork => |task: &mut Task| fork(task, CLONE_VM | CLONE_VFORK),
    // Lacks: making `cpuid` fault, shadow stacks, tagged addresses, and mapping another vDSO.
    __NR_arch_prctl => control,
};

/// The machine's name, for `uname` and `AT_PLATFORM`.
pub const MACHINE: &[u8] = b"x86_64";
/// The bytes below the stack pointer that a function may use.
pub const RED_ZONE: usize = 128;

const ARCH_SET_GS: u32 = 0x1001;
const ARCH_GET_FS: u32 = 0x1003;
const ARCH_GET_GS: u32 = 0x1004;
const ARCH_GET_CPUID: u32 = 0x1011;
const ARCH_SET_CPUID: u32 = 0x1012;
const ARCH_GET_XCOMP_SUPP: u32 = 0x1021;
const ARCH_GET_XCOMP_PERM: u32 = 0x1022;
const ARCH_REQ_XCOMP_PERM: u32 = 0x1023;
const ARCH_GET_XCOMP_GUEST_PERM: u32 = 0x1024;
const ARCH_REQ_XCOMP_GUEST_PERM: u32 = 0x1025;
/// How many components of extended state Linux knows.
const COMPONENT_COUNT: usize = 19;
const TRAP_FLAG: u64 = 1 << 8;
const SYSCALL_LENGTH: u64 = 2;

fn fork(task: &mut Task, flags: u32) -> Result<Pid> {
    clone(task, &CloneRequest { flags: (flags | SIGCHLD).into(), ..CloneRequest::default() })
}

fn control(task: &mut Task, request: u32, argument: usize) -> Result<u32> {
    let answer = |value: usize| UserPtr::new(argument).write(task, &value);
    match request {
        ARCH_SET_FS | ARCH_SET_GS if !is_thread_pointer(argument) => return Err(EPERM),
        ARCH_SET_FS => user::set_thread_pointer(argument)?,
        ARCH_SET_GS => user::set_second_pointer(argument),
        ARCH_GET_FS => answer(user::thread_pointer())?,
        ARCH_GET_GS => answer(user::second_pointer())?,
        ARCH_GET_CPUID => return Ok(1),
        ARCH_SET_CPUID => return Err(ENODEV),
        // Every program has every component that is on, and no other can be asked for.
        ARCH_GET_XCOMP_SUPP | ARCH_GET_XCOMP_PERM | ARCH_GET_XCOMP_GUEST_PERM => answer(FpuState::features() as usize)?,
        ARCH_REQ_XCOMP_PERM | ARCH_REQ_XCOMP_GUEST_PERM if argument < COMPONENT_COUNT => return Err(EOPNOTSUPP),
        _ => return Err(EINVAL),
    }
    Ok(0)
}

/// Whether a program may have this as its thread pointer.
pub fn is_thread_pointer(value: usize) -> bool {
    value < USER_END
}

/// The signal for an exception, unless the program can go on.
pub fn explain(task: &mut Task, exception: Exception) -> Option<Info> {
    const ABSENT_SEGMENT: u64 = 11;
    const BAD_STACK: u64 = 12;
    const X87_ERROR: u64 = 16;
    let Registers { rip, rflags, vector, .. } = task.registers;
    Some(match exception {
        Exception::IllegalInstruction => Info::at(SIGILL, ILL_ILLOPN, rip),
        Exception::Breakpoint => Info::at(SIGTRAP, SI_KERNEL, 0),
        Exception::SingleStep if rflags & TRAP_FLAG != 0 || task.thread.is_stepping() => {
            Info::at(SIGTRAP, TRAP_TRACE, rip)
        }
        // `int1` has the same vector.
        Exception::SingleStep => Info::at(SIGTRAP, TRAP_BRKPT, rip),
        Exception::Division => Info::at(SIGFPE, FPE_INTDIV, rip),
        Exception::FloatingPoint => Info::at(SIGFPE, floating_point_code(vector == X87_ERROR)?, rip),
        Exception::Alignment(_) => Info::at(SIGBUS, BUS_ADRALN, 0),
        Exception::Protection if matches!(vector, ABSENT_SEGMENT | BAD_STACK) => Info::at(SIGBUS, SI_KERNEL, 0),
        Exception::Protection => Info::at(SIGSEGV, SI_KERNEL, 0),
    })
}

/// The gravest of the exceptions that are raised and not masked.
fn floating_point_code(of_x87: bool) -> Option<u32> {
    const CODES: [(u16, u32); 5] =
        [(1, FPE_FLTINV), (4, FPE_FLTDIV), (8, FPE_FLTOVF), (0x12, FPE_FLTUND), (0x20, FPE_FLTRES)];
    let mut state = FpuState::new_zeroed();
    user::save_fpu(&mut state);
    let ([control, status, .., mxcsr], _) = <[u16; 13]>::read_from_prefix(state.as_bytes()).ok()?;
    let raised = if of_x87 { status & !control } else { mxcsr & !(mxcsr >> 7) };
    CODES.iter().find(|(flags, _)| raised & flags != 0).map(|&(_, code)| code)
}

/// What a frame says of the thread's last fault.
#[derive(Clone, Copy, Default)]
pub struct LastFault {
    error_code: u64,
    vector: u64,
    address: u64,
}

impl LastFault {
    /// Notes a fault that causes a signal.
    pub fn record(&mut self, fault: Fault, registers: &Registers) {
        const PRESENT: u64 = 1;
        (self.error_code, self.vector) = (registers.error_code, registers.vector);
        if let Fault::Memory { address, .. } = fault {
            self.address = address as u64;
            // A program is not told which of the kernel's pages exist.
            self.error_code |= if address < USER_END { 0 } else { PRESENT };
        }
    }
}

/// The number of the call being made.
#[inline(always)]
pub fn call_number(registers: &Registers) -> u32 {
    registers.rax as u32
}

/// Changes which call is being made.
pub fn set_call_number(registers: &mut Registers, number: u32) {
    registers.rax = number.into();
}

/// One of the six arguments.
#[inline(always)]
pub fn argument(registers: &Registers, index: usize) -> u64 {
    [registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9][index]
}

/// The register in which a call returns.
#[inline(always)]
pub fn result(registers: &Registers) -> u64 {
    registers.rax
}

/// Sets it.
#[inline(always)]
pub fn set_result(registers: &mut Registers, value: u64) {
    registers.rax = value;
}

/// Goes back to the instruction of a call that has no result yet.
pub fn repeat_call(registers: &mut Registers) {
    registers.rip = registers.rip.wrapping_sub(SYSCALL_LENGTH);
}

/// The next instruction.
pub fn program_counter(registers: &Registers) -> u64 {
    registers.rip
}

/// Sets it.
pub fn set_program_counter(registers: &mut Registers, address: u64) {
    registers.rip = address;
}

/// The stack pointer.
#[inline(always)]
pub fn stack_pointer(registers: &Registers) -> usize {
    registers.rsp as usize
}

/// Sets it.
pub fn set_stack_pointer(registers: &mut Registers, address: usize) {
    registers.rsp = address as u64;
}

/// Defines the start of a `struct sigcontext`, and the copies to and from it, from one list.
macro_rules! saved_registers {
    ($($name:ident)*) => {
        #[derive(FromBytes, IntoBytes)]
        #[repr(C)]
        struct SavedRegisters {
            $($name: u64),*
        }

        impl SavedRegisters {
            #[inline(always)]
            fn of(registers: &Registers) -> Self {
                Self { $($name: registers.$name),* }
            }

            #[inline(always)]
            fn restore(&self, registers: &mut Registers) {
                $(registers.$name = self.$name;)*
            }
        }
    };
}

saved_registers!(r8 r9 r10 r11 r12 r13 r14 r15 rdi rsi rbp rbx rdx rax rcx rsp rip rflags);

/// A `struct ucontext`.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Context {
    flags: u64,
    link: u64,
    stack: SignalStack,
    registers: SavedRegisters,
    segments: [u16; 4],
    error_code: u64,
    vector: u64,
    old_mask: SignalSet,
    fault_address: u64,
    fpu_address: usize,
    reserved: [u64; 8],
    mask: SignalSet,
}

/// A signal frame, from `restorer` to the first word of `trailer`, placed so that `fpu` is aligned.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub struct Frame {
    below: [u8; 56],
    restorer: u64,
    context: Context,
    info: Info,
    zeros: [u8; Info::PADDING + 16],
    fpu: FpuState,
    trailer: [u32; 16],
}

const START: usize = offset_of!(Frame, restorer);
const END: usize = offset_of!(Frame, trailer) + size_of::<u32>();
const _: () = assert!(size_of::<Context>() == 304 && START % 16 == 8);

/// `UC_FP_XSTATE`, `UC_SIGCONTEXT_SS` and `UC_STRICT_RESTORE_SS`.
const CONTEXT_FLAGS: u64 = 7;
/// Linux's `cs`, `gs`, `fs` and `ss`.
pub(super) const SEGMENTS: [u16; 4] = [0x33, 0, 0, 0x2b];
/// The trap, direction and resume flags, which a handler starts without.
const HANDLER_CLEARS: u64 = TRAP_FLAG | 1 << 10 | 1 << 16;

/// Where the FXSAVE image leaves room for software, in which Linux says that an XSAVE image follows.
pub(super) const SOFTWARE_OFFSET: usize = 464;
const FIRST_MAGIC: u32 = 0x4650_5853;
const LAST_MAGIC: u32 = 0x4650_5845;
/// Where the XSAVE header says which components are present.
pub(super) const HEADER_OFFSET: usize = 512;
const LEGACY_HEADER: [u64; 8] = [3, 0, 0, 0, 0, 0, 0, 0];

impl Frame {
    /// Saves the thread's state on its stack, and enters the handler. The registers are untouched on failure.
    #[inline(always)]
    pub fn push(&mut self, registers: &mut Registers, memory: &AddressSpace, delivery: &Delivery<'_>) -> Result<()> {
        let fpu_size = size_of::<FpuState>() as u32;
        let fpu_address = delivery.room.end.wrapping_sub(END - offset_of!(Self, fpu)) & !(align_of::<Self>() - 1);
        let base = fpu_address.wrapping_sub(offset_of!(Self, fpu));
        let address = |offset: usize| base.wrapping_add(offset);
        if address(START) <= delivery.room.start {
            return Err(EFAULT);
        }
        let context = &mut self.context;
        (context.flags, context.link, context.stack) = (CONTEXT_FLAGS, 0, delivery.stack);
        (context.registers, context.segments) = (SavedRegisters::of(registers), SEGMENTS);
        (context.error_code, context.vector) = (delivery.last_fault.error_code, delivery.last_fault.vector);
        (context.fault_address, context.fpu_address) = (delivery.last_fault.address, fpu_address);
        (context.old_mask, context.mask) = (delivery.mask, delivery.mask);
        (self.restorer, self.info, self.trailer[0]) = (delivery.restorer, *delivery.info, LAST_MAGIC);
        user::save_fpu(&mut self.fpu);
        let features = FpuState::features();
        let software = [FIRST_MAGIC, fpu_size + 4, features as u32, (features >> 32) as u32, fpu_size];
        self.fpu.as_mut_bytes()[SOFTWARE_OFFSET..][..size_of_val(&software)].copy_from_slice(software.as_bytes());
        memory.write(address(START), &self.as_mut_bytes()[START..END])?;

        user::reset_fpu();
        (registers.rip, registers.rsp, registers.rax) = (delivery.handler, address(START) as u64, 0);
        registers.rdi = delivery.info.signal.into();
        registers.rsi = address(offset_of!(Self, info)) as u64;
        registers.rdx = address(offset_of!(Self, context)) as u64;
        registers.rflags &= !HANDLER_CLEARS;
        Ok(())
    }

    /// Restores the state in the frame that a handler has returned from, and gives the rest of what it holds.
    #[inline(always)]
    pub fn pop(&mut self, registers: &mut Registers, memory: &AddressSpace) -> Result<(SignalSet, SignalStack)> {
        memory.read(stack_pointer(registers), self.context.as_mut_bytes())?;
        if self.context.fpu_address == 0 {
            user::reset_fpu();
        } else {
            let image = self.fpu.as_mut_bytes();
            memory.read(self.context.fpu_address, image)?;
            if !image[SOFTWARE_OFFSET..].starts_with(FIRST_MAGIC.as_bytes()) {
                image[HEADER_OFFSET..][..size_of_val(&LEGACY_HEADER)].copy_from_slice(LEGACY_HEADER.as_bytes());
            }
            if !self.context.fpu_address.is_multiple_of(16) || !self.fpu.is_loadable() {
                return Err(EINVAL);
            }
            user::load_fpu(&self.fpu);
        }
        self.context.registers.restore(registers);
        Ok((self.context.mask, self.context.stack))
    }
}
