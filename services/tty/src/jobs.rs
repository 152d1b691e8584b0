//! Job control: which session a terminal belongs to, who may use it, and whom it signals.
//!
//! `proc` keeps a copy of each terminal's [`Control`], which is changed only under the terminal's lock.

use crate::TerminalManager;
use crate::terminal::{Control, End, Place, State, Terminal};
use linux_raw_sys::general::{CAP_SYS_ADMIN, O_ACCMODE, O_WRONLY, SI_KERNEL, SIGCONT, SIGHUP, SIGTTIN, SIGTTOU};
use tessera_api::errno::{EINVAL, EIO, ENOTTY, EPERM};
use tessera_api::{CredentialId, Job, Pid, SignalInfo, Transfer};
use tessera_sdk::{Error, Result};

const NO_GROUP: Pid = Pid(0);

impl TerminalManager {
    pub(crate) fn is_administrator(&self, credential: CredentialId) -> Result<bool> {
        Ok(self.needs.processes.credentials(credential)?.can(CAP_SYS_ADMIN))
    }

    /// A process's job and the terminal's session, if this is the process's controlling terminal.
    pub(crate) fn controlled(
        &self,
        terminal: &Terminal,
        state: &State,
        process: Pid,
    ) -> Result<Option<(Job, Control)>> {
        let Some(control) = state.control else { return Ok(None) };
        let job = self.needs.processes.job(process)?;
        Ok((job.terminal == terminal.place.device() && job.session == control.session).then_some((job, control)))
    }

    /// Lets a process go on unless it is in the background. Then its group gets `signal`, `SIGTTIN` or `SIGTTOU`, and
    /// the call is interrupted, to be made again when the group continues.
    pub(crate) fn check_foreground(&self, terminal: &Terminal, state: &State, process: Pid, signal: u32) -> Result<()> {
        let job = match self.controlled(terminal, state, process)? {
            Some((job, control)) if job.group != control.foreground => job,
            _ => return Ok(()),
        };
        let threads = self.needs.tasks.inspect(process)?;
        if (threads.ignored | threads.blocked) >> (signal - 1) & 1 != 0 {
            return if signal == SIGTTIN { Err(EIO) } else { Ok(()) };
        }
        if job.orphaned != 0 {
            return Err(EIO);
        }
        self.needs.processes.signal_group(job.group, signal)?;
        Err(Error::INTERRUPTED)
    }

    pub(crate) fn signal_foreground(&self, state: &State, signal: u32) {
        if let Some(control) = state.control {
            // The group may have no members left.
            let _ = self.needs.processes.signal_group(control.foreground, signal);
        }
    }

    fn set_control(&self, terminal: &Terminal, state: &mut State, control: Control) -> Result<()> {
        self.needs.processes.set_terminal(control.session, terminal.place.device(), control.foreground)?;
        state.control = Some(control);
        Ok(())
    }

    fn release(&self, state: &mut State) -> Result<()> {
        state.control.take().map_or(Ok(()), |control| self.needs.processes.set_terminal(control.session, 0, NO_GROUP))
    }

    /// Gives a free terminal to the opener's session, if the opener leads it and has none.
    pub(crate) fn claim_on_open(&self, terminal: &Terminal, state: &mut State, process: Pid) -> Result<()> {
        let Job { session, group, terminal: held, .. } = self.needs.processes.job(process)?;
        if session != process || held != 0 {
            return Ok(());
        }
        self.set_control(terminal, state, Control { session, foreground: group })
    }

    /// `TIOCSCTTY`. With `steal`, root may take the terminal from another session.
    pub(crate) fn claim(&self, terminal: &Terminal, state: &mut State, caller: Transfer, steal: bool) -> Result<()> {
        let Job { session, group, terminal: held, .. } = self.needs.processes.job(caller.process)?;
        let leads = session == caller.process;
        if leads && state.control.is_some_and(|control| control.session == session) {
            return Ok(());
        }
        let taken = state.control.is_some();
        if !leads || held != 0 || taken && !steal {
            return Err(EPERM);
        }
        if (taken || caller.flags & O_ACCMODE == O_WRONLY) && !self.is_administrator(caller.credential)? {
            return Err(EPERM);
        }
        self.release(state)?;
        self.set_control(terminal, state, Control { session, foreground: group })
    }

    /// `TIOCNOTTY`. A leader gives the terminal up for its whole session.
    pub(crate) fn disown(&self, terminal: &Terminal, state: &mut State, process: Pid) -> Result<()> {
        let (job, _) = self.controlled(terminal, state, process)?.ok_or(ENOTTY)?;
        if job.session != process {
            return self.needs.processes.leave_terminal(process);
        }
        self.signal_foreground(state, SIGHUP);
        self.signal_foreground(state, SIGCONT);
        self.release(state)
    }

    /// `TIOCSPGRP`.
    pub(crate) fn set_foreground(
        &self,
        terminal: &Terminal,
        state: &mut State,
        process: Pid,
        group: i32,
    ) -> Result<()> {
        self.check_foreground(terminal, state, process, SIGTTOU)
            .map_err(|error| if error == EIO { ENOTTY } else { error })?;
        let foreground = Pid(group.try_into().map_err(|_| EINVAL)?);
        let (Job { session, .. }, _) = self.controlled(terminal, state, process)?.ok_or(ENOTTY)?;
        if self.needs.processes.session_of_group(foreground)? != session {
            return Err(EPERM);
        }
        self.set_control(terminal, state, Control { session, foreground })
    }

    /// Follows the exit of a session's leader, unless another session has taken the terminal meanwhile.
    pub(crate) fn release_ended_session(&self, state: &mut State) {
        let lives = |control: Control| self.needs.processes.job(control.session).is_ok_and(|job| job.terminal != 0);
        if !state.control.is_some_and(lives) {
            self.signal_foreground(state, SIGHUP);
            state.control = None;
        }
    }

    /// Ends the terminal's use for good.
    pub(crate) fn hang_up(&self, state: &mut State) {
        state.hung_up = true;
        state.revoke(End::Slave, &self.readiness);
        self.disconnect(state);
    }

    /// Ends the terminal's present use, and leaves it as new for the next opener. As on Linux, those who have the
    /// console open keep it.
    pub(crate) fn reset(&self, terminal: &Terminal, state: &mut State) {
        if terminal.place != Place::CONSOLE {
            state.revoke(End::Slave, &self.readiness);
            state.discipline.set_modes(terminal.place.first_modes());
        }
        self.disconnect(state);
    }

    /// Takes the terminal from its session. The leader is told now, and the foreground group when the leader exits.
    fn disconnect(&self, state: &mut State) {
        state.discipline.discard_input();
        state.discipline.status = 0;
        let Some(Control { session, foreground }) = state.control.take() else { return };
        // These fail only if the leader is on its way out, which leaves no one to tell.
        let _ = self.needs.processes.set_terminal(session, 0, foreground);
        for signal in [SIGHUP, SIGCONT] {
            let _ =
                self.needs.tasks.signal(session, SignalInfo { signal, code: SI_KERNEL as i32, ..Default::default() });
        }
    }
}
