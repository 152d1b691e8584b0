//! The memory manager: it lays out address spaces as Linux does, and publishes them for the core to resolve faults.
//!
//! A space's lock comes first. The locks of the free lists, of a backing record and of the fault log are leaves. No
//! lock is held across a call to `fs`, which may itself be waiting on a space to read `/proc/N/maps`.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod advice;
mod backing;
mod cut;
mod describe;
mod edit;
mod elf;
mod fault_log;
mod layout;
mod load;
mod map;
mod mapping;
mod marks;
mod nodes;
mod pages;
mod protect;
mod remap;
mod segments;
mod settings;
mod slots;
mod space;
mod spaces;
mod stack;
mod store;
#[cfg(test)]
mod tests;
mod tree;

use crate::describe::Listing;
use crate::fault_log::FaultLog;
use crate::layout::{Bases, PAGE, USER_END};
use crate::load::{Loader, Vdso};
use crate::settings::{RANDOM_HEAP, Settings};
use crate::spaces::Spaces;
use crate::store::Store;
use core::sync::atomic::Ordering::Relaxed;
use spin::Once;
use tessera_api::errno::EBUSY;
use tessera_api::{
    ADDR_NO_RANDOMIZE, Cut, Extent, FileMapping, Files, Handle, MapRequest, Memory, Origin, Pager, Placed, Program,
    Requester, Space, SpaceId, SpaceUsage, Stream, copy_out,
};
use tessera_sdk::paging::{AddressSpace, Cpus, Reason};
use tessera_sdk::{Error, LeaseMut, MemoryObject, Result, Service, Shared, system};
use zerocopy::{IntoBytes, TryFromBytes};

/// The frames that one refill adds to a PCache.
const REFILL_FRAMES: usize = 512;

/// The services that `mm` calls.
pub struct Needs {
    /// Opens interpreters, names mapped files, and gives random numbers.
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
        let is_random = !system::boot_arguments()?.split(' ').any(|word| word == "norandmaps");
        let store = Store::new(needs.mapping, Settings::new(system::statistics()?.total_frames * PAGE, is_random))?;
        let cpus = Cpus::attach(&store.spaces, &store.ranges)?;
        let fault_log = FaultLog::new(cpus.logs().len())?;
        Ok(Self { needs, spaces: Spaces::new(store)?, cpus, fault_log, vdso: Once::new() })
    }
}

impl MemoryManager {
    fn settings(&self) -> &Settings {
        &self.spaces.store.settings
    }

    fn choose_bases(&self, stack_limit: u64, personality: u32) -> Result<Bases> {
        let (level, mut random) = (self.settings().randomisation.load(Relaxed), 0u128);
        if level != 0 && personality & ADDR_NO_RANDOMIZE == 0 {
            self.needs.files.random(random.as_mut_bytes())?;
        }
        Ok(Bases::choose(stack_limit, random, level == RANDOM_HEAP))
    }

    fn list(&self, space: SpaceId, listing: Listing, into: LeaseMut<'_>) -> Result<usize> {
        let path_of = |at, path: &mut [u8]| self.needs.files.path_of(Origin { at, ..Origin::default() }, path);
        copy_out(&self.spaces.describe(space, listing, path_of)?, into)
    }

    fn count_faults(&self) {
        self.fault_log.drain(self.cpus.logs(), |slot, faults| self.spaces.add_faults(slot, faults));
    }
}

impl Memory for MemoryManager {
    fn set_vdso(&self, object: Shared<MemoryObject>, bytes: u64) -> Result<()> {
        let vdso = Vdso::new(object, bytes)?;
        if *self.vdso.call_once(|| vdso) == vdso { Ok(()) } else { Err(EBUSY) }
    }

    fn load_program(&self, origin: Origin, stack_limit: u64, personality: u32) -> Result<Program> {
        let Needs { files, stream, .. } = self.needs;
        let open = |path: &[u8]| {
            let from = Origin { at: Handle::WORKING_DIRECTORY, ..origin };
            files.open_executable(from, path, 0).map(|interpreter| interpreter.handle)
        };
        let loader = Loader { spaces: &self.spaces, stream, origin, vdso: self.vdso.get().copied() };
        loader.load(self.choose_bases(stack_limit, personality)?, stack_limit, open)
    }

