//! The `tty` service: the console and pseudo-terminals, with their line discipline and job control.
//!
//! Each terminal has one lock, under which `proc` and the shim may be called: neither holds a lock when it calls here.
//! The lock of the list of terminals is never held with another, nor across a call.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod console;
mod control;
mod discipline;
mod jobs;
mod opening;
mod terminal;
#[cfg(test)]
mod tests;
mod transfer;

use alloc::vec::Vec;
use terminal::{End, Place, Terminal};
use tessera_api::errno::{EBADF, ESPIPE};
use tessera_api::readiness::Readiness;
use tessera_api::{CURRENT_POSITION, Files, Handle, Processes, Serial, Stream, Tasks, Transfer};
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
    pub files: &'static dyn Files,
}

/// The service.
pub struct TerminalManager {
    needs: Needs,
    readiness: Readiness,
    /// Each terminal at its [`Place`].
    terminals: Mutex<Vec<Option<Arc<Terminal>>>>,
}

impl TerminalManager {
    fn terminal(&self, place: Place) -> Option<Arc<Terminal>> {
        self.terminals.lock().get(place.0 as usize)?.clone()
    }

    fn opened(&self, handle: Handle) -> Result<(Arc<Terminal>, End)> {
        let (place, end) = Place::of_handle(handle);
        Ok((self.terminal(place).filter(|_| place != Place::CONSOLE || end == End::Slave).ok_or(EBADF)?, end))
    }
}

impl Service for TerminalManager {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        let (readiness, mut terminals) = (Readiness::new()?, Vec::new());
        terminals.try_push(Some(try_arc(Terminal::new(Place::CONSOLE, &readiness)?)?))?;
        Ok(Self { needs, readiness, terminals: Mutex::new(terminals) })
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
        match self.opened(transfer.handle)? {
            _ if offset != CURRENT_POSITION => Err(ESPIPE),
            (terminal, End::Slave) => self.read_input(&terminal, transfer, &mut into),
            (terminal, End::Master) => self.read_output(&terminal, &mut into),
        }
    }

    fn write(&self, transfer: Transfer, offset: u64, from: Lease<'_>) -> Result<usize> {
        match self.opened(transfer.handle)? {
            _ if offset != CURRENT_POSITION => Err(ESPIPE),
            (terminal, End::Slave) => self.write_output(&terminal, transfer, from),
            (terminal, End::Master) => self.write_input(&terminal, from),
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
        let (terminal, end) = self.opened(transfer.handle)?;
        let call = control::Call { service: self, terminal: &terminal, end, transfer, argument, from, into };
        call.serve(request).map(|()| 0)
    }

    fn close(&self, handle: Handle) -> Result<()> {
        let (terminal, end) = self.opened(handle)?;
        self.close_end(&terminal, end)
    }
}
