//! Resolves faults from the pager's tokens alone: zero pages, new pages, copy-on-write and objects' pages.
//!
//! The space's lock is held from reading the range to setting the entry. The pager changes a range first and then asks
//! for a sweep, which takes that lock: so no entry outlives the range that allowed it.

use super::frame::Frame;
use super::object::{self, Contents};
use super::pager::{self, Mapping};
use super::pages::Pages;
use super::space::{AddressSpace, State, is_real};
use super::sweep;
use crate::wait::Key;
use crate::{clock, cpu};
use core::sync::atomic::AtomicU64;
use tessera_abi::call::Rights;
use tessera_abi::layout::USER_END;
use tessera_abi::paging::{Access, Reason};
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_hal::paging::{self, Entry};
use tessera_hal::table::{Attributes, Owner, Table, index};
use tessera_hal::{copy, tlb};

#[repr(C, align(4096))]
struct Page([AtomicU64; PAGE_SIZE / 8]);

/// It has atomics only to be among the image's data, which is in the direct map. Nothing writes it.
static ZERO_PAGE: Page = Page([const { AtomicU64::new(0) }; _]);

pub(super) fn zero_frame() -> Frame {
    Frame::containing(paging::image_frame(&raw const ZERO_PAGE as usize))
}

/// Why a fault is not resolved.
#[derive(Clone, Copy)]
pub(super) enum Unresolved {
    /// The pager may be able to change that.
    Ask(Reason),
    /// The access is wrong.
    Refused(Error),
}

pub(super) type Resolved<T = ()> = core::result::Result<T, Unresolved>;

impl From<Error> for Unresolved {
    fn from(error: Error) -> Self {
        if error == Error::NO_MEMORY { Self::Ask(Reason::NoMemory) } else { Self::Refused(error) }
    }
}

/// One page's entry, under the space's lock.
struct Slot<'a> {
    space: &'a AddressSpace,
    page: usize,
    table: Table,
    old: Entry,
}

#[inline(always)]
fn leaf(frame: Frame, access: Access) -> Entry {
    Entry::leaf(frame.address(), Attributes::memory(Owner::User, access), 0)
}

#[inline(always)]
fn new_frame() -> Resolved<Frame> {
    cpu::current().frames.take_cached().ok_or(Unresolved::Ask(Reason::PCacheEmpty))
}

impl Slot<'_> {
    /// How many real pages it had.
    #[inline(always)]
    fn had(&self) -> usize {
        usize::from(!self.old.is_empty() && is_real(self.old))
    }

    /// Sets the entry, and releases the frame that it replaces.
    #[inline(always)]
    fn set(&self, entry: Entry) {
        let index = index(self.page, 0);
        if self.old.is_empty() {
            sweep::mark(self.table, index, index);
        } else if self.old.address() == entry.address() {
            self.table.set(index, entry);
            // The pager may have narrowed the range, and not yet asked for the sweep that would then find no change.
            let lost = |access| self.old.allows(access) && !entry.allows(access);
            if lost(Access::WRITE) || lost(Access::EXECUTE) {
                self.space.translation.flush(self.page..self.page + PAGE_SIZE);
            }
            return self.space.translation.refresh(self.page);
        } else {
            // Break before make: no two CPUs may see different frames.
            self.table.set(index, Entry::EMPTY);
            self.space.translation.flush(self.page..self.page + PAGE_SIZE);
            if self.old.is_owned() {
                cpu::current().frames.release(Frame::containing(self.old.address()));
            }
        }
        self.table.set(index, entry);
        tlb::publish();
    }

    #[inline(always)]
    fn set_private(&self, frame: Frame, access: Access) {
        if access.contains(Access::EXECUTE) {
            frame.publish_code();
        }
        self.set(leaf(frame, access).owned());
    }

    /// Maps a private copy of a frame, or of zeros.
    #[inline(always)]
    fn set_copy(&self, source: Option<Frame>, access: Access) -> Resolved {
        let frame = new_frame()?;
        match source {
            Some(source) => {
                // SAFETY: the new frame is ours, and the source is kept by an entry or an object whose lock is held.
                // Both are mapped, so the copy cannot fault.
                let copy = |to, from| unsafe { copy::copy(to, from, PAGE_SIZE) };
                let _ = source.with_bytes(|from| frame.with_bytes(|to| copy(to, from)));
            }
            None => drop(frame.zeroed()),
        }
        self.set_private(frame, access);
        Ok(())
    }

    /// Maps the object's resident pages near the fault, where nothing is mapped, and returns how many.
    #[inline(always)]
    fn map_around(&self, contents: &mut Contents, mapping: &Mapping, access: Access) -> usize {
        let block = self.page & !(mapping.around - 1);
        let (start, end) = (block.max(mapping.start), (block + mapping.around).min(mapping.end));
        // An offset that wraps within the range is past the end of any object.
        let Some(first) = self.page.wrapping_add(mapping.shift).checked_sub(self.page - start) else { return 0 };
        let first = first / PAGE_SIZE;
        let limit = (first + (end - start) / PAGE_SIZE).min(contents.size.div_ceil(PAGE_SIZE));
        let (template, mut next, mut mapped) = (leaf(Frame(0), access), first, 0);
        sweep::mark(self.table, index(start, 0), index(end - 1, 0));
        while next < limit {
            let words = contents.pages.run(next).unwrap_or_default();
            for (index, word) in (index(start, 0) + next - first..).zip(words.iter_mut().take(limit - next)) {
                if *word != 0 && self.table.get(index).is_empty() {
                    let frame = object::prepare(word, access.contains(Access::EXECUTE), access.contains(Access::WRITE));
                    self.table.set(index, template.with_address(frame.address()));
                    mapped += 1;
                }
            }
            next = Pages::next_leaf(next);
        }
        mapped
    }
}

