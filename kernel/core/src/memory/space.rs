//! Address spaces, and the operations on ranges of their pages.
//!
//! An entry either owns a reference to a private frame, or borrows an object's frame or the zero page. A borrowed
//! entry can be dropped at any time, since a fault brings it back.

use super::fault::zero_frame;
use super::frame::{Frame, Purpose};
use super::links::Links;
use super::object::MemoryObject;
use super::sweep::{self, Sweep};
use crate::cpu::{self, Cpu};
use crate::domain;
use crate::sync::{Masked, SpinLock};
use core::ops::Range;
use tessera_abi::call::Rights;
use tessera_abi::layout::USER_END;
use tessera_abi::paging::Access;
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_hal::paging::{self, Entry};
use tessera_hal::table::{Table, index, span};
use tessera_hal::tlb::{self, Translation};
use tessera_heap::fallible::{Arc, try_arc};

/// The whole lower half, so that a sweep of it empties every table.
const EVERYTHING: Range<usize> = 0..USER_END + PAGE_SIZE;

pub(super) struct State {
    pub links: Links,
    /// The pager's slot for it. An IC2 domain's space has none, and nor has one that was destroyed.
    pub slot: Option<u32>,
    pub residence: Residence,
}

/// Counts the entries that are of real pages.
#[derive(Default)]
pub(super) struct Residence {
    now: usize,
    /// The most that there were before any was dropped.
    earlier_peak: usize,
}

impl Residence {
    #[inline(always)]
    pub(super) fn gain(&mut self, pages: usize) {
        self.now = self.now.wrapping_add(pages);
    }

    #[inline(always)]
    pub(super) fn lose(&mut self, pages: usize) {
        (self.now, self.earlier_peak) = (self.now.wrapping_sub(pages), self.peak());
    }

    pub(super) fn peak(&self) -> usize {
        self.earlier_peak.max(self.now)
    }
}

/// Whether an entry that is not empty is of a page that takes memory.
#[inline(always)]
pub(super) fn is_real(entry: Entry) -> bool {
    entry.address() != zero_frame().address()
}

/// The page tables of a program or of an IC2 domain. Each lives in an [`Arc`].
pub struct AddressSpace {
    pub(super) translation: Translation,
    /// The lock also guards the tables.
    pub(super) state: SpinLock<State>,
}

/// Checks that a domain's words name whole pages of user space.
pub(crate) fn page_range(start: u64, length: u64) -> Result<Range<usize>> {
    let end = start
        .checked_add(length)
        .filter(|&end| end <= USER_END as u64 && (start | end).is_multiple_of(PAGE_SIZE as u64));
    end.map(|end| start as usize..end as usize).ok_or(Error::INVALID)
}

/// Drops the pages of a range, or only the borrowed ones, and returns how many of them were real.
#[inline(always)]
fn drop_pages<const OWNED_TOO: bool>(sweep: &mut Sweep<'_>, range: Range<usize>) -> usize {
    let mut dropped = 0;
    sweep.pages(range, |_, entry| {
        if entry.is_owned() && !OWNED_TOO {
            return entry;
        }
        dropped += usize::from(is_real(entry));
        Entry::EMPTY
    });
    dropped
}

/// Finds the tables of pages for rising addresses, with one walk for each table.
struct Cursor {
    root: Table,
    last: Option<(usize, Table)>,
    copied: usize,
}

impl Cursor {
    fn new(space: &AddressSpace) -> Self {
        Self { root: space.root(), last: None, copied: 0 }
    }

    #[inline(always)]
    fn reach(&mut self, address: usize) -> Option<Table> {
        if self.last.is_none_or(|(number, _)| number != address / span(1)) {
            self.last = Some((address / span(1), sweep::reach(self.root, address)?));
        }
        self.last.map(|(_, table)| table)
    }

    /// Gives a private page a second entry, where there is none.
    #[inline(always)]
    fn copy(&mut self, address: usize, entry: Entry) -> Result<()> {
        let (table, index) = (self.reach(address).ok_or(Error::NO_MEMORY)?, index(address, 0));
        if !table.get(index).is_empty() {
            return Err(Error::INVALID);
        }
        Frame::containing(entry.address()).retain();
        sweep::mark(table, index, index);
        table.set(index, entry);
        self.copied += 1;
        Ok(())
    }
}

impl AddressSpace {
    pub(crate) fn new(slot: Option<u32>) -> Result<Arc<Self>> {
        let masked = Masked::new();
        let frames = &cpu::current().frames;
        let root = frames.take_table(Purpose::UserTable).ok_or(Error::NO_MEMORY)?;
        let Some(translation) = Translation::new(root) else {
            frames.give_table(Frame::containing(root.frame()));
            return Err(Error::NO_MEMORY);
        };
        drop(masked);
        paging::add_kernel_half(root);
        let state = State { links: Links::default(), slot, residence: Residence::default() };
        try_arc(Self { translation, state: SpinLock::new(state) })
    }

    /// The space that the kernel image holds by this handle.
    pub fn from_handle(handle: u64) -> Result<Arc<Self>> {
        domain::kernel().capabilities.space(handle, Rights::READ | Rights::WRITE)
    }

    pub(crate) fn root(&self) -> Table {
        self.translation.root()
    }

