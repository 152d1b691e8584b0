//! Ending threads and processes.

use super::{FIRST_PROCESS, Process, Space, State, add_usage};
use crate::dispatch::{Handler, RESTART_ALWAYS};
use crate::signal::SignalSet;
use crate::user::UserPtr;
use crate::{Shim, Task, futex};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, Release};
use linux_raw_sys::general::__NR_exit;
use linux_raw_sys::ptrace::PTRACE_EVENT_EXIT;
use tessera_api::{Pid, Usage};
use tessera_core::user;
use tessera_core::wait::{self, Key};
use tessera_sdk::fallible::Arc;
use tessera_sdk::{Result, log, system};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_exit => exit,
    __NR_exit_group => exit_group,
    __NR_set_tid_address => set_tid_address,
};

/// What a thread owes to others when it leaves its address space, by `exec` or by ending.
#[derive(Default)]
pub struct Departure {
    /// A futex to clear and wake.
    pub clear_tid: UserPtr<u32>,
    /// Set to let the parent of a `vfork` go on.
    pub vfork: Option<Arc<AtomicBool>>,
    /// Its status as `wait4` gives it, once it has asked to end.
    pub status: Option<u32>,
}

/// What the last thread of a process has left to do.
pub struct Remains {
    status: u32,
    usage: Usage,
    space: Option<Arc<Space>>,
}

fn exit(task: &mut Task, code: u32) -> Result<()> {
    task.departure.status = Some((code & 0xff) << 8);
    // Any error leads out of the loop now.
    Err(RESTART_ALWAYS)
}

fn exit_group(task: &mut Task, code: u32) -> Result<()> {
    task.end_process((code & 0xff) << 8);
    exit(task, code)
}

fn set_tid_address(task: &mut Task, address: UserPtr<u32>) -> Result<Pid> {
    task.departure.clear_tid = address;
    Ok(task.tid)
}

impl Process {
    /// Dooms every thread. `aware` is one that needs no telling.
    pub fn doom(&self, state: &mut State, status: u32, aware: Option<u32>) {
        state.exit_status.get_or_insert(status);
        self.alert_doomed(state, aware);
    }

    fn alert_doomed(&self, state: &State, aware: Option<u32>) {
        state.interrupt_all_but(aware);
        if state.parked_count > 0 || state.traced > 0 {
            self.announce();
        }
    }

    /// Removes a member. If it was the last, the process ends with `status` unless another was decided.
    pub(super) fn leave(&self, shim: &Shim, slot: u32, status: u32) -> Option<Remains> {
        let mut state = self.state.lock();
        let member = state.members.remove(slot)?;
        state.member_count -= 1;
        state.traced -= u32::from(member.is_traced());
        state.past_usage = add_usage(state.past_usage, &member.thread);
        if state.member_count == 0 {
            let status = *state.exit_status.get_or_insert(status);
            let remains = Remains { status, usage: state.past_usage, space: state.space.take() };
            drop(state);
            return Some(remains);
        }
        state.hand_over(SignalSet::ALL);
        let (awaited, stopping) = (state.survivor.is_some(), state.stop_signal != 0);
        drop(state);
        if awaited {
            self.announce();
        }
        if stopping {
            self.report_stop(shim);
        }
        None
    }

    fn bury(&self, shim: &Shim, Remains { status, usage, space }: Remains) {
        let usage = space.map_or(usage, |space| usage.and(space.usage()));
        self.timers.on_exit();
        if self.pid == FIRST_PROCESS {
            match status & 0x7f {
                0 => log::warn!("the first process exited with code {}: turning the machine off", status >> 8),
                signal => log::warn!("the first process was killed by signal {signal}: turning the machine off"),
            }
            log::error!("the machine did not turn off: {:?}", system::power_off(false));
        }
        // A report of a stop that is under way must reach `proc` first. A later one sees the exit status.
        drop(self.reported_stop.lock());
        let parent = shim.registry.find(Pid(self.identity.parent.load(Relaxed)));
        let ignored = parent.is_ok_and(|parent| parent.state.lock().actions.forgoes_zombies());
        if let Err(error) = shim.control.exit(self.pid, status, ignored, usage) {
            log::error!("the end of process {} was not recorded: {error:?}", self.pid.0);
        }
    }
}

impl Task {
    /// Dooms every thread of the process, unless this one is doomed already. This one must not run its program again.
    pub fn end_process(&self, status: u32) {
        let mut state = self.process.state.lock();
        if !state.dooms(self.slot) {
            self.process.doom(&mut state, status, Some(self.slot));
        }
    }

    /// Makes this thread the only one, and the survivor until its `exec` is done. It fails, with nothing done,
    /// if it is doomed itself. Returns whether it may have a tracer.
    pub fn end_other_threads(&self) -> Result<bool> {
        let process = &self.process;
        let mut state = process.state.lock();
        if state.dooms(self.slot) {
            return Err(RESTART_ALWAYS);
        }
        state.survivor = Some(self.slot);
        let traced = state.traced > 0;
        if state.member_count > 1 {
            process.alert_doomed(&state, Some(self.slot));
            drop(state);
            process.await_state(|state| state.member_count == 1);
        }
        Ok(traced)
    }

    /// Pays what [`Departure`] lists. Call it while the address space is still this thread's.
    pub fn depart(&mut self) {
        futex::depart(self);
        let Departure { clear_tid, vfork, .. } = core::mem::take(&mut self.departure);
        if !clear_tid.is_null() && self.shares_memory() && clear_tid.write(self, &0).is_ok() {
            futex::wake_one(self, clear_tid);
        }
        if let Some(released) = vfork {
            released.store(true, Release);
            wait::wake(Key::of(&*released), wait::ANY, 1);
        }
    }

    fn shares_memory(&self) -> bool {
        let state = self.process.state.lock();
        state.member_count > 1 || state.space.as_ref().is_some_and(|space| !space.is_unique())
    }

    /// Ends the thread. It lets go of everything before it leaves, so whoever sees it gone sees its files closed.
    #[inline(never)]
    pub fn finish(mut self) {
        let mut state = self.process.state.lock();
        let status = state.exit_status.or(self.departure.status).unwrap_or(0);
        let (accompanied, traced) = (state.member_count > 1, state.traced > 0);
        state.member(self.slot).files.forget_context();
        drop(state);
        if traced {
            self.report_event(PTRACE_EVENT_EXIT, __NR_exit, status.into());
        }
        self.depart();
        self.files.release();
        self.semaphore_undo.release();
        let Self { shim, files, process, slot, tid, tables, .. } = self;
        user::set_space(None);
        drop((files, tables));
        if tid != process.pid || accompanied {
            // It fails only if `proc` is dead.
            let _ = shim.control.end_thread(tid, status);
        }
        if let Some(remains) = process.leave(shim, slot, status) {
            process.bury(shim, remains);
            shim.registry.remove(&process);
        }
    }
}
