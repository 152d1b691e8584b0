//! Walking the entries of a user page table that are in use, and freeing frames only after the TLBs forget them.
//!
//! A table's record in the frame table has a bit for each group of entries that may be in use. So the cost of a walk
//! follows what is mapped, and a table that it empties is clean without being cleared.

use super::frame::{Frame, Purpose};
use crate::cpu;
use arrayvec::ArrayVec;
use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tessera_abi::PAGE_SIZE;
use tessera_hal::paging::Entry;
use tessera_hal::table::{ENTRIES, ROOT_LEVEL, Table, index, span};
use tessera_hal::tlb::Translation;

const GROUP: usize = ENTRIES / u32::BITS as usize;

#[inline(always)]
fn groups(table: Table) -> &'static AtomicU32 {
    &Frame::containing(table.frame()).record().extra
}

/// Records that entries of a table may be in use. The space's lock is held.
#[inline(always)]
pub(super) fn mark(table: Table, first: usize, last: usize) {
    let bits = u32::MAX << (first / GROUP) & u32::MAX >> (u32::BITS as usize - 1 - last / GROUP);
    groups(table).store(groups(table).load(Relaxed) | bits, Relaxed);
}

/// The table of pages for an address, made if it is missing. The space's lock is held.
#[inline(always)]
pub(super) fn reach(root: Table, address: usize) -> Option<Table> {
    root.descend(address, 0, |parent, index| {
        mark(parent, index, index);
        cpu::current().frames.take_table(Purpose::UserTable)
    })
}

/// Changes to one space's tables that the TLBs have not been told of. Interrupts stay masked while it lives.
pub(super) struct Sweep<'a> {
    translation: &'a Translation,
    stale: Range<usize>,
    /// Frames to release after the flush, and whether each is a table.
    retired: ArrayVec<(Frame, bool), 128>,
}

impl<'a> Sweep<'a> {
    #[inline(always)]
    pub(super) fn new(translation: &'a Translation) -> Self {
        Self { translation, stale: Range { start: usize::MAX, end: 0 }, retired: ArrayVec::new() }
    }

    /// Replaces each entry of the range by what `change` makes of it and its address. An owned frame whose entry becomes
    /// empty is released, and so is a table that ends up empty.
    #[inline(always)]
    pub(super) fn pages(&mut self, range: Range<usize>, mut change: impl FnMut(usize, Entry) -> Entry) {
        if !range.is_empty() {
            self.directory(self.translation.root(), ROOT_LEVEL, range.start, range.end - 1, &mut change);
        }
    }

    /// Calls `visit` with each entry in use from `first` to `last`, and unmarks the groups in which it leaves none.
    #[inline(always)]
    fn entries(table: Table, first: usize, last: usize, mut visit: impl FnMut(usize, Entry) -> bool) {
        let mut marked = groups(table).load(Relaxed);
        let mut pending = marked >> (first / GROUP) << (first / GROUP);
        while pending != 0 && pending.trailing_zeros() as usize <= last / GROUP {
            let group = pending.trailing_zeros() as usize;
            pending &= pending - 1;
            let (from, to) = ((group * GROUP).max(first), (group * GROUP + GROUP).min(last + 1));
            let mut in_use = false;
            for index in from..to {
                let entry = table.get(index);
                if !entry.is_empty() {
                    in_use |= visit(index, entry);
                }
            }
            let mut others = (group * GROUP..from).chain(to..group * GROUP + GROUP);
            if !in_use && (to - from == GROUP || others.all(|index| table.get(index).is_empty())) {
                marked &= !(1 << group);
            }
        }
        groups(table).store(marked, Relaxed);
    }

    fn directory(
        &mut self,
        table: Table,
        level: usize,
        first: usize,
        last: usize,
        change: &mut impl FnMut(usize, Entry) -> Entry,
    ) {
        let base = first & !(span(level + 1) - 1);
        Self::entries(table, index(first, level), index(last, level), |index, entry| {
            let start = base + index * span(level);
            let (first, last) = (first.max(start), last.min(start + span(level) - 1));
            // SAFETY: above level 0, an entry of a user table leads to a table.
            let child = unsafe { Table::at(entry.address()) };
            if level == 1 {
                self.leaf(child, first, last, change);
            } else {
                self.directory(child, level - 1, first, last, change);
            }
            let in_use = groups(child).load(Relaxed) != 0;
            if !in_use {
                table.set(index, Entry::EMPTY);
                self.retire(first & !(PAGE_SIZE - 1), Frame::containing(child.frame()), true);
            }
            in_use
        });
    }

    #[inline(never)]
    fn leaf(&mut self, table: Table, first: usize, last: usize, change: &mut impl FnMut(usize, Entry) -> Entry) {
        let base = first & !(span(1) - 1);
        // The lowest and highest entries that changed, which are added to the stale range once.
        let (mut lowest, mut highest) = (ENTRIES, 0);
        Self::entries(table, index(first, 0), index(last, 0), |index, entry| {
            let changed = change(base + index * PAGE_SIZE, entry);
            if changed != entry {
                table.set(index, changed);
                (lowest, highest) = (lowest.min(index), index);
                if changed.is_empty() && entry.is_owned() {
                    self.retire(base + index * PAGE_SIZE, Frame::containing(entry.address()), false);
                }
            }
            !changed.is_empty()
        });
        if lowest <= highest {
            self.note(base + lowest * PAGE_SIZE..base + (highest + 1) * PAGE_SIZE);
        }
    }

    #[inline(always)]
    fn note(&mut self, pages: Range<usize>) {
        self.stale = self.stale.start.min(pages.start)..self.stale.end.max(pages.end);
    }

    #[inline(always)]
    fn retire(&mut self, page: usize, frame: Frame, is_table: bool) {
        if self.retired.is_full() {
            self.flush();
        }
        self.note(page..page + PAGE_SIZE);
        self.retired.push((frame, is_table));
    }

    #[inline(never)]
    fn flush(&mut self) {
        if !self.stale.is_empty() {
            self.translation.flush(self.stale.clone());
            self.stale = Range { start: usize::MAX, end: 0 };
        }
        let frames = &cpu::current().frames;
        for &(frame, is_table) in &self.retired {
            if is_table { frames.give_table(frame) } else { frames.release(frame) }
        }
        self.retired.clear();
    }
}

impl Drop for Sweep<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.flush();
    }
}
