//! A file apart from its names: its attributes and what it holds.

use crate::data::{contents::Contents, extended::ExtendedAttributes, locks::FileLocks, pipe::Pipe};
use crate::file_system::FileSystem;
use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use linux_raw_sys::general::*;
use tessera_api::errno::{ENOLCK, EPERM, ETXTBSY};
use tessera_api::{Metadata, NodeId, Timestamp};
use tessera_sdk::fallible::{Arc, try_arc, try_box};
use tessera_sdk::{Result, sync::Mutex, time};

/// What each entry of a directory, `.` and `..` too, adds to its size.
pub const ENTRY_SIZE: u64 = 20;

/// The time of day.
#[inline]
pub fn now() -> Timestamp {
    timestamp(time::wall())
}

#[inline]
fn timestamp(wall: u64) -> Timestamp {
    const SECOND: u64 = 1_000_000_000;
    Timestamp { seconds: (wall / SECOND) as i64, nanoseconds: (wall % SECOND) as i64 }
}

#[inline]
fn is_later(time: Timestamp, other: Timestamp) -> bool {
    (time.seconds, time.nanoseconds) > (other.seconds, other.nanoseconds)
}

/// What a file holds. A directory's entries are in the tree.
pub enum Body {
    Nothing,
    File(Mutex<Contents>),
    Link(Vec<u8>),
    Pipe(Box<Pipe>),
    /// A file of another service's tree. A link that is direct leads straight to a file, whatever its text.
    Generated {
        node: NodeId,
        is_direct: bool,
    },
}

impl Body {
    pub const GENERATED_ROOT: Self = Self::Generated { node: NodeId::ROOT, is_direct: false };

    /// What a new file of the kind in `mode` holds.
    #[inline]
    pub fn empty(mode: u32) -> Result<Self> {
        Ok(match mode & S_IFMT {
            S_IFREG => Self::File(Mutex::default()),
            S_IFIFO => Self::Pipe(try_box(Pipe::default())?),
            _ => Self::Nothing,
        })
    }
}

/// The attributes that a new file's maker chooses.
#[derive(Clone, Copy, Default)]
pub struct Template {
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub special: u32,
    pub marks: u32,
}

/// A use of a regular file that excludes the other: no one writes a program that is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Write = 1,
    Execute = -1,
}

/// What is unusual about a file. It is all in one word, so that the usual file costs one test.
pub mod mark {
    use super::*;

    /// The flags of `chattr`, which keep their numbers.
    pub const FLAGS: u32 = FS_IMMUTABLE_FL | FS_APPEND_FL | FS_NODUMP_FL | FS_NOATIME_FL;
    /// Either keeps its names and attributes as they are.
    pub const FROZEN: u32 = FS_IMMUTABLE_FL | FS_APPEND_FL;
    /// Those that a new file takes from its directory.
    pub const INHERITED: u32 = FS_NODUMP_FL | FS_NOATIME_FL;
    /// It has never had a name, yet may be given one.
    pub const AWAITS_NAME: u32 = 1 << 8;
    /// It has had a lease.
    pub const LEASED: u32 = 1 << 9;
    /// A mapping can store to it.
    pub const STORED_THROUGH: u32 = 1 << 10;
    /// It has `security.capability`.
    pub const CAPABLE: u32 = 1 << 11;
    /// It has `F_SEAL_EXEC`.
    pub const EXECUTE_SEALED: u32 = 1 << 12;
}

/// A file. Its entries and open descriptions keep it alive.
pub struct Inode {
    pub number: u64,
    /// The `S_IFMT` bits of the mode.
    pub kind: u32,
    /// The sum of the [`Claim`]s on it.
    claims: AtomicI32,
    marks: AtomicU32,
    pub born: Timestamp,
    pub attributes: Mutex<Metadata>,
    pub extended: Mutex<ExtendedAttributes>,
    pub body: Body,
    pub locks: FileLocks,
    pub file_system: Arc<FileSystem>,
}

impl Inode {
    /// A file that counts one name.
    #[inline(always)]
    pub fn new(file_system: &Arc<FileSystem>, template: Template, body: Body, now: Timestamp) -> Result<Arc<Self>> {
        let Template { mode, user, group, special, marks } = template;
        let kind = mode & S_IFMT;
        let number = if let Body::Generated { node, .. } = &body { node.id } else { file_system.number_an_inode() };
        let size = match &body {
            Body::Link(target) => target.len() as u64,
            Body::Nothing if kind == S_IFDIR => 2 * ENTRY_SIZE,
            _ => 0,
        };
        file_system.files.take(1)?;
        try_arc(Self {
            number,
            kind,
            claims: AtomicI32::new(0),
            marks: AtomicU32::new(marks),
            born: now,
            extended: Mutex::default(),
            attributes: Mutex::new(Metadata {
                inode: number,
                size,
                blocks: 0,
                device: file_system.device,
                special,
                mode,
                links: if kind == S_IFDIR { 2 } else { 1 },
                user,
                group,
                accessed: now,
                modified: now,
                changed: now,
            }),
            body,
            locks: FileLocks::default(),
            file_system: file_system.clone(),
        })
    }

