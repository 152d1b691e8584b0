//! Protection domains: what each is, and what it may do.

mod chain;
mod keeper;
mod life;
mod loader;
mod memory;
mod placement;
mod pool;
mod self_test;
mod stack;
mod status;

pub(crate) use chain::{Interrupted, chain_of};
pub(crate) use keeper::keep;
pub(crate) use life::next_death;
pub(crate) use placement::{at, load_all, start_services};
pub(crate) use stack::{Account, Stack};
pub(crate) use status::{describe, services};

use crate::capability::Holder;
use crate::memory::AddressSpace;
use crate::sync::{BootCell, SpinLock};
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::Ordering;
use tessera_abi::boot::{Grants, MAX_DOMAINS, NO_ENDPOINT};
use tessera_abi::layout::REGION_SIZE;
use tessera_abi::rpc::MAX_ENDPOINTS;
use tessera_abi::{Error, Reply, Result};
use tessera_hal::copy;
use tessera_hal::gate::Gate;
use tessera_hal::table::Owner;
use tessera_heap::fallible::Arc;

/// The function at which the kernel image's services are entered.
pub(crate) type KernelEntry = unsafe extern "C" fn(u64, u64, u64, u64, u64, usize) -> Reply;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Ic0,
    Ic1,
    Ic2,
}

/// The record lasts as long as the system, through each of the domain's lives. All IC0 services are in one, the kernel image.
#[repr(C)]
pub(crate) struct Domain {
    pub gate: Gate,
    pub class: Class,
    /// A bit for each endpoint that it may call.
    callable: u64,
    space: Option<Arc<AddressSpace>>,
    /// The start of its region.
    pub base: usize,
    owner: Owner,
    pub name: &'static str,
    /// Its place in the manifest. The kernel image comes after all that can be there.
    index: usize,
    grants: Grants,
    /// The ticks that a thread may spend in it without sleeping or returning.
    budget: u32,
    can_restart: bool,
    pub capabilities: Holder,
    stacks: SpinLock<pool::Pool>,
    memory: SpinLock<memory::Memory>,
    /// The address and first contents of each writable part of its image, if it can restart.
    initial_data: Vec<(usize, Vec<u8>)>,
    life: SpinLock<life::Life>,
}

static KERNEL: Domain = Domain::new("kernel", MAX_DOMAINS, Class::Ic0, 0, Owner::Core, None);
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
        index: usize,
        class: Class,
        base: usize,
        owner: Owner,
        space: Option<Arc<AddressSpace>>,
    ) -> Self {
        let trusted = matches!(class, Class::Ic0);
        Self {
            gate: Gate::ic2(0),
            class,
            callable: if trusted { u64::MAX } else { 0 },
            space,
            base,
            owner,
            name,
            index,
            grants: if trusted { Grants::all() } else { Grants::empty() },
            budget: u32::MAX,
            can_restart: false,
            capabilities: Holder::new(),
            stacks: SpinLock::new(pool::Pool::new()),
            memory: SpinLock::new(memory::Memory::new(if trusted { usize::MAX } else { 0 })),
            initial_data: Vec::new(),
            life: SpinLock::new(life::Life::new()),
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

    /// Its bit in a set of domains.
    pub(crate) fn bit(&self) -> u32 {
        1 << self.index
    }

    /// Names its words to the wait queues. No other owner is so small a number.
    pub(crate) fn wait_owner(&self) -> usize {
        self.index + 1
    }
}
