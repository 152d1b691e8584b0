//! The memory manager: it lays out address spaces as Linux does, and publishes them for the core to resolve faults.
//!
//! A space's lock comes first. The locks of the free lists, of a backing record and of the fault log are leaves. No
//! lock is held across a call to `fs`, which may itself be waiting on a space to read `/proc/N/maps`.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod advice;
mod backing;
mod describe;
mod edit;
mod elf;
mod fault_log;
mod layout;
mod load;
mod map;
mod mapping;
mod nodes;
mod pages;
mod protect;
mod remap;
mod slots;
mod space;
mod spaces;
mod store;
#[cfg(test)]
mod tests;
mod tree;

use crate::fault_log::FaultLog;
use crate::layout::{PAGE, USER_END};
use crate::load::{Loader, Vdso};
use crate::spaces::Spaces;
use crate::store::Store;
use spin::Once;
use tessera_api::errno::EBUSY;
use tessera_api::{
    FileMapping, Files, Handle, MapRequest, Memory, Origin, Pager, Program, Space, SpaceId, SpaceUsage, Stream,
};
use tessera_sdk::paging::{AddressSpace, Cpus, Reason};
use tessera_sdk::{Error, LeaseMut, MemoryObject, Result, Service, Shared, system};
use zerocopy::TryFromBytes;

/// The frames that one refill adds to a PCache.
const REFILL_FRAMES: usize = 512;

/// The services that `mm` calls.
pub struct Needs {
    /// Opens interpreters, and names mapped files.
    pub files: &'static dyn Files,
    /// Holds the pages of mapped files.
    pub mapping: &'static dyn FileMapping,
    /// Reads the headers of programs.
    pub stream: &'static dyn Stream,
}

/// The `mm` service.
pub struct MemoryManager {
    needs: Needs,
    spaces: Spaces<AddressSpace>,
    cpus: Cpus,
    fault_log: FaultLog,
    vdso: Once<Vdso>,
}

impl Service for MemoryManager {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        let store = Store::new(needs.mapping, system::statistics()?.total_frames * PAGE)?;
        let cpus = Cpus::attach(&store.spaces, &store.ranges)?;
        let fault_log = FaultLog::new(cpus.logs().len())?;
        Ok(Self { needs, spaces: Spaces::new(store)?, cpus, fault_log, vdso: Once::new() })
    }
}

impl MemoryManager {
    fn count_faults(&self) {
        self.fault_log.drain(self.cpus.logs(), |slot, faults| self.spaces.add_faults(slot, faults));
    }
}

impl Memory for MemoryManager {
    fn set_vdso(&self, object: Shared<MemoryObject>, bytes: u64) -> Result<()> {
        let vdso = Vdso::new(object, bytes)?;
        if *self.vdso.call_once(|| vdso) == vdso { Ok(()) } else { Err(EBUSY) }
    }

    fn load(&self, origin: Origin, stack_limit: u64) -> Result<Program> {
        let Needs { files, stream, .. } = self.needs;
        let open = |path: &[u8]| {
            let from = Origin { at: Handle::WORKING_DIRECTORY, ..origin };
            files.open_executable(from, path, 0).map(|interpreter| interpreter.handle)
        };
        Loader { spaces: &self.spaces, stream, origin, vdso: self.vdso.get().copied() }.load(stack_limit, open)
    }

    fn fork(&self, space: SpaceId) -> Result<Space> {
        self.spaces.fork(space)
    }

    fn destroy(&self, space: SpaceId) -> Result<u64> {
        self.spaces.destroy(space, || self.count_faults())
    }

    fn map(&self, space: SpaceId, request: MapRequest, file: Handle) -> Result<u64> {
        self.spaces.map(space, request, file)
    }

    fn unmap(&self, space: SpaceId, address: u64, length: u64) -> Result<()> {
        self.spaces.with(space, |space| space.unmap(address, length))
    }

    fn protect(&self, space: SpaceId, address: u64, length: u64, protection: u32) -> Result<()> {
        self.spaces.with(space, |space| space.protect(address, length, protection))
    }

    fn remap(&self, space: SpaceId, address: u64, length: u64, new_length: u64, flags: u32, to: u64) -> Result<u64> {
        self.spaces.with(space, |space| space.remap(address, length, new_length, flags, to))
    }

    fn set_break(&self, space: SpaceId, address: u64) -> Result<u64> {
        self.spaces.with(space, |space| Ok(space.set_break(address)))
    }

    fn advise(&self, space: SpaceId, address: u64, length: u64, advice: u32) -> Result<()> {
        self.spaces.with(space, |space| space.advise(address, length, advice))
    }

    fn sync(&self, space: SpaceId, address: u64, length: u64, flags: u32) -> Result<()> {
        self.spaces.sync(space, address, length, flags, |file| self.needs.files.sync(file))
    }

    fn set_stack_limit(&self, space: SpaceId, bytes: u64) -> Result<()> {
        self.spaces.with(space, |space| space.set_stack_limit(bytes))
    }

    fn usage(&self, id: SpaceId) -> Result<SpaceUsage> {
        self.count_faults();
        self.spaces.with(id, |space| {
            Ok(SpaceUsage {
                virtual_pages: space.tree.within(0, USER_END).map(|mapping| mapping.length() / PAGE).sum(),
                resident_pages: space.pages.census(0, USER_END).map(|all| all.private.pages + all.borrowed.pages)?,
                faults: self.spaces.faults(id),
            })
        })
    }

    fn describe(&self, space: SpaceId, mut into: LeaseMut<'_>) -> Result<usize> {
        let path_of = |at, path: &mut [u8]| self.needs.files.path_of(Origin { at, ..Origin::default() }, path);
        let text = self.spaces.describe(space, path_of)?;
        into.write(0, &text[..text.len().min(into.len())])?;
        Ok(text.len())
    }
}

impl Pager for MemoryManager {
    fn fault(&self, slot: u64, address: u64, _access: u64, reason: u64) -> Result<()> {
        let slot = u32::try_from(slot).map_err(|_| Error::INVALID)?;
        let reason = u8::try_from(reason).ok().and_then(|reason| Reason::try_read_from_bytes(&[reason]).ok());
        match reason.ok_or(Error::INVALID)? {
            // The edit is over once the lock can be had.
            Reason::Busy => self.spaces.with_slot(slot, |_| Ok(())),
            Reason::NoRange => self.spaces.with_slot(slot, |space| space.grow_stack(address)),
            Reason::PCacheEmpty => {
                self.count_faults();
                if self.cpus.refill(REFILL_FRAMES)? == 0 { Err(Error::NO_MEMORY) } else { Ok(()) }
            }
            Reason::NoMemory => Err(Error::NO_MEMORY),
        }
    }
}
