//! Where the packets are among the bytes of a pipe. Each write with `O_DIRECT` makes some.

use alloc::collections::VecDeque;
use core::ops::Range;
use tessera_sdk::{PAGE_SIZE, Result, fallible::TryGrow};

#[derive(Default)]
pub struct Packets {
    /// Their bytes, counted as `consumed` is.
    places: VecDeque<Range<usize>>,
    /// The bytes that have left the pipe while it had packets.
    consumed: usize,
}

impl Packets {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Makes sure that [`add`](Self::add) cannot fail.
    pub fn make_room(&mut self) -> Result<()> {
        self.places.try_make_room(1)
    }

    /// Notes a packet that has `before` bytes ahead of it. Returns the room that it takes beyond its bytes.
    pub fn add(&mut self, before: usize, length: usize) -> Result<usize> {
        let start = self.consumed + before;
        self.places.try_push(start..start + length).map(|()| PAGE_SIZE - length)
    }

    /// How many of `wanted` bytes a read gets, and how many more it loses.
    pub fn measure(&self, wanted: usize) -> (usize, usize) {
        match self.places.front().filter(|packet| packet.start < self.consumed + wanted) {
            Some(packet) => (wanted.min(packet.end - self.consumed), packet.end.saturating_sub(self.consumed + wanted)),
            None => (wanted, 0),
        }
    }

    /// Notes that bytes have left, and returns the room that this frees beyond them.
    pub fn consume(&mut self, count: usize) -> usize {
        self.consumed += count;
        self.places.pop_front_if(|packet| packet.end <= self.consumed).map_or(0, |packet| PAGE_SIZE - packet.len())
    }
}
