//! A sparse array of words, for the pages of a memory object. It is as deep as its highest index needs.

use alloc::boxed::Box;
use core::ops::Range;
use tessera_abi::Result;
use tessera_heap::fallible::try_box;

const BITS: u32 = 6;
const FANOUT: usize = 1 << BITS;

/// The words of one leaf. Zero is absent.
pub(super) type Leaf = [u32; FANOUT];

#[derive(Default)]
enum Node {
    #[default]
    Empty,
    Leaf(Box<Leaf>),
    Branch(Box<[Node; FANOUT]>),
}

#[derive(Default)]
pub(super) struct Pages {
    root: Node,
    /// How many branches lie above each leaf.
    height: u32,
}

#[inline(always)]
fn digit(index: usize, level: u32) -> usize {
    (index >> (BITS * level)) % FANOUT
}

impl Pages {
    #[inline(always)]
    fn covers(&self, index: usize) -> bool {
        index >> (BITS * self.height) < FANOUT
    }

    /// The words from `index` to the end of its leaf, if that exists.
    #[inline]
    pub(super) fn run(&mut self, index: usize) -> Option<&mut [u32]> {
        let (covered, mut level, mut node) = (self.covers(index), self.height, &mut self.root);
        loop {
            match node {
                Node::Leaf(words) if covered => return Some(&mut words[digit(index, 0)..]),
                Node::Branch(children) => node = &mut children[digit(index, level)],
                _ => return None,
            }
            level -= 1;
        }
    }

    /// The index at which the leaf after this index's starts.
    pub(super) fn next_leaf(index: usize) -> usize {
        (index | (FANOUT - 1)) + 1
    }

    #[inline]
    pub(super) fn get(&mut self, index: usize) -> u32 {
        self.run(index).map_or(0, |words| words[0])
    }

    /// The word at an index below 2^52, for which room is made.
    pub(super) fn reach(&mut self, index: usize) -> Result<&mut u32> {
        let branch = || try_box([const { Node::Empty }; FANOUT]);
        while !self.covers(index) {
            if !matches!(self.root, Node::Empty) {
                let mut children = branch()?;
                children[0] = core::mem::take(&mut self.root);
                self.root = Node::Branch(children);
            }
            self.height += 1;
        }
        let (mut level, mut node) = (self.height, &mut self.root);
        loop {
            match node {
                Node::Leaf(words) => return Ok(&mut words[digit(index, 0)]),
                Node::Branch(children) => {
                    node = &mut children[digit(index, level)];
                    level -= 1;
                }
                Node::Empty if level == 0 => *node = Node::Leaf(try_box([0; FANOUT])?),
                Node::Empty => *node = Node::Branch(branch()?),
            }
        }
    }

    /// Takes out every word from index `from`. There is none at or past `end`, which bounds the search.
    pub(super) fn cut(&mut self, from: usize, end: usize, mut each: impl FnMut(u32)) {
        if from < end && self.covers(from) {
            self.root.cut(self.height, from, end, &mut each);
        }
    }

    /// The first index from `from` on whose word is present, or is absent.
    pub(super) fn find(&self, from: usize, present: bool) -> Option<usize> {
        let past_root = from.max(FANOUT << (BITS * self.height));
        self.root.find(self.height, 0, from, present).or((!present).then_some(past_root))
    }

    /// Takes out the words of the first leaf that has any at these indices. Returns them after the leaf's first index.
    pub(super) fn take_leaf(&mut self, indices: &Range<usize>) -> Option<(usize, Leaf)> {
        self.root.take_leaf(self.height, 0, indices)
    }
}

impl Node {
    /// `base` is the node's first index.
    fn find(&self, level: u32, base: usize, from: usize, present: bool) -> Option<usize> {
        let span = 1 << (BITS * level);
        (from.saturating_sub(base) / span..FANOUT).find_map(|position| match self {
            Self::Empty => (!present).then_some(from.max(base)),
            Self::Leaf(words) => ((words[position] != 0) == present).then_some(base + position),
            Self::Branch(children) => children[position].find(level - 1, base + position * span, from, present),
        })
    }

