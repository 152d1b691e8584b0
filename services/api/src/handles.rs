//! What a service keeps for each handle that the shim has chosen.

use crate::Handle;
use crate::errno::EIO;
use alloc::vec::Vec;
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;

/// Values by [`Handle`].
///
/// For a service that can restart, the shim chooses each handle, and does not choose it again until it has closed it.
/// So a handle from before a restart can never name what another program has opened since: it gives `EIO`.
#[derive(Debug)]
pub struct Handles<T>(Vec<Option<T>>);

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Handles<T> {
    /// Stores the value for a handle.
    pub fn insert(&mut self, handle: Handle, value: T) -> Result<()> {
        self.0.try_resize_with(self.0.len().max(handle.0 as usize + 1), || None)?;
        self.0[handle.0 as usize] = Some(value);
        Ok(())
    }

    /// The value for a handle.
    #[inline]
    pub fn get(&mut self, handle: Handle) -> Result<&mut T> {
        self.0.get_mut(handle.0 as usize).and_then(Option::as_mut).ok_or(EIO)
    }

    /// Takes it out.
    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        self.0.get_mut(handle.0 as usize).and_then(Option::take).ok_or(EIO)
    }

    /// Each handle with its value.
    pub fn iter(&mut self) -> impl Iterator<Item = (Handle, &mut T)> {
        (0..).zip(&mut self.0).filter_map(|(number, value)| Some((Handle(number), value.as_mut()?)))
    }
}
