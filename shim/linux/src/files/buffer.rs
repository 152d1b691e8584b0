//! Room for an argument or a result that is usually small.

use alloc::vec::Vec;
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;
use zerocopy::FromZeros;

/// Up to `SHORT` items on the stack, or any number on the heap.
pub struct Buffer<T, const SHORT: usize> {
    short: [T; SHORT],
    long: Vec<T>,
}

impl<T: FromZeros, const SHORT: usize> Buffer<T, SHORT> {
    /// One that has allocated nothing.
    #[inline(always)]
    pub fn new() -> Self {
        Self { short: FromZeros::new_zeroed(), long: Vec::new() }
    }

    /// Room for `length` items, which are zero the first time.
    #[inline(always)]
    pub fn room(&mut self, length: usize) -> Result<&mut [T]> {
        match self.short.get_mut(..length) {
            Some(room) => Ok(room),
            None => self.long.try_resize_with(length, T::new_zeroed).map(|()| self.long.as_mut_slice()),
        }
    }

    /// What was stored in the room that was asked for last.
    #[inline(always)]
    pub fn contents(&self) -> &[T] {
        if self.long.is_empty() { &self.short } else { &self.long }
    }
}
