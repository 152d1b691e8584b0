//! Stopping a process for job control, and letting it continue.

use super::{Member, Process, State};
use crate::{Shim, Task};
use linux_raw_sys::general::SIGSTOP;

impl Process {
    /// Lets parked threads go on, and drops a stop that a thread is still considering.
    pub fn resume(&self, state: &mut State) {
        state.continuations = state.continuations.wrapping_add(1);
        if state.traced > 0 {
            state.note_continuation();
        }
        if core::mem::take(&mut state.stop_signal) != 0 || state.traced > 0 {
            self.announce();
        }
    }

    /// Tells `proc` if every thread has now parked, or if the process has continued since they did.
    ///
    /// A thread calls it after parking and again before it takes another signal, so no change goes untold.
    pub(super) fn report_stop(&self, shim: &Shim) {
        let mut reported = self.reported_stop.lock();
        let state = self.state.lock();
        let settled = state.stop_signal == 0 || state.parked_count == state.member_count;
        let (signal, ending) = (state.stop_signal, state.exit_status.is_some());
        drop(state);
        if settled && !ending && signal != *reported && shim.control.stop(self.pid, signal).is_ok() {
            *reported = signal;
        }
    }
}

impl Task {
    /// Calls on every thread to park, for a signal that was taken when the process had had that many `continuations`.
    #[cold]
    pub fn begin_stop(&self, signal: u32, continuations: u32) {
        // No shell would ever continue an orphaned group.
        if signal != SIGSTOP && self.shim.processes.job(self.pid()).is_ok_and(|job| job.orphaned != 0) {
            return;
        }
        let mut state = self.process.state.lock();
        if state.continuations == continuations && state.stop_signal == 0 {
            state.stop_signal = signal;
            state.interrupt_all_but(Some(self.slot));
        }
    }

    /// Sleeps until the process continues, this thread is doomed, or it has gained or lost a tracer.
    #[cold]
    pub fn park(&mut self) {
        let (process, slot) = (self.process.clone(), self.slot);
        let is_traced = |state: &State| state.members.get(slot).is_some_and(Member::is_traced);
        let mut state = process.state.lock();
        state.parked_count += 1;
        let (signal, traced) = (state.stop_signal, is_traced(&state));
        drop(state);
        process.report_stop(self.shim);
        if traced && signal != 0 {
            self.stop_with_group(signal);
        } else {
            process.await_state(|state| state.stop_signal == 0 || state.dooms(slot) || is_traced(state));
        }
        process.state.lock().parked_count -= 1;
        process.report_stop(self.shim);
    }
}
