//! The tracer's side: the `ptrace` call.

use super::{Link, Pace, Phase, Terms, calls};
use crate::dispatch::{Handler, RESTART_ALWAYS};
use crate::files::Part;
use crate::process::{Process, State};
use crate::signal::{Info, SIGNAL_COUNT, SignalSet};
use crate::user::UserPtr;
use crate::{Task, arch};
use alloc::vec::Vec;
use linux_raw_sys::general::{CAP_SYS_PTRACE, SI_KERNEL, SIGKILL, SIGSTOP};
use linux_raw_sys::prctl::PR_GET_DUMPABLE;
use linux_raw_sys::ptrace::*;
use tessera_api::Pid;
use tessera_api::errno::{EINVAL, EIO, EPERM, ESRCH};
use tessera_core::sync::SpinLock;
use tessera_sdk::fallible::{Arc, TryGrow, try_arc, try_box};
use tessera_sdk::{PAGE_SIZE, Result};
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    // Lacks: PEEKSIGINFO, SYSEMU, SINGLEBLOCK and the requests about seccomp and rseq; the stop after a call that was
    // entered under PTRACE_CONT; and running one thread of a stopped process, which continues them all. A parent may
    // hear of an end before a tracer that is not the parent.
    __NR_ptrace => request,
};

const OPTIONS: u32 = PTRACE_O_MASK & !PTRACE_O_SUSPEND_SECCOMP;

/// A thread that the caller traces.
struct Tracee {
    process: Arc<Process>,
    tracer: Pid,
    tid: Pid,
}

impl Tracee {
    /// Works on it under its process's lock. `ESRCH` unless the caller still traces it, and it has stopped if it must.
    fn with<T>(&self, stopped: bool, work: impl FnOnce(&mut State, u32) -> T) -> Result<T> {
        let mut state = self.process.state.lock();
        let slot = state.slot_of(self.tid).ok_or(ESRCH)?;
        let link = state.link(slot).filter(|link| link.terms.tracer == self.tracer).ok_or(ESRCH)?;
        if stopped && link.phase != Phase::Stopped { Err(ESRCH) } else { Ok(work(&mut state, slot)) }
    }

    fn with_link<T>(&self, work: impl FnOnce(&mut Link) -> T) -> Result<T> {
        self.with(true, |state, slot| state.link(slot).map(work))?.ok_or(ESRCH)
    }

    /// Has it do something. It leaves its stop only with no errand waiting, so the answer is sure to come.
    fn ask<T: Send + 'static>(&self, work: impl FnOnce(&mut Task) -> Result<T> + Send + 'static) -> Result<T> {
        let answer = try_arc(SpinLock::new(None))?;
        let reply = answer.clone();
        let errand = try_box(move |task: &mut Task| {
            let outcome = work(task);
            *reply.lock() = Some(outcome);
        })?;
        self.with_link(|link| link.errand = Some(errand))?;
        self.process.announce();
        self.process.await_state(|_| answer.lock().is_some());
        answer.lock().take().ok_or(ESRCH)?
    }

    fn resume(&self, task: &Task, pace: Pace, signal: u64) -> Result<()> {
        let signal = check_signal(signal)?;
        task.shim.control.report_trap(self.tid, 0)?;
        self.with(true, |state, slot| {
            let tracing = &mut state.member(slot).tracing;
            (tracing.pace, tracing.signal) = (pace, signal);
            let Some(link) = &mut tracing.link else { return };
            link.phase = Phase::Running;
            if link.cause.is_none() || is_group_stop(link) {
                state.stop_signal = 0;
            }
        })?;
        self.process.announce();
        Ok(())
    }

    /// Has it stop as soon as it can, or with `listen` stay stopped until there is news.
    fn interrupt(&self, task: &Task, listen: bool) -> Result<()> {
        if listen {
            self.with_link(|link| if link.terms.seized && is_group_stop(link) { Ok(()) } else { Err(EIO) })??;
            task.shim.control.report_trap(self.tid, 0)?;
            self.with_link(|link| link.phase = Phase::Listening)?;
        } else {
            self.with(false, |state, slot| {
                state.link(slot).filter(|link| link.terms.seized).ok_or(EIO)?.interrupted = true;
                state.member(slot).thread.interrupt();
                Result::Ok(())
            })??;
        }
        self.process.announce();
        Ok(())
    }

    /// Reads a word of its memory, after storing one if that is given.
    fn exchange_word(&self, task: &Task, address: usize, new: Option<u64>) -> Result<u64> {
        if !self.with_link(|link| link.terms.privileged)? && task.shim.control.option(self.tid, PR_GET_DUMPABLE)? == 0 {
            return Err(EIO);
        }
        self.ask(move |tracee| {
            let mut word = new.unwrap_or(0);
            let count = match new {
                Some(_) => tracee.tables.write_part(address, word.as_bytes(), true),
                None => tracee.tables.read_part(address, word.as_mut_bytes(), true),
            };
            if count == size_of::<u64>() { Ok(word) } else { Err(EIO) }
        })
    }

    /// Reads or writes as much of a set of its registers as a buffer has room for, and returns how much that was.
    fn transfer_set(&self, task: &Task, note: u32, buffer: Part, write: bool) -> Result<usize> {
        let mut bytes = Vec::new();
        bytes.try_resize_with(buffer.length.min(PAGE_SIZE), || 0)?;
        let (mut bytes, length) =
            self.ask(move |tracee| arch::read_set(tracee, note, &mut bytes).map(|length| (bytes, length)))?;
        let place = UserPtr::<u8>::new(buffer.address);
        if !write {
            return place.write_slice(task, &bytes[..length]).map(|()| length);
        }
        place.read_slice(task, &mut bytes[..length])?;
        self.ask(move |tracee| arch::write_set(tracee, note, &bytes[..length]))
    }
}

