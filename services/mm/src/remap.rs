//! `mremap`.

use crate::layout::{LOWEST_FIXED, is_aligned, page_up, user_end};
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::space::Space;
use linux_raw_sys::general::{MREMAP_DONTUNMAP, MREMAP_FIXED, MREMAP_MAYMOVE};
use tessera_api::errno::{EFAULT, EINVAL, ENOMEM, EPERM};
use tessera_sdk::Result;

/// The nodes that a move may insert: it can split the old place and the new one, and it adds a mapping.
const NODES_TO_MOVE: u32 = 3;

impl<P: Pages> Space<P> {
    pub fn remap(&mut self, start: u64, length: u64, new_length: u64, flags: u32, to: u64) -> Result<u64> {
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
        if must_move {
            let to_end = user_end(to, new_length).filter(|_| is_aligned(to)).ok_or(EINVAL)?;
            if to < start.saturating_add(length) && start < to_end {
                return Err(EINVAL);
            }
        }
        if new_length < length {
            let end = user_end(start, length).ok_or(EINVAL)?;
            if !must_move {
                return self.clear(start + new_length, end).map(|()| start);
            }
        } else if new_length == length && !must_move {
            return Ok(start);
        }

        let kept = length.min(new_length);
        self.check_resize(&mapping, start, kept, new_length, has(MREMAP_DONTUNMAP))?;
        let resized = mapping.between(start, start + new_length);
        let may_grow = !must_move && start + length == mapping.end && user_end(start, new_length).is_some();
        if may_grow && self.tree.first_within(mapping.end, resized.end).is_none() {
            self.tree.edit(0)?.place(&mapping.between(mapping.end, resized.end));
            return Ok(start);
        }
        let to = match has(MREMAP_FIXED) {
            true if to < LOWEST_FIXED => return Err(EPERM),
            true => to,
            false if has(MREMAP_MAYMOVE) => self.choose_address(if must_move { to } else { 0 }, new_length, 0)?,
            false => return Err(ENOMEM),
        };
        self.relocate(start, length, &resized.moved_to(to), has(MREMAP_DONTUNMAP)).map(|()| to)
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
        self.check_commit(mapping.flags, if stays { new_length } else { new_length - kept })
    }

    /// Moves the pages at `start` to the new mapping, and unmaps the old place unless it `stays`.
    fn relocate(&mut self, start: u64, length: u64, new: &Mapping, stays: bool) -> Result<()> {
        let kept = length.min(new.length());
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
        if kept < length { self.pages.unmap(start + kept, length - kept) } else { Ok(()) }
    }
}
