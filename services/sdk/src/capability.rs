//! Owning a capability, and showing it to another domain.

use crate::{Plain, Result, backend};
use core::fmt;
use core::hash::{Hash, Hasher};
use core::marker::PhantomData;
use tessera_abi::call::{Call, Rights};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A capability that is deleted when dropped, with all that were derived from it.
#[derive(Debug)]
pub(crate) struct Owned(pub(crate) u64);

impl Drop for Owned {
    fn drop(&mut self) {
        // It fails only if the capability was revoked, which leaves nothing to do.
        let _ = backend::call(Call::CapabilityDelete, [self.0]);
    }
}

/// The use of a kernel object of kind `K` that stays its owner's. It works until the owner drops the object.
///
/// When one crosses to another domain, in an argument or a result, that domain gets a derived capability to read and
/// write the object, but not to pass it on. The default value names nothing.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Shared<K>(u64, PhantomData<fn() -> K>);

impl<K> Shared<K> {
    /// Names the capability with this handle. The core checks it on each use.
    pub const fn from_handle(handle: u64) -> Self {
        Self(handle, PhantomData)
    }

    /// The capability's number in this domain, or zero.
    pub const fn handle(self) -> u64 {
        self.0
    }
}

impl<K> Plain for Shared<K> {
    #[inline]
    fn share_with(&mut self, receiver: u64) -> Result<()> {
        if self.0 != 0 {
            self.0 = backend::call(Call::CapabilityShare, [self.0, receiver, (Rights::READ | Rights::WRITE).bits()])?;
        }
        Ok(())
    }
}

// By hand, since the derived forms would demand each trait of `K` too.
impl<K> Clone for Shared<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Shared<K> {}

impl<K> Default for Shared<K> {
    fn default() -> Self {
        Self::from_handle(0)
    }
}

impl<K> PartialEq for Shared<K> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<K> Eq for Shared<K> {}

impl<K> Hash for Shared<K> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<K> fmt::Debug for Shared<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "capability {:#x}", self.0)
    }
}
