//! Memory objects: sparse arrays of pages that can be read, written and mapped.

use crate::capability::Owned;
use crate::{Lease, LeaseMut, Result, Shared, backend, lease::Place, system};
use tessera_abi::call::{Call, Resource};

/// A memory object. Dropping it unmaps it everywhere and frees its pages.
#[derive(Debug)]
pub struct MemoryObject(Owned);

impl MemoryObject {
    /// An object that reads as zeros and takes no memory until written. Needs the `objects` grant.
    pub fn new(size: u64) -> Result<Self> {
        backend::call(Call::ObjectCreate, [size]).map(|handle| Self(Owned(handle)))
    }

    /// The archive that came with the boot image, and its length. Needs the `archive` grant, and works once.
    pub fn archive() -> Result<(Self, u64)> {
        let object = Self(Owned(backend::call(Call::Acquire, [Resource::Archive as u64])?));
        Ok((object, system::statistics()?.archive_bytes))
    }

    /// Lets another service read, write or map it.
    pub fn shared(&self) -> Shared<Self> {
        Shared::from_handle(self.0.0)
    }

    /// Sets the size, past which a mapped access fails. What is cut off is unmapped, freed, and reads as zeros.
    pub fn resize(&self, size: u64) -> Result<()> {
        backend::call(Call::ObjectResize, [self.0.0, size]).map(drop)
    }

    /// Makes a hole of whole pages: they are unmapped, freed, and read as zeros. The size stays.
    pub fn discard(&self, offset: u64, length: u64) -> Result<()> {
        backend::call(Call::ObjectDiscard, [self.0.0, offset, length]).map(drop)
    }

    /// Fills the lease from `offset`. Holes, and anything past the end, read as zeros.
    #[inline]
    pub fn read(&self, offset: u64, into: LeaseMut<'_>) -> Result<()> {
        self.shared().read(offset, into)
    }

    /// Stores the lease at `offset`, and grows the object to fit. After an error a first part may have been stored.
    #[inline]
    pub fn write(&self, offset: u64, from: Lease<'_>) -> Result<()> {
        self.shared().write(offset, from)
    }

    /// The number of pages that take memory.
    pub fn resident_pages(&self) -> Result<u64> {
        backend::call(Call::ObjectResident, [self.0.0])
    }

    /// The first page from this one on that takes memory, or that does not; `u64::MAX` if there is none.
    pub fn find(&self, page: u64, resident: bool) -> Result<u64> {
        backend::call(Call::ObjectFind, [self.0.0, page, resident.into()])
    }

    /// The date of the latest fault for a store through a shared mapping, or zero if none came since the last call.
    pub fn take_store_time(&self) -> Result<u64> {
        backend::call(Call::ObjectStoreTime, [self.0.0])
    }
}

impl Shared<MemoryObject> {
    /// As [`MemoryObject::read`]. `BAD_HANDLE` once the owner has dropped the object, or has died.
    #[inline]
    pub fn read(self, offset: u64, into: LeaseMut<'_>) -> Result<()> {
        self.copy(Call::ObjectRead, offset, into.0)
    }

    /// As [`MemoryObject::write`].
    #[inline]
    pub fn write(self, offset: u64, from: Lease<'_>) -> Result<()> {
        self.copy(Call::ObjectWrite, offset, from.0)
    }

    #[inline]
    fn copy(self, call: Call, offset: u64, place: Place) -> Result<()> {
        let arguments = [self.handle(), offset, place.source as u64, place.position as u64, place.length as u64];
        // SAFETY: the place comes from a live lease of the call's direction.
        unsafe { backend::call_with_memory(call, arguments) }.map(drop)
    }
}
