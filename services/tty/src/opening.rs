//! The `Terminals` interface, and closing: the life of a pseudo-terminal.

use crate::TerminalManager;
use crate::terminal::{End, Opening, Place, State, Terminal};
use linux_raw_sys::general::{O_ACCMODE, O_NOCTTY, O_WRONLY};
use tessera_api::errno::{EBADF, EBUSY, EIO, ENOSPC, ENXIO};
use tessera_api::{CredentialId, Handle, Pid, Stream, Terminals, Transfer, device_number};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, TryGrow, try_arc};

/// `/dev/tty`, the caller's controlling terminal.
const OWN_TERMINAL: u32 = device_number(5, 0);
/// `/dev/ptmx`, which makes a pseudo-terminal.
const NEW_MASTER: u32 = device_number(5, 2);
pub const MOST_PSEUDO_TERMINALS: usize = 2048;

impl Terminals for TerminalManager {
    fn open(&self, Transfer { handle, flags, process, credential }: Transfer, device: u32, node: Handle) -> Result<()> {
        // The handle is still open here if it was the console's, and was closed while the service was dead.
        let _ = self.close(handle);
        if device == NEW_MASTER {
            return self.open_master(handle, credential);
        }
        let own = (device == OWN_TERMINAL).then(|| self.needs.processes.job(process)).transpose()?;
        let place = Place::of_device(own.map_or(device, |job| job.terminal)).ok_or(ENXIO)?;
        let terminal = self.terminal(place).ok_or(EIO)?;
        // The right to it was checked earlier. Since then its number may have gone to another user's terminal.
        match own {
            Some(_) => self.controlled(&terminal, &terminal.state.lock(), process)?.map(drop).ok_or(ENXIO)?,
            None if place != Place::CONSOLE => self.needs.files.check_named(node)?,
            None => {}
        }
        let may_claim = own.is_none() && flags & O_NOCTTY == 0 && flags & O_ACCMODE != O_WRONLY;
        self.open_slave(handle, &terminal, credential, may_claim.then_some(process))
    }

    fn revoke(&self, process: Pid) -> Result<()> {
        let device = self.needs.processes.job(process)?.terminal;
        if let Some(terminal) = Place::of_device(device).and_then(|place| self.terminal(place)) {
            let mut state = terminal.state.lock();
            // The number may have gone to another terminal meanwhile.
            if self.controlled(&terminal, &state, process)?.is_some() {
                self.reset(&terminal, &mut state);
                terminal.settle(state, &self.readiness);
            }
        }
        Ok(())
    }

    fn session_ended(&self, terminal: u32) -> Result<()> {
        // A terminal that has gone was hung up first, which released its session.
        if let Some(terminal) = Place::of_device(terminal).and_then(|place| self.terminal(place)) {
            self.release_ended_session(&mut terminal.state.lock());
        }
        Ok(())
    }
}

impl TerminalManager {
    /// Gives a handle to an end, if `admit` agrees.
    pub(crate) fn join(
        &self,
        handle: Handle,
        terminal: &Arc<Terminal>,
        end: End,
        admit: impl FnOnce(&mut State) -> Result<()>,
    ) -> Result<()> {
        self.memo.reserve(handle)?;
        self.openings.lock().insert(handle, Opening { terminal: terminal.clone(), end })?;
        let mut state = terminal.state.lock();
        let joined = state.join(end, handle, &self.readiness).and_then(|()| admit(&mut state));
        if joined.is_err() {
            state.leave(end, handle);
        }
        terminal.settle(state, &self.readiness);
        joined.inspect_err(|_| drop(self.openings.lock().remove(handle)))?;
        self.memo.mark(handle, terminal.place == Place::CONSOLE)
    }

    /// Makes a pseudo-terminal with the lowest free number.
    fn open_master(&self, handle: Handle, credential: CredentialId) -> Result<()> {
        let mut terminals = self.terminals.lock();
        let index = terminals.iter().position(Option::is_none).unwrap_or(terminals.len());
        if index > MOST_PSEUDO_TERMINALS {
            return Err(ENOSPC);
        }
        if index == terminals.len() {
            terminals.try_push(None)?;
        }
        let terminal = terminals[index].insert(try_arc(Terminal::new(Place(index as u32))?)?).clone();
        drop(terminals);
        let name =
            |_: &mut State| self.needs.files.add_pseudo_terminal(terminal.place.number().ok_or(ENXIO)?, credential);
        self.join(handle, &terminal, End::Master, name).inspect_err(|_| self.free(terminal.place))
    }

    /// Opens a slave, which becomes the controlling terminal of `claimant` if both are free for that.
    fn open_slave(
        &self,
        handle: Handle,
        terminal: &Arc<Terminal>,
        credential: CredentialId,
        claimant: Option<Pid>,
    ) -> Result<()> {
        self.join(handle, terminal, End::Slave, |state| {
            if state.end(End::Slave).exclusive && !self.is_administrator(credential)? {
                return Err(EBUSY);
            }
            if state.locked || state.hung_up {
                return Err(EIO);
            }
            // As on Linux, the console is taken only on request.
            if let Some(process) = claimant.filter(|_| terminal.place != Place::CONSOLE && state.control.is_none()) {
                self.claim_on_open(terminal, state, process)?;
            }
            (state.slaves, state.deserted) = (state.slaves + 1, false);
            Ok(())
        })
    }

    pub(crate) fn close_end(&self, handle: Handle, &Opening { ref terminal, end }: &Opening) -> Result<()> {
        // The name goes first: once the master is closed, the number may be given to another.
        let unnamed = match (end, terminal.place.number()) {
            (End::Master, Some(number)) => self.needs.files.remove_pseudo_terminal(number),
            _ => Ok(()),
        };
        let mut state = terminal.state.lock();
        state.leave(end, handle);
        match end {
            End::Master => self.hang_up(&mut state),
            End::Slave => {
                state.slaves = state.slaves.checked_sub(1).ok_or(EBADF)?;
                state.deserted = state.slaves == 0;
                // The console lasts for good, so it must forget what Linux frees with the last close.
                state.end(end).exclusive &= !state.deserted || terminal.place != Place::CONSOLE;
            }
        }
        let unused = state.hung_up && state.slaves == 0 && terminal.place != Place::CONSOLE;
        terminal.settle(state, &self.readiness);
        if unused {
            self.free(terminal.place);
        }
        unnamed
    }

    fn free(&self, place: Place) {
        if let Some(entry) = self.terminals.lock().get_mut(place.0 as usize) {
            *entry = None;
        }
    }
}
