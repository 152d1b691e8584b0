//! The tracee's side: stopping, serving the tracer, and going on.

use super::{Link, Pace, Phase, Terms, calls};
use crate::dispatch::Interruption;
use crate::process::State;
use crate::signal::Info;
use crate::{Task, arch};
use linux_raw_sys::general::*;
use linux_raw_sys::ptrace::*;
use tessera_api::child_status::SIGNAL_BITS;
use tessera_api::{Pid, SignalInfo};
use tessera_sdk::fallible::try_box;

impl Task {
    pub(super) fn terms(&self) -> Option<Terms> {
        self.process.state.lock().link(self.slot).map(|link| link.terms)
    }

    /// The cause of a stop that is no signal's. `code` is what the status shows in a signal's place.
    pub(super) fn notice(&self, code: u32) -> Info {
        let (signal, user) = (code & SIGNAL_BITS, self.credentials.user.real);
        SignalInfo { signal, code: code as i32, process: self.tid, user, value: 0 }.into()
    }

    /// Stops until the tracer lets it go on. Returns the signal to go on with, and what is known of that. It returns
    /// nothing if it has no tracer.
    pub(super) fn stop_for_tracer(
        &mut self,
        code: u32,
        cause: Option<Info>,
        message: u64,
    ) -> Option<(u32, Option<Info>)> {
        let (process, slot, event) = (self.process.clone(), self.slot, code >> 8);
        // The stop on the way out is made by threads that are doomed.
        let doomed = |state: &State| (event != PTRACE_EVENT_EXIT || state.is_sacrificed) && state.dooms(slot);
        let mut state = process.state.lock();
        let link = (!doomed(&state)).then(|| state.link(slot)).flatten()?;
        (link.phase, link.cause, link.message, link.interrupted) = (Phase::Stopped, cause, message, false);
        link.continued &= event != PTRACE_EVENT_STOP;
        drop(state);
        if self.shim.control.report_trap(self.tid, code << 8 | SIGNAL_BITS).is_err() {
            process.release_tracee(self.tid, code);
        }
        loop {
            process.await_state(|state| {
                let rests = |link: &Link| match link.phase {
                    Phase::Running => false,
                    Phase::Stopped => link.errand.is_none(),
                    Phase::Listening => !link.interrupted && !link.continued,
                };
                doomed(state)
                    || !state.members.get(slot).and_then(|member| member.tracing.link.as_deref()).is_some_and(rests)
            });
            state = process.state.lock();
            let Some(errand) = state.link(slot).and_then(|link| link.errand.take()) else { break };
            drop(state);
            errand(self);
            process.announce();
        }
        let cause = state.link(slot).map_or(cause, |link| {
            link.phase = Phase::Running;
            link.cause.take()
        });
        let tracing = &mut state.member(slot).tracing;
        let (pace, signal) = (tracing.pace, core::mem::take(&mut tracing.signal));
        drop(state);
        self.set_pace(pace);
        Some((signal.into(), cause))
    }

    pub(super) fn set_pace(&mut self, pace: Pace) {
        self.calls = if pace == Pace::Free { self.shim.calls } else { &calls::STOPPING };
        arch::set_stepping(self, pace == Pace::Step);
    }

    /// Makes a stop between instructions. An interrupted call shows as its restart code, and is not restarted if the
    /// tracer takes the thread out of it.
    fn stop_outside_call<T>(&mut self, call: &mut Option<Interruption>, stop: impl FnOnce(&mut Self) -> T) -> T {
        let Some(interruption) = *call else {
            self.signals.shown_call = None;
            return stop(self);
        };
        // Only x86-64 shows the code: the other puts the first argument back before it stops.
        let before = arch::result(&self.registers);
        let shown = if cfg!(target_arch = "x86_64") { interruption.code().wrapping_neg() } else { before };
        let place = arch::program_counter(&self.registers);
        self.signals.shown_call = Some(arch::call_number(&self.registers));
        arch::set_result(&mut self.registers, shown);
        let outcome = stop(self);
        if self.signals.shown_call.is_some()
            && (arch::result(&self.registers), arch::program_counter(&self.registers)) == (shown, place)
        {
            arch::set_result(&mut self.registers, before);
        } else {
            *call = None;
        }
        outcome
    }

