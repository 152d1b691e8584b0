//! The bytes of a regular file, in a memory object, and the room that they take.

use super::page_set::PageSet;
use super::seals::Seals;
use crate::inode::{Body, Inode, mark, now};
use core::ops::Range;
use linux_raw_sys::general::{S_ISGID, S_ISUID};
use tessera_api::Cut;
use tessera_api::Metadata;
use tessera_api::errno::{EFBIG, EINVAL};
use tessera_sdk::sync::MutexGuard;
use tessera_sdk::{Lease, LeaseMut, MemoryObject, PAGE_SIZE, Result, Shared};

pub const PAGE: u64 = PAGE_SIZE as u64;
const BLOCKS_PER_PAGE: u64 = PAGE / 512;
/// The size of the largest file.
pub const SIZE_LIMIT: u64 = i64::MAX as u64;

/// The service records which pages it writes, so that it can charge for them without asking the core.
#[derive(Default)]
pub struct Contents {
    /// Made when the file is first written or mapped. It has the file's size.
    pub(super) object: Option<MemoryObject>,
    /// The inode's attributes have a copy, so that `stat` never waits for a transfer.
    pub(super) size: u64,
    /// The pages that were written or reserved, and those that a mapping was found to have filled.
    pub(super) held: PageSet,
    /// The pages that the file system's quota counts for it.
    pub(super) charged: u64,
    pub(super) seals: Seals,
    /// How many mappings can store to it.
    pub(super) storers: u32,
    /// Whether it ever had a private mapping.
    may_be_copied: bool,
}

/// The outcome of a write.
pub struct Written {
    pub bytes: Range<u64>,
    /// Whether the file has set-id bits or capabilities, which its writer may have to take away.
    pub privileged: bool,
}

/// The outcome of setting a size.
pub struct Resized {
    pub has_changed: bool,
    pub cut: Cut,
}

/// A file's pages, for one mapping.
pub struct Share {
    pub object: Shared<MemoryObject>,
    pub size: u64,
    /// Whether a seal keeps the mapping from storing.
    pub sealed: bool,
}

