//! One instance of a file system: its type, its device number and the room that it has.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use linux_raw_sys::general::*;
use tessera_api::{Volume, errno::ENOSPC};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, try_arc};

/// The types of file system.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Temporary,
    Devices,
    PseudoTerminals,
    System,
    /// The tree caches none of it: each walk asks `proc`.
    Generated,
    /// Likewise, of the service that has this name and this index among the [served](crate::served) trees.
    Served(&'static str, usize),
    /// The home of pipes, which is mounted nowhere.
    Pipes,
    /// Likewise for the nodes that stand for sockets.
    Sockets,
    /// Likewise for those that stand for any other object.
    Anonymous,
}

impl Type {
    /// The types that `mount` accepts in every profile.
    pub const MOUNTABLE: [Self; 5] =
        [Self::Temporary, Self::Devices, Self::PseudoTerminals, Self::System, Self::Generated];

    pub fn name(self) -> &'static str {
        match self {
            Self::Temporary => "tmpfs",
            Self::Devices => "devtmpfs",
            Self::PseudoTerminals => "devpts",
            Self::System => "sysfs",
            Self::Generated => "proc",
            Self::Served(name, _) => name,
            Self::Pipes => "pipefs",
            Self::Sockets => "sockfs",
            Self::Anonymous => "anon_inodefs",
        }
    }

    fn magic(self) -> u32 {
        match self {
            Self::Temporary | Self::Devices => TMPFS_MAGIC,
            Self::PseudoTerminals => DEVPTS_SUPER_MAGIC,
            Self::System => SYSFS_MAGIC,
            Self::Generated => PROC_SUPER_MAGIC,
            Self::Served(..) => FUSE_SUPER_MAGIC,
            Self::Pipes => PIPEFS_MAGIC,
            Self::Sockets => SOCKFS_MAGIC,
            Self::Anonymous => ANON_INODE_FS_MAGIC,
        }
    }

    #[inline]
    pub fn is_served(self) -> bool {
        matches!(self, Self::Served(..))
    }

    /// Whether it keeps names and contents that programs may change.
    #[inline]
    pub fn is_writable(self) -> bool {
        matches!(self, Self::Temporary | Self::Devices)
    }
}

/// A count of pages, files or bytes, with a limit.
pub struct Quota {
    used: AtomicU64,
    limit: AtomicU64,
}

impl Quota {
    pub const UNLIMITED: u64 = u64::MAX;

    fn new(limit: u64) -> Self {
        Self { used: AtomicU64::new(0), limit: AtomicU64::new(limit) }
    }

    /// Takes `amount`, or fails with `ENOSPC`.
    #[inline]
    pub fn take(&self, amount: u64) -> Result<()> {
        let limit = self.limit.load(Relaxed);
        let taken = |used: u64| Some(used + amount).filter(|&total| total <= limit);
        self.used.fetch_update(Relaxed, Relaxed, taken).map(drop).map_err(|_| ENOSPC)
    }

    /// Changes a holder's share, even past the limit.
    #[inline]
    pub fn adjust(&self, from: u64, to: u64) {
        self.used.fetch_add(to.wrapping_sub(from), Relaxed);
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn free(&self) -> u64 {
        self.limit.load(Relaxed).saturating_sub(self.used())
    }

    pub fn limit(&self) -> Option<u64> {
        Some(self.limit.load(Relaxed)).filter(|&limit| limit != Self::UNLIMITED)
    }

    pub fn set_limit(&self, limit: u64) {
        self.limit.store(limit, Relaxed);
    }

    /// The total and the free part as `statfs` gives them: zeros if there is no limit.
    fn report(&self) -> (u64, u64) {
        self.limit().map_or((0, 0), |limit| (limit, self.free()))
    }
}

/// An instance, which each of its inodes keeps alive.
pub struct FileSystem {
    pub kind: Type,
    pub device: u32,
    pub pages: Quota,
    pub files: Quota,
    /// The bytes in extended attributes.
    pub attribute_bytes: Quota,
    /// How many of its files inotify watches. While there are none, an operation looks no further.
    pub watched: AtomicU32,
    next_inode: AtomicU64,
}

impl FileSystem {
    /// An empty one with no limit on pages or files.
    pub fn new(kind: Type, device: u32) -> Result<Arc<Self>> {
        const MOST_ATTRIBUTE_BYTES: u64 = 32 << 20;
        let [pages, files, attribute_bytes] =
            [Quota::UNLIMITED, Quota::UNLIMITED, MOST_ATTRIBUTE_BYTES].map(Quota::new);
        let (watched, next_inode) = (AtomicU32::new(0), AtomicU64::new(1));
        try_arc(Self { kind, device, pages, files, attribute_bytes, watched, next_inode })
    }

    /// Allows it half of the machine's memory, and a number of files that fits this service's heap.
    pub fn limit_by_default(&self, memory_pages: u64) {
        const MOST_FILES: u64 = 400_000;
        self.pages.set_limit(memory_pages / 2);
        self.files.set_limit(memory_pages.min(MOST_FILES));
    }

    #[inline]
    pub fn number_an_inode(&self) -> u64 {
        self.next_inode.fetch_add(1, Relaxed)
    }

    /// What `statfs` tells, for a mount with these `ST_*` flags.
    pub fn volume(&self, flags: u32) -> Volume {
        let ((blocks, free_blocks), (files, free_files)) = (self.pages.report(), self.files.report());
        Volume { magic: self.kind.magic().into(), blocks, free_blocks, files, free_files, device: self.device, flags }
    }
}
