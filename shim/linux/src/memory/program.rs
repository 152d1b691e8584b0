//! A program's memory as its own thread reaches it, where a fault that finds no frame waits for one.

use super::Demand;
use crate::Task;
use tessera_core::memory::AddressSpace;
use tessera_sdk::{Error, Result};

/// The methods are those of [`AddressSpace`]. After `NO_MEMORY` the thread is doomed.
#[derive(Clone, Copy)]
pub struct ProgramMemory<'a>(pub &'a Task);

impl ProgramMemory<'_> {
    /// Makes an access that may be repeated.
    #[inline(always)]
    pub fn access<T>(self, mut attempt: impl FnMut(&AddressSpace) -> Result<T>) -> Result<T> {
        match attempt(&self.0.tables) {
            Err(Error::NO_MEMORY) => self.persist(attempt),
            outcome => outcome,
        }
    }

    /// Carries on with one that has found no memory.
    #[cold]
    #[inline(never)]
    pub fn persist<T>(self, mut attempt: impl FnMut(&AddressSpace) -> Result<T>) -> Result<T> {
        let mut demand = Demand::FIRST;
        loop {
            demand.press_or_die(self.0, Error::NO_MEMORY)?;
            match attempt(&self.0.tables) {
                Err(Error::NO_MEMORY) => {}
                outcome => return outcome,
            }
        }
    }

    /// Fills the buffer from an address.
    #[inline(always)]
    pub fn read(self, address: usize, into: &mut [u8]) -> Result<()> {
        match self.0.tables.read(address, into) {
            Err(Error::NO_MEMORY) => self.read_again(address, into),
            outcome => outcome,
        }
    }

    /// The arguments stay in registers, where a closure would have each caller store them.
    #[cold]
    #[inline(never)]
    fn read_again(self, address: usize, into: &mut [u8]) -> Result<()> {
        self.persist(|tables| tables.read(address, into))
    }

    /// Stores the bytes at an address.
    #[inline(always)]
    pub fn write(self, address: usize, from: &[u8]) -> Result<()> {
        match self.0.tables.write(address, from) {
            Err(Error::NO_MEMORY) => self.write_again(address, from),
            outcome => outcome,
        }
    }

    #[cold]
    #[inline(never)]
    fn write_again(self, address: usize, from: &[u8]) -> Result<()> {
        self.persist(|tables| tables.write(address, from))
    }

    /// Reads up to a zero byte, and returns the length before it. `TOO_BIG` if the buffer fills first.
    #[inline]
    pub fn read_string(self, address: usize, into: &mut [u8]) -> Result<usize> {
        self.access(move |tables| tables.read_string(address, into))
    }

    /// Whether at most a page of bytes can be written.
    #[inline]
    pub fn is_writable(self, address: usize, length: usize) -> bool {
        self.0.tables.is_writable(address, length) || self.bring_in(address, length, true).is_ok()
    }

    #[cold]
    #[inline(never)]
    fn bring_in(self, address: usize, length: usize, write: bool) -> Result<()> {
        self.access(|tables| tables.populate(address, length, write))
    }

    /// After a call that lent memory gave `RETRY`: brings in what the copy needed, so that the call can be made again.
    /// The error has the first address that cannot be had.
    #[inline(never)]
    pub fn repair_lease(self) -> core::result::Result<(), (usize, Error)> {
        let mut demand = Demand::FIRST;
        while let Err((address, error)) = self.0.tables.repair_lease() {
            demand.press_or_die(self.0, error).map_err(|error| (address, error))?;
        }
        Ok(())
    }
}
