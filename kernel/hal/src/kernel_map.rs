//! Builds the kernel half of the address space, before the core has any memory to give.

use crate::layout::{DEVICES, IMAGE, image_parts};
use crate::machine::Ranges;
use crate::paging::{self, Entry};
use crate::table::{Attributes, ENTRIES, Owner, PhysAddr, Table, index, span};
use core::ops::Range;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use tessera_abi::{PAGE_SIZE, paging::Access};

#[repr(C, align(4096))]
struct Page([AtomicU64; ENTRIES]);

/// The first is the root. The ends of each range of RAM take up to four, and the image one for each 2 MiB.
static POOL: [Page; 96] = [const { Page([const { AtomicU64::new(0) }; ENTRIES]) }; 96];
static POOL_USED: AtomicUsize = AtomicUsize::new(1);
static DEVICES_USED: AtomicUsize = AtomicUsize::new(0);

fn pool_table(number: usize) -> Table {
    let page = POOL.get(number).expect("the memory map is too fragmented for the boot page tables");
    // SAFETY: the image's data is in the direct map, and the pool holds nothing but tables.
    unsafe { Table::at(paging::image_frame(&raw const *page as usize)) }
}

/// The root of the kernel half.
pub fn kernel_root() -> Table {
    pool_table(0)
}

/// The kernel's table at `level` for an address, made if it is missing. Only the boot CPU calls it, before the core runs.
pub(crate) fn table_for(address: usize, level: usize) -> Table {
    let supply = |_, _| Some(pool_table(POOL_USED.fetch_add(1, Relaxed)));
    kernel_root().descend(address, level, supply).expect("the pool always supplies a table")
}

/// Maps frames with the largest blocks, up to `top_level`, that fit.
fn map(mut address: usize, mut frames: Range<usize>, attributes: Attributes, top_level: usize) {
    while !frames.is_empty() {
        let fits = |&level: &usize| (address | frames.start).is_multiple_of(span(level)) && frames.len() >= span(level);
        let level = (1..=top_level).rev().find(fits).unwrap_or(0);
        table_for(address, level).set(index(address, level), Entry::leaf(PhysAddr(frames.start), attributes, level));
        address += span(level);
        frames.start += span(level);
    }
}

/// The frames of a part of the image.
pub(crate) fn image_frames(part: Range<usize>) -> Range<usize> {
    paging::image_frame(part.start).0..paging::image_frame(part.end).0
}

/// Maps the image, and the RAM below the direct map's limit, and takes the image out of `free`.
pub(crate) fn map_image_and_memory(memory: &Ranges, free: &mut Ranges, top_level: usize) {
    let [text, constants, data] = image_parts();
    let mut direct = memory.clone();
    // No alias makes the code or the constants writable.
    direct.remove(image_frames(IMAGE..data.start));
    direct.remove(paging::direct_limit().0..usize::MAX - PAGE_SIZE);
    for frames in direct.iter() {
        map(paging::direct(PhysAddr(frames.start)) as usize, frames, Attributes::data(Owner::Core), top_level);
    }
    free.remove(image_frames(IMAGE..data.end));
    for (part, access) in [(text, Access::EXECUTE), (constants, Access::empty()), (data, Access::WRITE)] {
        map(part.start, image_frames(part), Attributes::memory(Owner::Core, Access::READ | access), 0);
    }
}

/// Maps a device's registers, and returns their address.
pub(crate) fn map_device(registers: Range<usize>) -> usize {
    let frames = registers.start & !(PAGE_SIZE - 1)..registers.end.next_multiple_of(PAGE_SIZE);
    let address = DEVICES.start + DEVICES_USED.fetch_add(frames.len(), Relaxed);
    assert!(address + frames.len() <= DEVICES.end, "the core's devices do not fit their part of the window");
    map(address, frames, Attributes { device: true, ..Attributes::data(Owner::Core) }, 0);
    address + registers.start % PAGE_SIZE
}
