//! The sets of registers on x86-64, and the `struct user` that holds the general ones.

use super::{FLOATING_POINT, GENERAL, Room, fill, load_fpu, show_call, shown_call, store_fpu};
use crate::Task;
use crate::arch::{self, HEADER_OFFSET, SEGMENTS, SOFTWARE_OFFSET};
use core::ops::Range;
use linux_raw_sys::ptrace::AUDIT_ARCH_X86_64;
use tessera_api::errno::{EINVAL, EIO, ENOSYS};
use tessera_core::user::{self, FpuState};
use tessera_sdk::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Names the convention of its calls.
pub const AUDIT_ARCH: u32 = AUDIT_ARCH_X86_64;

const EXTENDED: u32 = 0x202;
const WORD: usize = size_of::<u64>();
/// The end of a `struct user`. They are always zero, since programs have no hardware breakpoints.
const DEBUG_REGISTERS: Range<usize> = 848..912;
/// The flags that a tracer may change.
const OWN_FLAGS: u64 = 0x4_0dd5;
const CODE_SEGMENT: u64 = SEGMENTS[0] as u64;
const STACK_SEGMENT: u64 = SEGMENTS[3] as u64;

/// Defines a `struct user_regs_struct`, and the copies to and from it, from one list.
macro_rules! general {
    ($($name:ident)*) => {
        #[derive(FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        struct General {
            $($name: u64,)*
            call: i64,
            rip: u64,
            cs: u64,
            rflags: u64,
            rsp: u64,
            ss: u64,
            bases: [usize; 2],
            data_segments: [u64; 4],
        }

        impl General {
            fn of(task: &Task) -> Self {
                let registers = &task.registers;
                Self {
                    $($name: registers.$name,)*
                    call: shown_call(task),
                    rip: registers.rip,
                    cs: CODE_SEGMENT,
                    rflags: registers.rflags,
                    rsp: registers.rsp,
                    ss: STACK_SEGMENT,
                    bases: [user::thread_pointer(), user::second_pointer()],
                    data_segments: [0; 4],
                }
            }

            fn restore_plain(&self, task: &mut Task) {
                $(task.registers.$name = self.$name;)*
            }
        }
    };
}

general!(r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi);

impl General {
    /// Programs have no other segments to choose from.
    fn restore(&self, task: &mut Task) -> Result<()> {
        let same_segments = (self.cs, self.ss, self.data_segments) == (CODE_SEGMENT, STACK_SEGMENT, [0; 4]);
        if !same_segments || !self.bases.into_iter().all(arch::is_thread_pointer) {
            return Err(EIO);
        }
        user::set_thread_pointer(self.bases[0])?;
        user::set_second_pointer(self.bases[1]);
        self.restore_plain(task);
        show_call(task, self.call as i32);
        let registers = &mut task.registers;
        (registers.rip, registers.rsp) = (self.rip, self.rsp);
        registers.rflags = registers.rflags & !OWN_FLAGS | self.rflags & OWN_FLAGS;
        Ok(())
    }
}

/// The size of the items of a set.
pub(super) fn unit(_note: u32) -> usize {
    WORD
}

pub(super) fn load(task: &Task, note: u32, room: &mut Room) -> Result<usize> {
    match note {
        GENERAL => Ok(fill(room, General::of(task).as_bytes())),
        FLOATING_POINT => Ok(load_fpu(room).min(HEADER_OFFSET)),
        EXTENDED => {
            let length = load_fpu(room);
            // Debuggers look here for the components that there are.
            room[SOFTWARE_OFFSET..][..WORD].copy_from_slice(FpuState::features().as_bytes());
            Ok(length)
        }
        _ => Err(EINVAL),
    }
}

pub(super) fn store(task: &mut Task, note: u32, room: &Room) -> Result<()> {
    const X87_AND_SSE: u8 = 3;
    if note == GENERAL {
        return General::read_from_prefix(room).map_err(|_| EINVAL)?.0.restore(task);
    }
    let mut image = *room;
    if note == FLOATING_POINT {
        // Otherwise a component that the thread has never used would be loaded with its initial values.
        image[HEADER_OFFSET] |= X87_AND_SSE;
    }
    store_fpu(&image)
}

/// The word at an offset in the thread's `struct user`.
pub fn read_user(task: &Task, offset: usize) -> Result<u64> {
    if !offset.is_multiple_of(WORD) || offset >= DEBUG_REGISTERS.end {
        return Err(EIO);
    }
    let words: [u64; size_of::<General>() / WORD] = zerocopy::transmute!(General::of(task));
    Ok(words.get(offset / WORD).copied().unwrap_or(0))
}

/// Sets it.
pub fn write_user(task: &mut Task, offset: usize, value: u64) -> Result<()> {
    read_user(task, offset)?;
    if DEBUG_REGISTERS.contains(&offset) && value == 0 {
        return Ok(());
    }
    let mut general = General::of(task);
    general.as_mut_bytes().get_mut(offset..offset + WORD).ok_or(EIO)?.copy_from_slice(value.as_bytes());
    general.restore(task)
}

/// Makes the registers show a call that is about to be made.
pub fn begin_call_stop(task: &mut Task) {
    show_call(task, arch::call_number(&task.registers) as i32);
    task.set_error(ENOSYS);
}

/// Undoes that, and returns the call to make. If there is none, the result is what the tracer has left.
pub fn end_call_stop(task: &mut Task) -> Option<u32> {
    task.signals.shown_call.inspect(|&number| arch::set_call_number(&mut task.registers, number))
}
