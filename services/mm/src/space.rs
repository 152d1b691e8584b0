//! One address space: its mappings and pages kept in step and within their limits, and its heap.

use crate::layout::{Bases, PAGE, USER_END, is_aligned, page_up, user_end};
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::settings::Settings;
use crate::tree::{Totals, Tree};
use core::ops::Range;
use tessera_api::errno::{EAGAIN, EINVAL, ENOMEM, EPERM};
use tessera_api::{MemoryLimits, Placed};
use tessera_sdk::Result;

pub struct Space<P> {
    /// Dropped first: a backing must outlast its pages.
    pub pages: P,
    pub tree: Tree,
    pub traits: Traits,
    /// Those of [`Flags::LOCKS`] that new mappings get.
    pub future_locks: Flags,
    /// The most bytes that have been mapped.
    pub peak: u64,
}

/// What a copy of a space inherits, besides its mappings.
#[derive(Clone, Default)]
pub struct Traits {
    pub bases: Bases,
    /// From the first break to the present one.
    pub heap: Range<u64>,
    /// The bounds of the program's code.
    pub code: [u64; 2],
    /// The bounds of its initialised data.
    pub data: [u64; 2],
    /// Those of the latest caller, which also hold when a stack grows.
    pub limits: MemoryLimits,
    pub stack_limit: u64,
    /// The bottom of the stack that was mapped ahead of use, and that the program may not have reached.
    pub reserve: Range<u64>,
    pub has_seals: bool,
}

impl<P: Pages> Space<P> {
    pub fn new(pages: P, tree: Tree) -> Self {
        Self { pages, tree, traits: Traits::default(), future_locks: Flags::empty(), peak: 0 }
    }

    /// Readies an empty space for a program.
    pub fn lay_out(&mut self, bases: Bases, stack_limit: u64) {
        (self.traits.bases, self.traits.stack_limit, self.traits.limits) = (bases, stack_limit, MemoryLimits::NONE);
    }

    pub fn settings(&self) -> &Settings {
        &self.tree.store().settings
    }

    /// Checks that the limits allow `length` more bytes with these flags.
    #[inline]
    pub fn admit(&self, flags: Flags, length: u64) -> Result<()> {
        self.admit_over(flags, length, Totals::default())
    }

    /// The same, for bytes that take the place of others.
    #[inline]
    pub fn admit_over(&self, flags: Flags, length: u64, gone: Totals) -> Result<()> {
        let (totals, limits) = (self.tree.totals(), &self.traits.limits);
        let exceeds = |total: u64, gone: u64, limit: u64| length > gone && total - gone + length > limit;
        if flags.contains(Flags::LOCKED) && exceeds(totals.locked, gone.locked, limits.locked) {
            return Err(EAGAIN);
        }
        // Linux too takes a limit of zero on data to be meant for the heap alone.
        if exceeds(totals.all, gone.all, limits.address_space)
            || flags.is_data() && limits.data != 0 && exceeds(totals.data, gone.data, limits.data)
        {
            return Err(ENOMEM);
        }
        if flags.commits_memory() && length > gone.committed {
            self.settings().check_commit(length - gone.committed)?;
        }
        Ok(())
    }

    /// Brings the peak up to date.
    #[inline]
    pub fn note_peak(&mut self) {
        let reserve = self.traits.reserve.end - self.traits.reserve.start;
        self.peak = self.peak.max(self.tree.totals().all.saturating_sub(reserve));
    }

    /// `EPERM` if anything between the bounds is sealed.
    #[inline]
    pub fn check_seals(&self, start: u64, end: u64) -> Result<()> {
        let is_sealed = |mapping: Mapping| mapping.flags.contains(Flags::SEALED);
        if self.traits.has_seals && self.tree.within(start, end).any(is_sealed) { Err(EPERM) } else { Ok(()) }
    }