pub fn pages_of(start: u64, end: u64) -> Range<u64> {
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

    /// Brings the charge in line with the pages that the file holds.
    pub(super) fn recount(&mut self, inode: &Inode) {
        let pages = self.held.len();
        inode.file_system.pages.adjust(self.charged, pages);
        self.charged = pages;
        inode.attributes.lock().blocks = pages * BLOCKS_PER_PAGE;
    }

    /// Holds those of the pages that exist without a finished write.
    fn adopt(&mut self, mut pages: Range<u64>) -> Result<()> {
        let Some(object) = &self.object else { return Ok(()) };
        while !pages.is_empty() {
            let first = object.find(pages.start, true)?;
            if first >= pages.end {
                break;
            }
            pages.start = object.find(first, false)?.clamp(first + 1, pages.end);
            self.held.insert(first..pages.start)?;
        }
        Ok(())
    }

    /// Catches up with the faults of mappings. What fails here is tried again at the next look.
    fn notice_stores(&mut self, inode: &Inode) {
        if let Some(Ok(wall @ 1..)) = self.object.as_ref().map(MemoryObject::take_store_time) {
            inode.note_stored(wall);
        }
        let pages = pages_of(0, self.size);
        if self.charged < pages.end || self.held.missing(pages.clone()) != 0 {
            let _ = self.adopt(pages);
            self.recount(inode);
        }
    }

    /// Sets the size, and gives up the pages past it unless it grows.
    pub(super) fn resize(&mut self, inode: &Inode, size: u64) -> Result<()> {
        self.seals.allow_size(self.size, size)?;
        if let Some(object) = self.object.as_ref().filter(|_| size != self.size) {
            object.resize(size)?;
        }
        if size <= self.size && self.charged != 0 {
            self.held.remove(size.div_ceil(PAGE)..u64::MAX);
            self.recount(inode);
        }
        self.size = size;
        inode.attributes.lock().size = size;
        Ok(())
    }

    /// Charges for the new pages of a write. Returns where it must end, which is short of `end` if room runs out.
    #[inline]
    fn charge(&mut self, inode: &Inode, start: u64, mut end: u64) -> Result<(u64, u64)> {
        let quota = &inode.file_system.pages;
        loop {
            let new = self.held.missing(pages_of(start, end));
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
        let cut = self.object.as_ref().filter(|_| end > self.size).map_or(Ok(()), |object| object.resize(self.size));
        let adopted = self.adopt(pages_of(start, end.min(self.size)));
        self.recount(inode);
        cut.and(adopted)
    }
}

impl Inode {
    #[inline]
    pub(super) fn contents(&self) -> Result<MutexGuard<'_, Contents>> {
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

    /// Writes as much as there is room for of a lease that is not empty, at `offset` or else at the end, and
    /// before `limit`.
    #[inline]
    pub fn write(&self, offset: Option<u64>, from: Lease<'_>, limit: u64) -> Result<Written> {
        let mut contents = self.contents()?;
        let start = offset.unwrap_or(contents.size);
        if start >= limit {
            return Err(EFBIG);
        }
        let end = start.saturating_add(from.len() as u64).min(limit);
        contents.seals.allow_write(end > contents.size)?;
        let (end, new) = contents.charge(self, start, end)?;
        let mut stored =
            contents.object().and_then(|object| object.write(start, from.slice(0, (end - start) as usize)?));
        if new != 0 {
            stored = stored.and_then(|()| contents.held.insert(pages_of(start, end)));
        }
        if let Err(error) = stored {
            return contents.roll_back(self, start, end).and(Err(error));
        }
        contents.size = contents.size.max(end);
        let (now, mut attributes) = (now(), self.attributes.lock());
        (attributes.size, attributes.blocks) = (contents.size, contents.charged * BLOCKS_PER_PAGE);
        (attributes.modified, attributes.changed) = (now, now);
        Ok(Written { bytes: start..end, privileged: self.is_privileged(&attributes) })
    }

    /// Whether running the file gains anything, which a write must then take away.
    #[inline(always)]
    pub fn is_privileged(&self, attributes: &Metadata) -> bool {
        attributes.mode & (S_ISUID | S_ISGID) != 0 || self.has(mark::CAPABLE)
    }

    /// Cuts the file, or extends it with a hole, but not past `limit`.
    pub fn resize(&self, size: u64, limit: u64) -> Result<Resized> {
        let mut contents = self.contents()?;
        let old = contents.size;
        if size > old.max(limit) {
            return Err(EFBIG);
        }
        contents.resize(self, size)?;
        let leaves_copies = contents.may_be_copied && size.div_ceil(PAGE) < old.div_ceil(PAGE);
        let cut =
            Cut { inode: if leaves_copies { self.number } else { 0 }, device: self.file_system.device.into(), size };
        Ok(Resized { has_changed: size != old, cut })
    }

    /// The object to map. If the mapping `stores` and is not sealed, [`end_stores`](Self::end_stores) must follow.
    #[inline]
    pub fn share(&self, stores: bool, is_private: bool) -> Result<Share> {
        let mut contents = self.contents()?;
        contents.may_be_copied |= is_private;
        let (object, sealed) = (contents.object()?.shared(), stores && contents.seals.allow_write(false).is_err());
        if stores && !sealed {
            contents.storers += 1;
            self.mark(mark::STORED_THROUGH, true);
        }
        Ok(Share { object, size: contents.size, sealed })
    }

    /// Records the end of a mapping that could store.
    pub fn end_stores(&self) {
        if let Ok(mut contents) = self.contents() {
            contents.notice_stores(self);
            contents.storers = contents.storers.saturating_sub(1);
            self.mark(mark::STORED_THROUGH, contents.storers != 0);
        }
    }

    /// Brings the times and the charge up to date with what mappings have stored.
    #[inline(always)]
    pub fn notice_stores(&self) {
        #[cold]
        fn look(inode: &Inode) {
            if let Ok(mut contents) = inode.contents() {
                contents.notice_stores(inode);
            }
        }
        if self.has(mark::STORED_THROUGH) {
            look(self);
        }
    }
}