    /// `base` is the node's first index. A node that is left with nothing is freed.
    fn take_leaf(&mut self, level: u32, base: usize, indices: &Range<usize>) -> Option<(usize, Leaf)> {
        let span = 1 << (BITS * level);
        let mut positions =
            indices.start.saturating_sub(base) / span..indices.end.saturating_sub(base).div_ceil(span).min(FANOUT);
        let (taken, is_spent) = match self {
            Self::Empty => return None,
            Self::Leaf(words) => {
                let mut taken = [0; FANOUT];
                positions.for_each(|position| taken[position] = core::mem::take(&mut words[position]));
                ((taken != [0; FANOUT]).then_some((base, taken)), **words == [0; FANOUT])
            }
            Self::Branch(children) => (
                positions.find_map(|position| children[position].take_leaf(level - 1, base + position * span, indices)),
                children.iter().all(|child| matches!(child, Self::Empty)),
            ),
        };
        if is_spent {
            *self = Self::Empty;
        }
        taken
    }

    /// Indices count from the node's first, and `from` is within it.
    fn cut(&mut self, level: u32, from: usize, end: usize, each: &mut impl FnMut(u32)) {
        match self {
            Self::Empty => {}
            Self::Leaf(words) => {
                words[from..end.min(FANOUT)].iter_mut().map(core::mem::take).filter(|&word| word != 0).for_each(each)
            }
            Self::Branch(children) => {
                let span = 1 << (BITS * level);
                for position in from / span..end.div_ceil(span).min(FANOUT) {
                    children[position].cut(
                        level - 1,
                        from.saturating_sub(position * span),
                        end - position * span,
                        each,
                    );
                }
            }
        }
        if from == 0 {
            *self = Self::Empty;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_survive_growth_and_a_cut_takes_exactly_the_rest() {
        let indices = [3, 63, 64, 4095, 4096, 1 << 30, (1 << 51) + 5];
        let mut pages = Pages::default();
        for (word, index) in (1..).zip(indices) {
            assert_eq!(pages.get(index), 0);
            *pages.reach(index).unwrap() = word;
        }
        assert_eq!(indices.map(|index| pages.get(index)), [1, 2, 3, 4, 5, 6, 7]);
        assert_eq!([0, 64, 4097, 1 << 52].map(|from| pages.find(from, true)), [Some(3), Some(64), Some(1 << 30), None]);
        assert_eq!([2, 63, 4095, 1 << 60].map(|from| pages.find(from, false)), [2, 65, 4097, 1 << 60].map(Some));
        let mut taken = 0;
        pages.cut(4095, 1 << 52, |word| taken = taken * 10 + word);
        assert_eq!((taken, indices.map(|index| pages.get(index))), (4567, [1, 2, 3, 0, 0, 0, 0]));
    }

    #[test]
    fn a_hole_is_made_a_leaf_at_a_time_and_leaves_no_empty_node() {
        let indices = [3, 63, 64, 1 << 30, (1 << 30) + 1];
        let mut pages = Pages::default();
        (1..).zip(indices).for_each(|(word, index)| *pages.reach(index).unwrap() = word);
        let mut take = |indices| pages.take_leaf(&indices).map(|(base, words)| (base, words.iter().sum::<u32>()));
        let taken = [(); 4].map(|()| take(4..(1 << 30) + 1));
        assert_eq!(taken, [Some((0, 2)), Some((64, 3)), Some((1 << 30, 4)), None]);
        assert_eq!([(); 3].map(|()| take(0..1 << 51)), [Some((0, 1)), Some((1 << 30, 5)), None]);
        assert!(matches!(pages.root, Node::Empty));
    }
}
