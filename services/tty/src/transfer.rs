//! Reading and writing at both ends of a terminal.

use crate::TerminalManager;
use crate::discipline::Discipline;
use crate::terminal::{End, State, Terminal};
use linux_raw_sys::general::{O_NONBLOCK, SIGTTIN, SIGTTOU, TIOCPKT_DATA, TOSTOP, VMIN, VTIME};
use tessera_api::Transfer;
use tessera_api::errno::{EAGAIN, EIO};
use tessera_sdk::time::{self, FOREVER};
use tessera_sdk::{Error, Lease, LeaseMut, Result};

/// Nanoseconds in the unit of `VTIME`.
const TENTH: u64 = 100_000_000;

/// When a read returns, as the modes say at its beginning.
struct Patience {
    /// Once this many bytes have come.
    wanted: usize,
    /// Or this long after the latest byte, if that is not zero.
    gap: u64,
    /// Or at this time.
    deadline: u64,
}

impl Patience {
    fn new(discipline: &Discipline, room: usize) -> Self {
        let (minimum, tenths) = (discipline.modes().character(VMIN), u64::from(discipline.modes().character(VTIME)));
        match (minimum, tenths) {
            _ if discipline.is_canonical() => Self { wanted: 1, gap: 0, deadline: FOREVER },
            (0, 0) => Self { wanted: 0, gap: 0, deadline: FOREVER },
            (0, _) => Self { wanted: 1, gap: 0, deadline: time::monotonic() + tenths * TENTH },
            _ => Self { wanted: room.min(minimum.into()), gap: tenths * TENTH, deadline: FOREVER },
        }
    }
}

/// Turns a transfer that moved nothing into the error on which the shim waits.
fn progress(count: usize, asked: usize) -> Result<usize> {
    if count == 0 && asked != 0 { Err(EAGAIN) } else { Ok(count) }
}

impl TerminalManager {
    /// Reads at the slave. It sleeps here, since readiness can express neither `VMIN` and `VTIME`, nor that a hang-up
    /// is an error to a read under way but the end of the file to a later one.
    pub(crate) fn read_input(&self, terminal: &Terminal, caller: Transfer, into: &mut LeaseMut<'_>) -> Result<usize> {
        let mut state = terminal.state.lock();
        if state.is_revoked(End::Slave, caller.handle) || into.is_empty() {
            return Ok(0);
        }
        self.check_foreground(terminal, &state, caller.process, SIGTTIN)?;
        let (mut patience, mut seen) = (Patience::new(&state.discipline, into.len()), 0);
        while state.discipline.available() < patience.wanted {
            let available = state.discipline.available();
            if patience.gap != 0 && available != seen {
                patience.deadline = if available == 0 { FOREVER } else { time::monotonic() + patience.gap };
            }
            seen = available;
            let outcome;
            (state, outcome) = match caller.flags & O_NONBLOCK {
                0 => terminal.input_arrived.wait(state, patience.deadline),
                _ => (state, Err(EAGAIN)),
            };
            match outcome {
                _ if state.hung_up => return Err(EIO),
                _ if state.is_revoked(End::Slave, caller.handle) => return Ok(0),
                Ok(()) => {}
                Err(_) if state.discipline.available() != 0 => break,
                // Another reader took the bytes that started the timer.
                Err(Error::TIMED_OUT) if patience.gap != 0 => {}
                Err(Error::TIMED_OUT) => break,
                Err(error) => return Err(error),
            }
        }
        let count = state.discipline.read(into)?;
        terminal.settle(state, &self.readiness);
        Ok(count)
    }

    /// Writes at the slave, and returns once the bytes are queued.
    pub(crate) fn write_output(&self, terminal: &Terminal, caller: Transfer, from: Lease<'_>) -> Result<usize> {
        let mut state = terminal.state.lock();
        if state.is_revoked(End::Slave, caller.handle) {
            return Err(EIO);
        }
        if state.discipline.modes().has_local(TOSTOP) {
            self.check_foreground(terminal, &state, caller.process, SIGTTOU)?;
        }
        let count = state.discipline.write(from)?;
        terminal.settle(state, &self.readiness);
        progress(count, from.len())
    }

    /// Reads at the master. What the slave wrote stays readable after it has closed.
    pub(crate) fn read_output(&self, terminal: &Terminal, caller: Transfer, into: &mut LeaseMut<'_>) -> Result<usize> {
        let mut state = terminal.state.lock();
        let count = match state.discipline.pending() {
            _ if state.is_revoked(End::Master, caller.handle) || into.is_empty() => return Ok(0),
            _ if state.has_status() => {
                into.write(0, &[state.discipline.status as u8])?;
                state.discipline.status = 0;
                1
            }
            0 => return Err(if state.deserted { EIO } else { EAGAIN }),
            _ if state.packets => {
                into.write(0, &[TIOCPKT_DATA as u8])?;
                1 + state.discipline.transmit(&mut into.slice(1, into.len() - 1)?)?
            }
            _ => state.discipline.transmit(into)?,
        };
        terminal.settle(state, &self.readiness);
        Ok(count)
    }

    /// Writes at the master.
    pub(crate) fn write_input(&self, terminal: &Terminal, caller: Transfer, from: Lease<'_>) -> Result<usize> {
        let mut state = terminal.state.lock();
        if state.is_revoked(End::Master, caller.handle) {
            return Err(EIO);
        }
        let count = if state.master_suspended { 0 } else { self.type_in(&mut state, from)? };
        terminal.settle(state, &self.readiness);
        progress(count, from.len())
    }

    /// Gives the discipline as many bytes as it accepts, and sends the signals that they ask for.
    pub(crate) fn type_in(&self, state: &mut State, from: Lease<'_>) -> Result<usize> {
        let (count, signals) = state.discipline.receive(from)?;
        signals.iter().for_each(|signal| self.signal_foreground(state, signal));
        Ok(count)
    }
}
