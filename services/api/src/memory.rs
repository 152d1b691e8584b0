//! Address spaces and their layout: what `mm` offers.

use crate::{Handle, Origin};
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
    /// The first address past the stack.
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

/// What an address space uses.
#[plain]
pub struct SpaceUsage {
    /// Pages of addresses.
    pub virtual_pages: u64,
    /// Pages present.
    pub resident_pages: u64,
    /// Faults resolved so far.
    pub faults: u64,
}

/// Address spaces. Arguments and errors are those of the Linux calls.
#[interface]
pub trait Memory {
    /// Gives the object that every program maps: a page of clock data, then the vDSO's image.
    fn set_vdso(&self, object: Shared<MemoryObject>, bytes: u64) -> Result<()>;
    /// Loads the ELF file `origin.at` in a new space, or fails with `ENOEXEC`. The stack may reach `stack_limit` bytes.
    fn load(&self, origin: Origin, stack_limit: u64) -> Result<Program>;
    /// Copies a space, copy-on-write.
    fn fork(&self, space: SpaceId) -> Result<Space>;
    /// Frees a space, and returns how many faults it had.
    fn destroy(&self, space: SpaceId) -> Result<u64>;

    /// `mmap`. `file` is a handle of `fs`, unless the mapping is anonymous.
    fn map(&self, space: SpaceId, request: MapRequest, file: Handle) -> Result<u64>;
    /// `munmap`.
    fn unmap(&self, space: SpaceId, address: u64, length: u64) -> Result<()>;
    /// `mprotect`.
    fn protect(&self, space: SpaceId, address: u64, length: u64, protection: u32) -> Result<()>;
    /// `mremap`.
    fn remap(&self, space: SpaceId, address: u64, length: u64, new_length: u64, flags: u32, to: u64) -> Result<u64>;
    /// `brk`.
    fn set_break(&self, space: SpaceId, address: u64) -> Result<u64>;
    /// `madvise`.
    fn advise(&self, space: SpaceId, address: u64, length: u64, advice: u32) -> Result<()>;
    /// `msync`.
    fn sync(&self, space: SpaceId, address: u64, length: u64, flags: u32) -> Result<()>;
    /// Changes how far the stack may grow.
    fn set_stack_limit(&self, space: SpaceId, bytes: u64) -> Result<()>;

    /// What the space uses. It walks the page tables.
    fn usage(&self, space: SpaceId) -> Result<SpaceUsage>;
    /// Makes the text of `/proc/N/maps`, copies as much as fits, and returns the whole length.
    fn describe(&self, space: SpaceId, into: LeaseMut<'_>) -> Result<usize>;
}

/// What the core calls for a fault that it cannot resolve from the tokens.
#[interface]
pub trait Pager {
    /// `slot` is the space's slot, `access` an `Access` and `reason` a `Reason`. After `Ok` the core tries again.
    /// `UNMAPPED` becomes `SIGSEGV` or `EFAULT`, and `NO_MEMORY` kills the faulting process.
    fn fault(&self, slot: u64, address: u64, access: u64, reason: u64) -> Result<()>;
}
