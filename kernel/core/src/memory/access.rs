//! Reading and writing the memory of an address space, whether or not it is the one that is loaded.

use super::AddressSpace;
use super::fault::Unresolved;
use super::frame::Frame;
use crate::thread;
use tessera_abi::layout::USER_END;
use tessera_abi::paging::{Access, Reason};
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_hal::copy::{self, Faulted};
use tessera_hal::paging::Entry;
use tessera_hal::table::index;

/// Which way bytes go between a space and the caller's buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    /// Into the space.
    In,
    /// Out of it.
    Out,
}

impl Direction {
    #[inline(always)]
    pub(super) fn access(self) -> Access {
        if self == Self::In { Access::WRITE } else { Access::READ }
    }

    /// # Safety
    /// As for `copy::copy`.
    #[inline(always)]
    pub(crate) unsafe fn copy(
        self,
        there: *mut u8,
        buffer: *mut u8,
        length: usize,
    ) -> core::result::Result<(), Faulted> {
        // SAFETY: the caller's promise.
        unsafe { if self == Self::In { copy::copy(there, buffer, length) } else { copy::copy(buffer, there, length) } }
    }
}

/// An address at which a copy stopped, and why.
pub(crate) type Stopped = (usize, Error);

#[inline(always)]
fn in_user_space(address: usize, length: usize) -> bool {
    length <= USER_END && address <= USER_END - length
}

#[inline(always)]
pub(super) fn rest_of_page(address: usize) -> usize {
    PAGE_SIZE - address % PAGE_SIZE
}

impl AddressSpace {
    #[inline(always)]
    fn is_loaded(&self) -> bool {
        core::ptr::eq(thread::current().loaded_space.get(), self)
    }

    /// The entry for a page. The lock is held.
    #[inline(always)]
    pub(super) fn entry(&self, address: usize) -> Entry {
        self.root().descend(address, 0, |_, _| None).map_or(Entry::EMPTY, |table| table.get(index(address, 0)))
    }

    /// Makes an access possible without a call, or gives `RETRY`.
    fn fault_alone(&self, address: usize, access: Access) -> Result<()> {
        self.resolve_locked(&mut self.state.lock(), address, access).map_err(|unresolved| match unresolved {
            Unresolved::Refused(error) => error,
            Unresolved::Ask(_) => Error::RETRY,
        })
    }

    /// Runs `work` on the bytes at an address, up to the end of its page, once they allow the access. `work` may meet an
    /// absent page, and is then run again; a fault anywhere else is the caller's error.
    #[inline(always)]
    fn at_page<T>(
        &self,
        address: usize,
        access: Access,
        fault: impl Fn(usize, Access) -> Result<()>,
        work: impl Fn(*mut u8) -> core::result::Result<T, Faulted>,
    ) -> Result<T> {
        loop {
            if self.is_loaded() {
                match work(address as *mut u8) {
                    Ok(value) => return Ok(value),
                    Err(Faulted(faulted)) if faulted / PAGE_SIZE != address / PAGE_SIZE => return Err(Error::INVALID),
                    Err(_) => {}
                }
            } else {
                // The lock keeps the frame in place, and keeps it from becoming copy-on-write.
                let _state = self.state.lock();
                let entry = self.entry(address);
                if entry.allows(access) {
                    if entry.is_device() {
                        return Err(Error::INVALID);
                    }
                    let frame = Frame::containing(entry.address());
                    return frame
                        .with_bytes(|bytes| work(bytes.wrapping_add(address % PAGE_SIZE)))
                        .map_err(|_| Error::INVALID);
                }
            }
            fault(address, access)?;
        }
    }

    /// Copies a page at a time, having `fault` bring in those that are absent.
    ///
    /// # Safety
    /// Whatever is mapped of the buffer must be fit for the copy.
    #[inline(always)]
    unsafe fn copy_pages(
        &self,
        address: usize,
        buffer: *mut u8,
        length: usize,
        direction: Direction,
        fault: impl Fn(usize, Access) -> Result<()> + Copy,
    ) -> core::result::Result<(), Stopped> {
        let mut done = 0;
        while done < length {
            let position = address.wrapping_add(done);
            let count = rest_of_page(position).min(length - done);
            if position >= USER_END {
                return Err((position, Error::UNMAPPED));
            }
            // SAFETY: one side is a page of user space, and the caller answers for the other.
            let work = |there| unsafe { direction.copy(there, buffer.wrapping_add(done), count) };
            self.at_page(position, direction.access(), fault, work).map_err(|error| (position, error))?;
            done += count;
        }
        Ok(())
    }

    /// Copies without calling any service, as a lease copy must.
    ///
    /// # Safety
    /// As for `copy_pages`.
    #[inline]
    pub(crate) unsafe fn copy_alone(
        &self,
        address: usize,
        buffer: *mut u8,
        length: usize,
        direction: Direction,
    ) -> core::result::Result<(), Stopped> {
        // SAFETY: the caller's promise.
        unsafe {
            self.copy_pages(address, buffer, length, direction, |address, access| self.fault_alone(address, access))
        }
    }