    /// Maps over whatever is there.
    pub fn replace(&mut self, mapping: &Mapping) -> Result<()> {
        if self.tree.first_within(mapping.start, mapping.end).is_none() {
            self.admit(mapping.flags, mapping.length())?;
            self.tree.edit(1)?.place(mapping);
            return Ok(());
        }
        self.check_seals(mapping.start, mapping.end)?;
        self.admit_over(mapping.flags, mapping.length(), Totals::of(self.tree.parts(mapping.start, mapping.end)))?;
        let mut edit = self.tree.edit(1 + self.tree.nodes_to_clear(mapping.start, mapping.end))?;
        edit.clear(mapping.start, mapping.end);
        edit.place(mapping);
        drop(edit);
        self.pages.unmap(mapping.start, mapping.length())
    }

    /// Unmaps whatever is between the bounds.
    pub fn clear(&mut self, start: u64, end: u64) -> Result<()> {
        self.check_seals(start, end)?;
        let found = self.tree.edit(self.tree.nodes_to_clear(start, end))?.clear(start, end);
        if found { self.pages.unmap(start, end - start) } else { Ok(()) }
    }

    /// `munmap`.
    pub fn unmap(&mut self, address: u64, length: u64) -> Result<()> {
        match user_end(address, length) {
            Some(end) if is_aligned(address) && length != 0 => self.clear(address, page_up(end)),
            _ => Err(EINVAL),
        }
    }

    /// Whether a mapping could go between the bounds, clear of any stack's guard.
    pub fn has_room(&self, start: u64, end: u64) -> bool {
        self.tree.around(start).1.is_none_or(|next| end <= next.guarded_start())
    }

    /// `brk`, which shows a failure only by returning the old break.
    pub fn set_break(&mut self, address: u64) -> Placed {
        self.move_break(address).unwrap_or(Placed { address: self.traits.heap.end, ..Placed::default() })
    }

    fn move_break(&mut self, address: u64) -> Result<Placed> {
        let Traits { ref heap, data, limits, .. } = self.traits;
        if !(heap.start..=USER_END).contains(&address) || address - heap.start + (data[1] - data[0]) > limits.data {
            return Err(ENOMEM);
        }
        let (old_end, end) = (page_up(heap.end), page_up(address));
        let growth = Mapping::anonymous(old_end, end.max(old_end), Flags::READ | Flags::WRITE | self.future_locks);
        if end < old_end {
            self.tree.first_within(end, old_end).ok_or(ENOMEM)?;
            self.clear(end, old_end)?;
        } else if end > old_end {
            self.admit(growth.flags, growth.length())?;
            if !self.has_room(old_end, end + PAGE) {
                return Err(ENOMEM);
            }
            self.tree.edit(1)?.place(&growth);
        }
        self.traits.heap.end = address;
        Ok(growth.placed(address))
    }

    /// Makes an empty space a copy of this one.
    pub fn fork_into(&self, child: &mut Self) -> Result<()> {
        const NOT_INHERITED: Flags = Flags::DONT_FORK.union(Flags::WIPE_ON_FORK);
        if self.settings().is_strict() {
            self.settings().check_commit(self.tree.totals().committed)?;
        }
        child.traits = self.traits.clone();
        let (seen, mut next) = (child.tree.copy_from(&self.tree)?, 0);
        if seen.intersects(NOT_INHERITED) {
            for mapping in self.tree.within(0, USER_END).filter(|mapping| mapping.flags.intersects(NOT_INHERITED)) {
                if mapping.flags.contains(Flags::DONT_FORK) {
                    child.tree.edit(0)?.remove(&mapping);
                }
                self.share(child, next, mapping.start)?;
                next = mapping.end;
            }
        }
        if seen.contains(Flags::LOCKED) {
            child.set_locks(0, USER_END, Flags::empty())?;
        }
        self.share(child, next, USER_END)
    }

    fn share(&self, child: &Self, start: u64, end: u64) -> Result<()> {
        if start < end { self.pages.share(&child.pages, start, end - start) } else { Ok(()) }
    }
}
