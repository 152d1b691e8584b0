//! The order in which a directory lists its entries.
//!
//! Each entry gets a position that is never used again, so a reader keeps its place whatever is removed. The newest
//! comes first, so a reader that makes entries as it goes still reaches the end.

use super::EntryId;
use alloc::vec::Vec;
use tessera_sdk::{Result, fallible::TryGrow};

/// The position of a reader that has seen `.` and `..` and nothing else. Entries have higher ones.
pub const AFTER_DOTS: u64 = 2;

#[derive(Default)]
pub struct Listing {
    /// By rising position. A removed entry leaves a gap for a while, but never at the end.
    slots: Vec<(u64, Option<EntryId>)>,
    gaps: usize,
    made: u64,
}

impl Listing {
    pub fn newest(&self) -> Option<EntryId> {
        self.slots.last()?.1
    }

    #[inline]
    pub fn make_room(&mut self, entries: usize) -> Result<()> {
        self.slots.try_make_room(entries)
    }

    /// Adds an entry, and returns the index by which to remove it.
    #[inline]
    pub fn add(&mut self, entry: EntryId) -> Result<u32> {
        self.made += 1;
        self.slots.try_push((AFTER_DOTS + self.made, Some(entry)))?;
        Ok(self.slots.len() as u32 - 1)
    }

    /// Removes an entry, and says whether it is time to [`compact`](Self::compact).
    #[inline]
    pub fn remove(&mut self, index: u32) -> bool {
        self.slots[index as usize].1 = None;
        self.gaps += 1;
        while self.slots.pop_if(|(_, entry)| entry.is_none()).is_some() {
            self.gaps -= 1;
        }
        self.gaps > 32 && self.gaps > self.slots.len() / 4 * 3
    }

    /// Closes the gaps, and tells each entry's new index.
    pub fn compact(&mut self, mut moved: impl FnMut(EntryId, u32)) {
        self.slots.retain(|(_, entry)| entry.is_some());
        self.gaps = 0;
        self.slots.iter().filter_map(|slot| slot.1).zip(0..).for_each(|(entry, index)| moved(entry, index));
    }

    /// The entries that a reader at `position` has yet to see, each with the position that follows it.
    pub fn after(&self, position: u64) -> impl Iterator<Item = (u64, EntryId)> {
        let unseen = self.slots.partition_point(|slot| position <= AFTER_DOTS || slot.0 < position);
        self.slots[..unseen].iter().rev().filter_map(|&(position, entry)| Some((position, entry?)))
    }
}
