//! Numbered records that never move, so that finding one takes no lock.

use alloc::vec::Vec;
use tessera_sdk::Result;
use tessera_sdk::fallible::{Stable, TryGrow};
use tessera_sdk::sync::Mutex;

/// Records that are handed out and given back. One that is given back keeps its contents.
pub struct Slots<T> {
    records: Stable<T>,
    numbers: Mutex<Numbers>,
}

#[derive(Default)]
struct Numbers {
    /// Has room for every number that was ever handed out.
    free: Vec<u32>,
    /// The first that never was.
    fresh: u32,
}

impl<T: Default> Slots<T> {
    pub fn new(capacity: usize) -> Result<Self> {
        Ok(Self { records: Stable::new(capacity)?, numbers: Mutex::default() })
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&T> {
        self.records.get(number)
    }

    /// Every record that was ever handed out.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.numbers.lock().fresh).filter_map(|number| self.get(number))
    }

    /// A record that no one else has.
    pub fn take(&self) -> Result<(u32, &T)> {
        let mut numbers = self.numbers.lock();
        if let Some(number) = numbers.free.pop() {
            return Ok((number, self.records.reach(number)?));
        }
        let number = numbers.fresh;
        numbers.free.try_make_room(number as usize + 1)?;
        let record = self.records.reach(number)?;
        numbers.fresh += 1;
        Ok((number, record))
    }

    pub fn give_back(&self, number: u32) {
        #[allow(clippy::disallowed_methods, reason = "the room was made when the number was first taken")]
        self.numbers.lock().free.push(number);
    }
}
