//! A domain's heap, tokens and mappings: giving them within its limit, and taking them back when it has died.

use super::Domain;
use crate::capability::Object;
use crate::memory::{Frame, window};
use crate::thread;
use crate::token::Token;
use alloc::vec::Vec;
use core::mem;
use core::ops::Range;
use tessera_abi::call::Rights;
use tessera_abi::layout::{HEAP, MAPPINGS};
use tessera_abi::paging::Access;
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_hal::kernel_root;
use tessera_hal::paging::Entry;
use tessera_hal::table::{Attributes, PhysAddr, Table};
use tessera_heap::fallible::TryGrow;

/// How much is unmapped at a time, since interrupts wait meanwhile.
const RELEASE_STEP: usize = 4 << 20;

pub(super) struct Memory {
    pub limit: usize,
    /// How much of the limit its tokens and its own threads take.
    charged: usize,
    /// How many bytes of heap it has been given, and how many are mapped: more, after an attempt that failed.
    given: usize,
    mapped: usize,
    /// Whether the limit was what the last request ran into.
    pub was_refused: bool,
    /// How many bytes of addresses for mappings have been given out.
    mappings: usize,
    /// The tokens that it has made. Others may refer to them for good.
    made: Vec<Made>,
    /// The tokens that are mapped in it.
    viewed: Vec<&'static Token>,
}

struct Made {
    token: &'static Token,
    /// Its original capability, which lasts too, so that peers keep theirs.
    handle: u64,
    /// Whether the present life has asked for it.
    is_taken: bool,
}

impl Memory {
    pub(super) const fn new(limit: usize) -> Self {
        Self {
            limit,
            charged: 0,
            given: 0,
            mapped: 0,
            was_refused: false,
            mappings: 0,
            made: Vec::new(),
            viewed: Vec::new(),
        }
    }

    /// The bytes of its heap and its tokens.
    pub(super) fn in_use(&self) -> usize {
        self.mapped + self.made.iter().map(|made| made.token.length()).sum::<usize>()
    }

    fn admit(&mut self, bytes: usize) -> Result<()> {
        self.was_refused = bytes > self.limit - self.charged - self.given;
        if self.was_refused { Err(Error::NO_MEMORY) } else { Ok(()) }
    }
}

impl Domain {
    pub(super) fn root(&self) -> Table {
        self.space.as_ref().map_or_else(kernel_root, |space| space.root())
    }

    pub(super) fn map_new(&self, address: usize, access: Access, fill: impl FnOnce(Frame)) -> Result<()> {
        window::map_new(self.root(), address, Attributes::memory(self.owner, access), fill)
    }

    /// Unmaps pages of its region, and frees the frames that are its own.
    ///
    /// # Safety
    /// Nothing may use the pages again.
    pub(super) unsafe fn release(&self, pages: Range<usize>) {
        for start in pages.clone().step_by(RELEASE_STEP) {
            // SAFETY: the caller's promise.
            unsafe { window::release_in(self.space.as_deref(), start..pages.end.min(start + RELEASE_STEP)) };
        }
    }

    /// Maps a page of the core's window at an address of the domain.
    pub(crate) fn alias(&self, address: usize, page: usize, access: Access) -> Result<()> {
        let frame = window::frame_at(page).ok_or(Error::INVALID)?;
        window::map(self.root(), address, Entry::leaf(frame, Attributes::memory(self.owner, access), 0))
    }

    /// Addresses for a token or a device, with an unmapped page after them.
    fn reserve_mapping(&self, bytes: usize) -> Result<usize> {
        if self.is_kernel() {
            return window::reserve_shared(bytes);
        }
        let mut memory = self.memory.lock();
        let end = Some(memory.mappings + bytes + PAGE_SIZE).filter(|&end| end <= MAPPINGS.len());
        Ok(self.base + MAPPINGS.start + mem::replace(&mut memory.mappings, end.ok_or(Error::NO_MEMORY)?))
    }

    /// Addresses for its view of a token, which ends with its life.
    pub(crate) fn reserve_view(&self, token: &'static Token) -> Result<usize> {
        let address = self.reserve_mapping(token.capacity())?;
        self.memory.lock().viewed.try_push(token).map(|()| address)
    }

    pub(crate) fn map_device(&self, page: PhysAddr) -> Result<usize> {
        let (address, attributes) =
            (self.reserve_mapping(PAGE_SIZE)?, Attributes { device: true, ..Attributes::data(self.owner) });
        window::map(self.root(), address, Entry::leaf(page, attributes, 0)).map(|()| address)
    }

    /// Takes bytes out of its limit.
    pub(super) fn charge(&self, bytes: usize) -> Result<()> {
        let mut memory = self.memory.lock();
        memory.admit(bytes).map(|()| memory.charged += bytes)
    }

    pub(super) fn refund(&self, bytes: usize) {
        self.memory.lock().charged -= bytes;
    }

    /// A handle to the first token of this capacity that an earlier life left, or else to a new one, which counts
    /// against the limit.
    pub(crate) fn make_token(&self, capacity: usize) -> Result<u64> {
        let capacity = capacity.max(1).checked_next_multiple_of(PAGE_SIZE).ok_or(Error::NO_MEMORY)?;
        let mut memory = self.memory.lock();
        if let Some(left) = memory.made.iter_mut().find(|made| !made.is_taken && made.token.capacity() == capacity) {
            left.is_taken = true;
            return Ok(left.handle);
        }
        memory.admit(capacity)?;
        memory.made.try_make_room(1)?;
        let token = Token::new(capacity)?;
        memory.charged += capacity;
        let handle = self.capabilities.create(Object::Token(token), Rights::all())?;
        memory.made.try_push(Made { token, handle, is_taken: true }).map(|()| handle)
    }

    /// Extends the heap, within the manifest's limit, and returns the address of the new part.
    pub(crate) fn grow_heap(&self, bytes: usize) -> Result<usize> {
        let (start, mut memory) = (self.base + HEAP.start, self.memory.lock());
        memory.admit(bytes)?;
        let end = Some(memory.given + bytes).filter(|&end| end <= HEAP.len() && !self.is_kernel());
        let end = end.ok_or(Error::NO_MEMORY)?;
        while memory.mapped < end {
            self.map_new(start + memory.mapped, Access::READ | Access::WRITE, |_| {})?;
            memory.mapped += PAGE_SIZE;
            thread::current().service_pages.add(1);
        }
        Ok(start + mem::replace(&mut memory.given, end))
    }

    /// Deletes its capabilities, frees the heap, and unmaps all tokens and devices. Its own tokens wait for its next life.
    ///
    /// # Safety
    /// The domain must be dead, with no thread in it.
    pub(super) unsafe fn reclaim_memory(&self) {
        self.capabilities.clear(|object| matches!(object, Object::Token(_)));
        let (heap, mappings, viewed) = {
            let memory = &mut *self.memory.lock();
            memory.made.iter_mut().for_each(|made| made.is_taken = false);
            (memory.given, memory.was_refused) = (0, false);
            (mem::take(&mut memory.mapped), mem::take(&mut memory.mappings), mem::take(&mut memory.viewed))
        };
        viewed.iter().for_each(|token| token.forget_views(self));
        for (start, length) in [(HEAP.start, heap), (MAPPINGS.start, mappings)] {
            // SAFETY: the caller's promise, and no token will map a page there any more.
            unsafe { self.release(self.base + start..self.base + start + length) };
        }
    }
}