    #[inline]
    pub fn metadata(&self) -> Metadata {
        *self.attributes.lock()
    }

    /// Its attributes, with the stores through mappings counted.
    #[inline(always)]
    pub fn status(&self) -> Metadata {
        self.notice_stores();
        self.metadata()
    }

    /// Those of these [`mark`]s that it has.
    #[inline(always)]
    pub fn marks(&self, among: u32) -> u32 {
        self.marks.load(Relaxed) & among
    }

    #[inline(always)]
    pub fn has(&self, any: u32) -> bool {
        self.marks(any) != 0
    }

    /// `EPERM` if it has any of these marks.
    #[inline(always)]
    pub fn forbid(&self, any: u32) -> Result<()> {
        if self.has(any) { Err(EPERM) } else { Ok(()) }
    }

    pub fn mark(&self, marks: u32, on: bool) {
        match on {
            true => self.marks.fetch_or(marks, Relaxed),
            false => self.marks.fetch_and(!marks, Relaxed),
        };
    }

    /// Whether anything on its file system is watched.
    #[inline(always)]
    pub fn may_be_watched(&self) -> bool {
        self.file_system.watched.load(Relaxed) != 0
    }

    #[inline]
    pub fn is_generated(&self) -> bool {
        matches!(self.body, Body::Generated { .. })
    }

    /// `ENOLCK` in a served tree, where each lookup makes an inode of its own, and so a lock would exclude no one.
    #[inline]
    pub fn require_lockable(&self) -> Result<()> {
        if self.file_system.kind.is_served() { Err(ENOLCK) } else { Ok(()) }
    }

    /// Takes a claim, or fails with `ETXTBSY` if there is one of the other kind.
    #[inline]
    pub fn claim(&self, claim: Claim) -> Result<()> {
        let added = |sum: i32| (sum * claim as i32 >= 0).then_some(sum + claim as i32);
        self.claims.fetch_update(Relaxed, Relaxed, added).map(drop).map_err(|_| ETXTBSY)
    }

    #[inline]
    pub fn drop_claim(&self, claim: Claim) {
        self.claims.fetch_sub(claim as i32, Relaxed);
    }

    /// Records that one of its names is gone.
    #[inline]
    pub fn note_unlinked(&self, now: Timestamp) {
        let mut attributes = self.attributes.lock();
        attributes.links = if self.kind == S_IFDIR { 0 } else { attributes.links - 1 };
        attributes.changed = now;
    }

    /// Records a change of attributes.
    pub fn note_changed(&self) {
        self.attributes.lock().changed = now();
    }

    /// Records a change of contents.
    pub fn note_modified(&self) {
        let (now, mut attributes) = (now(), self.attributes.lock());
        (attributes.modified, attributes.changed) = (now, now);
    }

    /// Records a store through a mapping, which other changes may have followed.
    pub fn note_stored(&self, wall: u64) {
        let (time, mut attributes) = (timestamp(wall), self.attributes.lock());
        if is_later(time, attributes.changed) {
            (attributes.modified, attributes.changed) = (time, time);
        } else if is_later(time, attributes.modified) {
            attributes.modified = time;
        }
    }

    /// Records a read, as far as the `MS_*` flags of the mount ask for it.
    pub fn note_read(&self, mount_flags: u32) {
        const DAY: i64 = 24 * 60 * 60;
        if mount_flags & (MS_NOATIME | MS_RDONLY) != 0 || self.has(FS_NOATIME_FL) {
            return;
        }
        let (now, mut attributes) = (now(), self.attributes.lock());
        let Metadata { accessed, modified, changed, .. } = *attributes;
        let stale =
            !is_later(accessed, modified) || !is_later(accessed, changed) || accessed.seconds <= now.seconds - DAY;
        if stale || mount_flags & MS_RELATIME == 0 {
            attributes.accessed = now;
        }
    }
}

impl Drop for Inode {
    fn drop(&mut self) {
        self.file_system.files.adjust(1, 0);
        self.extended.get_mut().give_back(&self.file_system);
        if let Body::File(contents) = &mut self.body {
            self.file_system.pages.adjust(contents.get_mut().charged_pages(), 0);
        }
    }
}
