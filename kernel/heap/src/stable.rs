//! A table that grows without moving its entries, so that finding one takes no lock.

use crate::fallible::TryGrow;
use alloc::{boxed::Box, vec::Vec};
use spin::Once;
use tessera_abi::{Error, Result};

const CHUNK: usize = 256;

/// Entries that are made a chunk at a time, each with its default value, and last as long as the table.
pub struct Stable<T>(Box<[Once<Box<[T; CHUNK]>>]>);

impl<T: Default> Stable<T> {
    /// A table with room for `capacity` entries, rounded up to a multiple of 256.
    pub fn new(capacity: usize) -> Result<Self> {
        defaults(capacity.div_ceil(CHUNK)).map(Self)
    }

    /// An entry, if it has been made.
    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        Some(&self.0.get(index as usize / CHUNK)?.get()?[index as usize % CHUNK])
    }

    /// An entry, which is made if need be. Callers share a lock, since a second thread would spin meanwhile.
    #[inline(always)]
    pub fn reach(&self, index: u32) -> Result<&T> {
        let chunk = self.0.get(index as usize / CHUNK).ok_or(Error::NO_MEMORY)?;
        let chunk = chunk.try_call_once(|| defaults(CHUNK)?.try_into().map_err(|_| Error::NO_MEMORY))?;
        Ok(&chunk[index as usize % CHUNK])
    }
}

fn defaults<T: Default>(count: usize) -> Result<Box<[T]>> {
    let mut items = Vec::new();
    // Exactly, so that boxing the vector need not move it.
    items.try_reserve_exact(count).map_err(|_| Error::NO_MEMORY)?;
    items.try_resize_with(count, T::default)?;
    Ok(items.into_boxed_slice())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_stay_in_place_while_the_table_grows_to_its_capacity() {
        let table = Stable::<u32>::new(2 * CHUNK).unwrap();
        assert_eq!(table.get(0), None);
        let first = table.reach(0).unwrap();
        assert_eq!((table.get(300), table.reach(300), table.reach(512)), (None, Ok(&0), Err(Error::NO_MEMORY)));
        assert!(core::ptr::eq(first, table.get(0).unwrap()));
    }
}