fn is_group_stop(link: &Link) -> bool {
    link.cause.is_some_and(|cause| cause.code >> 8 == PTRACE_EVENT_STOP as i32)
}

fn check_signal(signal: u64) -> Result<u8> {
    if signal <= SIGNAL_COUNT.into() { Ok(signal as u8) } else { Err(EIO) }
}

fn check_options(options: u64) -> Result<u32> {
    if options & !u64::from(OPTIONS) == 0 { Ok(options as u32) } else { Err(EINVAL) }
}

/// Has a thread traced by the caller; or, with none, the caller by its parent.
fn attach(task: &Task, tid: Option<Pid>, seized: Option<u32>) -> Result<()> {
    let (control, tracee, privileged) =
        (task.shim.control, tid.unwrap_or(task.tid), task.credentials.can(CAP_SYS_PTRACE));
    let terms = Terms { tracer: Pid(0), options: seized.unwrap_or(0), seized: seized.is_some(), privileged };
    let mut link = try_box(Link::new(terms))?;
    let tracer = control.trace(tid.map_or(Pid(0), |_| task.tid), tracee)?;
    link.terms.tracer = tracer;
    let tie = || {
        // Another thread's `exec` may since have given the number to a program with more privilege.
        let allowed = tid.map(|tid| task.may_inspect(tid.0)).transpose()?;
        let process = task.shim.registry.find(task.owner_of(tracee.0)?)?;
        let mut state = process.state.lock();
        let slot = state.slot_of(tracee).ok_or(ESRCH)?;
        let space = state.space.as_ref().ok_or(ESRCH)?.id();
        if allowed.is_some_and(|allowed| allowed.space != space) {
            return Err(RESTART_ALWAYS);
        }
        state.tie(slot, link);
        drop(state);
        // A thread that is parked must now tell its tracer so.
        process.announce();
        match (tid, seized) {
            (Some(tid), None) => process.signal_thread(tid, &Info::at(SIGSTOP, SI_KERNEL, 0)),
            _ => Ok(()),
        }
    };
    tie().map_err(|error| match control.untrace(tracer, tracee) {
        _ if error == RESTART_ALWAYS => error,
        outcome => outcome.err().unwrap_or(EPERM),
    })
}