    /// Shows its tracer a signal that it has taken, and returns the one to act on.
    #[cold]
    pub fn offer_signal(&mut self, info: Info, call: &mut Option<Interruption>) -> Option<Info> {
        let Some(Terms { tracer, .. }) = self.terms() else { return Some(info) };
        let stop = |task: &mut Self| task.stop_for_tracer(info.signal, Some(info), 0);
        let (signal, cause) = self.stop_outside_call(call, stop).unwrap_or((info.signal, Some(info)));
        let info = match cause {
            _ if signal == 0 => return None,
            Some(info) if info.signal == signal => info,
            _ => {
                let user = self.shim.control.credentials_of(tracer).map_or(0, |tracer| tracer.user.real);
                SignalInfo { signal, code: SI_USER as i32, process: tracer, user, value: 0 }.into()
            }
        };
        if self.process.state.lock().member(self.slot).blocked.contains(signal) {
            // A full queue loses it, as on Linux.
            let _ = self.process.signal_thread(self.tid, &info);
            return None;
        }
        Some(info)
    }

    /// Makes the stop that it owes its tracer.
    #[cold]
    pub fn trap(&mut self, call: &mut Option<Interruption>) {
        let stopping = self.process.state.lock().stop_signal != 0;
        self.stop_outside_call(call, |task| if stopping { task.park() } else { task.stop_with_group(SIGTRAP) });
    }

    /// Tells its tracer that its process has stopped for a signal, or with `SIGTRAP` that it has not.
    #[cold]
    pub fn stop_with_group(&mut self, signal: u32) {
        match self.terms() {
            Some(Terms { seized: true, .. }) => self.stop_at(signal | PTRACE_EVENT_STOP << 8, 0),
            _ => drop(self.stop_for_tracer(signal, None, 0)),
        }
    }

    fn stop_at(&mut self, code: u32, message: u64) {
        self.stop_for_tracer(code, Some(self.notice(code)), message);
    }

    /// Stops at a `PTRACE_EVENT_*` in the call with this number, if its tracer has asked. Says whether it had.
    #[cold]
    pub fn report_event(&mut self, event: u32, call: u32, message: u64) -> bool {
        let wanted = self.terms().is_some_and(|terms| terms.options & 1 << event != 0);
        if wanted {
            self.signals.shown_call = Some(call);
            self.stop_at(SIGTRAP | event << 8, message);
        }
        wanted
    }

    /// Tells its tracer of a new program, which the thread with this number ran.
    #[cold]
    pub fn report_exec(&mut self, former: Pid) {
        if !self.report_event(PTRACE_EVENT_EXEC, __NR_execve, former.0.into())
            && self.terms().is_some_and(|terms| !terms.seized)
        {
            self.raise(SIGTRAP);
        }
    }

    /// Has a child that has not started traced too, if it is to be. Returns the event to report once it has started.
    #[cold]
    pub fn trace_child(&self, child: Pid, flags: u64) -> Option<u32> {
        let (terms, has) = (self.terms()?, |flag: u32| flags & u64::from(flag) != 0);
        let event = match flags as u32 & CSIGNAL {
            _ if has(CLONE_VFORK) => PTRACE_EVENT_VFORK,
            SIGCHLD => PTRACE_EVENT_FORK,
            _ => PTRACE_EVENT_CLONE,
        };
        let event = Some(event).filter(|event| !has(CLONE_UNTRACED) && terms.options & 1 << event != 0);
        if event.is_some() || has(CLONE_PTRACE) {
            let process = if has(CLONE_THREAD) { self.process.clone() } else { self.shim.registry.find(child).ok()? };
            let link = try_box(Link { interrupted: terms.seized, ..Link::new(terms) }).ok()?;
            self.shim.control.inherit_tracer(self.tid, child).ok()?;
            let mut state = process.state.lock();
            let slot = state.slot_of(child)?;
            state.tie(slot, link);
            if !terms.seized {
                state.member(slot).pending.add(&Info::at(SIGSTOP, SI_USER, 0));
            }
        }
        event
    }
}
