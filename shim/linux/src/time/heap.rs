//! A binary heap whose items can be found again, because it says where each one goes.

use alloc::vec::Vec;
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;

/// Items, the one with the least key first. Each change calls `moved` with every item that has a new position.
#[derive(Default)]
pub struct Heap(Vec<(u64, u32)>);

impl Heap {
    /// The least key, and its item.
    pub fn first(&self) -> Option<(u64, u32)> {
        self.0.first().copied()
    }

    /// How many items there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Every item, in no order.
    pub fn items(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|&(_, item)| item)
    }

    /// Adds an item with the greatest key, and returns its position.
    pub fn append(&mut self, item: u32) -> Result<usize> {
        self.0.try_push((u64::MAX, item)).map(|()| self.0.len() - 1)
    }

    /// Takes out the item at a position.
    pub fn remove(&mut self, position: usize, moved: impl FnMut(u32, usize)) {
        self.0.swap_remove(position);
        if let Some(&(key, _)) = self.0.get(position) {
            self.set_key(position, key, moved);
        }
    }

    /// Gives the item at a position another key.
    pub fn set_key(&mut self, mut position: usize, key: u64, mut moved: impl FnMut(u32, usize)) {
        let (entries, item) = (&self.0, self.0[position].1);
        let rises = position > 0 && key < entries[(position - 1) / 2].0;
        while let Some(next) = if rises { self.greater_parent(position, key) } else { self.lesser_child(position, key) }
        {
            self.0[position] = self.0[next];
            moved(self.0[position].1, position);
            position = next;
        }
        self.0[position] = (key, item);
        moved(item, position);
    }

    fn greater_parent(&self, position: usize, key: u64) -> Option<usize> {
        Some(position.checked_sub(1)? / 2).filter(|&parent| self.0[parent].0 > key)
    }

    fn lesser_child(&self, position: usize, key: u64) -> Option<usize> {
        let children = 2 * position + 1..self.0.len().min(2 * position + 3);
        children.min_by_key(|&child| self.0[child].0).filter(|&child| self.0[child].0 < key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_thousand_items_come_out_in_order_after_changes_and_removals() {
        const COUNT: usize = 10_000;
        let (mut heap, mut positions) = (Heap::default(), alloc::vec![0; COUNT]);
        let key = |item: usize, round: usize| (item * [7919, 104_729][round] % COUNT) as u64;
        for (item, position) in positions.iter_mut().enumerate() {
            *position = heap.append(item as u32).unwrap();
        }
        for (round, item) in (0..2).flat_map(|round| (0..COUNT).map(move |item| (round, item))) {
            heap.set_key(positions[item], key(item, round), |item, to| positions[item as usize] = to);
        }
        for item in (0..COUNT).step_by(3) {
            heap.remove(positions[item], |item, to| positions[item as usize] = to);
        }
        let mut expected: Vec<_> =
            (0..COUNT).filter(|item| item % 3 != 0).map(|item| (key(item, 1), item as u32)).collect();
        expected.sort();
        let drained = core::iter::from_fn(|| heap.first().inspect(|_| heap.remove(0, |_, _| ())));
        assert_eq!(drained.collect::<Vec<_>>(), expected);
    }
}