    fn fork(&self, space: SpaceId) -> Result<Space> {
        self.spaces.fork(space)
    }

    fn destroy(&self, space: SpaceId) -> Result<u64> {
        self.spaces.destroy(space, || self.count_faults())
    }

    fn map(&self, who: Requester, request: MapRequest, file: Handle) -> Result<Placed> {
        self.spaces.map(who, request, file)
    }

    fn unmap(&self, space: SpaceId, address: u64, length: u64) -> Result<()> {
        self.spaces.with(space, |space| space.unmap(address, length))
    }

    fn protect(&self, who: Requester, address: u64, length: u64, protection: u32) -> Result<()> {
        self.spaces.acting_for(who, |space| space.protect(address, length, protection))
    }

    fn remap(&self, who: Requester, address: u64, length: u64, new_length: u64, flags: u32, to: u64) -> Result<Placed> {
        self.spaces.acting_for(who, |space| space.remap(address, length, new_length, flags, to))
    }

    fn remap_pages(&self, space: SpaceId, address: u64, length: u64, page: u64) -> Result<Placed> {
        self.spaces.with(space, |space| space.remap_pages(address, length, page))
    }

    fn set_break(&self, who: Requester, address: u64) -> Result<Placed> {
        self.spaces.acting_for(who, |space| Ok(space.set_break(address)))
    }

    fn advise(&self, space: SpaceId, address: u64, length: u64, advice: u32) -> Result<()> {
        self.spaces.advise(space, address, length, advice)
    }

    fn sync(&self, space: SpaceId, address: u64, length: u64, flags: u32) -> Result<()> {
        self.spaces.sync(space, address, length, flags, |file| self.needs.files.sync(file))
    }

    fn drop_copies(&self, cut: Cut) -> Result<()> {
        self.spaces.drop_copies(cut)
    }

    fn lock(&self, who: Requester, address: u64, length: u64, on_fault: bool) -> Result<()> {
        self.spaces.acting_for(who, |space| space.lock(address, length, on_fault))
    }

    fn unlock(&self, space: SpaceId, address: u64, length: u64) -> Result<()> {
        self.spaces.with(space, |space| space.unlock(address, length))
    }

    fn lock_all(&self, who: Requester, flags: u32) -> Result<()> {
        self.spaces.acting_for(who, |space| space.lock_all(flags))
    }

    fn seal(&self, space: SpaceId, address: u64, length: u64) -> Result<()> {
        self.spaces.with(space, |space| space.seal(address, length))
    }

    fn bind(&self, space: SpaceId, address: u64, length: u64, policy: u32) -> Result<()> {
        self.spaces.with(space, |space| space.bind(address, length, policy))
    }

    fn extent(&self, space: SpaceId, address: u64) -> Result<Extent> {
        self.spaces.with(space, |space| space.extent(address))
    }

    fn set_stack_limit(&self, space: SpaceId, bytes: u64) -> Result<()> {
        self.spaces.with(space, |space| space.set_stack_limit(bytes))
    }

    fn usage(&self, id: SpaceId) -> Result<SpaceUsage> {
        self.count_faults();
        self.spaces.with(id, |space| Ok(SpaceUsage { faults: self.spaces.faults(id), ..space.usage()? }))
    }

    fn footprint(&self, space: SpaceId) -> Result<u64> {
        let census = self.spaces.with(space, |space| space.pages.census(0, USER_END))?;
        Ok(census.private.pages + census.borrowed.pages + census.tables)
    }

    fn describe(&self, space: SpaceId, into: LeaseMut<'_>) -> Result<usize> {
        self.list(space, Listing::Mappings, into)
    }

    fn describe_pages(&self, space: SpaceId, rollup: bool, into: LeaseMut<'_>) -> Result<usize> {
        self.list(space, if rollup { Listing::Rollup } else { Listing::Pages }, into)
    }

    fn commitment(&self) -> Result<[u64; 2]> {
        Ok([self.settings().committed.load(Relaxed), self.settings().commit_limit()])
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
