//! A set of a file's pages, as a sparse bitmap.

use alloc::boxed::Box;
use core::ops::Range;
use tessera_sdk::Result;
use tessera_sdk::fallible::{HashMap, TryPut, try_box};

const BITS: u64 = u64::BITS as u64;

/// A small file needs only the first word, which is not on the heap.
#[derive(Default)]
pub struct PageSet {
    first: u64,
    rest: Option<Box<HashMap<u64, u64>>>,
}

/// The bits of the word at `index` for the pages from `page` on.
#[inline]
fn bits_from(page: u64, index: u64) -> u64 {
    u64::MAX.unbounded_shl(page.saturating_sub(index * BITS).min(BITS) as u32)
}

/// The index of each word that a range touches, with the range's bits in it.
#[inline]
fn words_of(pages: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    (pages.start / BITS..pages.end.div_ceil(BITS))
        .map(move |index| (index, bits_from(pages.start, index) & !bits_from(pages.end, index)))
}

impl PageSet {
    #[inline]
    fn word(&self, index: u64) -> u64 {
        match (index, &self.rest) {
            (0, _) => self.first,
            (_, Some(rest)) => rest.get(&index).copied().unwrap_or(0),
            (_, None) => 0,
        }
    }

    pub fn len(&self) -> u64 {
        let words = self.rest.iter().flat_map(|rest| rest.values()).chain([&self.first]);
        words.map(|word| u64::from(word.count_ones())).sum()
    }

    /// How many of the pages are not in the set.
    #[inline]
    pub fn missing(&self, pages: Range<u64>) -> u64 {
        words_of(pages).map(|(index, bits)| u64::from((bits & !self.word(index)).count_ones())).sum()
    }

    /// Adds the pages. After an error it has added some of them.
    #[inline]
    pub fn insert(&mut self, pages: Range<u64>) -> Result<()> {
        for (index, bits) in words_of(pages) {
            let word = self.word(index) | bits;
            match (index, &mut self.rest) {
                (0, _) => self.first = word,
                (_, Some(rest)) => drop(rest.try_put(index, word)?),
                (_, None) => drop(self.rest.insert(try_box(HashMap::new())?).try_put(index, word)?),
            }
        }
        Ok(())
    }

    pub fn remove(&mut self, pages: Range<u64>) {
        let kept = |index| !bits_from(pages.start, index) | bits_from(pages.end, index);
        self.first &= kept(0);
        if let Some(rest) = &mut self.rest {
            rest.retain(|&index, word| {
                *word &= kept(index);
                *word != 0
            });
        }
        self.rest.take_if(|rest| rest.is_empty());
    }
}
