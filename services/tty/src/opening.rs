//! The `Terminals` interface, and closing: the life of a pseudo-terminal.

use crate::TerminalManager;
use crate::terminal::{End, Place, Terminal};
use linux_raw_sys::general::{O_ACCMODE, O_NOCTTY, O_WRONLY};
use tessera_api::errno::{EBADF, EIO, ENOSPC, ENXIO};
use tessera_api::{CredentialId, OpenTerminal, Pid, Terminals, device_number};
use tessera_sdk::Result;
use tessera_sdk::fallible::{TryGrow, try_arc};

/// `/dev/tty`, the caller's controlling terminal.
const OWN_TERMINAL: u32 = device_number(5, 0);
/// `/dev/ptmx`, which makes a pseudo-terminal.
const NEW_MASTER: u32 = device_number(5, 2);
const MOST_PSEUDO_TERMINALS: usize = 2048;

impl Terminals for TerminalManager {
    fn open(&self, device: u32, flags: u32, process: Pid, credential: CredentialId) -> Result<OpenTerminal> {
        match device {
            NEW_MASTER => self.open_master(credential),
            OWN_TERMINAL => self.open_slave(self.needs.processes.job(process)?.terminal, None),
            _ => self.open_slave(device, (flags & O_NOCTTY == 0 && flags & O_ACCMODE != O_WRONLY).then_some(process)),
        }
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
    /// Makes a pseudo-terminal with the lowest free number.
    fn open_master(&self, credential: CredentialId) -> Result<OpenTerminal> {
        let place = {
            let mut terminals = self.terminals.lock();
            let index = terminals.iter().position(Option::is_none).unwrap_or(terminals.len());
            if index > MOST_PSEUDO_TERMINALS {
                return Err(ENOSPC);
            }
            if index == terminals.len() {
                terminals.try_push(None)?;
            }
            terminals[index] = Some(try_arc(Terminal::new(Place(index as u32), &self.readiness)?)?);
            Place(index as u32)
        };
        let named =
            place.number().map_or(Err(ENXIO), |number| self.needs.files.add_pseudo_terminal(number, credential));
        named.map(|()| place.opened(End::Master)).inspect_err(|_| self.free(place))
    }

    /// Opens a slave, which becomes the controlling terminal of `claimant` if both are free for that.
    fn open_slave(&self, device: u32, claimant: Option<Pid>) -> Result<OpenTerminal> {
        let terminal = self.terminal(Place::of_device(device).ok_or(ENXIO)?).ok_or(EIO)?;
        let mut state = terminal.state.lock();
        if state.locked || state.hung_up {
            return Err(EIO);
        }
        // As on Linux, the console is taken only on request.
        if let Some(process) = claimant.filter(|_| terminal.place != Place::CONSOLE && state.control.is_none()) {
            self.claim_on_open(&terminal, &mut state, process)?;
        }
        (state.slaves, state.deserted) = (state.slaves + 1, false);
        terminal.settle(state, &self.readiness);
        Ok(terminal.place.opened(End::Slave))
    }

    pub(crate) fn close_end(&self, terminal: &Terminal, end: End) -> Result<()> {
        // The name goes first: once the master is closed, the number may be given to another.
        let unnamed = match (end, terminal.place.number()) {
            (End::Master, Some(number)) => self.needs.files.remove_pseudo_terminal(number),
            _ => Ok(()),
        };
        let mut state = terminal.state.lock();
        match end {
            End::Master if state.hung_up => return Err(EBADF),
            End::Master => self.hang_up(&mut state),
            End::Slave => {
                state.slaves = state.slaves.checked_sub(1).ok_or(EBADF)?;
                state.deserted = state.slaves == 0;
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
