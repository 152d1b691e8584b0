//! Counted records that keep a mapped object alive, through splits and forks.

use crate::slots::Slots;
use core::num::NonZeroU32;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};
use tessera_api::{FileMapping, FilePages, Handle};
use tessera_sdk::sync::Mutex;
use tessera_sdk::{MemoryObject, Result, Shared, log};

/// One more than the number of a record, so that a node stores none as zero.
pub type BackingId = NonZeroU32;

/// What a record keeps.
enum Source {
    File(FilePages),
    /// Shared anonymous memory.
    Memory(#[expect(dead_code, reason = "dropping it frees the pages")] MemoryObject),
}

#[derive(Default)]
struct Record {
    /// One for each node that names the record, and for each [`Held`].
    users: AtomicU32,
    source: Mutex<Option<Source>>,
}

pub struct Backings {
    records: Slots<Record>,
    files: &'static dyn FileMapping,
}

impl Backings {
    pub fn new(capacity: usize, files: &'static dyn FileMapping) -> Result<Self> {
        Ok(Self { records: Slots::new(capacity)?, files })
    }

    /// Holds the pages of a file. This calls `fs`.
    pub fn open_file(&self, file: Handle, shared: bool) -> Result<(Held<'_>, FilePages)> {
        let (held, record) = self.take()?;
        let pages = self.files.acquire(file, shared)?;
        *record.source.lock() = Some(Source::File(pages));
        Ok((held, pages))
    }

    /// Makes shared anonymous memory.
    pub fn create_memory(&self, size: u64) -> Result<(Held<'_>, Shared<MemoryObject>)> {
        let (held, record) = self.take()?;
        let object = MemoryObject::new(size)?;
        let shared = object.shared();
        *record.source.lock() = Some(Source::Memory(object));
        Ok((held, shared))
    }

    fn take(&self) -> Result<(Held<'_>, &Record)> {
        let (number, record) = self.records.take()?;
        record.users.store(1, Relaxed);
        Ok((Held { backings: self, id: BackingId::MIN.saturating_add(number) }, record))
    }

    #[inline]
    fn record(&self, id: BackingId) -> &Record {
        self.records.get(id.get() - 1).expect("an id comes from a record")
    }

    /// Counts another user of a record that has one.
    #[inline]
    pub fn retain(&self, id: BackingId) {
        self.record(id).users.fetch_add(1, Relaxed);
    }

    /// Keeps a record past the lock of the space in which it was found.
    pub fn hold(&self, id: BackingId) -> Held<'_> {
        self.retain(id);
        Held { backings: self, id }
    }

    /// Counts one user less. This may call `fs`.
    #[inline]
    pub fn release(&self, id: BackingId) {
        if self.record(id).users.fetch_sub(1, AcqRel) == 1 {
            self.close(id);
        }
    }

    fn close(&self, id: BackingId) {
        let source = self.record(id).source.lock().take();
        self.records.give_back(id.get() - 1);
        if let Some(Source::File(pages)) = source
            && let Err(error) = self.files.release(pages.pin)
        {
            log::warn!("cannot release a mapped file: {error:?}");
        }
    }
}

/// One use of a record. Dropping it may call `fs`.
pub struct Held<'a> {
    backings: &'a Backings,
    id: BackingId,
}

impl Held<'_> {
    pub fn id(&self) -> BackingId {
        self.id
    }

    /// The file, unless the record is of anonymous memory.
    pub fn file(&self) -> Option<FilePages> {
        match *self.backings.record(self.id).source.lock() {
            Some(Source::File(pages)) => Some(pages),
            _ => None,
        }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.backings.release(self.id);
    }
}