    /// Writes for the pager, which so decides that frames may be taken.
    ///
    /// # Safety
    /// As for `copy_pages`.
    pub(crate) unsafe fn write_for_pager(&self, address: usize, buffer: *mut u8, length: usize) -> Result<()> {
        let fault = |address, access| {
            let mut state = self.state.lock();
            match self.resolve_locked(&mut state, address, access) {
                Ok(()) => Ok(()),
                Err(Unresolved::Ask(Reason::PCacheEmpty))
                    if super::refill_pcache(length.div_ceil(PAGE_SIZE) + 1) > 0 =>
                {
                    Ok(())
                }
                Err(Unresolved::Ask(Reason::PCacheEmpty | Reason::NoMemory)) => Err(Error::NO_MEMORY),
                Err(Unresolved::Ask(Reason::NoRange | Reason::Busy)) => Err(Error::UNMAPPED),
                Err(Unresolved::Refused(error)) => Err(error),
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.copy_pages(address, buffer, length, Direction::In, fault) }.map_err(|(_, error)| error)
    }

    /// # Safety
    /// The buffer must be a slice of the kernel's that is fit for the copy.
    #[inline(always)]
    unsafe fn copy(&self, address: usize, buffer: *mut u8, length: usize, direction: Direction) -> Result<()> {
        // SAFETY: one side is user space, and the caller answers for the other.
        unsafe {
            if self.is_loaded()
                && in_user_space(address, length)
                && direction.copy(address as _, buffer, length).is_ok()
            {
                return Ok(());
            }
            self.copy_with_faults(address, buffer, length, direction)
        }
    }

    /// # Safety
    /// As for `copy`.
    #[inline(never)]
    unsafe fn copy_with_faults(
        &self,
        address: usize,
        buffer: *mut u8,
        length: usize,
        direction: Direction,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_pages(address, buffer, length, direction, |address, access| self.fault(address, access)) }
            .map_err(|(_, error)| error)
    }

    /// Fills the buffer from an address. Like all that follow, it may call the pager, so no spin lock may be held.
    #[inline(always)]
    pub fn read(&self, address: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: the slice is ours to write.
        unsafe { self.copy(address, into.as_mut_ptr(), into.len(), Direction::Out) }
    }

    /// Stores the bytes at an address.
    #[inline(always)]
    pub fn write(&self, address: usize, from: &[u8]) -> Result<()> {
        // SAFETY: the slice is only read.
        unsafe { self.copy(address, from.as_ptr().cast_mut(), from.len(), Direction::In) }
    }

    /// Reads up to a zero byte, and returns the length before it. `TOO_BIG` if the buffer fills first.
    #[inline]
    pub fn read_string(&self, address: usize, into: &mut [u8]) -> Result<usize> {
        const ONES: u64 = u64::MAX / 255;
        let mut done = 0;
        while done < into.len() {
            // Most strings are short, so little is read at first; and never past a page, which may be the last.
            let position = address.wrapping_add(done);
            let count = (done + 32).min(rest_of_page(position)).min(into.len() - done);
            let part = &mut into[done..done + count];
            self.read(position, part)?;
            let (words, rest) = part.as_chunks();
            for word in words.iter().map(|&word| u64::from_le_bytes(word)) {
                match word.wrapping_sub(ONES) & !word & ONES << 7 {
                    0 => done += 8,
                    zeros => return Ok(done + zeros.trailing_zeros() as usize / 8),
                }
            }
            match rest.iter().position(|&byte| byte == 0) {
                Some(zero) => return Ok(done + zero),
                None => done += rest.len(),
            }
        }
        Err(Error::TOO_BIG)
    }

    /// Stores `new` in an aligned word if it holds `old`, and returns what it held.
    #[inline]
    pub fn compare_exchange(&self, address: usize, old: u32, new: u32) -> Result<u32> {
        if address >= USER_END {
            return Err(Error::UNMAPPED);
        } else if !address.is_multiple_of(4) {
            return Err(Error::INVALID);
        }
        // SAFETY: the word is aligned, and in user space.
        let work = |word: *mut u8| unsafe { copy::compare_exchange(word.cast(), old, new) };
        self.at_page(address, Access::WRITE, |address, access| self.fault(address, access), work)
    }

    /// Whether at most a page of bytes can be written. It brings their pages in, and changes no byte.
    #[inline]
    pub fn is_writable(&self, address: usize, length: usize) -> bool {
        let probe = |address: usize| self.compare_exchange(address & !3, 0, 0).is_ok();
        length == 0 || probe(address) && (length <= rest_of_page(address) || probe(address + length - 1))
    }

    /// Brings pages in, and says where it had to stop.
    fn bring_in(&self, address: usize, length: usize, write: bool) -> core::result::Result<(), Stopped> {
        let access = if write { Access::WRITE } else { Access::READ };
        let (mut position, end) = (address, address.saturating_add(length));
        while position < end {
            self.fault(position, access).map_err(|error| (position, error))?;
            position += rest_of_page(position);
        }
        Ok(())
    }

    /// Brings in the pages of a range, for reading or for writing.
    pub fn populate(&self, address: usize, length: usize, write: bool) -> Result<()> {
        self.bring_in(address, length, write).map_err(|(_, error)| error)
    }

    /// After a call that lent this space's memory gave `RETRY`: brings in what the copy needed, so that the call can be
    /// made again. The error has the first address that cannot be had. After `NO_MEMORY`, another try goes on there.
    pub fn repair_lease(&self) -> core::result::Result<(), (usize, Error)> {
        let fault = &thread::current().lease_fault;
        let (address, length, write) = fault.take();
        self.bring_in(address, length, write).inspect_err(|&(stopped, error)| {
            if error == Error::NO_MEMORY {
                fault.set((stopped, length - (stopped - address), write));
            }
        })
    }
}
