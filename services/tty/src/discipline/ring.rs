//! A queue of bytes with a fixed capacity, which leases are copied to and from directly.

use alloc::vec::Vec;
use core::ops::Range;
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Lease, LeaseMut, Result};

/// `CAPACITY` is a power of two, so that wrapping is cheap.
pub struct Ring<const CAPACITY: usize> {
    bytes: Vec<u8>,
    start: usize,
    length: usize,
}

impl<const CAPACITY: usize> Ring<CAPACITY> {
    pub fn new() -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_resize_with(CAPACITY, || 0)?;
        Ok(Self { bytes, start: 0, length: 0 })
    }

    pub fn len(&self) -> usize {
        self.length
    }

    /// Where the byte at `index` is stored, which does not change while it is queued.
    pub fn place(&self, index: usize) -> usize {
        (self.start + index) % CAPACITY
    }

    pub fn get(&self, index: usize) -> u8 {
        self.bytes[self.place(index)]
    }

    /// Appends a byte, unless the ring is full.
    pub fn push(&mut self, byte: u8) {
        if self.length < CAPACITY {
            let place = self.place(self.length);
            self.bytes[place] = byte;
            self.length += 1;
        }
    }

    /// Drops all but the first `length` bytes.
    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// Drops the first `count` bytes.
    pub fn consume(&mut self, count: usize) {
        self.length -= count;
        // Starting over keeps most transfers to one copy.
        self.start = if self.length == 0 { 0 } else { self.place(count) };
    }

    /// The one or two runs of places that hold `count` bytes from `index`, each with its offset among those bytes.
    fn runs(&self, index: usize, count: usize) -> impl Iterator<Item = (usize, Range<usize>)> + use<CAPACITY> {
        let place = self.place(index);
        let first = count.min(CAPACITY - place);
        [(0, place..place + first), (first, 0..count - first)].into_iter().filter(|(_, run)| !run.is_empty())
    }

    /// Appends as much of a lease as keeps the length within `limit`, or on an error nothing.
    pub fn append(&mut self, from: Lease<'_>, limit: usize) -> Result<usize> {
        let count = from.len().min(limit.min(CAPACITY).saturating_sub(self.length));
        self.runs(self.length, count).try_for_each(|(offset, run)| from.read(offset, &mut self.bytes[run]))?;
        self.length += count;
        Ok(count)
    }

    /// Copies the first `count` bytes, and keeps them.
    pub fn copy_to(&self, count: usize, into: &mut LeaseMut<'_>) -> Result<()> {
        self.runs(0, count).try_for_each(|(offset, run)| into.write(offset, &self.bytes[run]))
    }
}
