//! The items of an `epoll` that may be ready, in the order in which they became so.

use alloc::vec::Vec;
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

/// A queue of indices, each in it at most once. Only [`Self::make_room`] allocates, and the rest take constant time.
pub struct ReadyList {
    /// A ring, by index.
    links: Vec<Option<Link>>,
    first: u32,
    length: usize,
}

impl ReadyList {
    /// An empty one.
    pub const fn new() -> Self {
        Self { links: Vec::new(), first: NONE, length: 0 }
    }

    /// Lets an index be queued.
    pub fn make_room(&mut self, index: u32) -> Result<()> {
        self.links.try_resize_with(self.links.len().max(index as usize + 1), || None)
    }

    /// The indices for which there is room are below this.
    pub fn span(&self) -> u32 {
        self.links.len() as u32
    }

    /// How many are queued.
    pub fn len(&self) -> usize {
        self.length
    }

    fn link(&mut self, index: u32) -> &mut Link {
        self.links[index as usize].as_mut().expect("the ring holds only what is queued")
    }

    /// Queues an index last, unless it is queued already.
    pub fn push(&mut self, index: u32) {
        if self.links[index as usize].is_some() {
            return;
        }
        let link = if self.first == NONE {
            self.first = index;
            Link { previous: index, next: index }
        } else {
            let next = self.first;
            let previous = core::mem::replace(&mut self.link(next).previous, index);
            self.link(previous).next = index;
            Link { previous, next }
        };
        self.links[index as usize] = Some(link);
        self.length += 1;
    }

    /// Queues an index first.
    pub fn push_first(&mut self, index: u32) {
        self.remove(index);
        self.push(index);
        self.first = index;
    }

    /// Takes an index out, if it is queued.
    pub fn remove(&mut self, index: u32) {
        let Some(Link { previous, next }) = self.links.get_mut(index as usize).and_then(Option::take) else { return };
        self.length -= 1;
        if self.length == 0 {
            self.first = NONE;
            return;
        }
        self.link(previous).next = next;
        self.link(next).previous = previous;
        if self.first == index {
            self.first = next;
        }
    }

    /// Takes the first out.
    pub fn pop(&mut self) -> Option<u32> {
        Some(self.first).filter(|&first| first != NONE).inspect(|&first| self.remove(first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_as_a_queue_without_duplicates() {
        let (mut list, mut model, mut random) = (ReadyList::new(), Vec::<u32>::new(), 1u32);
        list.make_room(5).unwrap();
        for _ in 0..10_000 {
            random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let index = (random >> 8) % 6;
            match random >> 29 {
                0..=3 => {
                    list.push(index);
                    model.extend(Some(index).filter(|index| !model.contains(index)));
                }
                4 => {
                    list.push_first(index);
                    model.retain(|&other| other != index);
                    model.try_insert_at(0, index).unwrap();
                }
                5 => {
                    list.remove(index);
                    model.retain(|&other| other != index);
                }
                _ => assert_eq!(list.pop(), (!model.is_empty()).then(|| model.remove(0))),
            }
            assert_eq!(list.len(), model.len());
        }
    }
}