impl State {
    /// The pager's slot for the space, and the range that holds an address.
    #[inline(always)]
    pub(super) fn mapping_at(&self, address: usize) -> Resolved<(u32, Mapping)> {
        let number = self.slot.filter(|_| address < USER_END).ok_or(Error::UNMAPPED)?;
        Ok((number, pager::get()?.find(number, address).map_err(Unresolved::Ask)?))
    }
}

impl AddressSpace {
    /// Makes an access possible, if that takes no call. The lock is held.
    pub(super) fn resolve_locked(&self, state: &mut State, address: usize, access: Access) -> Resolved {
        let cpu = cpu::current();
        cpu.counters.page_faults.add(1);
        let (number, mapping) = state.mapping_at(address)?;
        if !mapping.access.contains(access | Access::READ) {
            return Err(Error::PROTECTED.into());
        }
        self.provide(state, &mapping, address, access)?;
        cpu.frames.log_fault(number);
        Ok(())
    }

    /// Gives a page the frame that an access needs. Its entry allows no more than the range does.
    #[inline(always)]
    pub(super) fn provide(&self, state: &mut State, mapping: &Mapping, address: usize, access: Access) -> Resolved {
        let page = address & !(PAGE_SIZE - 1);
        let table = sweep::reach(self.root(), page).ok_or(Error::NO_MEMORY)?;
        let slot = Slot { space: self, page, table, old: table.get(index(page, 0)) };
        let writing = access.contains(Access::WRITE);
        if slot.old.allows(access) {
            // Another CPU was first.
            self.translation.refresh(page);
        } else if slot.old.is_owned() {
            let frame = Frame::containing(slot.old.address());
            match frame.is_exclusive() {
                true => slot.set_private(frame, mapping.access),
                false if writing => slot.set_copy(Some(frame), mapping.access)?,
                false => slot.set_private(frame, mapping.access - Access::WRITE),
            }
        } else if mapping.object != 0 {
            self.resolve_from_object(state, &slot, mapping, writing)?;
        } else if writing {
            slot.set_copy(None, mapping.access)?;
            state.residence.gain(1 - slot.had());
        } else {
            slot.set(leaf(zero_frame(), mapping.access - Access::WRITE));
            state.residence.lose(slot.had());
        }
        Ok(())
    }

    #[inline(never)]
    fn resolve_from_object(&self, state: &mut State, slot: &Slot<'_>, mapping: &Mapping, writing: bool) -> Resolved {
        let access = if mapping.shared { mapping.access } else { mapping.access - Access::WRITE };
        let needed = if access.contains(Access::WRITE) { Rights::READ | Rights::WRITE } else { Rights::READ };
        let object = mapping.object(needed)?;
        let copies = writing && !mapping.shared;
        if !copies && let Some(stale) = state.links.add(self, &object, mapping.shift, mapping.start..mapping.end)? {
            // That may free the slot's table, so the access must fault again.
            self.unlink(state, stale);
            return Ok(());
        }
        let (mut contents, number) = (object.state.lock(), slot.page.wrapping_add(mapping.shift) / PAGE_SIZE);
        if number >= contents.size.div_ceil(PAGE_SIZE) {
            return Err(Error::PAST_END.into());
        }
        let resident = Some(contents.pages.get(number)).filter(|&word| word != 0).map(object::frame_in);
        if copies {
            return slot.set_copy(resident, mapping.access).map(|()| state.residence.gain(1 - slot.had()));
        }
        if writing {
            contents.stored_at = clock::INFO.wall();
        }
        if resident.is_none() {
            contents.insert(number, new_frame()?.zeroed())?;
        }
        if !slot.old.is_empty() {
            slot.table.set(index(slot.page, 0), Entry::EMPTY);
            self.translation.flush(slot.page..slot.page + PAGE_SIZE);
            state.residence.lose(slot.had());
        }
        state.residence.gain(slot.map_around(&mut contents, mapping, access));
        tlb::publish();
        Ok(())
    }

    /// Runs `attempt` under the lock, and asks the pager for help until it succeeds or the pager refuses.
    #[inline(always)]
    pub(super) fn with_pager<T>(
        &self,
        address: usize,
        access: Access,
        attempt: impl Fn(&mut State) -> Resolved<T>,
    ) -> Result<T> {
        loop {
            let mut state = self.state.lock();
            let (reason, slot) = match attempt(&mut state) {
                Ok(value) => return Ok(value),
                Err(Unresolved::Refused(error)) => return Err(error),
                Err(Unresolved::Ask(reason)) => (reason, state.slot.ok_or(Error::UNMAPPED)?),
            };
            drop(state);
            pager::get()?.call(slot, address, access, reason)?;
        }
    }

    /// Makes an access possible, with the pager's help if need be.
    pub fn fault(&self, address: usize, access: Access) -> Result<()> {
        self.with_pager(address, access, |state| self.resolve_locked(state, address, access))
    }

    /// What to wait on for a word. If `shared`, a word of a shared mapping has the same key in every space.
    #[inline]
    pub fn key(&self, address: usize, shared: bool) -> Result<Key> {
        let private = Key::at(core::ptr::from_ref(self) as usize, address);
        if address >= USER_END {
            return Err(Error::UNMAPPED);
        } else if !shared {
            return Ok(private);
        }
        self.with_pager(address, Access::READ, |state| {
            let (_, mapping) = state.mapping_at(address)?;
            if !mapping.access.contains(Access::READ) {
                return Err(Error::PROTECTED.into());
            } else if !mapping.shared {
                return Ok(private);
            }
            Ok(Key::at(mapping.object(Rights::READ)?.as_ptr() as usize, address.wrapping_add(mapping.shift)))
        })
    }
}
