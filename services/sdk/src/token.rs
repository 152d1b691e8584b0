//! Address tokens: tables in memory that a service shares with the core or the shim.

use crate::capability::Owned;
use crate::{Error, PAGE_SIZE, Result, Shared, backend};
use core::marker::PhantomData;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use tessera_abi::call::Call;
use zerocopy::FromBytes;

/// The kind of a [`Shared`] token.
#[derive(Debug)]
pub enum Token {}

/// A growable table of slots that start as zeros and never move. `T` is made of atomics, since others see it too.
#[derive(Debug)]
pub struct Table<T> {
    capability: Owned,
    base: usize,
    capacity: usize,
    length: AtomicUsize,
    slots: PhantomData<T>,
}

impl<T: FromBytes + Sync> Table<T> {
    /// An empty table that can grow to `capacity` slots. The capacity counts against the domain's memory limit
    /// for good, and a domain has 80 MiB of addresses for all of its tables.
    pub fn new(capacity: usize) -> Result<Self> {
        let bytes = capacity.checked_mul(size_of::<T>()).ok_or(Error::INVALID)?;
        Self::map(Owned(backend::call(Call::TokenCreate, [bytes as u64])?), capacity, 0)
    }

    pub(crate) fn map(capability: Owned, capacity: usize, length: usize) -> Result<Self> {
        let base = backend::call(Call::TokenMap, [capability.0])? as usize;
        Ok(Self { capability, base, capacity, length: AtomicUsize::new(length), slots: PhantomData })
    }

    /// Lets the shim see it.
    pub fn shared(&self) -> Shared<Token> {
        Shared::from_handle(self.capability.0)
    }

    /// The slots that exist so far.
    #[inline]
    pub fn slots(&self) -> &[T] {
        let length = self.length.load(Ordering::Acquire);
        // SAFETY: that many slots are mapped until the capability is deleted, and any bytes are a valid `T`.
        unsafe { core::slice::from_raw_parts(self.base as *const T, length) }
    }

    /// The slot at `index`, if the table has grown that far.
    #[inline]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.slots().get(index as usize)
    }

    /// The slot at `index`, for which the table grows if it must.
    #[inline]
    pub fn reach(&self, index: u32) -> Result<&T> {
        self.get(index).map_or_else(|| self.grow(index), Ok)
    }

    #[cold]
    fn grow(&self, index: u32) -> Result<&T> {
        if index as usize >= self.capacity {
            return Err(Error::NO_MEMORY);
        }
        let bytes = ((index as usize + 1) * size_of::<T>()).next_multiple_of(PAGE_SIZE);
        backend::call(Call::TokenGrow, [self.capability.0, bytes as u64])?;
        self.length.fetch_max((bytes / size_of::<T>()).min(self.capacity), Ordering::Release);
        self.get(index).ok_or(Error::NO_MEMORY)
    }

    /// Wakes all who wait on a word of this table. The wake-up rides on the thread's next crossing, which is
    /// usually the return of the call that it is serving.
    #[inline]
    pub fn wake(&self, word: &AtomicU32) {
        backend::wake_later(self.capability.0, (word.as_ptr() as usize).wrapping_sub(self.base));
    }
}
