//! Address tokens: tables in memory that a service shares with the core, the shim or a peer.

use crate::fallible::try_box;
use crate::{Error, PAGE_SIZE, Result, Shared, backend};
use alloc::boxed::Box;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use tessera_abi::call::Call;
use tessera_abi::paging::{CpuPaging, Range, VSpace};
use zerocopy::FromBytes;

/// What a token can hold.
///
/// # Safety
/// It must be made of nothing but atomics, since others may write to it at any time.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be in a token",
    note = "use atomic integers, arrays of them, or an `#[atomic]` struct"
)]
pub unsafe trait Atomic: FromBytes + Sync {}

macro_rules! atomics {
    ($($kind:ty),*) => { $(
        // SAFETY: it is an atomic, or one of the core's layouts, which are made of them.
        unsafe impl Atomic for $kind {}
    )* };
}

atomics!(AtomicU8, AtomicU16, AtomicU32, AtomicU64, CpuPaging, Range, VSpace);

// SAFETY: an array holds nothing but its items.
unsafe impl<T: Atomic, const N: usize> Atomic for [T; N] {}

/// The kind of a [`Shared`] token.
#[derive(Debug)]
pub enum Token {}

/// A growable table of slots that start as zeros and never move.
///
/// Others keep their view when the service dies, so a table outlives it. A service that starts again, and makes
/// its tables in the same order, finds them as it left them.
#[derive(Debug)]
pub struct Table<T> {
    handle: u64,
    base: usize,
    capacity: usize,
    length: AtomicUsize,
    slots: PhantomData<T>,
}

impl<T: Atomic> Table<T> {
    /// A table that can grow to `capacity` slots. The capacity counts against the domain's memory limit
    /// for good, and a domain has 48 MiB of addresses for all of its tables.
    pub fn new(capacity: usize) -> Result<Self> {
        let bytes = capacity.checked_mul(size_of::<T>()).ok_or(Error::INVALID)?;
        Self::join(backend::call(Call::TokenCreate, [bytes as u64])?, capacity)
    }

    /// The table that a peer has shared. [`reach`](Self::reach) finds the slots that the peer adds later.
    pub fn open(shared: Shared<Token>) -> Result<Self> {
        Self::join(shared.handle(), usize::MAX)
    }

    fn join(handle: u64, capacity: usize) -> Result<Self> {
        let bytes = backend::call(Call::TokenGrow, [handle, 0])? as usize;
        Self::map(handle, capacity, (bytes / size_of::<T>()).min(capacity))
    }

    pub(crate) fn map(handle: u64, capacity: usize, length: usize) -> Result<Self> {
        let base = backend::call(Call::TokenMap, [handle])? as usize;
        Ok(Self { handle, base, capacity, length: AtomicUsize::new(length), slots: PhantomData })
    }

    /// Lets the shim or a peer see it.
    pub fn shared(&self) -> Shared<Token> {
        Shared::from_handle(self.handle)
    }

    /// The slots that exist so far.
    #[inline]
    pub fn slots(&self) -> &[T] {
        let length = self.length.load(Ordering::Acquire);
        // SAFETY: that many slots are mapped for as long as the domain lives, and any bytes are a valid `T`.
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
        backend::call(Call::TokenGrow, [self.handle, bytes as u64])?;
        self.length.fetch_max((bytes / size_of::<T>()).min(self.capacity), Ordering::Release);
        self.get(index).ok_or(Error::NO_MEMORY)
    }

    /// Wakes all who wait on a word of this table. The wake-up rides on the thread's next crossing, which is
    /// usually the return of the call that it is serving.
    #[inline]
    pub fn wake(&self, word: &AtomicU32) {
        backend::wake_later(self.handle, (word.as_ptr() as usize).wrapping_sub(self.base));
    }
}

/// A value that outlives a crash: a table of one slot. It starts as zeros, which `set_up` may change.
///
/// Keep to settings. Whatever a crash may leave half changed must still be safe to use.
pub fn lasting<T: Atomic>(set_up: impl FnOnce(&T)) -> Result<&'static T> {
    #[derive(FromBytes)]
    #[repr(C)]
    struct Slot<T> {
        value: T,
        is_set_up: AtomicU32,
    }

    // SAFETY: so are both fields.
    unsafe impl<T: Atomic> Atomic for Slot<T> {}

    let table: &Table<Slot<T>> = Box::leak(try_box(Table::new(1)?)?);
    let Slot { value, is_set_up } = table.reach(0)?;
    if is_set_up.load(Ordering::Relaxed) == 0 {
        set_up(value);
        is_set_up.store(1, Ordering::Relaxed);
    }
    Ok(value)
}
