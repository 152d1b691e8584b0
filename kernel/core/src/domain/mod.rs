//! Protection domains: their memory, their authority, and their death.

mod loader;
mod placement;
mod self_test;
mod stack;

pub(crate) use placement::{describe, load_all, start_services};
pub(crate) use stack::Stack;

use crate::capability::Holder;
use crate::memory::{AddressSpace, Frame, window};
use crate::sync::{BootCell, SpinLock};
use crate::{report, wait};
use core::fmt;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use tessera_abi::boot::{Grants, NO_ENDPOINT};
use tessera_abi::layout::{self, REGION_SIZE};
use tessera_abi::paging::Access;
use tessera_abi::rpc::MAX_ENDPOINTS;
use tessera_abi::{Error, PAGE_SIZE, Reply, Result};
use tessera_hal::gate::Gate;
use tessera_hal::paging::Entry;
use tessera_hal::table::{Attributes, Owner, PhysAddr, Table};
use tessera_hal::trap::Position;
use tessera_hal::{copy, kernel_root};
use tessera_heap::fallible::Arc;

/// The function at which the kernel image's services are entered.
pub(crate) type KernelEntry = unsafe extern "C" fn(u64, u64, u64, u64, u64, usize) -> Reply;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Ic0,
    Ic1,
    Ic2,
}

/// A domain lasts as long as the system. All IC0 services are in one, the kernel image.
#[repr(C)]
pub(crate) struct Domain {
    pub gate: Gate,
    pub class: Class,
    /// Whether it is in IC1 and alive: one test for the call that matters most.
    live_in_ic1: AtomicBool,
    /// A bit for each endpoint that it may call.
    callable: u64,
    space: Option<Arc<AddressSpace>>,
    /// The start of its region.
    pub base: usize,
    owner: Owner,
    pub name: &'static str,
    grants: Grants,
    pub capabilities: Holder,
    stacks: SpinLock<stack::Pool>,
    mappings_end: AtomicUsize,
    heap: SpinLock<Heap>,
}

struct Heap {
    /// How many bytes the domain has been given, and how many are mapped: more, after an attempt that failed.
    given: usize,
    mapped: usize,
    limit: usize,
}

static KERNEL: Domain = Domain::new("kernel", Class::Ic0, 0, Owner::Core, None);
static KERNEL_ENTRY: BootCell<Option<KernelEntry>> = BootCell::new(None);
static ENDPOINTS: [BootCell<Option<&'static Domain>>; MAX_ENDPOINTS] = [const { BootCell::new(None) }; _];
static PAGER_ENDPOINT: BootCell<u8> = BootCell::new(NO_ENDPOINT);

#[inline(always)]
pub(crate) fn kernel() -> &'static Domain {
    &KERNEL
}

#[inline(always)]
pub(crate) fn kernel_entry() -> KernelEntry {
    KERNEL_ENTRY.get().expect("the entry is known before any call")
}

/// The domain that serves an endpoint.
#[inline(always)]
pub(crate) fn serving(endpoint: u8) -> Option<&'static Domain> {
    ENDPOINTS.get(usize::from(endpoint))?.get()
}

pub(crate) fn pager_endpoint() -> u8 {
    PAGER_ENDPOINT.get()
}

impl Domain {
    /// A domain with no memory and no way in yet. Only the kernel image has any authority from the start.
    const fn new(
        name: &'static str,
        class: Class,
        base: usize,
        owner: Owner,
        space: Option<Arc<AddressSpace>>,
    ) -> Self {
        let trusted = matches!(class, Class::Ic0);
        Self {
            gate: Gate::ic2(0),
            class,
            live_in_ic1: AtomicBool::new(matches!(class, Class::Ic1)),
            callable: if trusted { u64::MAX } else { 0 },
            space,
            base,
            owner,
            name,
            grants: if trusted { Grants::all() } else { Grants::empty() },
            capabilities: Holder::new(),
            stacks: SpinLock::new(stack::Pool::new()),
            mappings_end: AtomicUsize::new(base + layout::MAPPINGS.start),
            heap: SpinLock::new(Heap { given: 0, mapped: 0, limit: if trusted { usize::MAX } else { 0 } }),
        }
    }

    #[inline(always)]
    pub(crate) fn is_kernel(&self) -> bool {
        core::ptr::eq(self, kernel())
    }

