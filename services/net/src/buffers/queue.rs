//! A queue of messages, or of the pieces of a stream, each with a note. An empty one holds almost no memory.

use alloc::{collections::VecDeque, vec::Vec};
use core::mem;
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Error, Lease, Result};

/// The least room that a segment has. A queue keeps one such, so that small messages need not lock the heap.
const SMALLEST: usize = 256;
/// The most that a segment of a stream holds: the largest block that the heap finds in constant time.
const LARGEST: usize = 64 << 10;
/// What a segment counts for besides its bytes. With this, about as many messages fit a buffer as on Linux.
const OVERHEAD: usize = 768;

struct Segment<Note> {
    bytes: Vec<u8>,
    /// How many of them have been read.
    start: usize,
    note: Note,
}

impl<Note> Segment<Note> {
    #[inline(always)]
    fn unread(&mut self) -> (&mut Note, &[u8]) {
        (&mut self.note, &self.bytes[self.start..])
    }
}

pub struct Queue<Note> {
    segments: VecDeque<Segment<Note>>,
    length: usize,
    spare: Vec<u8>,
}

impl<Note> Default for Queue<Note> {
    fn default() -> Self {
        Self { segments: VecDeque::new(), length: 0, spare: Vec::new() }
    }
}

impl<Note> Queue<Note> {
    /// The number of bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    /// The number of segments.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.segments.len()
    }

    /// What it counts for against the size of a buffer.
    #[inline(always)]
    pub fn charge(&self) -> usize {
        self.length + self.count() * OVERHEAD
    }

    /// The note and the unread bytes of a segment.
    #[inline(always)]
    pub fn get(&mut self, index: usize) -> Option<(&mut Note, &[u8])> {
        self.segments.get_mut(index).map(Segment::unread)
    }

    /// Those of each segment.
    pub fn iter(&mut self) -> impl Iterator<Item = (&mut Note, &[u8])> {
        self.segments.iter_mut().map(Segment::unread)
    }

    /// Adds all of the lease as one segment, or nothing.
    #[inline(always)]
    pub fn push(&mut self, note: Note, from: Lease<'_>) -> Result<()> {
        self.push_with_room(note, from, from.len())
    }

    #[inline(always)]
    fn push_with_room(&mut self, note: Note, from: Lease<'_>, room: usize) -> Result<()> {
        let mut bytes = if room <= SMALLEST { mem::take(&mut self.spare) } else { Vec::new() };
        bytes.try_reserve_exact(room.max(SMALLEST)).map_err(|_| Error::NO_MEMORY)?;
        from.append(0, from.len(), &mut bytes)?;
        self.segments.try_push(Segment { bytes, start: 0, note })?;
        self.length += from.len();
        Ok(())
    }

    /// Adds the start of the lease to a stream, and says how much that was. It joins the last segment if that has room
    /// and the same note.
    #[inline(always)]
    pub fn extend(&mut self, note: Note, from: Lease<'_>) -> Result<usize>
    where
        Note: PartialEq,
    {
        let mut room = from.len();
        if let Some(last) = self.segments.back_mut().filter(|last| last.note == note) {
            let count = from.len().min(last.bytes.capacity() - last.bytes.len());
            if count > 0 {
                from.append(0, count, &mut last.bytes)?;
                self.length += count;
                return Ok(count);
            }
            room = room.max(2 * last.bytes.len());
        }
        let room = if room <= SMALLEST { SMALLEST } else { room.min(LARGEST).next_power_of_two() };
        let count = from.len().min(room);
        self.push_with_room(note, from.slice(0, count)?, room).map(|()| count)
    }

    /// Removes the first segment.
    #[inline(always)]
    pub fn pop(&mut self) {
        if let Some(Segment { mut bytes, start, .. }) = self.segments.pop_front() {
            self.length -= bytes.len() - start;
            if bytes.capacity() == SMALLEST {
                bytes.clear();
                self.spare = bytes;
            }
        }
    }

    /// Removes bytes from the front of a stream.
    #[inline(always)]
    pub fn consume(&mut self, mut count: usize) {
        while count > 0
            && let Some(first) = self.segments.front_mut()
        {
            let left = first.bytes.len() - first.start;
            if count < left {
                first.start += count;
                self.length -= count;
                return;
            }
            count -= left;
            self.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(queue: &mut Queue<u8>) -> Vec<usize> {
        queue.iter().map(|(_, bytes)| bytes.len()).collect()
    }

    #[test]
    fn small_writes_join_in_segments_that_double() {
        let mut queue = Queue::default();
        (0..1000).for_each(|_| assert_eq!(queue.extend(0, b"x"[..].into()), Ok(1)));
        assert_eq!(queue.extend(1, b"other"[..].into()), Ok(5));
        assert_eq!(lengths(&mut queue), [256, 512, 232, 5]);
        queue.consume(300);
        assert_eq!((lengths(&mut queue), queue.len()), ([468, 232, 5].into(), 705));
    }

    #[test]
    fn an_empty_message_takes_room() {
        let mut queue = Queue::default();
        queue.push(0, b""[..].into()).unwrap();
        assert_eq!((queue.len(), queue.count(), queue.charge()), (0, 1, OVERHEAD));
        queue.pop();
        assert_eq!(queue.charge(), 0);
    }
}
