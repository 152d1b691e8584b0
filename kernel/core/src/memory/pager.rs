//! Reading the ranges that the pager publishes, and calling it when they do not settle a fault.

use super::MemoryObject;
use crate::capability::Holder;
use crate::domain::{self, Domain};
use crate::sync::Masked;
use crate::token::Token;
use crate::{cpu, rpc};
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::fence;
use tessera_abi::call::Rights;
use tessera_abi::layout::USER_END;
use tessera_abi::paging::{AROUND_SHIFT, Access, MAX_DEPTH, NO_RANGE, Range, Reason, SHARED, VSpace};
use tessera_abi::rpc::{Parcel, Selector, Shape};
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_heap::fallible::Arc;

pub(super) struct Pager {
    spaces: &'static Token,
    ranges: &'static Token,
    /// Ranges name objects by the pager's handles.
    capabilities: &'static Holder,
    endpoint: u8,
}

static PAGER: spin::Once<Pager> = spin::Once::new();

/// A checked copy of a range.
#[derive(Clone, Copy)]
pub(super) struct Mapping {
    pub start: usize,
    pub end: usize,
    pub object: u64,
    /// What to add to an address for the offset in the object.
    pub shift: usize,
    pub access: Access,
    pub shared: bool,
    /// The size and alignment of the pages to map on one fault.
    pub around: usize,
}

impl Mapping {
    /// Its object. One that the pager has lost has no pages.
    #[inline(always)]
    pub(super) fn object(&self, needed: Rights) -> Result<Arc<MemoryObject>> {
        get()?.capabilities.object(self.object, needed).map_err(|_| Error::PAST_END)
    }
}

/// Makes a domain the pager, if it serves the pager's endpoint and there is none yet.
pub(crate) fn attach(domain: &'static Domain, spaces: &'static Token, ranges: &'static Token) -> Result<()> {
    let endpoint = domain::pager_endpoint();
    if PAGER.is_completed() || !domain::serving(endpoint).is_some_and(|server| core::ptr::eq(server, domain)) {
        return Err(Error::DENIED);
    }
    PAGER.call_once(|| Pager { spaces, ranges, capabilities: &domain.capabilities, endpoint });
    Ok(())
}

#[inline(always)]
pub(super) fn get() -> Result<&'static Pager> {
    PAGER.get().ok_or(Error::UNMAPPED)
}

impl Pager {
    /// The range that holds an address. Whatever the tokens hold, it ends, and gives pages of user space.
    #[inline(always)]
    pub(super) fn find(&self, slot: u32, address: usize) -> core::result::Result<Mapping, Reason> {
        let space = self.spaces.slot::<VSpace>(slot).ok_or(Reason::NoRange)?;
        let version = space.version.load(Acquire);
        let found = self.search(space.root.load(Relaxed), address);
        fence(Acquire);
        if version & 1 != 0 || space.version.load(Relaxed) != version {
            return Err(Reason::Busy);
        }
        found.ok_or(Reason::NoRange)
    }

    #[inline(always)]
    fn search(&self, mut index: u32, address: usize) -> Option<Mapping> {
        for _ in 0..MAX_DEPTH {
            let range = self.ranges.slot::<Range>(index).filter(|_| index != NO_RANGE)?;
            let (start, end) = (range.start.load(Relaxed) as usize, range.end.load(Relaxed) as usize);
            if !(start..end).contains(&address) {
                index = range.children[usize::from(address >= end)].load(Relaxed);
                continue;
            }
            let (flags, offset) = (range.flags.load(Relaxed), range.offset.load(Relaxed) as usize);
            return (end <= USER_END && (start | end | offset).is_multiple_of(PAGE_SIZE)).then(|| Mapping {
                start,
                end,
                object: range.object.load(Relaxed),
                shift: offset.wrapping_sub(start),
                access: Access::from_bits_truncate(flags),
                shared: flags & SHARED != 0,
                around: PAGE_SIZE << (flags >> AROUND_SHIFT & 15).min(9),
            });
        }
        None
    }

    /// Asks the pager to make a fault resolvable. Interrupts are on, and no lock is held.
    #[cold]
    pub(super) fn call(&self, slot: u32, address: usize, access: Access, reason: Reason) -> Result<()> {
        {
            let _masked = Masked::new();
            let counters = &cpu::current().counters;
            counters.pager_calls.add(1);
            counters.pcache_refills.add((reason == Reason::PCacheEmpty).into());
        }
        let words = [slot.into(), address as u64, access.bits().into(), reason as u64];
        // SAFETY: the call has nothing but its words.
        unsafe { rpc::call_from_kernel(Selector::new(self.endpoint, 0, Shape::EMPTY), words, Parcel::default()) }
            .result()
            .map(drop)
    }
}
