//! The record locks that are held on one file, and how they split and merge.

use alloc::vec::Vec;
use tessera_api::Pid;
use tessera_sdk::{Result, fallible::TryGrow};

/// The last byte of a lock that covers all that follows its start.
pub const END_OF_FILE: u64 = i64::MAX as u64;

/// A lock on the bytes from `first` to `last`, both included.
#[derive(Clone, Copy)]
pub struct Record {
    pub owner: u64,
    pub first: u64,
    pub last: u64,
    pub process: Pid,
    pub exclusive: bool,
}

impl Record {
    fn overlaps(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    fn touches(&self, other: &Self) -> bool {
        self.first <= other.last + 1 && other.first <= self.last + 1
    }
}

/// One owner's records never overlap, and touch only where they differ in kind.
#[derive(Default)]
pub struct RecordSet(Vec<Record>);

impl RecordSet {
    pub fn iter(&self) -> impl Iterator<Item = &Record> {
        self.0.iter()
    }

    /// The lowest record of another owner that is in the way.
    #[inline]
    pub fn obstacle(&self, wanted: &Record) -> Option<&Record> {
        let in_the_way = |held: &&Record| {
            held.owner != wanted.owner && held.overlaps(wanted) && (held.exclusive || wanted.exclusive)
        };
        self.0.iter().filter(in_the_way).min_by_key(|held| held.first)
    }

    /// Replaces what the owner has in the range by `new`, or without `keep` by nothing. Says whether any was given up.
    #[inline]
    pub fn replace(&mut self, mut new: Record, keep: bool) -> Result<bool> {
        if keep {
            self.0.try_make_room(2)?;
        }
        let (mut index, mut gave_up) = (0, false);
        while let Some(&held) = self.0.get(index) {
            let mut stays = true;
            if held.owner == new.owner && keep && held.exclusive == new.exclusive && held.touches(&new) {
                (new.first, new.last, stays) = (new.first.min(held.first), new.last.max(held.last), false);
            } else if held.owner == new.owner && held.overlaps(&new) {
                gave_up = true;
                match (held.first < new.first, new.last < held.last) {
                    (false, false) => stays = false,
                    (false, true) => self.0[index].first = new.last + 1,
                    (true, above) => {
                        // A record that is split is the only one that changes, so a failure here leaves all as it was.
                        if above {
                            self.0.try_push(Record { first: new.last + 1, ..held })?;
                        }
                        self.0[index].last = new.first - 1;
                    }
                }
            }
            if stays {
                index += 1;
            } else {
                self.0.swap_remove(index);
            }
        }
        if keep {
            self.0.try_push(new)?;
        }
        Ok(gave_up)
    }
}
