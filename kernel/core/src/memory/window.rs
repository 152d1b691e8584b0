//! Mapping memory that is never paged: the core's window, and the regions of domains.

use super::AddressSpace;
use super::frame::{FREE, Frame, Purpose};
use crate::cpu;
use crate::sync::SpinLock;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_hal::paging::Entry;
use tessera_hal::table::{Attributes, Owner, PhysAddr, Table, index};
use tessera_hal::{kernel_root, layout, tlb};

/// Orders changes to these tables, which are never freed.
static TABLES: SpinLock<()> = SpinLock::new(());
static TOKENS_END: AtomicUsize = AtomicUsize::new(layout::TOKENS.start);
static INBOXES_END: AtomicUsize = AtomicUsize::new(layout::INBOXES.start);

/// Takes `bytes` from the addresses that `next` hands out up to `end`, with an unmapped page after them.
fn reserve(next: &AtomicUsize, end: usize, bytes: usize) -> Result<usize> {
    let advance = |start: usize| start.checked_add(bytes)?.checked_add(PAGE_SIZE).filter(|&next| next <= end);
    next.fetch_update(Relaxed, Relaxed, advance).map_err(|_| Error::NO_MEMORY)
}

/// Addresses for the core's view of a token or a device.
pub(crate) fn reserve_shared(bytes: usize) -> Result<usize> {
    reserve(&TOKENS_END, layout::TOKENS.end, bytes)
}

/// Addresses for the core's view of an inbox.
pub(crate) fn reserve_inbox(bytes: usize) -> Result<usize> {
    reserve(&INBOXES_END, layout::INBOXES.end, bytes)
}

/// Sets the entry for a page that is not mapped, or that has this entry already.
pub(crate) fn map(root: Table, address: usize, entry: Entry) -> Result<()> {
    let _tables = TABLES.lock();
    let table = root
        .descend(address, 0, |_, _| cpu::current().frames.take_table(Purpose::SystemTable))
        .ok_or(Error::NO_MEMORY)?;
    table.set(index(address, 0), entry);
    tlb::publish();
    Ok(())
}

/// Maps a new frame, which `fill` may write after it is zeroed.
pub(crate) fn map_new(root: Table, address: usize, attributes: Attributes, fill: impl FnOnce(Frame)) -> Result<()> {
    let frame = FREE.lock().take(Purpose::System).ok_or(Error::NO_MEMORY)?;
    fill(frame.zeroed());
    map(root, address, Entry::leaf(frame.address(), attributes, 0).owned()).inspect_err(|_| FREE.lock().give(frame))
}

/// Backs pages of the core's window with zeroed memory, all or none.
pub(crate) fn populate(pages: Range<usize>) -> Result<()> {
    pages.clone().step_by(PAGE_SIZE).try_for_each(|page| {
        // SAFETY: nothing has been told of the pages yet.
        map_new(kernel_root(), page, Attributes::data(Owner::Core), |_| {})
            .inspect_err(|_| unsafe { release(pages.start..page) })
    })
}

fn entry_at(root: Table, address: usize) -> Option<(Table, Entry)> {
    let table = root.descend(address, 0, |_, _| None)?;
    Some((table, table.get(index(address, 0)))).filter(|(_, entry)| !entry.is_empty())
}

/// The frame behind a page that [`map`] has mapped.
pub(crate) fn frame_in(root: Table, address: usize) -> Option<PhysAddr> {
    entry_at(root, address).map(|(_, entry)| entry.address())
}

/// The frame behind a page of the core's window, outside the direct map.
pub(crate) fn frame_at(address: usize) -> Option<PhysAddr> {
    frame_in(kernel_root(), address)
}

/// Unmaps pages of the kernel half, and frees the frames that were new.
///
/// # Safety
/// Nothing may use the pages again.
pub(crate) unsafe fn release(pages: Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { release_in(None, pages) }
}

/// The same in the space of an IC2 domain, if one is given.
///
/// # Safety
/// As for `release`.
pub(crate) unsafe fn release_in(space: Option<&AddressSpace>, pages: Range<usize>) {
    let root = space.map_or_else(kernel_root, AddressSpace::root);
    let each = || pages.clone().step_by(PAGE_SIZE).filter_map(|page| Some((index(page, 0), entry_at(root, page)?)));
    // An entry without access remembers its frame until every CPU has forgotten it.
    each().for_each(|(index, (table, entry))| table.set(index, entry.restricted(tessera_abi::paging::Access::empty())));
    let _masked = crate::sync::Masked::new();
    match space {
        Some(space) => space.translation.flush(pages.clone()),
        None => tlb::flush_kernel(pages.clone()),
    }
    for (index, (table, entry)) in each() {
        table.set(index, Entry::EMPTY);
        if entry.is_owned() {
            FREE.lock().give(Frame::containing(entry.address()));
        }
    }
}

/// Frees frames that the boot loader filled.
///
/// # Safety
/// Nothing may use them again.
pub(crate) unsafe fn free_boot_frames(frames: Range<usize>) {
    frames.step_by(PAGE_SIZE).for_each(|frame| FREE.lock().give(Frame::containing(PhysAddr(frame))));
}
