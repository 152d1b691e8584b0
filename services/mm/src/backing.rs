//! Counted records that keep a mapped object alive, through splits and forks.

use crate::slots::Slots;
use crate::store::Store;
use core::num::NonZeroU32;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use linux_raw_sys::general::PROT_WRITE;
use tessera_api::errno::{EINVAL, ENOMEM};
use tessera_api::{FileMapping, FilePages, Handle};
use tessera_sdk::sync::Mutex;
use tessera_sdk::{MemoryObject, Result, Shared, log};

/// One more than the number of a record, so that a node stores none as zero.
pub type BackingId = NonZeroU32;

/// What a record is of.
#[derive(Clone, Copy, Default)]
pub enum Source {
    /// A file, and whether its mappings may store to it.
    File(FilePages, bool),
    /// Shared anonymous memory.
    #[default]
    Memory,
    Segment {
        id: u32,
        key: u32,
        size: u64,
    },
}

#[derive(Default)]
struct Contents {
    source: Source,
    /// The pages, unless they are a file's, and how many bytes were promised for them.
    memory: Option<(MemoryObject, u64)>,
    /// Whether it is a segment of which `ipc` is a user.
    is_listed: bool,
}

#[derive(Default)]
struct Record {
    /// One for each node that names the record, and for each [`Held`].
    users: AtomicU32,
    contents: Mutex<Contents>,
}

pub struct Backings {
    records: Slots<Record>,
    pub files: &'static dyn FileMapping,
}

impl Backings {
    pub fn new(capacity: usize, files: &'static dyn FileMapping) -> Result<Self> {
        Ok(Self { records: Slots::new(capacity)?, files })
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

    pub fn users(&self, id: BackingId) -> u32 {
        self.record(id).users.load(Relaxed)
    }

    pub fn source(&self, id: BackingId) -> Source {
        self.record(id).contents.lock().source
    }

    /// Says whether `ipc` is a user of a record, and returns whether it was.
    pub fn set_listed(&self, id: BackingId, is_listed: bool) -> bool {
        core::mem::replace(&mut self.record(id).contents.lock().is_listed, is_listed)
    }

    /// The id of every record that was ever handed out.
    pub fn ids(&self) -> impl Iterator<Item = BackingId> {
        (0..).zip(self.records.iter()).map(|(number, _)| BackingId::MIN.saturating_add(number))
    }

    /// Works on the object of a record that is not of a file.
    pub fn with_memory<T>(&self, id: BackingId, work: impl FnOnce(&MemoryObject) -> Result<T>) -> Result<T> {
        work(&self.record(id).contents.lock().memory.as_ref().ok_or(EINVAL)?.0)
    }
}

impl Store {
    /// Holds the pages of a file. This calls `fs`.
    pub fn open_file(&self, file: Handle, shared: bool) -> Result<(Held<'_>, FilePages)> {
        let (held, record) = self.take()?;
        let pages = self.backings.files.acquire(file, shared)?;
        record.contents.lock().source = Source::File(pages, shared && pages.allowed & u64::from(PROT_WRITE) != 0);
        Ok((held, pages))
    }

    /// Makes shared memory, whose size counts as promised unless it is `unreserved`.
    pub fn create_memory(
        &self,
        source: Source,
        size: u64,
        unreserved: bool,
    ) -> Result<(Held<'_>, Shared<MemoryObject>)> {
        let promised = if unreserved && !self.settings.is_strict() { 0 } else { size };
        self.settings.check_commit(promised)?;
        let (held, record) = self.take()?;
        let object = MemoryObject::new(size).map_err(|_| ENOMEM)?;
        let shared = object.shared();
        *record.contents.lock() = Contents { source, memory: Some((object, promised)), is_listed: false };
        self.settings.committed.fetch_add(promised, Relaxed);
        Ok((held, shared))
    }

    fn take(&self) -> Result<(Held<'_>, &Record)> {
        let (number, record) = self.backings.records.take()?;
        record.users.store(1, Relaxed);
        Ok((Held { store: self, id: BackingId::MIN.saturating_add(number) }, record))
    }

    /// Keeps a record past the lock of the space in which it was found, if it is of a file. The users of other records
    /// are left alone, since those of a segment are its count of attachments.
    pub fn hold_file(&self, id: BackingId) -> Option<(Held<'_>, FilePages)> {
        let Source::File(pages, _) = self.backings.source(id) else { return None };
        self.backings.retain(id);
        Some((Held { store: self, id }, pages))
    }

    /// Keeps whichever record has this id now, if any has.
    pub fn try_hold(&self, id: BackingId) -> Option<Held<'_>> {
        let users = &self.backings.records.get(id.get() - 1)?.users;
        users.fetch_update(Acquire, Relaxed, |users| (users > 0).then(|| users + 1)).ok()?;
        Some(Held { store: self, id })
    }

    /// Counts one user less. This may call `fs`.
    #[inline]
    pub fn release(&self, id: BackingId) {
        if self.backings.record(id).users.fetch_sub(1, AcqRel) == 1 {
            self.close(id);
        }
    }

    fn close(&self, id: BackingId) {
        let Contents { source, memory, .. } = core::mem::take(&mut *self.backings.record(id).contents.lock());
        self.backings.records.give_back(id.get() - 1);
        if let Some((_, promised)) = memory {
            self.settings.committed.fetch_sub(promised, Relaxed);
        }
        if let Source::File(pages, stores) = source
            && let Err(error) = self.backings.files.release_pages(pages.pin, stores)
        {
            log::warn!("cannot release a mapped file: {error:?}");
        }
    }
}

/// One use of a record. Dropping it may call `fs`.
pub struct Held<'a> {
    store: &'a Store,
    id: BackingId,
}

impl Held<'_> {
    pub fn id(&self) -> BackingId {
        self.id
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.store.release(self.id);
    }
}
