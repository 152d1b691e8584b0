//! Holes in a regular file: finding them, making them, and reserving room for them.

use super::contents::{PAGE, pages_of};
use crate::inode::Inode;
use core::ops::Range;
use tessera_api::errno::{EFBIG, ENOSPC, ENXIO};
use tessera_sdk::{MemoryObject, PAGE_SIZE, Result};

/// Clears bytes within one page, unless that is a hole.
fn clear(object: &MemoryObject, bytes: Range<u64>) -> Result<()> {
    const ZEROS: &[u8] = &[0; PAGE_SIZE];
    if bytes.is_empty() || object.find(bytes.start / PAGE, true)? != bytes.start / PAGE {
        return Ok(());
    }
    object.write(bytes.start, ZEROS[..(bytes.end - bytes.start) as usize].into())
}

impl Inode {
    /// The first offset from `offset` on that is in a hole, or with `data` that is not.
    pub fn find_extent(&self, offset: u64, data: bool) -> Result<u64> {
        let contents = self.contents()?;
        let found = match &contents.object {
            _ if offset >= contents.size => return Err(ENXIO),
            Some(object) => object.find(offset / PAGE, data)?.saturating_mul(PAGE).max(offset),
            None if data => contents.size,
            None => offset,
        };
        if data && found >= contents.size { Err(ENXIO) } else { Ok(found.min(contents.size)) }
    }

    /// Makes the bytes read as zeros, and gives up the pages that are wholly among them.
    pub fn punch(&self, Range { start, end }: Range<u64>) -> Result<()> {
        let mut contents = self.contents()?;
        contents.seals.allow_write(false)?;
        let (first, size) = (start.div_ceil(PAGE), contents.size);
        let whole = first..(end / PAGE).max(first);
        if let Some(object) = &contents.object {
            clear(object, start..(whole.start * PAGE).min(end).min(size))?;
            clear(object, whole.end * PAGE..end.min(size))?;
            let present = whole.end.min(size.div_ceil(PAGE)).saturating_sub(first);
            if present != 0 {
                object.discard(first * PAGE, present * PAGE)?;
            }
        }
        contents.held.remove(whole);
        contents.recount(self);
        self.note_modified();
        Ok(())
    }

    /// Takes room in the file system for all of the bytes or none, and with `grow` makes the file reach their end.
    /// The file may not grow past `limit`, and no file has more than `most_pages`.
    pub fn reserve(&self, Range { start, end }: Range<u64>, grow: bool, limit: u64, most_pages: u64) -> Result<()> {
        let mut contents = self.contents()?;
        let (pages, size, quota) = (pages_of(start, end), contents.size, &self.file_system.pages);
        if end > size.max(limit) {
            return Err(EFBIG);
        }
        contents.seals.allow_size(size, size.max(end))?;
        if pages.end - pages.start > most_pages {
            return Err(ENOSPC);
        }
        let new = contents.held.missing(pages.clone());
        quota.take(new)?;
        contents.charged += new;
        let held = contents.held.insert(pages);
        contents.recount(self);
        held?;
        if grow && end > size {
            contents.resize(self, end)?;
        }
        self.note_modified();
        Ok(())
    }
}
