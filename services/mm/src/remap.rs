//! `mremap` and `remap_file_pages`.

use crate::layout::{PAGE, is_aligned, page_up, user_end};
use crate::map::check_lowest;
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::space::Space;
use linux_raw_sys::general::{MREMAP_DONTUNMAP, MREMAP_FIXED, MREMAP_MAYMOVE};
use tessera_api::Placed;
use tessera_api::errno::{EFAULT, EINVAL, ENOMEM};
use tessera_sdk::Result;

/// The nodes that a move may insert: it can split the old place and the new one, and it adds a mapping.
const NODES_TO_MOVE: u32 = 3;

impl<P: Pages> Space<P> {
    pub fn remap(&mut self, start: u64, length: u64, new_length: u64, flags: u32, to: u64) -> Result<Placed> {
        let has = |flag| flags & flag != 0;
        let must_move = has(MREMAP_FIXED | MREMAP_DONTUNMAP);
        if has(!(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP))
            || (must_move && !has(MREMAP_MAYMOVE))
            || (has(MREMAP_DONTUNMAP) && length != new_length)
            || !is_aligned(start)
            || page_up(new_length) == 0
        {
            return Err(EINVAL);
        }
        let (length, new_length) = (page_up(length), page_up(new_length));
        let mapping = self.tree.holding(start).ok_or(EFAULT)?;
        self.check_seals(mapping.start, mapping.end)?;
        let in_place = Placed { address: start, ..Placed::default() };
        if must_move {
            let to_end = user_end(to, new_length).filter(|_| is_aligned(to)).ok_or(EINVAL)?;
            if to < start.saturating_add(length) && start < to_end {
                return Err(EINVAL);
            }
        }
        if new_length < length {
            let end = user_end(start, length).ok_or(EINVAL)?;
            if !must_move {
                return self.clear(start + new_length, end).map(|()| in_place);
            }
        } else if new_length == length && !must_move {
            return Ok(in_place);
        }

        let kept = length.min(new_length);
        self.check_resize(&mapping, start, kept, new_length, has(MREMAP_DONTUNMAP))?;
        let resized = mapping.between(start, start + new_length);
        let may_grow = !must_move && start + length == mapping.end && user_end(start, new_length).is_some();
        if may_grow && self.tree.first_within(mapping.end, resized.end).is_none() {
            let growth = mapping.between(mapping.end, resized.end);
            self.tree.edit(0)?.place(&growth);
            return Ok(growth.placed(start));
        }
        let to = match has(MREMAP_FIXED) {
            true => check_lowest(to, &self.traits.limits, self.settings()).map(|()| to)?,
            false if has(MREMAP_MAYMOVE) => self.choose_address(if must_move { to } else { 0 }, new_length, 0)?,
            false => return Err(ENOMEM),
        };
        let moved = resized.moved_to(to);
        self.relocate(start, length, &moved, has(MREMAP_DONTUNMAP))?;
        Ok(moved.between(to + kept, moved.end).placed(to))
    }

    /// Makes pages that all show one object, and share it, show it from another page on.
    pub fn remap_pages(&mut self, start: u64, length: u64, page: u64) -> Result<Placed> {
        let end = user_end(start, length).filter(|_| length > 0 && is_aligned(start | length)).ok_or(EINVAL)?;
        let offset = page.checked_mul(PAGE).filter(|offset| offset.checked_add(length).is_some()).ok_or(EINVAL)?;
        let first = self.tree.holding(start).filter(|first| first.flags.contains(Flags::SHARED)).ok_or(EINVAL)?;
        let differs = |other: Mapping| (other.object, other.flags) != (first.object, first.flags);
        if self.tree.mapped_until(start, end) != end || self.tree.within(start, end).any(differs) {
            return Err(EINVAL);
        }
        let mapping = Mapping { start, end, offset, ..first };
        self.replace(&mapping).map(|()| mapping.placed(start))
    }

    /// Checks that `kept` bytes of a mapping may become one of `new_length`.
    fn check_resize(&self, mapping: &Mapping, start: u64, kept: u64, new_length: u64, stays: bool) -> Result<()> {
        let is_vdso = mapping.flags.contains(Flags::VDSO);
        if (kept == 0 && !mapping.flags.contains(Flags::SHARED)) || (stays && is_vdso) {
            return Err(EINVAL);
        }
        if kept > mapping.end - start || (is_vdso && new_length > kept) {
            return Err(EFAULT);
        }
        user_end(0, new_length).ok_or(ENOMEM)?;
        mapping.between(start, mapping.end).offset.checked_add(new_length).ok_or(EINVAL)?;
        // A lock moves with the pages.
        if stays {
            self.admit(mapping.flags - Flags::LOCKS, new_length)
        } else {
            self.admit(mapping.flags, new_length - kept)
        }
    }

    /// Moves the pages at `start` to the new mapping, and unmaps the old place unless it `stays`.
    fn relocate(&mut self, start: u64, length: u64, new: &Mapping, stays: bool) -> Result<()> {
        let kept = length.min(new.length());
        self.check_seals(start, start + length)?;
        self.tree.reserve(NODES_TO_MOVE)?;
        // As on Linux, what was at a fixed destination is gone even if the core then has no memory for page tables.
        self.clear(new.start, new.end)?;
        // The pages move inside the edit: after it, a fault could fill the destination; before it, the source.
        let mut edit = self.tree.edit(NODES_TO_MOVE - 1)?;
        if kept > 0 {
            self.pages.relocate(start, new.start, kept)?;
        }
        if !stays {
            edit.clear(start, start + length);
        }
        edit.place(new);
        drop(edit);
        if stays && new.flags.contains(Flags::LOCKED) {
            self.set_locks(start, start + length, Flags::empty())?;
        }
        if kept < length { self.pages.unmap(start + kept, length - kept) } else { Ok(()) }
    }
}
