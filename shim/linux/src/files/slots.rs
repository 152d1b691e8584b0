//! The numbering of descriptors: a sparse array, with bitmaps that answer for 64 numbers at a time.

use alloc::vec::Vec;
use tessera_sdk::Result;
use tessera_sdk::fallible::{TryGrow, try_to_vec};

/// The numbers in one word of a bitmap.
pub const GROUP: usize = u64::BITS as usize;

/// One bit for each number of a group. The other marks are set only where `used` is.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    /// The number is open.
    pub used: u64,
    /// It can always be read and written, so `select` need not look at it.
    pub always_ready: u64,
    close_on_exec: u64,
}

/// Values by descriptor number.
pub struct Slots<T> {
    values: Vec<Option<T>>,
    /// Covers at least `values`.
    marks: Vec<Marks>,
    /// The groups below this one are full.
    first_open_group: usize,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { values: Vec::new(), marks: Vec::new(), first_open_group: 0 }
    }
}

fn bit(number: usize) -> u64 {
    1 << (number % GROUP)
}

impl<T> Slots<T> {
    /// The value at a number.
    #[inline(always)]
    pub fn get(&self, number: usize) -> Option<&T> {
        self.values.get(number)?.as_ref()
    }

    /// The marks of the numbers from `group * GROUP`.
    #[inline]
    pub fn marks(&self, group: usize) -> Marks {
        self.marks.get(group).copied().unwrap_or_default()
    }

    /// The size that Linux's table would have, past which `select` ignores its sets.
    pub fn span(&self) -> usize {
        self.marks.len().next_power_of_two() * GROUP
    }

    /// The lowest free number that is at least `from`.
    #[inline]
    pub fn next_free(&self, from: usize) -> usize {
        let from = from.max(self.first_open_group * GROUP);
        self.find(from, |marks| !marks.used).unwrap_or_else(|| from.max(self.marks.len() * GROUP))
    }

    /// The lowest number in use that is at least `from`.
    pub fn next_used(&self, from: usize) -> Option<usize> {
        self.find(from, |marks| marks.used)
    }

    /// The lowest number that closes on `exec` and is at least `from`.
    pub fn next_marked(&self, from: usize) -> Option<usize> {
        self.find(from, |marks| marks.close_on_exec)
    }

    #[inline(always)]
    fn find(&self, from: usize, candidates: impl Fn(&Marks) -> u64) -> Option<usize> {
        let (mut group, mut allowed) = (from / GROUP, u64::MAX << (from % GROUP));
        loop {
            match candidates(self.marks.get(group)?) & allowed {
                0 => (group, allowed) = (group + 1, u64::MAX),
                found => return Some(group * GROUP + found.trailing_zeros() as usize),
            }
        }
    }

    /// Makes a number exist, so that [`Self::put`] cannot fail.
    #[inline]
    pub fn make_room(&mut self, number: usize) -> Result<()> {
        if number < self.values.len() { Ok(()) } else { self.grow(number) }
    }

    #[cold]
    fn grow(&mut self, number: usize) -> Result<()> {
        self.marks.try_resize_with(self.marks.len().max(number / GROUP + 1), Marks::default)?;
        self.values.try_resize_with((number + 1).next_multiple_of(8), || None)
    }

    /// Stores a value at a number for which room was made, and returns what was there.
    #[inline]
    pub fn put(&mut self, number: usize, value: T, close_on_exec: bool, always_ready: bool) -> Option<T> {
        let (marks, bit) = (&mut self.marks[number / GROUP], bit(number));
        marks.used |= bit;
        marks.close_on_exec = marks.close_on_exec & !bit | if close_on_exec { bit } else { 0 };
        marks.always_ready = marks.always_ready & !bit | if always_ready { bit } else { 0 };
        while self.marks(self.first_open_group).used == u64::MAX {
            self.first_open_group += 1;
        }
        self.values[number].replace(value)
    }

    /// Frees a number, and returns its value.
    #[inline]
    pub fn take(&mut self, number: usize) -> Option<T> {
        let value = self.values.get_mut(number)?.take()?;
        let (marks, others) = (&mut self.marks[number / GROUP], !bit(number));
        marks.used &= others;
        marks.close_on_exec &= others;
        marks.always_ready &= others;
        self.first_open_group = self.first_open_group.min(number / GROUP);
        Some(value)
    }

    /// Whether a number has `FD_CLOEXEC`.
    pub fn closes_on_exec(&self, number: usize) -> bool {
        self.marks(number / GROUP).close_on_exec & bit(number) != 0
    }

    /// Sets or clears `FD_CLOEXEC`, if the number is in use.
    pub fn set_close_on_exec(&mut self, number: usize, close: bool) {
        if let Some(marks) = self.marks.get_mut(number / GROUP) {
            let bit = bit(number) & marks.used;
            marks.close_on_exec = marks.close_on_exec & !bit | if close { bit } else { 0 };
        }
    }

    /// The values, in order.
    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.values.into_iter().flatten()
    }
}

impl<T: Clone> Slots<T> {
    /// A copy, no larger than the numbers in use need.
    pub fn try_clone(&self) -> Result<Self> {
        let groups = self.marks.iter().rposition(|marks| marks.used != 0).map_or(0, |last| last + 1);
        let marks = try_to_vec(&self.marks[..groups])?;
        let length = marks.last().map_or(0, |last| groups * GROUP - last.used.leading_zeros() as usize);
        Ok(Self { values: try_to_vec(&self.values[..length])?, marks, first_open_group: self.first_open_group })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(slots: &mut Slots<usize>, from: usize, close_on_exec: bool) -> usize {
        let number = slots.next_free(from);
        slots.make_room(number).unwrap();
        assert_eq!(slots.put(number, number, close_on_exec, close_on_exec), None);
        number
    }

    #[test]
    fn the_lowest_free_number_is_found_across_groups() {
        let mut slots = Slots::default();
        (0..200).for_each(|number| assert_eq!(add(&mut slots, 0, false), number));
        assert_eq!([130, 63, 63, 999].map(|number| slots.take(number)), [Some(130), Some(63), None, None]);
        assert_eq!([64, 0, 0, 700, 700].map(|from| add(&mut slots, from, false)), [130, 63, 200, 700, 701]);
        assert_eq!((slots.next_used(201), slots.next_used(702), slots.span()), (Some(700), None, 1024));
    }

    #[test]
    fn marks_do_not_outlive_their_value() {
        let mut slots = Slots::default();
        assert_eq!([0, 0, 70].map(|from| add(&mut slots, from, true)), [0, 1, 70]);
        assert_eq!((slots.put(0, 9, false, false), slots.take(1)), (Some(0), Some(1)));
        slots.set_close_on_exec(1, true);
        assert_eq!((slots.next_marked(0), slots.marks(0).always_ready), (Some(70), 0));
        slots.set_close_on_exec(70, false);
        assert!(!slots.closes_on_exec(70));
    }

    #[test]
    fn a_copy_keeps_the_marks_and_drops_the_unused_tail() {
        let mut slots = Slots::default();
        (0..64).for_each(|number| assert_eq!(add(&mut slots, 0, number == 5), number));
        add(&mut slots, 5000, false);
        slots.take(5000);
        let mut copy = slots.try_clone().unwrap();
        assert_eq!((copy.span(), copy.next_marked(0), copy.get(63)), (64, Some(5), Some(&63)));
        assert_eq!((add(&mut copy, 0, false), slots.get(64)), (64, None));
        assert_eq!(Slots::<usize>::default().try_clone().unwrap().into_values().count(), 0);
    }
}
