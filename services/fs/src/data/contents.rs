//! The bytes of a regular file, in a memory object, and the room that they take.

use super::page_set::PageSet;
use crate::inode::{Body, Inode, now};
use core::ops::Range;
use linux_raw_sys::general::{S_ISGID, S_ISUID};
use tessera_api::errno::{EFBIG, EINVAL, ENXIO};
use tessera_sdk::sync::MutexGuard;
use tessera_sdk::{Lease, LeaseMut, MemoryObject, PAGE_SIZE, Result, Shared};

const PAGE: u64 = PAGE_SIZE as u64;
const BLOCKS_PER_PAGE: u64 = PAGE / 512;
const SIZE_LIMIT: u64 = i64::MAX as u64;

/// The service records which pages it writes, so that it can charge for them without asking the core.
#[derive(Default)]
pub struct Contents {
    /// Made when the file is first written or mapped. It has the file's size.
    object: Option<MemoryObject>,
    /// The inode's attributes have a copy, so that `stat` never waits for a transfer.
    size: u64,
    written: PageSet,
    /// The pages that the file system's quota counts for it.
    charged: u64,
    /// Whether pages may exist that `written` lacks, through a shared mapping or a write that failed half way.
    untracked: bool,
}

/// The outcome of a write.
pub struct Written {
    pub bytes: Range<u64>,
    /// Whether the file has set-id bits, which its writer may have to take away.
    pub set_id: bool,
}

fn pages_of(start: u64, end: u64) -> Range<u64> {
    start / PAGE..end.div_ceil(PAGE)
}

impl Contents {
    pub fn charged_pages(&self) -> u64 {
        self.charged
    }

    #[inline]
    fn object(&mut self) -> Result<&MemoryObject> {
        match &mut self.object {
            Some(object) => Ok(object),
            absent => Ok(absent.insert(MemoryObject::new(self.size)?)),
        }
    }

    /// Brings the charge in line with the pages that the file has.
    fn recount(&mut self, inode: &Inode) {
        let resident = self.object.as_ref().filter(|_| self.untracked).and_then(|object| object.resident_pages().ok());
        let pages = resident.unwrap_or_else(|| self.written.len());
        inode.file_system.pages.adjust(self.charged, pages);
        self.charged = pages;
        inode.attributes.lock().blocks = pages * BLOCKS_PER_PAGE;
    }

    /// Charges for the new pages of a write. Returns where it must end, which is short of `end` if room runs out.
    #[inline]
    fn charge(&mut self, inode: &Inode, start: u64, mut end: u64) -> Result<(u64, u64)> {
        let quota = &inode.file_system.pages;
        loop {
            let new = self.written.missing(pages_of(start, end));
            let Err(full) = (if new == 0 { Ok(()) } else { quota.take(new) }) else {
                self.charged += new;
                return Ok((end, new));
            };
            // Dropping as many pages as are lacking never drops more than it must.
            end = (end.div_ceil(PAGE) - new.saturating_sub(quota.free()).max(1)) * PAGE;
            if end <= start {
                return Err(full);
            }
        }
    }

    /// Undoes what a failed write may have left past the end of the file, and its charge.
    #[cold]
    fn roll_back(&mut self, inode: &Inode, start: u64, end: u64) -> Result<()> {
        self.untracked |= start < self.size && self.written.missing(pages_of(start, end.min(self.size))) != 0;
        self.written.remove_from(self.size.div_ceil(PAGE));
        let cut = self.object.as_ref().filter(|_| end > self.size).map_or(Ok(()), |object| object.resize(self.size));
        self.recount(inode);
        cut
    }
}

impl Inode {
    #[inline]
    fn contents(&self) -> Result<MutexGuard<'_, Contents>> {
        if let Body::File(contents) = &self.body { Ok(contents.lock()) } else { Err(EINVAL) }
    }

    /// Reads as much as there is from `offset`.
    #[inline]
    pub fn read(&self, offset: u64, mut into: LeaseMut<'_>) -> Result<usize> {
        let mut contents = self.contents()?;
        let count = contents.size.saturating_sub(offset).min(into.len() as u64) as usize;
        if count != 0 {
            contents.object()?.read(offset, into.slice(0, count)?)?;
        }
        Ok(count)
    }

    /// Writes as much as there is room for of a lease that is not empty, at `offset` or else at the end.
    #[inline]
    pub fn write(&self, offset: Option<u64>, from: Lease<'_>) -> Result<Written> {
        let mut contents = self.contents()?;
        let start = offset.unwrap_or(contents.size);
        if start >= SIZE_LIMIT {
            return Err(EFBIG);
        }
        let (end, new) = contents.charge(self, start, start.saturating_add(from.len() as u64).min(SIZE_LIMIT))?;
        let mut stored =
            contents.object().and_then(|object| object.write(start, from.slice(0, (end - start) as usize)?));
        if new != 0 {
            stored = stored.and_then(|()| contents.written.insert(pages_of(start, end)));
        }
        if let Err(error) = stored {
            return contents.roll_back(self, start, end).and(Err(error));
        }
        if contents.untracked && new != 0 {
            contents.recount(self);
        }
        contents.size = contents.size.max(end);
        let (now, mut attributes) = (now(), self.attributes.lock());
        (attributes.size, attributes.blocks) = (contents.size, contents.charged * BLOCKS_PER_PAGE);
        (attributes.modified, attributes.changed) = (now, now);
        Ok(Written { bytes: start..end, set_id: attributes.mode & (S_ISUID | S_ISGID) != 0 })
    }

    /// Cuts the file, or extends it with a hole.
    pub fn resize(&self, size: u64) -> Result<()> {
        let mut contents = self.contents()?;
        if let Some(object) = contents.object.as_ref().filter(|_| size != contents.size) {
            object.resize(size)?;
        }
        if size < contents.size {
            contents.written.remove_from(size.div_ceil(PAGE));
            contents.recount(self);
        }
        contents.size = size;
        self.attributes.lock().size = size;
        self.note_modified();
        Ok(())
    }

    /// The first offset from `offset` on that is in a hole, or with `data` that is not.
    pub fn find_extent(&self, offset: u64, data: bool) -> Result<u64> {
        let contents = self.contents()?;
        let page = match (offset < contents.size, data, contents.untracked) {
            (false, ..) => return Err(ENXIO),
            (_, true, true) => return Ok(offset),
            (_, false, true) => return Ok(contents.size),
            (_, true, false) => contents.written.next_present(offset / PAGE).ok_or(ENXIO)?,
            (_, false, false) => contents.written.next_absent(offset / PAGE),
        };
        Ok((page * PAGE).clamp(offset, contents.size))
    }

    /// The object to map, and its size. `stores` says that the mapping may write to it.
    #[inline]
    pub fn share(&self, stores: bool) -> Result<(Shared<MemoryObject>, u64)> {
        let mut contents = self.contents()?;
        contents.untracked |= stores;
        Ok((contents.object()?.shared(), contents.size))
    }

    /// Charges for the holes that a mapping has filled.
    pub fn recount_pages(&self) {
        if let Ok(mut contents) = self.contents()
            && contents.charged < contents.size.div_ceil(PAGE)
        {
            contents.recount(self);
        }
    }
}