fn request(task: &mut Task, request: u64, tid: i32, address: usize, data: u64) -> Result<usize> {
    let (request, tid) = (u32::try_from(request).unwrap_or(u32::MAX), Pid(tid as u32));
    match request {
        PTRACE_TRACEME => return attach(task, None, None).map(|()| 0),
        _ if tid.0.cast_signed() <= 0 => return Err(ESRCH),
        PTRACE_ATTACH => return attach(task, Some(tid), None).map(|()| 0),
        PTRACE_SEIZE if address != 0 => return Err(EIO),
        PTRACE_SEIZE => return attach(task, Some(tid), Some(check_options(data).map_err(|_| EIO)?)).map(|()| 0),
        _ => {}
    }
    let tracee = Tracee { process: task.shim.registry.find(task.owner_of(tid.0)?)?, tracer: task.tid, tid };
    tracee.with(!matches!(request, PTRACE_KILL | PTRACE_INTERRUPT), |_, _| ())?;
    let word = UserPtr::<u64>::new(data as usize);
    match request {
        PTRACE_CONT => tracee.resume(task, Pace::Free, data),
        PTRACE_SYSCALL => tracee.resume(task, Pace::ToCall, data),
        PTRACE_SINGLESTEP => tracee.resume(task, Pace::Step, data),
        PTRACE_INTERRUPT | PTRACE_LISTEN => tracee.interrupt(task, request == PTRACE_LISTEN),
        PTRACE_KILL => tracee.process.signal(&Info::at(SIGKILL, SI_KERNEL, 0)),
        PTRACE_DETACH => {
            let signal = check_signal(data)?;
            task.shim.control.untrace(task.tid, tid)?;
            tracee.with(false, |state, slot| _ = tracee.process.untie(state, slot, signal))
        }
        PTRACE_SETOPTIONS => {
            check_options(data).and_then(|options| tracee.with_link(|link| link.terms.options = options))
        }
        PTRACE_GETEVENTMSG => word.write(task, &tracee.with_link(|link| link.message)?),
        PTRACE_GETSIGINFO => {
            let (cause, into) =
                (tracee.with_link(|link| link.cause)?.ok_or(EINVAL)?, UserPtr::<Info>::new(data as usize));
            into.write(task, &cause)?;
            UserPtr::new(into.add(1).address()).write(task, &[0u8; Info::PADDING])
        }
        PTRACE_SETSIGINFO => {
            let new = task.read_signal(UserPtr::new(data as usize))?;
            tracee.with_link(|link| link.cause.as_mut().map(|cause| *cause = new))?.ok_or(EINVAL)
        }
        PTRACE_GETSIGMASK | PTRACE_SETSIGMASK if address != size_of::<SignalSet>() => Err(EINVAL),
        PTRACE_GETSIGMASK => word.write(task, &tracee.with(true, |state, slot| state.member(slot).blocked.0)?),
        PTRACE_SETSIGMASK => {
            let mask = SignalSet(word.read(task)?);
            tracee.ask(move |tracee| Ok(_ = tracee.set_blocked(mask)))
        }
        PTRACE_PEEKTEXT | PTRACE_PEEKDATA => word.write(task, &tracee.exchange_word(task, address, None)?),
        PTRACE_POKETEXT | PTRACE_POKEDATA => tracee.exchange_word(task, address, Some(data)).map(drop),
        PTRACE_PEEKUSR => word.write(task, &tracee.ask(move |tracee| arch::read_user(tracee, address))?),
        PTRACE_POKEUSR => tracee.ask(move |tracee| arch::write_user(tracee, address, data)),
        PTRACE_GETREGSET | PTRACE_SETREGSET => {
            let buffer = UserPtr::<Part>::new(data as usize).read(task)?;
            let length = tracee.transfer_set(task, address as u32, buffer, request == PTRACE_SETREGSET)?;
            word.add(1).write(task, &(length as u64))
        }
        // These are the first two notes, whole.
        #[cfg(target_arch = "x86_64")]
        PTRACE_GETREGS | PTRACE_SETREGS | PTRACE_GETFPREGS | PTRACE_SETFPREGS => {
            let note = if matches!(request, PTRACE_GETREGS | PTRACE_SETREGS) { 1 } else { 2 };
            let buffer = Part { address: data as usize, length: usize::MAX };
            tracee.transfer_set(task, note, buffer, matches!(request, PTRACE_SETREGS | PTRACE_SETFPREGS)).map(drop)
        }
        PTRACE_GET_SYSCALL_INFO => {
            let (code, way) =
                tracee.with_link(|link| (link.cause.map_or(0, |cause| cause.code as u32), link.message))?;
            let (words, length) = tracee.ask(move |tracee| Ok(calls::describe(tracee, code, way)))?;
            return UserPtr::new(data as usize)
                .write_slice(task, &words.as_bytes()[..length.min(address)])
                .map(|()| length);
        }
        _ => Err(EIO),
    }?;
    Ok(0)
}
