//! Ownership of an address space, which processes made with `CLONE_VM` share.

use crate::Shim;
use crate::exec::AuxiliaryVector;
use core::sync::atomic::AtomicU32;
use tessera_api::{Landmarks, SpaceId, Usage};
use tessera_core::memory::AddressSpace;
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, try_arc};

/// How a program began. Its forks share it.
pub struct Layout {
    /// Where things were put.
    pub landmarks: Landmarks,
    /// The auxiliary vector, which the program may since have changed on its stack.
    pub auxiliary: AuxiliaryVector,
}

/// An address space. Dropping it calls `mm`, and no thread may still run in it then.
pub struct Space {
    /// Its page tables.
    pub tables: Arc<AddressSpace>,
    /// The kinds of `membarrier` that were registered.
    pub barriers: AtomicU32,
    claim: Claim,
}

struct Claim(&'static Shim, SpaceId);

impl Drop for Claim {
    fn drop(&mut self) {
        // It fails only if `mm` is dead, and then nothing is left to free.
        let _ = self.0.memory.destroy(self.1);
    }
}

impl Space {
    /// Takes over a space that `mm` has made, and frees it on failure.
    pub fn adopt(shim: &'static Shim, space: tessera_api::Space) -> Result<Arc<Self>> {
        let claim = Claim(shim, space.id);
        let tables = AddressSpace::from_handle(space.tables.handle())?;
        try_arc(Self { tables, barriers: AtomicU32::new(0), claim })
    }

    /// What it adds to a process's usage.
    pub fn usage(&self) -> Usage {
        Usage { peak_resident_pages: self.tables.peak_resident_pages() as u64, ..Usage::default() }
    }

    /// Its number in `mm`.
    pub fn id(&self) -> SpaceId {
        self.claim.1
    }
}