    #[inline(always)]
    pub(crate) fn is_dead(&self) -> bool {
        self.gate.closed.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub(crate) fn is_live_in_ic1(&self) -> bool {
        self.live_in_ic1.load(Ordering::Relaxed)
    }

    /// The address space of a domain in IC2.
    ///
    /// # Safety
    /// It must be in IC2.
    #[inline(always)]
    pub(crate) unsafe fn own_space(&self) -> &AddressSpace {
        // SAFETY: every IC2 domain has one.
        unsafe { self.space.as_deref().unwrap_unchecked() }
    }

    /// Its own address space, or null if it is in the kernel half.
    #[inline(always)]
    pub(crate) fn space(&self) -> *const AddressSpace {
        self.space.as_ref().map_or(core::ptr::null(), Arc::as_ptr)
    }

    pub(crate) fn region(&self) -> Range<usize> {
        self.base..self.base + REGION_SIZE
    }

    #[inline(always)]
    pub(crate) fn may_call(&self, endpoint: u8) -> bool {
        usize::from(endpoint) < MAX_ENDPOINTS && self.callable >> endpoint & 1 != 0
    }

    pub(crate) fn require(&self, grant: Grants) -> Result<()> {
        if self.grants.contains(grant) { Ok(()) } else { Err(Error::DENIED) }
    }

    /// Checks that bytes lie in the domain's region. They may be unmapped or read-only, so use a guarded copy.
    #[inline(always)]
    pub(crate) fn buffer(&self, address: usize, length: usize) -> Result<*mut u8> {
        let within = length <= REGION_SIZE && address.wrapping_sub(self.base) <= REGION_SIZE - length;
        if self.is_kernel() || within || length == 0 { Ok(address as *mut u8) } else { Err(Error::INVALID) }
    }

    /// Copies from the memory of the domain that the thread is in.
    #[inline]
    pub(crate) fn read(&self, address: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: one side is a slice of ours, and the other the domain's.
        unsafe { copy::copy(into.as_mut_ptr(), self.buffer(address, into.len())?, into.len()) }
            .map_err(|_| Error::INVALID)
    }

    /// Copies to the memory of the domain that the thread is in.
    pub(crate) fn write(&self, address: usize, from: &[u8]) -> Result<()> {
        // SAFETY: as for `read`.
        unsafe { copy::copy(self.buffer(address, from.len())?, from.as_ptr(), from.len()) }.map_err(|_| Error::INVALID)
    }

    /// Names its words to the wait queues.
    pub(crate) fn wait_owner(&self) -> usize {
        core::ptr::from_ref(self) as usize
    }

    fn root(&self) -> Table {
        self.space.as_ref().map_or_else(kernel_root, |space| space.root())
    }

    fn map_new(&self, address: usize, access: Access, fill: impl FnOnce(Frame)) -> Result<()> {
        window::map_new(self.root(), address, Attributes::memory(self.owner, access), fill)
    }

    /// Maps a page of the core's window at an address of the domain.
    pub(crate) fn alias(&self, address: usize, page: usize, access: Access) -> Result<()> {
        let frame = window::frame_at(page).ok_or(Error::INVALID)?;
        window::map(self.root(), address, Entry::leaf(frame, Attributes::memory(self.owner, access), 0))
    }

    /// Addresses for a token or a device.
    pub(crate) fn reserve_mapping(&self, bytes: usize) -> Result<usize> {
        if self.is_kernel() {
            return window::reserve_shared(bytes);
        }
        window::reserve(&self.mappings_end, self.base + layout::MAPPINGS.end, bytes)
    }

    pub(crate) fn map_device(&self, page: PhysAddr) -> Result<usize> {
        let (address, attributes) =
            (self.reserve_mapping(PAGE_SIZE)?, Attributes { device: true, ..Attributes::data(self.owner) });
        window::map(self.root(), address, Entry::leaf(page, attributes, 0)).map(|()| address)
    }

    /// Takes the capacity of a token out of the domain's memory limit, for good.
    pub(crate) fn charge(&self, bytes: usize) -> Result<()> {
        let mut heap = self.heap.lock();
        let limit =
            bytes.checked_next_multiple_of(PAGE_SIZE).and_then(|bytes| heap.limit.checked_sub(bytes.max(PAGE_SIZE)));
        heap.limit = limit.filter(|&limit| limit >= heap.given).ok_or(Error::NO_MEMORY)?;
        Ok(())
    }

    /// Extends the heap, within the manifest's limit, and returns the address of the new part.
    pub(crate) fn grow_heap(&self, bytes: usize) -> Result<usize> {
        let (start, mut heap) = (self.base + layout::HEAP.start, self.heap.lock());
        let end = heap
            .given
            .checked_add(bytes)
            .filter(|&end| end <= heap.limit.min(layout::HEAP.len()) && !self.is_kernel())
            .ok_or(Error::NO_MEMORY)?;
        while heap.mapped < end {
            self.map_new(start + heap.mapped, Access::READ | Access::WRITE, |_| {})?;
            heap.mapped += PAGE_SIZE;
        }
        Ok(start + core::mem::replace(&mut heap.given, end))
    }

    /// Ends the domain that the running thread is in. Each thread in it returns to its caller with `DEAD`: at once if it
    /// sleeps there, at its next trap if it runs there, and when it comes back if it has gone on into another domain.
    pub(crate) fn kill(&self, cause: fmt::Arguments<'_>, position: Position) {
        self.live_in_ic1.store(false, Ordering::SeqCst);
        if self.gate.closed.swap(true, Ordering::SeqCst) || self.name == self_test::NAME {
            return;
        }
        log::error!("domain {} died: {cause}", self.name);
        report::domain_backtrace(self, position);
        wait::wake_owner(self.wait_owner());
    }
}
