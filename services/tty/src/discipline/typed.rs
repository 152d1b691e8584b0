//! The queue of input: finished lines, then the line that is being typed.

use super::modes::DISABLED;
use super::ring::Ring;
use tessera_sdk::{Lease, LeaseMut, Result};

const CAPACITY: usize = 4096;
/// The last place is kept for the end of a line that fills all the others.
pub const LIMIT: usize = CAPACITY - 1;
/// Stands at the end of a line that the EOF character ended, and is never read.
pub const END_OF_FILE: u8 = DISABLED;

/// Outside canonical mode there are no lines, and nothing is finished.
pub struct Typed {
    ring: Ring<CAPACITY>,
    /// A bit for each place of the ring that holds the last byte of a line.
    ends: [u64; CAPACITY / 64],
    /// The bytes in finished lines.
    finished: usize,
}

impl Typed {
    pub fn new() -> Result<Self> {
        Ok(Self { ring: Ring::new()?, ends: [0; _], finished: 0 })
    }

    pub fn len(&self) -> usize {
        self.ring.len()
    }

    /// The bytes in finished lines, and so the index at which the line being typed starts.
    pub fn finished(&self) -> usize {
        self.finished
    }

    pub fn is_line_empty(&self) -> bool {
        self.len() == self.finished
    }

    pub fn get(&self, index: usize) -> u8 {
        self.ring.get(index)
    }

    pub fn push(&mut self, byte: u8) {
        self.ring.push(byte);
    }

    /// Appends as much as fits.
    pub fn append(&mut self, from: Lease<'_>) -> Result<usize> {
        self.ring.append(from, LIMIT)
    }

    /// Shortens the line that is being typed, so that `length` bytes are queued in all.
    pub fn truncate(&mut self, length: usize) {
        self.ring.truncate(length.max(self.finished));
    }

    /// Makes the last byte the end of a line.
    pub fn finish_line(&mut self) {
        if !self.is_line_empty() {
            self.finished = self.len();
            self.toggle_end(self.finished - 1);
        }
    }

    /// Forgets the ends of lines. What was typed before canonical mode becomes one line.
    pub fn change_mode(&mut self, canonical: bool) {
        (self.ends, self.finished) = ([0; _], 0);
        if canonical {
            self.finish_line();
        }
    }

    pub fn clear(&mut self) {
        self.ring.truncate(0);
        self.change_mode(false);
    }

    fn toggle_end(&mut self, index: usize) {
        let place = self.ring.place(index);
        self.ends[place / 64] ^= 1 << (place % 64);
    }

    fn is_end(&self, index: usize) -> bool {
        let place = self.ring.place(index);
        self.ends[place / 64] >> (place % 64) & 1 != 0
    }

    pub fn ends_of_file(&self) -> usize {
        (0..self.finished).filter(|&index| self.is_end(index) && self.get(index) == END_OF_FILE).count()
    }

    /// Takes as much of the first line as fits. An end of file goes with the last bytes before it.
    pub fn read_line(&mut self, into: &mut LeaseMut<'_>) -> Result<usize> {
        let room = into.len().min(self.finished);
        let end = (0..self.finished.min(room + 1)).find(|&index| self.is_end(index));
        let (count, used) = match end {
            Some(end) if self.get(end) == END_OF_FILE => (end, end + 1),
            Some(end) if end < room => (end + 1, end + 1),
            _ => (room, room),
        };
        self.ring.copy_to(count, into)?;
        if let Some(end) = end.filter(|&end| end < used) {
            self.toggle_end(end);
        }
        self.ring.consume(used);
        self.finished -= used;
        Ok(count)
    }

    /// Takes as much as fits.
    pub fn read_raw(&mut self, into: &mut LeaseMut<'_>) -> Result<usize> {
        let count = into.len().min(self.len());
        self.ring.copy_to(count, into)?;
        self.ring.consume(count);
        Ok(count)
    }
}
