//! Address spaces, and the operations on ranges of their pages.
//!
//! An entry either owns a reference to a private frame, or borrows an object's frame or the zero page. A borrowed
//! entry can be dropped at any time, since a fault brings it back.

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

fn keep_if_owned(_address: usize, entry: Entry) -> Entry {
    if entry.is_owned() { entry } else { Entry::EMPTY }
}

/// Finds the tables of pages for rising addresses, with one walk for each table.
struct Cursor {
    root: Table,
    last: Option<(usize, Table)>,
}

impl Cursor {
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
        try_arc(Self { translation, state: SpinLock::new(State { links: Links::default(), slot }) })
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
        Sweep::new(&self.translation).pages(range.clone(), keep_if_owned);
        state.links.trim(self, range);
    }

    /// Drops the borrowed pages wherever an object may be mapped from an offset on.
    pub(super) fn forget_pages(&self, object: &MemoryObject, offset: usize) {
        let mut state = self.state.lock();
        let mut sweep = Sweep::new(&self.translation);
        for link in state.links.to(object) {
            let kept = offset.saturating_sub(link.addresses.start.wrapping_add(link.shift));
            sweep.pages(link.addresses.start.saturating_add(kept)..link.addresses.end, keep_if_owned);
        }
        drop(sweep);
        if offset == 0 {
            state.links.remove(self, object);
        }
    }

    fn unmap_locked(&self, state: &mut State, range: Range<usize>) {
        Sweep::new(&self.translation).pages(range.clone(), |_, _| Entry::EMPTY);
        state.links.trim(self, range);
    }

    pub(crate) fn unmap(&self, range: Range<usize>) {
        self.unmap_locked(&mut self.state.lock(), range);
    }

    /// Drops every page, for good. A thread that still runs here faults.
    pub(crate) fn destroy(&self) {
        let mut state = self.state.lock();
        state.slot = None;
        self.unmap_locked(&mut state, EVERYTHING);
    }

    pub(crate) fn restrict(&self, range: Range<usize>, access: Access) {
        let _state = self.state.lock();
        Sweep::new(&self.translation).pages(range, |_, entry| entry.restricted(access));
    }

    pub(crate) fn resident(&self, range: Range<usize>) -> usize {
        let (_state, mut count) = (self.state.lock(), 0);
        Sweep::new(&self.translation).pages(range, |_, entry| {
            count += 1;
            entry
        });
        count
    }

    /// Shares the private pages with another space, copy-on-write. After an error, some may have been shared.
    pub(crate) fn share(&self, with: &Self, range: Range<usize>) -> Result<()> {
        let (first, second) = match core::ptr::from_ref(self).cmp(&core::ptr::from_ref(with)) {
            core::cmp::Ordering::Less => (self, with),
            core::cmp::Ordering::Greater => (with, self),
            core::cmp::Ordering::Equal => return Err(Error::INVALID),
        };
        let first = first.state.lock();
        let second = second.state.lock();
        first.slot.and(second.slot).ok_or(Error::BAD_HANDLE)?;
        let (mut target, mut outcome) = (Cursor { root: with.root(), last: None }, Ok(()));
        Sweep::new(&self.translation).pages(range, |address, entry| {
            if !entry.is_owned() || outcome.is_err() {
                return entry;
            }
            let shared = entry.restricted(Access::READ | Access::EXECUTE);
            outcome = target.copy(address, shared);
            shared
        });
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
        let mut position = from.start;
        let outcome = loop {
            let mut batch = arrayvec::ArrayVec::<(usize, Entry), 64>::new();
            let Some(first) = self.first_page(position..from.end) else { break Ok(()) };
            position = (first + batch.capacity() * PAGE_SIZE).min(from.end);
            Sweep::new(&self.translation).pages(first..position, |address, entry| {
                batch.extend(entry.is_owned().then_some((address, entry)));
                entry
            });
            let mut target = Cursor { root: self.root(), last: None };
            if let Err(error) =
                batch.iter().try_for_each(|&(address, entry)| target.copy(address - from.start + to.start, entry))
            {
                break Err(error);
            }
        };
        self.unmap_locked(&mut state, if outcome.is_ok() { from } else { to });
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
