//! Leases: ranges that a caller lends for the length of a call, and that the core copies on the callee's behalf.

use crate::domain::{self, Domain};
use crate::memory::{AddressSpace, Direction};
use crate::thread::{self, Thread};
use tessera_abi::rpc::{Loan, OWN_MEMORY, USER_MEMORY};
use tessera_abi::{Error, Result};

/// Bytes of some address space, which their first lender was entitled to.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// Null for the kernel half. Otherwise it is the thread's program's or an IC2 domain's, and outlives the call.
    space: *const AddressSpace,
    address: usize,
    pub length: usize,
    writable: bool,
    /// Whose death revokes the lease.
    lender: &'static Domain,
}

impl Place {
    /// The place must not outlive the bytes.
    pub(crate) fn of_kernel(bytes: &[u8]) -> Self {
        let (address, length) = (bytes.as_ptr() as usize, bytes.len());
        Self { space: core::ptr::null(), address, length, writable: false, lender: domain::kernel() }
    }

    /// Checks what a domain says that it has: its own memory, or part of a lease that it holds on this thread.
    #[inline(always)]
    pub(crate) fn check(thread: &Thread, domain: &'static Domain, loan: Loan) -> Result<Self> {
        let (length, writable) = (loan.length, loan.writable != 0);
        let own = |space| Self { space, address: loan.position, length, writable, lender: domain };
        match loan.source {
            USER_MEMORY if domain.is_kernel() && !thread.user_space.get().is_null() => Ok(own(thread.user_space.get())),
            OWN_MEMORY => domain.buffer(loan.position, length).map(|_| own(domain.space())),
            number => {
                let held = thread.serving.get().and_then(|stack| stack.lease(number)).ok_or(Error::INVALID)?;
                if loan.position > held.length || length > held.length - loan.position || writable != held.writable {
                    return Err(Error::INVALID);
                }
                Ok(Self { address: held.address.wrapping_add(loan.position), length, ..held })
            }
        }
    }

    /// Copies between a buffer and the place from `offset`, calling no service.
    ///
    /// # Safety
    /// The bytes must be within the place, in a direction that it allows, and whatever is mapped of the buffer must be
    /// fit for the copy.
    #[inline(always)]
    pub(crate) unsafe fn copy(
        &self,
        offset: usize,
        buffer: *mut u8,
        length: usize,
        direction: Direction,
    ) -> Result<()> {
        let address = self.address.wrapping_add(offset);
        if self.lender.is_dead() {
            return Err(Error::DEAD);
        }
        // SAFETY: the space outlives the call, and the caller answers for the rest.
        unsafe {
            let Some(space) = self.space.as_ref() else {
                return direction.copy(address as *mut u8, buffer, length).map_err(|_| Error::INVALID);
            };
            space
                .copy_alone(address, buffer, length, direction)
                .map_err(|(stopped, error)| self.failure(stopped, error))
        }
    }

    /// Whatever stopped a copy of the program's memory, its first lender decides: it may bring pages in, or lend less.
    #[cold]
    fn failure(&self, stopped: usize, error: Error) -> Error {
        let thread = thread::current();
        if self.space != thread.user_space.get() || error == Error::INVALID {
            return Error::INVALID;
        }
        thread.lease_fault.set((stopped, self.length - stopped.wrapping_sub(self.address), self.writable));
        Error::RETRY
    }
}
