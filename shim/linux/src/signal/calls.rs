//! The system calls about signals.

use super::action::Effect;
use super::{Action, Info, SIGNAL_COUNT, SignalSet, SignalStack};
use crate::dispatch::Handler;
use crate::time::{Timespec, deadline_after};
use crate::user::UserPtr;
use crate::{RESTART_UNLESS_HANDLED, Task, arch};
use linux_raw_sys::general::*;
use tessera_api::Pid;
use tessera_api::errno::{E2BIG, EAGAIN, EINTR, EINVAL, EPERM, ESRCH};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, Result};
use zerocopy::{Immutable, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_rt_sigaction => set_action,
    __NR_rt_sigprocmask => set_mask,
    __NR_rt_sigpending => pending,
    __NR_rt_sigsuspend => suspend,
    __NR_rt_sigtimedwait => timed_wait,
    __NR_rt_sigreturn => Task::return_from_handler,
    __NR_sigaltstack => set_stack,
    __NR_restart_syscall => restart,
    __NR_kill => kill,
    __NR_tkill => |task: &mut Task, tid: i32, signal: u32| kill_thread(task, None, tid, signal),
    __NR_tgkill => |task: &mut Task, pid: i32, tid: i32, signal: u32| kill_thread(task, Some(pid), tid, signal),
    __NR_rt_sigqueueinfo => queue,
    __NR_rt_tgsigqueueinfo => queue_for_thread,
    #[cfg(target_arch = "x86_64")]
    __NR_pause => pause,
};

/// A whole `siginfo_t`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct PaddedInfo(Info, [u8; Info::PADDING]);

#[inline(always)]
fn check_set_size(size: usize) -> Result<()> {
    if size == size_of::<SignalSet>() { Ok(()) } else { Err(EINVAL) }
}

fn set_action(task: &mut Task, signal: u32, new: UserPtr<Action>, old: UserPtr<Action>, size: usize) -> Result<()> {
    check_set_size(size)?;
    let new = new.read_optional(task)?;
    if !(1..=SIGNAL_COUNT).contains(&signal) || new.is_some() && SignalSet::UNSTOPPABLE.contains(signal) {
        return Err(EINVAL);
    }
    let mut state = task.process.state.lock();
    let previous = match new {
        Some(new) => state.actions.replace(signal, new.cleaned()),
        None => state.actions.get(signal),
    };
    if new.is_some_and(|new| new.effect(signal, false) == Effect::Nothing) {
        state.discard(SignalSet::only(signal));
    }
    drop(state);
    old.write_optional(task, &previous)
}

fn set_mask(task: &mut Task, how: u32, new: UserPtr<SignalSet>, old: UserPtr<SignalSet>, size: usize) -> Result<()> {
    check_set_size(size)?;
    let (kept, added) = match (new.read_optional(task)?, how) {
        (None, _) => (SignalSet::ALL, SignalSet::EMPTY),
        (Some(set), SIG_BLOCK) => (SignalSet::ALL, set),
        (Some(set), SIG_UNBLOCK) => (!set, SignalSet::EMPTY),
        (Some(set), SIG_SETMASK) => (SignalSet::EMPTY, set),
        _ => return Err(EINVAL),
    };
    old.write_optional(task, &task.change_blocked(|mask| mask & kept | added))
}

fn pending(task: &mut Task, into: UserPtr<u8>, size: usize) -> Result<()> {
    let mut state = task.process.state.lock();
    let shared = state.pending.signals();
    let member = state.member(task.slot);
    let pending = (shared | member.pending.signals()) & member.blocked;
    drop(state);
    into.write_slice(task, pending.as_bytes().get(..size).ok_or(EINVAL)?)
}

fn suspend(task: &mut Task, mask: UserPtr<u64>, size: usize) -> Result<()> {
    check_set_size(size)?;
    task.set_temporary_mask(mask.read(task)?);
    pause(task)
}

fn pause(task: &mut Task) -> Result<()> {
    task.sleep(FOREVER);
    Err(RESTART_UNLESS_HANDLED)
}

fn timed_wait(
    task: &mut Task,
    set: UserPtr<SignalSet>,
    into: UserPtr<PaddedInfo>,
    timeout: UserPtr<Timespec>,
    size: usize,
) -> Result<u32> {
    check_set_size(size)?;
    let set = set.read(task)? & !SignalSet::UNSTOPPABLE;
    let timeout = timeout.read_optional(task)?.map(Timespec::to_nanoseconds).transpose()?;
    let mut state = task.process.state.lock();
    let mut taken = state.take(task.slot, set).ok_or(EAGAIN);
    if taken.is_err() && timeout != Some(0) {
        state.member(task.slot).awaited = set;
        drop(state);
        let ended = task.sleep(timeout.map_or(FOREVER, deadline_after));
        state = task.process.state.lock();
        state.member(task.slot).awaited = SignalSet::EMPTY;
        taken = state.take(task.slot, set).ok_or(if ended == Error::TIMED_OUT { EAGAIN } else { EINTR });
        state.hand_over(set);
    }
    drop(state);
    let mut info = taken?;
    task.acknowledge(&mut info);
    into.write_optional(task, &PaddedInfo(info, [0; Info::PADDING])).map(|()| info.signal)
}

