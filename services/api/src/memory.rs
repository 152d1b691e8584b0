//! Address spaces and their layout: what `mm` offers.

use crate::{Cut, Handle, Origin};
use tessera_sdk::paging::AddressSpace;
use tessera_sdk::{LeaseMut, MemoryObject, Result, Shared, interface, plain};

/// An address space, numbered by `mm`.
#[plain]
pub struct SpaceId(pub u64);

/// A new address space.
#[plain]
pub struct Space {
    /// Its number.
    pub id: SpaceId,
    /// Its page tables, in which to run threads.
    pub tables: Shared<AddressSpace>,
}

/// A program that is loaded and has an empty stack.
#[plain]
pub struct Program {
    /// Its new address space.
    pub space: Space,
    /// Where to start: the interpreter's entry point if it has one.
    pub start: u64,
    /// The program's own entry point.
    pub entry: u64,
    /// Where its program headers are mapped.
    pub headers: u64,
    /// How many there are.
    pub header_count: u64,
    /// Where its interpreter is loaded, or zero.
    pub interpreter_base: u64,
    /// The first address past what the stack is to hold, a multiple of 16.
    pub stack_top: u64,
    /// Where the vDSO's ELF image is. The clock page is directly below.
    pub vdso: u64,
}

/// What `mmap` asks for.
#[plain]
pub struct MapRequest {
    /// The address or hint.
    pub address: u64,
    /// The length in bytes.
    pub length: u64,
    /// The offset in the file.
    pub offset: u64,
    /// `PROT_*`.
    pub protection: u32,
    /// `MAP_*`. Populating is the caller's job.
    pub flags: u32,
}

/// What holds a caller back: its soft limits in bytes, as its capabilities leave them.
#[plain]
pub struct MemoryLimits {
    /// `RLIMIT_AS`.
    pub address_space: u64,
    /// `RLIMIT_DATA`.
    pub data: u64,
    /// `RLIMIT_MEMLOCK`.
    pub locked: u64,
    /// Non-zero if it may map below `mmap_min_addr`.
    pub may_map_low: u64,
}

impl MemoryLimits {
    /// Those of a caller that may use any amount.
    pub const NONE: Self = Self { address_space: u64::MAX, data: u64::MAX, locked: u64::MAX, may_map_low: 0 };
}

/// Who asks for more memory. The limits come with each call, since processes that share a space have their own.
#[plain]
pub struct Requester {
    /// Its space.
    pub space: SpaceId,
    /// Its limits.
    pub limits: MemoryLimits,
}

/// The outcome of a call that may have mapped something.
#[plain]
pub struct Placed {
    /// What the call returns.
    pub address: u64,
    /// The bounds of what is new and locked, which the caller is to bring in.
    pub locked: [u64; 2],
}

/// One mapping.
#[plain]
pub struct Extent {
    /// Its first address.
    pub start: u64,
    /// The first address past it.
    pub end: u64,
    /// `PROT_*`.
    pub protection: u16,
    /// Non-zero if stores go to a file or to shared memory.
    pub shared: u16,
    /// Non-zero if its pages are locked only as they are touched.
    pub locks_on_fault: u16,
    /// Its `MPOL_*` mode and flags.
    pub policy: u16,
}

/// What an address space uses.
#[plain]
pub struct SpaceUsage {
    /// Pages of addresses.
    pub virtual_pages: u64,
    /// The most that there have been.
    pub peak_virtual_pages: u64,
    /// Those that are locked.
    pub locked_pages: u64,
    /// Those that are private and writable, and no stack.
    pub data_pages: u64,
    /// Those of stacks.
    pub stack_pages: u64,
    /// Those of the program's code.
    pub program_pages: u64,
    /// Those of other code.
    pub library_pages: u64,
    /// Pages present.
    pub resident_pages: u64,
    /// The most that there have been.
    pub peak_resident_pages: u64,
    /// Those that belong to no file.
    pub anonymous_pages: u64,
    /// Those of files that are mapped privately.
    pub file_pages: u64,
    /// Those of shared mappings.
    pub shared_pages: u64,
    /// Page tables.
    pub table_pages: u64,
    /// Faults resolved so far.
    pub faults: u64,
    /// The bounds of the program's code.
    pub code: [u64; 2],
    /// The bounds of its initialised data.
    pub data: [u64; 2],
    /// The first break.
    pub heap_start: u64,
}

/// The bit of a personality that fixes the layout of the next program.
pub const ADDR_NO_RANDOMIZE: u32 = 0x4_0000;

/// Address spaces. Arguments and errors are those of the Linux calls.
#[interface]
pub trait Memory {
    /// Gives the object that every program maps: a page of clock data, then the vDSO's image.
    fn set_vdso(&self, object: Shared<MemoryObject>, bytes: u64) -> Result<()>;
    /// Loads the ELF file `origin.at` in a new space, or fails with `ENOEXEC`. The stack may reach `stack_limit` bytes.
    fn load_program(&self, origin: Origin, stack_limit: u64, personality: u32) -> Result<Program>;
    /// Copies a space, copy-on-write.
    fn fork(&self, space: SpaceId) -> Result<Space>;
    /// Frees a space, and returns how many faults it had.
    fn destroy(&self, space: SpaceId) -> Result<u64>;

