//! The line discipline: a state machine between a terminal's device and its programs. It never sleeps or calls out.
//!
//! The device's side has [`receive`](Discipline::receive) and [`transmit`](Discipline::transmit), and the programs'
//! has [`read`](Discipline::read) and [`write`](Discipline::write). Each changes nothing when it fails.

mod editing;
mod input;
pub mod modes;
mod output;
mod ring;
#[cfg(test)]
mod tests;
mod typed;

use linux_raw_sys::general::*;
use modes::Modes;
use output::Output;
use tessera_sdk::{Lease, LeaseMut, Result};
use typed::Typed;

/// Whether output moves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Running,
    /// By the STOP character.
    Stopped,
    /// By `tcflow`, which no key undoes.
    Suspended,
}

/// The modes and both queues of a terminal.
pub struct Discipline {
    modes: Modes,
    typed: Typed,
    output: Output,
    flow: Flow,
    /// The next byte is taken as it is.
    literal: bool,
    /// Erased characters are being printed, between a backslash and a slash.
    erasing: bool,
    /// The `TIOCPKT_*` bits of what has happened since someone cleared them.
    pub status: u32,
}

impl Discipline {
    /// The first `delivered` bytes of queued output count as being with the device, and so survive a flush.
    pub fn new(modes: Modes, delivered: usize) -> Result<Self> {
        let (typed, output) = (Typed::new()?, Output::new(delivered)?);
        Ok(Self { modes, typed, output, flow: Flow::Running, literal: false, erasing: false, status: 0 })
    }

    pub fn modes(&self) -> &Modes {
        &self.modes
    }

    pub fn set_modes(&mut self, modes: Modes) {
        let old = core::mem::replace(&mut self.modes, modes);
        if old.has_local(ICANON) != self.is_canonical() {
            self.typed.change_mode(self.is_canonical());
            (self.literal, self.erasing) = (false, false);
        }
        match (old.has_usual_flow_control(), modes.has_usual_flow_control()) {
            (false, true) => self.report(TIOCPKT_DOSTOP, TIOCPKT_NOSTOP),
            (true, false) => self.report(TIOCPKT_NOSTOP, TIOCPKT_DOSTOP),
            _ => {}
        }
        if !modes.has_input(IXON) {
            self.restart();
        }
    }

    pub fn is_canonical(&self) -> bool {
        self.modes.has_local(ICANON)
    }

    /// How many queued bytes a read could take, counting each end of file as one.
    pub fn available(&self) -> usize {
        if self.is_canonical() { self.typed.finished() } else { self.typed.len() }
    }

    /// How many bytes reads would give.
    pub fn unread(&self) -> usize {
        self.available() - self.typed.ends_of_file()
    }

    /// Whether `poll` should report input.
    pub fn is_readable(&self) -> bool {
        let counted = !self.is_canonical() && self.modes.character(VTIME) == 0;
        self.available() >= if counted { self.modes.character(VMIN).max(1).into() } else { 1 }
    }

    /// Takes input, at most a line of it in canonical mode.
    pub fn read(&mut self, into: &mut LeaseMut<'_>) -> Result<usize> {
        if self.is_canonical() { self.typed.read_line(into) } else { self.typed.read_raw(into) }
    }

    pub fn discard_input(&mut self) {
        self.typed.clear();
        self.erasing = false;
        self.status |= TIOCPKT_FLUSHREAD;
    }

    /// Whether `poll` should report room for output. If so, a write takes something.
    pub fn is_writable(&self) -> bool {
        self.is_flowing() && self.output.is_roomy()
    }

    /// Queues as much output as there is room for.
    pub fn write(&mut self, from: Lease<'_>) -> Result<usize> {
        if self.is_flowing() { self.output.write(&self.modes, from) } else { Ok(0) }
    }

    /// How many bytes the device could take.
    pub fn pending(&self) -> usize {
        self.output.pending()
    }

    /// Takes output for the device.
    pub fn transmit(&mut self, into: &mut LeaseMut<'_>) -> Result<usize> {
        self.output.take(into)
    }

    /// Queues a byte for the device with no processing, whatever the flow.
    pub fn send_control(&mut self, byte: u8) {
        self.output.push(byte);
        self.output.release();
    }

    /// Drops the output that is not yet with the device, or with `delivered` all of it.
    pub fn discard_output(&mut self, delivered: bool) {
        self.output.discard(delivered);
        if !delivered {
            self.status |= TIOCPKT_FLUSHWRITE;
        }
    }

    pub fn is_flowing(&self) -> bool {
        self.flow == Flow::Running
    }

    /// `tcflow`: suspends output, or ends a suspension.
    pub fn suspend(&mut self, suspended: bool) {
        if suspended {
            self.stop();
            self.flow = Flow::Suspended;
        } else if self.flow == Flow::Suspended {
            self.flow = Flow::Stopped;
            self.restart();
        }
    }

    fn report(&mut self, event: u32, undone: u32) {
        self.status = self.status & !undone | event;
    }

    /// Obeys the STOP character.
    fn stop(&mut self) {
        if self.is_flowing() {
            self.flow = Flow::Stopped;
            self.report(TIOCPKT_STOP, TIOCPKT_START);
        }
    }

    /// Undoes the STOP character.
    fn restart(&mut self) {
        if self.flow == Flow::Stopped {
            self.flow = Flow::Running;
            self.report(TIOCPKT_START, TIOCPKT_STOP);
            self.output.release();
        }
    }
}

/// Gives `accept` the bytes of a lease until it refuses one, and counts the others. A copy that fails after some
/// were accepted only ends the run.
fn feed(from: Lease<'_>, mut accept: impl FnMut(u8) -> bool) -> Result<usize> {
    let (mut buffer, mut done) = ([0; 512], 0);
    while done < from.len() {
        let length = buffer.len().min(from.len() - done);
        match from.read(done, &mut buffer[..length]) {
            Err(error) if done == 0 => return Err(error),
            Err(_) => break,
            Ok(()) => {}
        }
        if let Some(accepted) = buffer[..length].iter().position(|&byte| !accept(byte)) {
            return Ok(done + accepted);
        }
        done += length;
    }
    Ok(done)
}
