//! Ownership of an address space, which processes made with `CLONE_VM` share.

use crate::Shim;
use core::ops::Range;
use core::sync::atomic::AtomicU32;
use tessera_api::SpaceId;
use tessera_core::memory::AddressSpace;
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, try_arc};

/// Where `exec` put things.
#[derive(Clone)]
pub struct Landmarks {
    /// The strings of the arguments.
    pub arguments: Range<usize>,
    /// The strings of the environment.
    pub environment: Range<usize>,
}

/// An address space. Dropping it calls `mm`, and no thread may still run in it then.
pub struct Space {
    /// Its page tables.
    pub tables: Arc<AddressSpace>,
    /// Where things are in it.
    pub landmarks: Landmarks,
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
    pub fn adopt(shim: &'static Shim, space: tessera_api::Space, landmarks: Landmarks) -> Result<Arc<Self>> {
        let claim = Claim(shim, space.id);
        let tables = AddressSpace::from_handle(space.tables.handle())?;
        try_arc(Self { tables, landmarks, barriers: AtomicU32::new(0), claim })
    }

    /// Its number in `mm`.
    pub fn id(&self) -> SpaceId {
        self.claim.1
    }

    /// Gives a share up. Returns the space's count of faults if that frees it.
    pub fn release(share: Arc<Self>) -> u64 {
        let Ok(Self { tables, claim, .. }) = Arc::try_unwrap(share) else { return 0 };
        drop(tables);
        let claim = core::mem::ManuallyDrop::new(claim);
        claim.0.memory.destroy(claim.1).unwrap_or(0)
    }
}