    /// `mmap`. `file` is a handle of `fs`, unless the mapping is anonymous.
    fn map(&self, who: Requester, request: MapRequest, file: Handle) -> Result<Placed>;
    /// `munmap`.
    fn unmap(&self, space: SpaceId, address: u64, length: u64) -> Result<()>;
    /// `mprotect`.
    fn protect(&self, who: Requester, address: u64, length: u64, protection: u32) -> Result<()>;
    /// `mremap`.
    fn remap(&self, who: Requester, address: u64, length: u64, new_length: u64, flags: u32, to: u64) -> Result<Placed>;
    /// `remap_file_pages`: makes whole pages of a shared mapping show its file from another page on.
    fn remap_pages(&self, space: SpaceId, address: u64, length: u64, page: u64) -> Result<Placed>;
    /// `brk`.
    fn set_break(&self, who: Requester, address: u64) -> Result<Placed>;
    /// `madvise`, but for the advice to populate.
    fn advise(&self, space: SpaceId, address: u64, length: u64, advice: u32) -> Result<()>;
    /// `msync`.
    fn sync(&self, space: SpaceId, address: u64, length: u64, flags: u32) -> Result<()>;
    /// Takes from every space its private copies of the pages that a file has lost.
    fn drop_copies(&self, cut: Cut) -> Result<()>;
    /// `mlock2`, of whole pages. Bringing them in is the caller's job.
    fn lock(&self, who: Requester, address: u64, length: u64, on_fault: bool) -> Result<()>;
    /// `munlock`, of whole pages.
    fn unlock(&self, space: SpaceId, address: u64, length: u64) -> Result<()>;
    /// `mlockall`, or with no flags `munlockall`.
    fn lock_all(&self, who: Requester, flags: u32) -> Result<()>;
    /// `mseal`.
    fn seal(&self, space: SpaceId, address: u64, length: u64) -> Result<()>;
    /// `mbind`: records a policy that has been checked. With one node, all policies place pages alike.
    fn bind(&self, space: SpaceId, address: u64, length: u64, policy: u32) -> Result<()>;
    /// The first mapping that ends above an address, or `ENOMEM`.
    fn extent(&self, space: SpaceId, address: u64) -> Result<Extent>;
    /// Changes how far the stack may grow.
    fn set_stack_limit(&self, space: SpaceId, bytes: u64) -> Result<()>;

    /// What the space uses. It walks the page tables.
    fn usage(&self, space: SpaceId) -> Result<SpaceUsage>;
    /// How many pages are present in it, with its page tables. It needs no memory, and changes nothing.
    fn footprint(&self, space: SpaceId) -> Result<u64>;
    /// Makes the text of `/proc/N/maps`, copies as much as fits, and returns the whole length.
    fn describe(&self, space: SpaceId, into: LeaseMut<'_>) -> Result<usize>;
    /// The same for `/proc/N/smaps`, or for `/proc/N/smaps_rollup`.
    fn describe_pages(&self, space: SpaceId, rollup: bool, into: LeaseMut<'_>) -> Result<usize>;
    /// The bytes that have been promised to all spaces, and how many may be when overcommit is forbidden.
    fn commitment(&self) -> Result<[u64; 2]>;
}

/// A System V shared memory segment. It lasts until it is released and no longer mapped.
#[plain]
pub struct Segment {
    /// Its number in `mm`, which another may have had before.
    pub record: u32,
    /// Its id, which no other that still exists has.
    pub id: u32,
}

/// How a segment is used.
#[plain]
pub struct SegmentUsage {
    /// One for each mapping of it, and one more until it is released.
    pub users: u64,
    /// Its pages that take memory.
    pub resident_pages: u64,
}

/// What `ipc` needs of `mm`. A segment that has gone gives `EINVAL`.
#[interface]
pub trait Segments {
    /// Makes one. Unless it is `unreserved`, its size counts as promised.
    fn create_segment(&self, id: u32, key: u32, size: u64, unreserved: bool) -> Result<Segment>;
    /// Lets it go with its last mapping. Call it once.
    fn release_segment(&self, segment: Segment) -> Result<()>;
    /// Releases all that have not been, since `ipc` has forgotten them.
    fn release_all_segments(&self) -> Result<()>;
    /// How it is used.
    fn segment_usage(&self, segment: Segment) -> Result<SegmentUsage>;
    /// Maps it, as `mmap` would. Without `PROT_WRITE` the mapping can never be made writable.
    fn attach(&self, who: Requester, segment: Segment, request: MapRequest) -> Result<Placed>;
    /// Unmaps what is left of a segment that was attached at an address, and returns its id.
    fn detach(&self, space: SpaceId, address: u64) -> Result<u32>;
}

/// What the core calls for a fault that it cannot resolve from the tokens.
#[interface]
pub trait Pager {
    /// `slot` is the space's slot, `access` an `Access` and `reason` a `Reason`. After `Ok` the core tries again.
    /// `UNMAPPED` becomes `SIGSEGV` or `EFAULT`, and `NO_MEMORY` has some process killed.
    fn fault(&self, slot: u64, address: u64, access: u64, reason: u64) -> Result<()>;
}
