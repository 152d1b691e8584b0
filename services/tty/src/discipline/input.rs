//! What becomes of a byte from the device: flow control, signals, translation and echo.

use super::typed::LIMIT;
use super::{Discipline, feed};
use linux_raw_sys::general::*;
use tessera_sdk::{Lease, Result};

const SIGNAL_KEYS: [(u32, u32); 3] = [(VINTR, SIGINT), (VQUIT, SIGQUIT), (VSUSP, SIGTSTP)];

/// The signals that keys asked for.
#[derive(Clone, Copy, Default)]
pub struct Signals(u32);

impl Signals {
    pub fn iter(self) -> impl Iterator<Item = u32> {
        SIGNAL_KEYS.into_iter().map(|(_, signal)| signal).filter(move |signal| self.0 >> signal & 1 != 0)
    }
}

impl Discipline {
    /// Whether a byte would be accepted. A line that fills the queue goes on accepting, or it could never be ended.
    pub fn is_receptive(&self) -> bool {
        self.typed.len() + usize::from(self.modes.has_input(PARMRK)) < LIMIT
            || self.is_canonical() && self.typed.finished() == 0
    }

    /// Takes as many bytes as there is room for, and returns how many, with the signals for the foreground group.
    pub fn receive(&mut self, from: Lease<'_>) -> Result<(usize, Signals)> {
        let mut signals = Signals::default();
        if self.modes.is_input_raw() {
            return Ok((self.typed.append(from)?, signals));
        }
        let count = feed(from, |byte| self.is_receptive().then(|| self.receive_byte(byte, &mut signals)).is_some())?;
        if self.is_flowing() {
            self.output.release();
        }
        Ok((count, signals))
    }

    fn receive_byte(&mut self, mut byte: u8, signals: &mut Signals) {
        // Of an overlong line, whatever went into the last place gives way.
        self.typed.truncate(LIMIT);
        if self.modes.has_input(ISTRIP) {
            byte &= 0x7f;
        }
        if self.modes.has_input(IUCLC) && self.modes.has_local(IEXTEN) {
            byte.make_ascii_lowercase();
        }
        let literal = core::mem::take(&mut self.literal);
        if !literal && (self.control_flow(byte) || self.raise_signal(byte, signals)) {
            return;
        }
        if self.modes.has_input(IXON | IXANY) {
            self.restart();
        }
        let translated = match byte {
            _ if literal => return self.enter(byte),
            b'\r' if self.modes.has_input(IGNCR) => return,
            b'\r' if self.modes.has_input(ICRNL) => b'\n',
            b'\n' if self.modes.has_input(INLCR) => b'\r',
            _ => byte,
        };
        if self.is_canonical() {
            self.edit(translated);
        } else if (byte, translated) == (b'\r', b'\n') && self.modes.has_local(ECHO) {
            self.output.put(&self.modes, b'\n');
            self.typed.push(b'\n');
        } else {
            self.enter(translated);
        }
    }

    /// Obeys the byte if it is START or STOP.
    fn control_flow(&mut self, byte: u8) -> bool {
        let is_key = |index| self.modes.has_input(IXON) && self.modes.is_key(index, byte);
        let (start, stop) = (is_key(VSTART), is_key(VSTOP));
        if start {
            self.restart();
        } else if stop {
            self.stop();
        }
        start || stop
    }

    /// Obeys the byte if it is INTR, QUIT or SUSP.
    fn raise_signal(&mut self, byte: u8, signals: &mut Signals) -> bool {
        let key = SIGNAL_KEYS.iter().find(|(index, _)| self.modes.has_local(ISIG) && self.modes.is_key(*index, byte));
        let Some((_, signal)) = key else { return false };
        signals.0 |= 1 << signal;
        if !self.modes.has_local(NOFLSH) {
            self.discard_input();
            self.discard_output(false);
        }
        self.restart();
        if self.modes.has_local(ECHO) {
            self.output.echo(&self.modes, byte);
        }
        true
    }

    /// Echoes and queues a byte that has no special meaning.
    pub(super) fn enter(&mut self, byte: u8) {
        self.finish_erasing();
        self.echo_and_queue(byte);
    }

    pub(super) fn echo_and_queue(&mut self, byte: u8) {
        if self.modes.has_local(ECHO) {
            if self.typed.is_line_empty() {
                self.output.begin_line();
            }
            self.output.echo(&self.modes, byte);
        }
        // Doubled, it cannot be taken for the mark of a parity error.
        if byte == 0xff && self.modes.has_input(PARMRK) {
            self.typed.push(byte);
        }
        self.typed.push(byte);
    }
}
