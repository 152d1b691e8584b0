//! Memory that a caller lends for the length of a call.
//!
//! A copy can fail with [`Error::RETRY`] when a lent page is absent. Pass that on with `?` before committing anything:
//! the first lender brings the page in and calls again.

use crate::{Error, Result, backend};
use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ptr::copy_nonoverlapping;
use tessera_abi::call::Call;
use tessera_abi::rpc::{Loan, OWN_MEMORY, USER_MEMORY};

/// Where lent bytes are. It is not `Send`, because a lease's number means something only on its thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub(crate) source: usize,
    pub(crate) position: usize,
    pub(crate) length: usize,
    thread: PhantomData<*const ()>,
}

impl Place {
    #[inline(always)]
    pub(crate) fn new(source: usize, position: usize, length: usize) -> Self {
        Self { source, position, length, thread: PhantomData }
    }

    #[inline(always)]
    fn narrow(self, offset: usize, length: usize) -> Result<Self> {
        if offset > self.length || length > self.length - offset {
            return Err(Error::INVALID);
        }
        Ok(Self::new(self.source, self.position.wrapping_add(offset), length))
    }

    #[inline(always)]
    pub(crate) fn loan(self, writable: bool) -> Loan {
        Loan { source: self.source, position: self.position, length: self.length, writable: writable.into() }
    }

    /// # Safety
    /// `buffer` must be valid for `self.length` bytes in the call's direction.
    #[inline]
    unsafe fn copy(self, call: Call, buffer: *const u8) -> Result<()> {
        let arguments = [self.source as u64, self.position as u64, buffer as u64, self.length as u64];
        // SAFETY: the caller's promise covers the buffer, and the core checks the lease.
        unsafe { backend::call_with_memory(call, arguments) }.map(drop)
    }

    /// # Safety
    /// `into` must be valid for writing `self.length` bytes.
    #[inline]
    unsafe fn read(self, into: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise covers `into`, and a lease of own memory borrows a slice that holds the place.
        unsafe {
            if self.source != OWN_MEMORY {
                return self.copy(Call::LeaseRead, into);
            }
            copy_nonoverlapping(self.position as *const u8, into, self.length);
        }
        Ok(())
    }
}

/// Bytes that the callee may read.
#[derive(Clone, Copy, Debug)]
pub struct Lease<'a>(pub(crate) Place, pub(crate) PhantomData<&'a [u8]>);

/// Bytes that the callee may write.
#[derive(Debug)]
pub struct LeaseMut<'a>(pub(crate) Place, pub(crate) PhantomData<&'a mut [u8]>);

macro_rules! common_methods {
    ($lease:ident) => {
        impl $lease<'_> {
            /// Lends memory of the program that this thread runs. The core honours it only in the kernel image.
            #[inline(always)]
            pub fn user(address: usize, length: usize) -> Self {
                Self(Place::new(USER_MEMORY, address, length), PhantomData)
            }

            /// The number of bytes.
            #[inline(always)]
            pub fn len(&self) -> usize {
                self.0.length
            }

            /// Whether there are none.
            #[inline(always)]
            pub fn is_empty(&self) -> bool {
                self.0.length == 0
            }
        }
    };
}

common_methods!(Lease);
common_methods!(LeaseMut);

impl Lease<'_> {
    /// A part of the lease.
    #[inline(always)]
    pub fn slice(&self, offset: usize, length: usize) -> Result<Self> {
        Ok(Self(self.0.narrow(offset, length)?, PhantomData))
    }

    /// Fills `into` with the bytes from `offset`.
    #[inline]
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: `into` has that length.
        unsafe { self.0.narrow(offset, into.len())?.read(into.as_mut_ptr()) }
    }

    /// Appends `length` bytes from `offset` to a vector that has room for them, and so need not be cleared first.
    #[inline]
    pub fn append(&self, offset: usize, length: usize, to: &mut Vec<u8>) -> Result<()> {
        let room = to.spare_capacity_mut().get_mut(..length).ok_or(Error::INVALID)?;
        // SAFETY: the room has that length, and a read that succeeds has filled it.
        unsafe {
            self.0.narrow(offset, length)?.read(room.as_mut_ptr().cast())?;
            to.set_len(to.len() + length);
        }
        Ok(())
    }
}

impl LeaseMut<'_> {
    /// A part of the lease.
    #[inline(always)]
    pub fn slice(&mut self, offset: usize, length: usize) -> Result<LeaseMut<'_>> {
        Ok(LeaseMut(self.0.narrow(offset, length)?, PhantomData))
    }

    /// Stores `from` at `offset`.
    #[inline]
    pub fn write(&mut self, offset: usize, from: &[u8]) -> Result<()> {
        let place = self.0.narrow(offset, from.len())?;
        // SAFETY: `from` has the place's length, and a lease of own memory borrows a slice that holds the place.
        unsafe {
            if place.source != OWN_MEMORY {
                return place.copy(Call::LeaseWrite, from.as_ptr());
            }
            copy_nonoverlapping(from.as_ptr(), place.position as *mut u8, place.length);
        }
        Ok(())
    }
}

impl<'a> From<&'a [u8]> for Lease<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Place::new(OWN_MEMORY, bytes.as_ptr() as usize, bytes.len()), PhantomData)
    }
}

impl<'a> From<&'a mut [u8]> for LeaseMut<'a> {
    #[inline(always)]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self(Place::new(OWN_MEMORY, bytes.as_mut_ptr() as usize, bytes.len()), PhantomData)
    }
}
