//! Address tokens: memory that the core maps for itself, and for the domains that hold a capability to it.
//!
//! A token grows but never moves or shrinks, and lasts as long as the system, so a reference into one is always good.
//! It outlives the domain that made it, which gets it back when it starts again.

use crate::domain::{self, Domain};
use crate::memory::window;
use crate::sync::SpinLock;
use crate::wait::{self, Key};
use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use spin::Once;
use tessera_abi::call::Rights;
use tessera_abi::paging::Access;
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_heap::fallible::{TryGrow, try_box};
use zerocopy::FromBytes;

#[derive(Clone, Copy)]
struct View {
    domain: &'static Domain,
    address: usize,
    access: Access,
}

/// Memory that is shared with services. They may write anything to it at any time.
pub struct Token {
    /// Its address in the core's window.
    base: usize,
    capacity: usize,
    length: AtomicUsize,
    /// The lock also orders growth.
    views: SpinLock<Vec<View>>,
    observer: Once<fn(&'static AtomicU32)>,
}

impl Token {
    pub(crate) fn new(capacity: usize) -> Result<&'static Self> {
        let capacity = capacity.checked_next_multiple_of(PAGE_SIZE).ok_or(Error::NO_MEMORY)?;
        let base = window::reserve_shared(capacity)?;
        let (length, views) = (AtomicUsize::new(0), SpinLock::default());
        Ok(Box::leak(try_box(Self { base, capacity, length, views, observer: Once::new() })?))
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) fn length(&self) -> usize {
        self.length.load(Ordering::Acquire)
    }

    /// The token that the kernel image holds by this handle.
    pub fn from_handle(handle: u64) -> Result<&'static Self> {
        domain::kernel().capabilities.token(handle, Rights::READ)
    }

    /// A slot of the table that the token holds, if it has grown that far. `T` is made of atomics.
    #[inline(always)]
    pub fn slot<T: FromBytes + Sync>(&self, index: u32) -> Option<&'static T> {
        let offset = index as usize * size_of::<T>();
        let exists = offset + size_of::<T>() <= self.length.load(Ordering::Acquire);
        // SAFETY: the slot is mapped for good, is aligned since the token starts a page, and any bytes are a `T`.
        exists.then(|| unsafe { &*((self.base + offset) as *const T) })
    }

    /// What to wait on for a word of the token.
    #[inline(always)]
    pub fn key(&self, word: &AtomicU32) -> Key {
        Key::of(word)
    }

    /// Has `observer` called with each word that is woken from now on, unless there is one already. It runs on the
    /// waker's thread, perhaps with interrupts masked, and must not sleep.
    pub fn observe(&self, observer: fn(&'static AtomicU32)) {
        self.observer.call_once(|| observer);
    }

    /// Wakes all who wait on the word at an offset.
    pub(crate) fn wake(&self, offset: usize) {
        if let Some(word) = u32::try_from(offset / size_of::<AtomicU32>()).ok().and_then(|index| self.slot(index)) {
            if let Some(observer) = self.observer.get() {
                observer(word);
            }
            wait::wake(self.key(word), wait::ANY, usize::MAX);
        }
    }

    pub(crate) fn grow(&self, length: usize) -> Result<()> {
        if length > self.capacity {
            return Err(Error::INVALID);
        }
        let views = self.views.lock();
        for offset in (self.length.load(Ordering::Relaxed)..length).step_by(PAGE_SIZE) {
            let page = self.base + offset;
            // The page may be left from an attempt that failed for one of the views.
            if window::frame_at(page).is_none() {
                window::populate(page..page + PAGE_SIZE)?;
            }
            views.iter().try_for_each(|view| view.domain.alias(view.address + offset, page, view.access))?;
            self.length.store(offset + PAGE_SIZE, Ordering::Release);
            crate::thread::current().service_pages.add(1);
        }
        Ok(())
    }

    /// Maps the token in a domain, once, and returns its address there.
    pub(crate) fn map(&'static self, domain: &'static Domain, access: Access) -> Result<usize> {
        if domain.is_kernel() {
            return Ok(self.base);
        }
        let mut views = self.views.lock();
        if let Some(view) = views.iter().find(|view| core::ptr::eq(view.domain, domain) && view.access == access) {
            return Ok(view.address);
        }
        let address = domain.reserve_view(self)?;
        for offset in (0..self.length.load(Ordering::Relaxed)).step_by(PAGE_SIZE) {
            domain.alias(address + offset, self.base + offset, access)?;
        }
        views.try_push(View { domain, address, access }).map(|()| address)
    }

    /// Maps no more of its pages in a domain that has died.
    pub(crate) fn forget_views(&self, domain: &Domain) {
        self.views.lock().retain(|view| !core::ptr::eq(view.domain, domain));
    }
}
