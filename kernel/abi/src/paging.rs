//! The tokens through which the pager decides ahead of time how the core resolves faults.
//!
//! The pager writes two tables, of [`VSpace`] and of [`Range`]. The core only reads them, trusts nothing in them, and
//! never waits for them. The core writes one [`CpuPaging`] for each CPU, which the pager only reads.

use bitflags::bitflags;
use core::sync::atomic::{AtomicU32, AtomicU64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

bitflags! {
    /// Kinds of access to memory.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u32 {
        /// Loads.
        const READ = 1;
        /// Stores.
        const WRITE = 2;
        /// Instruction fetches.
        const EXECUTE = 4;
    }
}

/// The ranges of one address space.
///
/// To change them, the pager makes `version` odd, issues a release fence, edits, and makes it even with a release
/// store. It calls the core to drop or restrict pages after the edit. A fault that meets an odd or changed version
/// goes to the pager.
#[derive(Debug, FromBytes)]
#[repr(C)]
pub struct VSpace {
    /// Odd while the ranges are being changed.
    pub version: AtomicU32,
    /// The index of the root of a binary search tree of ranges, or [`NO_RANGE`].
    pub root: AtomicU32,
}

/// The index that names no range. The first slot of the table is never used.
pub const NO_RANGE: u32 = 0;
/// The deepest that the core searches a tree.
pub const MAX_DEPTH: usize = 64;
/// In [`Range::flags`]: stores go to the object, not to a private copy.
pub const SHARED: u32 = 8;
/// In [`Range::flags`]: the position of four bits that hold the base-2 logarithm, at most 9, of the number of an
/// object's resident pages to map on one fault.
pub const AROUND_SHIFT: u32 = 4;
/// In [`Range::flags`]: the lowest of the bits that are the pager's own.
pub const PAGER_FLAGS_SHIFT: u32 = 8;

/// Page-aligned addresses that are all treated alike.
#[derive(Debug, FromBytes)]
#[repr(C)]
pub struct Range {
    /// The first address.
    pub start: AtomicU64,
    /// The first address past it.
    pub end: AtomicU64,
    /// The pager's handle for the memory object, or zero for private memory that starts as zeros.
    pub object: AtomicU64,
    /// The offset in the object that `start` maps.
    pub offset: AtomicU64,
    /// The [`Access`] allowed, [`SHARED`], and the field at [`AROUND_SHIFT`].
    pub flags: AtomicU32,
    /// The subtrees below `start` and from `end`.
    pub children: [AtomicU32; 2],
    /// The pager's own.
    pub pager_words: [AtomicU32; 3],
    /// The pager's own.
    pub pager_long: AtomicU64,
}

/// A count of pages of one kind.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Tally {
    /// How many there are.
    pub pages: u64,
    /// How many of them no other space has.
    pub exclusive: u64,
    /// Their bytes, with each page divided among the spaces that have it.
    pub proportion: u64,
}

/// The pages that a range of a space has. The zero page is not counted.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Census {
    /// Those that belong to no object.
    pub private: Tally,
    /// Those of objects. Each counts as shared among all the spaces that map the range's first object.
    pub borrowed: Tally,
    /// The address of the lowest page, or the end of the range.
    pub lowest: u64,
    /// The page tables that lead to the pages.
    pub tables: u64,
    /// The most pages that the whole space has ever had.
    pub peak: u64,
}

/// Why a fault goes to the pager. The call is method 0 of the pager's endpoint, with four words: the space's slot,
/// the address, the [`Access`] and this. If it succeeds the core tries again; an error is the fault's outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::TryFromBytes)]
#[repr(u8)]
pub enum Reason {
    /// No range holds the address.
    NoRange,
    /// The ranges were being changed.
    Busy,
    /// This CPU's PCache is empty.
    PCacheEmpty,
    /// The core has no memory for a page table or a record.
    NoMemory,
}

/// The most frames in one CPU's PCache.
pub const PCACHE_FRAMES: usize = 1022;
/// The entries in one CPU's OPLog.
pub const OPLOG_ENTRIES: usize = 511;

/// One CPU's PCache and OPLog.
#[derive(Debug, FromBytes)]
#[repr(C)]
pub struct CpuPaging {
    /// How many frames the PCache holds. Frames that are freed on this CPU return to it.
    pub cached: AtomicU64,
    /// Their numbers.
    pub frames: [AtomicU32; PCACHE_FRAMES],
    /// How many entries were ever appended to the OPLog. A reader that falls a whole ring behind has lost some.
    pub logged: AtomicU64,
    /// The ring. An entry is a space's slot in the high half and a count of resolved faults in the low half. The
    /// newest entry keeps counting while faults come from the same space.
    pub log: [AtomicU64; OPLOG_ENTRIES],
}
