//! Page tables: four levels of 512 entries on both architectures. Level 0 maps pages.

use crate::paging::{self, Entry};
use core::sync::atomic::{AtomicU64, Ordering};
use tessera_abi::paging::Access;

/// The level of a root table.
pub const ROOT_LEVEL: usize = 3;
/// The entries in a table.
pub const ENTRIES: usize = 512;

/// A physical address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PhysAddr(pub usize);

/// Who may touch a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// User mode, in one address space.
    User,
    /// The core alone.
    Core,
    /// The IC1 domain in this slot, and the core.
    Domain(usize),
}

/// How a page is mapped.
#[derive(Clone, Copy, Debug)]
pub struct Attributes {
    /// Who may touch it.
    pub owner: Owner,
    /// How.
    pub access: Access,
    /// Whether it holds a device's registers.
    pub device: bool,
}

impl Attributes {
    /// Ordinary memory.
    #[inline(always)]
    pub const fn memory(owner: Owner, access: Access) -> Self {
        Self { owner, access, device: false }
    }

    /// Ordinary memory that can be read and written.
    pub const fn data(owner: Owner) -> Self {
        Self::memory(owner, Access::READ.union(Access::WRITE))
    }
}

/// The bytes that one entry at a level spans.
#[inline(always)]
pub const fn span(level: usize) -> usize {
    1 << (12 + 9 * level)
}

/// The entry at a level that covers an address.
#[inline(always)]
pub const fn index(address: usize, level: usize) -> usize {
    address / span(level) % ENTRIES
}

/// A page table, reached through the direct map. The CPU reads it at any time, so entries change atomically.
#[derive(Clone, Copy, Debug)]
pub struct Table(PhysAddr);

impl Table {
    /// # Safety
    /// The frame must be in the direct map, and stay a page table for as long as the value or a child of it is used.
    /// Whoever sets an entry answers for what it maps.
    #[inline(always)]
    pub const unsafe fn at(frame: PhysAddr) -> Self {
        Self(frame)
    }

    /// Its frame.
    #[inline(always)]
    pub const fn frame(self) -> PhysAddr {
        self.0
    }

    #[inline(always)]
    fn word(&self, index: usize) -> &AtomicU64 {
        // SAFETY: the frame is a table in the direct map, and the index is within it.
        unsafe { &*paging::direct(self.0).cast::<AtomicU64>().add(index % ENTRIES) }
    }

    /// Reads an entry.
    #[inline(always)]
    pub fn get(self, index: usize) -> Entry {
        Entry(self.word(index).load(Ordering::Relaxed))
    }

    /// Writes an entry, after what was written to its frame. It takes `tlb::publish` or a flush to be sure of effect.
    #[inline(always)]
    pub fn set(self, index: usize, entry: Entry) {
        self.word(index).store(entry.0, Ordering::Release);
    }

    /// The table that an entry above level 0 leads to. The entry must not map a block.
    #[inline(always)]
    pub fn child(self, index: usize) -> Option<Self> {
        let entry = self.get(index);
        (!entry.is_empty()).then(|| Self(entry.address()))
    }

    /// From a root, finds the table at `level` that covers an address. Where one is missing, `supply` gets its parent
    /// and index, and gives a zeroed table or ends the walk.
    #[inline(always)]
    pub fn descend(
        self,
        address: usize,
        level: usize,
        mut supply: impl FnMut(Self, usize) -> Option<Self>,
    ) -> Option<Self> {
        let mut table = self;
        for above in (level + 1..ROOT_LEVEL + 1).rev() {
            let index = index(address, above);
            table = match table.child(index) {
                Some(child) => child,
                None => {
                    let child = supply(table, index)?;
                    table.set(index, Entry::table(child.0));
                    child
                }
            };
        }
        Some(table)
    }
}