fn set_stack(task: &mut Task, new: UserPtr<SignalStack>, old: UserPtr<SignalStack>) -> Result<()> {
    let stack_pointer = arch::stack_pointer(&task.registers);
    let previous = task.signals.stack.describe(stack_pointer);
    if let Some(new) = new.read_optional(task)? {
        task.signals.stack.replace(new, stack_pointer)?;
    }
    old.write_optional(task, &previous)
}

fn restart(task: &mut Task) -> Result<u64> {
    let (resume, deadline) = task.resume.take().ok_or(EINTR)?;
    resume(task, deadline)
}

fn kill(task: &mut Task, target: i32, signal: u32) -> Result<()> {
    let info = task.signed(signal, SI_USER as i32);
    if target as u32 == task.pid().0 {
        return task.process.signal(&info.into());
    }
    task.shim.processes.kill(task.pid(), task.credential(), target, info)
}

fn kill_thread(task: &Task, pid: Option<i32>, tid: i32, signal: u32) -> Result<()> {
    send_to_thread(task, pid, tid, &task.signed(signal, SI_TKILL).into())
}

fn send_to_thread(task: &Task, pid: Option<i32>, tid: i32, info: &Info) -> Result<()> {
    if tid <= 0 || pid.is_some_and(|pid| pid <= 0) {
        return Err(EINVAL);
    }
    let (pid, tid) = (pid.map(|pid| Pid(pid as u32)), Pid(tid as u32));
    if pid == Some(task.pid()) || pid.is_none() && tid == task.tid {
        return task.process.signal_thread(tid, info);
    }
    let owner = task.shim.processes.may_signal(task.pid(), task.credential(), tid, info.signal)?;
    if pid.is_some_and(|pid| pid != owner) {
        return Err(ESRCH);
    }
    match task.shim.registry.find(owner).and_then(|process| process.signal_thread(tid, info)) {
        // A first thread that has ended keeps its number until its process is waited for.
        Err(ESRCH) if tid == owner => Ok(()),
        sent => sent,
    }
}

impl Task {
    /// Copies in a `siginfo_t` that a program wants to send.
    pub fn read_signal(&self, from: UserPtr<Info>) -> Result<Info> {
        self.read_signal_as(from, None)
    }

    /// Only an [`Info`] is kept, so one of an unknown kind must have nothing beyond that.
    fn read_signal_as(&self, from: UserPtr<Info>, signal: Option<u32>) -> Result<Info> {
        let given = from.read(self)?;
        let info = given.passed_off_as(signal.unwrap_or(given.signal));
        let beyond = UserPtr::<[u8; Info::PADDING]>::new(from.add(1).address());
        if info.is_of_known_kind() || beyond.read(self)? == [0; Info::PADDING] { Ok(info) } else { Err(E2BIG) }
    }
}

/// Reads what a program wants to queue. Only to itself may it pose as the system, or as a caller of `kill`.
fn read_queued(task: &Task, from: UserPtr<Info>, signal: u32, target: i32) -> Result<Info> {
    let info = task.read_signal_as(from, Some(signal))?;
    if (info.code >= 0 || info.code == SI_TKILL) && target as u32 != task.tid.0 { Err(EPERM) } else { Ok(info) }
}

fn queue(task: &mut Task, target: i32, signal: u32, from: UserPtr<Info>) -> Result<()> {
    let info = read_queued(task, from, signal, target)?;
    let owner = match target {
        ..=0 => return Err(ESRCH),
        _ if target as u32 == task.pid().0 => return task.process.signal(&info),
        _ => task.shim.processes.may_signal(task.pid(), task.credential(), Pid(target as u32), signal)?,
    };
    // A process that has ended takes any signal until it is waited for.
    task.shim.registry.signal(owner, info).or_else(|error| if error == ESRCH { Ok(()) } else { Err(error) })
}

fn queue_for_thread(task: &mut Task, pid: i32, tid: i32, signal: u32, from: UserPtr<Info>) -> Result<()> {
    if pid <= 0 || tid <= 0 {
        return Err(EINVAL);
    }
    send_to_thread(task, Some(pid), tid, &read_queued(task, from, signal, tid)?)
}