    /// Loads a space, or none, on this CPU.
    ///
    /// # Safety
    /// Interrupts must be masked, and the space must live until the CPU loads another.
    #[inline(always)]
    pub(crate) unsafe fn activate(space: *const Self, cpu: &Cpu) {
        cpu.counters.space_switches.add(1);
        // SAFETY: the caller's promise.
        unsafe {
            match space.as_ref() {
                Some(space) => space.translation.activate(&cpu.hardware),
                None => tlb::deactivate(),
            }
        }
    }

    /// Drops the borrowed pages of a range, and its links.
    #[cold]
    pub(super) fn unlink(&self, state: &mut State, range: Range<usize>) {
        state.residence.lose(drop_pages::<false>(&mut Sweep::new(&self.translation), range.clone()));
        state.links.trim(self, range);
    }

    /// Drops the borrowed pages wherever these offsets of an object may be mapped.
    pub(super) fn forget_pages(&self, object: &MemoryObject, offsets: Range<usize>) {
        let mut state = self.state.lock();
        let (mut sweep, mut dropped) = (Sweep::new(&self.translation), 0);
        for link in state.links.to(object) {
            let Range { start, end } = link.addresses;
            let address_of =
                |offset: usize| start + offset.saturating_sub(start.wrapping_add(link.shift)).min(end - start);
            dropped += drop_pages::<false>(&mut sweep, address_of(offsets.start)..address_of(offsets.end));
        }
        drop(sweep);
        state.residence.lose(dropped);
        if offsets == (0..usize::MAX) {
            state.links.remove(self, object);
        }
    }

    fn unmap_locked(&self, state: &mut State, range: Range<usize>) {
        state.residence.lose(drop_pages::<true>(&mut Sweep::new(&self.translation), range.clone()));
        state.links.trim(self, range);
    }

    pub(crate) fn unmap(&self, range: Range<usize>) {
        self.unmap_locked(&mut self.state.lock(), range);
    }

    /// Drops every page, for good. A thread that still runs here faults.
    pub(crate) fn destroy(&self) {
        let mut state = self.state.lock();
        state.slot = None;
        Sweep::new(&self.translation).pages(EVERYTHING, |_, _| Entry::EMPTY);
        state.links.trim(self, EVERYTHING);
    }

    pub(crate) fn restrict(&self, range: Range<usize>, access: Access) {
        let _state = self.state.lock();
        Sweep::new(&self.translation).pages(range, |_, entry| entry.restricted(access));
    }

    /// Shares the private pages with another space, copy-on-write. After an error, some may have been shared.
    pub(crate) fn share(&self, with: &Self, range: Range<usize>) -> Result<()> {
        let is_first = match core::ptr::from_ref(self).cmp(&core::ptr::from_ref(with)) {
            core::cmp::Ordering::Equal => return Err(Error::INVALID),
            order => order.is_lt(),
        };
        let mut first = if is_first { self } else { with }.state.lock();
        let mut second = if is_first { with } else { self }.state.lock();
        first.slot.and(second.slot).ok_or(Error::BAD_HANDLE)?;
        let (mut target, mut outcome) = (Cursor::new(with), Ok(()));
        Sweep::new(&self.translation).pages(range, |address, entry| {
            if !entry.is_owned() || outcome.is_err() {
                return entry;
            }
            let shared = entry.restricted(Access::READ | Access::EXECUTE);
            outcome = target.copy(address, shared);
            shared
        });
        if is_first { &mut second } else { &mut first }.residence.gain(target.copied);
        outcome
    }

    /// Moves the private pages to a separate range, all or none, and drops the others.
    pub(crate) fn relocate(&self, from: Range<usize>, to: Range<usize>) -> Result<()> {
        if from.start < to.end && to.start < from.end {
            return Err(Error::INVALID);
        }
        let mut state = self.state.lock();
        self.unmap_locked(&mut state, to.clone());
        // A sweep keeps its own copy of the marks of the tables that it is in, so nothing is added during one.
        let (mut position, mut copied) = (from.start, 0);
        let outcome = loop {
            let mut batch = arrayvec::ArrayVec::<(usize, Entry), 64>::new();
            let Some(first) = self.first_page(position..from.end) else { break Ok(()) };
            position = (first + batch.capacity() * PAGE_SIZE).min(from.end);
            Sweep::new(&self.translation).pages(first..position, |address, entry| {
                batch.extend(entry.is_owned().then_some((address, entry)));
                entry
            });
            let mut target = Cursor::new(self);
            let outcome =
                batch.iter().try_for_each(|&(address, entry)| target.copy(address - from.start + to.start, entry));
            copied += target.copied;
            if outcome.is_err() {
                break outcome;
            }
        };
        self.unmap_locked(&mut state, if outcome.is_ok() { from } else { to });
        // Only now, so that the peak does not count a page in both places.
        state.residence.gain(copied);
        outcome
    }

    /// The first address of the range that has a table of pages. The lock is held.
    fn first_page(&self, mut range: Range<usize>) -> Option<usize> {
        while !range.is_empty() {
            let missing = (0..3).rev().find(|&level| self.root().descend(range.start, level, |_, _| None).is_none());
            let Some(level) = missing else { return Some(range.start) };
            range.start = (range.start + 1).next_multiple_of(span(level + 1));
        }
        None
    }
}

impl Drop for AddressSpace {
    /// A program's space was emptied by `destroy`, or never held anything. An IC2 domain's is never dropped.
    fn drop(&mut self) {
        paging::remove_kernel_half(self.root());
        let _masked = Masked::new();
        cpu::current().frames.give_table(Frame::containing(self.root().frame()));
    }
}
