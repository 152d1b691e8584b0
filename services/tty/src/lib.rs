//! The `tty` service: the console and pseudo-terminals, with their line discipline and job control.
//!
//! Each terminal has one lock, under which other services may be called: none holds a lock when it calls here.
//! The locks of the two lists are never held with another, nor across a call.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod console;
mod control;
mod discipline;
mod jobs;
mod opening;
mod restart;
mod settings;
mod terminal;
#[cfg(test)]
mod tests;
mod transfer;

use alloc::vec::Vec;
use restart::Memo;
use terminal::{End, Opening, Place, Terminal};
use tessera_api::errno::ESPIPE;
use tessera_api::readiness::Readiness;
use tessera_api::{CURRENT_POSITION, DeviceNames, Handle, Handles, Processes, Serial, Stream, Tasks, Transfer};
use tessera_sdk::fallible::{Arc, TryGrow, try_arc};
use tessera_sdk::sync::Mutex;
use tessera_sdk::{Lease, LeaseMut, Result, Service, Shared, Token};

/// The services that `tty` calls.
pub struct Needs {
    /// The line under the console.
    pub serial: &'static dyn Serial,
    /// `proc`, which knows groups and sessions.
    pub processes: &'static dyn Processes,
    /// The shim, which knows what a process does with a signal.
    pub tasks: &'static dyn Tasks,
    /// `fs`, which names pseudo-terminals in `/dev/pts`.
    pub files: &'static dyn DeviceNames,
}

/// The service.
pub struct TerminalManager {
    needs: Needs,
    readiness: Readiness,
    /// Each terminal at its [`Place`].
    terminals: Mutex<Vec<Option<Arc<Terminal>>>>,
    /// By handle, which is also the number of a readiness slot.
    openings: Mutex<Handles<Opening>>,
    memo: Memo,
}

impl TerminalManager {
    fn terminal(&self, place: Place) -> Option<Arc<Terminal>> {
        self.terminals.lock().get(place.0 as usize)?.clone()
    }

    fn opening(&self, handle: Handle) -> Result<Opening> {
        self.openings.lock().get(handle).cloned()
    }
}

impl Service for TerminalManager {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        let (memo, console) = (Memo::new(Place::CONSOLE.first_modes())?, try_arc(Terminal::new(Place::CONSOLE)?)?);
        let (readiness, mut terminals) = (Readiness::keeping(|handle| memo.is_console(handle))?, Vec::new());
        console.state.lock().discipline.set_modes(memo.modes());
        terminals.try_push(Some(console.clone()))?;
        let service = Self { needs, readiness, terminals: Mutex::new(terminals), openings: Mutex::default(), memo };
        service.recover(&console).map(|()| service)
    }

    fn start(&'static self) -> Result<()> {
        self.start_console()
    }
}

impl Stream for TerminalManager {
    fn readiness(&self) -> Result<Shared<Token>> {
        Ok(self.readiness.shared())
    }

    fn read(&self, transfer: Transfer, offset: u64, mut into: LeaseMut<'_>) -> Result<usize> {
        let Opening { terminal, end } = self.opening(transfer.handle)?;
        match end {
            _ if offset != CURRENT_POSITION => Err(ESPIPE),
            End::Slave => self.read_input(&terminal, transfer, &mut into),
            End::Master => self.read_output(&terminal, transfer, &mut into),
        }
    }

    fn write(&self, transfer: Transfer, offset: u64, from: Lease<'_>) -> Result<usize> {
        let Opening { terminal, end } = self.opening(transfer.handle)?;
        match end {
            _ if offset != CURRENT_POSITION => Err(ESPIPE),
            End::Slave => self.write_output(&terminal, transfer, from),
            End::Master => self.write_input(&terminal, transfer, from),
        }
    }

    fn control(
        &self,
        transfer: Transfer,
        request: u32,
        argument: u64,
        from: Lease<'_>,
        into: LeaseMut<'_>,
    ) -> Result<u64> {
        let Opening { terminal, end } = self.opening(transfer.handle)?;
        let call = control::Call { service: self, terminal: &terminal, end, transfer, argument, from, into };
        call.serve(request)?;
        if terminal.place == Place::CONSOLE {
            self.memo.keep_modes(terminal.state.lock().discipline.modes());
        }
        Ok(0)
    }

    fn close(&self, handle: Handle) -> Result<()> {
        let opening = self.openings.lock().remove(handle)?;
        self.memo.mark(handle, false)?;
        self.close_end(handle, &opening)
    }
}
