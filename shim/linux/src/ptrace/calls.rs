//! Stopping at system calls.

use super::Pace;
use crate::dispatch::{CALL_LIMIT, Handler, Interruption, RESTART_ALWAYS, Table, linux_error};
use crate::signal::Info;
use crate::{Task, arch, trace};
use linux_raw_sys::general::{SIGTRAP, TRAP_BRKPT};
use linux_raw_sys::ptrace::*;
use tessera_sdk::Result;

/// The table of a thread that stops at calls, or after each instruction.
pub static STOPPING: Table = [call as Handler; CALL_LIMIT];

/// The code of a stop at a call, with `PTRACE_O_TRACESYSGOOD`.
pub const AT_CALL: u32 = SIGTRAP | 0x80;

impl Task {
    /// It is asked anew at each end of a call, since a stop in between may change it.
    fn pace(&self) -> Pace {
        self.process.state.lock().member(self.slot).tracing.pace
    }

    /// Stops on the way into or out of a call. A signal that the tracer gives is sent afresh.
    fn stop_at_call(&mut self, way: u32) {
        let marked = self.terms().is_some_and(|terms| terms.options & PTRACE_O_TRACESYSGOOD != 0);
        let code = if marked { AT_CALL } else { SIGTRAP };
        if let Some((signal @ 1.., _)) = self.stop_for_tracer(code, Some(self.notice(code)), way.into()) {
            self.raise(signal);
        }
    }
}

fn call(task: &mut Task) -> Result<u64> {
    let mut number = Some(arch::call_number(&task.registers));
    if task.pace() == Pace::ToCall {
        arch::begin_call_stop(task);
        task.stop_at_call(PTRACE_EVENTMSG_SYSCALL_ENTRY);
        number = arch::end_call_stop(task);
        if task.process.state.lock().dooms(task.slot) {
            return Err(RESTART_ALWAYS);
        }
    }
    let outcome = match number {
        Some(number) => task.shim.calls.get(number as usize).copied().unwrap_or(trace::unknown as Handler)(task),
        None => Ok(arch::result(&task.registers)),
    };
    match task.pace() {
        _ if task.departure.status.is_some() => outcome,
        Pace::ToCall => stop_after(task, number, outcome),
        Pace::Step => {
            task.force(&Info::at(SIGTRAP, TRAP_BRKPT, arch::program_counter(&task.registers)));
            outcome
        }
        Pace::Free => {
            task.set_pace(Pace::Free);
            outcome
        }
    }
}

/// Shows the outcome as the program would see it, or as its restart code, and takes the tracer's if that differs.
fn stop_after(task: &mut Task, number: Option<u32>, outcome: Result<u64>) -> Result<u64> {
    let code = |error| Interruption::of(error).map_or(linux_error(error).code(), Interruption::code);
    let (before, shown) = (arch::result(&task.registers), outcome.unwrap_or_else(|error| code(error).wrapping_neg()));
    arch::set_result(&mut task.registers, shown);
    task.signals.shown_call = number;
    task.stop_at_call(PTRACE_EVENTMSG_SYSCALL_EXIT);
    let now = arch::result(&task.registers);
    // A restart needs the register as the call found it.
    arch::set_result(&mut task.registers, before);
    if now == shown { outcome } else { Ok(now) }
}

/// A `struct ptrace_syscall_info` for a stop with this code and message, and how many of its bytes count.
pub fn describe(task: &Task, code: u32, way: u64) -> ([u64; 10], usize) {
    let (registers, mut words) = (&task.registers, [0; 10]);
    let (kind, length) = match (code, way as u32) {
        (AT_CALL, PTRACE_EVENTMSG_SYSCALL_ENTRY) => {
            words[3] = task.signals.shown_call.map_or(u64::MAX, u64::from);
            (0..6).for_each(|index| words[4 + index] = arch::argument(registers, index));
            (PTRACE_SYSCALL_INFO_ENTRY, size_of_val(&words))
        }
        (AT_CALL, PTRACE_EVENTMSG_SYSCALL_EXIT) => {
            let result = arch::result(registers);
            (words[3], words[4]) = (result, (-4095..0).contains(&result.cast_signed()).into());
            (PTRACE_SYSCALL_INFO_EXIT, 4 * size_of::<u64>() + 1)
        }
        _ => (PTRACE_SYSCALL_INFO_NONE, 3 * size_of::<u64>()),
    };
    words[0] = u64::from(arch::AUDIT_ARCH) << 32 | u64::from(kind);
    (words[1], words[2]) = (arch::program_counter(registers), arch::stack_pointer(registers) as u64);
    (words, length)
}
