//! Numbered records that never move, so that finding one takes no lock.

use alloc::{boxed::Box, vec::Vec};
use spin::Once;
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::sync::Mutex;
use tessera_sdk::{Error, Result};

const CHUNK: usize = 256;

/// Records, made a chunk at a time. One that is given back keeps its contents.
pub struct Slots<T> {
    chunks: Vec<Once<Box<[T; CHUNK]>>>,
    numbers: Mutex<Numbers>,
}

#[derive(Default)]
struct Numbers {
    /// Has room for every number that was ever handed out.
    free: Vec<u32>,
    chunks_made: usize,
}

impl<T: Default> Slots<T> {
    pub fn new(capacity: usize) -> Result<Self> {
        let mut chunks = Vec::new();
        chunks.try_resize_with(capacity.div_ceil(CHUNK), Once::new)?;
        Ok(Self { chunks, numbers: Mutex::default() })
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&T> {
        Some(&self.chunks.get(number as usize / CHUNK)?.get()?[number as usize % CHUNK])
    }

    /// A record that no one else has.
    pub fn take(&self) -> Result<(u32, &T)> {
        let mut numbers = self.numbers.lock();
        if numbers.free.is_empty() {
            self.add_chunk(&mut numbers)?;
        }
        numbers.free.pop().and_then(|number| Some((number, self.get(number)?))).ok_or(Error::NO_MEMORY)
    }

    pub fn give_back(&self, number: u32) {
        #[allow(clippy::disallowed_methods, reason = "the room was made with the number's chunk")]
        self.numbers.lock().free.push(number);
    }

    #[cold]
    fn add_chunk(&self, numbers: &mut Numbers) -> Result<()> {
        let place = self.chunks.get(numbers.chunks_made).ok_or(Error::NO_MEMORY)?;
        let first = numbers.chunks_made * CHUNK;
        numbers.free.try_make_room(first + CHUNK)?;
        let mut records = Vec::new();
        records.try_resize_with(CHUNK, T::default)?;
        let chunk = records.try_into().map_err(|_| Error::NO_MEMORY)?;
        place.call_once(|| chunk);
        numbers.free.extend((first as u32..(first + CHUNK) as u32).rev());
        numbers.chunks_made += 1;
        Ok(())
    }
}
