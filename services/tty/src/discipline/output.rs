//! The queue of output, its translation, and the column that the cursor is in.

use super::feed;
use super::modes::{Modes, with_control_key};
use super::ring::Ring;
use linux_raw_sys::general::{ECHOCTL, OCRNL, OLCUC, ONLCR, ONLRET, ONOCR, OPOST, TABDLY, XTABS};
use tessera_sdk::{Lease, LeaseMut, Result};

const CAPACITY: usize = 1 << 14;
/// Writes stop here, which leaves room for echoes. An echo that finds none is dropped.
const WRITE_LIMIT: usize = CAPACITY - 4096;
/// Writers are told of room only once there is enough to be worth waking for.
const WAKING_LEVEL: usize = WRITE_LIMIT - 2048;
pub const BACKSPACE: u8 = 8;
const TAB_WIDTH: usize = 8;

pub struct Output {
    ring: Ring<CAPACITY>,
    /// The bytes that the device may take. After them come echoes that wait for the end of their batch, or for flow.
    released: usize,
    /// How many bytes a flush leaves.
    delivered: usize,
    column: usize,
    /// The column in which the line being typed began.
    line_column: usize,
    /// Both, as they were before the echoes that are not yet released.
    released_columns: (usize, usize),
}

impl Output {
    pub fn new(delivered: usize) -> Result<Self> {
        Ok(Self { ring: Ring::new()?, released: 0, delivered, column: 0, line_column: 0, released_columns: (0, 0) })
    }

    pub fn pending(&self) -> usize {
        self.released
    }

    pub fn is_roomy(&self) -> bool {
        self.ring.len() <= WAKING_LEVEL
    }

    /// Lets the device take all that is queued.
    pub fn release(&mut self) {
        self.released = self.ring.len();
        self.released_columns = (self.column, self.line_column);
    }

    pub fn discard(&mut self, even_delivered: bool) {
        self.released = if even_delivered { 0 } else { self.released.min(self.delivered) };
        self.ring.truncate(self.released);
        (self.column, self.line_column) = self.released_columns;
    }

    pub fn take(&mut self, into: &mut LeaseMut<'_>) -> Result<usize> {
        let count = into.len().min(self.released);
        self.ring.copy_to(count, into)?;
        self.ring.consume(count);
        self.released -= count;
        Ok(count)
    }

    pub fn write(&mut self, modes: &Modes, from: Lease<'_>) -> Result<usize> {
        let count = if modes.has_output(OPOST) {
            feed(from, |byte| (self.ring.len() < WRITE_LIMIT).then(|| self.put(modes, byte)).is_some())
        } else {
            self.ring.append(from, WRITE_LIMIT)
        }?;
        self.release();
        Ok(count)
    }

    /// Queues a byte as it is.
    pub fn push(&mut self, byte: u8) {
        self.ring.push(byte);
    }

    /// Queues what the output flags make of a byte.
    pub fn put(&mut self, modes: &Modes, mut byte: u8) {
        match byte {
            _ if !modes.has_output(OPOST) => {}
            b'\n' => {
                if modes.has_output(ONLCR) {
                    self.push(b'\r');
                }
                if modes.output & (ONLCR | ONLRET) != 0 {
                    self.column = 0;
                }
                self.begin_line();
            }
            b'\r' if modes.has_output(ONOCR) && self.column == 0 => return,
            b'\r' => {
                if modes.has_output(OCRNL) {
                    byte = b'\n';
                }
                if byte == b'\r' || modes.has_output(ONLRET) {
                    (self.column, self.line_column) = (0, 0);
                }
            }
            b'\t' => {
                let width = TAB_WIDTH - self.column % TAB_WIDTH;
                self.column += width;
                if modes.output & TABDLY == XTABS {
                    return (0..width).for_each(|_| self.push(b' '));
                }
            }
            BACKSPACE => self.column = self.column.saturating_sub(1),
            _ if byte.is_ascii_control() => {}
            _ => {
                if modes.has_output(OLCUC) {
                    byte.make_ascii_uppercase();
                }
                self.column += usize::from(!modes.is_continuation(byte));
            }
        }
        self.push(byte);
    }

    /// Shows a byte that was typed: a control character as a caret and its key, if the modes ask for that.
    pub fn echo(&mut self, modes: &Modes, byte: u8) {
        if modes.has_local(ECHOCTL) && byte.is_ascii_control() && byte != b'\t' {
            self.push(b'^');
            self.push(with_control_key(byte));
            self.column += 2;
        } else {
            self.put(modes, byte);
        }
    }

    /// Notes that the line being typed begins here.
    pub fn begin_line(&mut self) {
        self.line_column = self.column;
    }

    /// Moves back over a tab that was typed `columns` after another, or after the beginning of the line.
    pub fn erase_tab(&mut self, columns: usize, after_tab: bool) {
        let width = TAB_WIDTH - (columns + if after_tab { 0 } else { self.line_column }) % TAB_WIDTH;
        (0..width).for_each(|_| self.push(BACKSPACE));
        self.column = self.column.saturating_sub(width);
    }
}
