//! Page-table entries, and the way to a frame's bytes.
//!
//! Everything that the core maps must fit under one watchpoint, so the direct map holds only the first gigabyte of RAM.
//! Other frames are reached through slots that each CPU owns.

use super::cpu::{self, State};
use super::tlb;
use crate::kernel_map::{kernel_root, table_for};
use crate::layout::{DEVICES, IMAGE, STACKS};
use crate::table::{Attributes, Owner, PhysAddr, Table, index, span};
use core::arch::asm;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tessera_abi::{PAGE_SIZE, paging::Access};

const DIRECT: usize = STACKS.end;
/// A little under a gigabyte, so that no range of addresses ends by wrapping to zero.
const DIRECT_SIZE: usize = span(2) - span(1);
const SLOTS: usize = DEVICES.end;
const SLOTS_PER_CPU: usize = 8;

const VALID: u64 = 1;
const PAGE_OR_TABLE: u64 = 1 << 1;
const DEVICE: u64 = 1 << 2;
const USER: u64 = 1 << 6;
const READ_ONLY: u64 = 1 << 7;
const SHAREABLE_AND_ACCESSED: u64 = 0b111 << 8;
const NOT_GLOBAL: u64 = 1 << 11;
const ADDRESS: u64 = 0x0000_ffff_ffff_f000;
const KERNEL_NO_EXECUTE: u64 = 1 << 53;
const USER_NO_EXECUTE: u64 = 1 << 54;
const OWNED: u64 = 1 << 55;

/// The bits of a block in the boot tables.
#[cfg(target_os = "none")]
pub(super) const BOOT_BLOCK: u64 = VALID | SHAREABLE_AND_ACCESSED | USER_NO_EXECUTE;

static IMAGE_FRAME: AtomicUsize = AtomicUsize::new(0);
/// What to add to a physical address for the direct map.
static DIRECT_OFFSET: AtomicUsize = AtomicUsize::new(0);

/// An entry of a page table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry(pub(crate) u64);

impl Entry {
    /// Maps nothing.
    pub const EMPTY: Self = Self(0);

    /// Leads to a table, and leaves every decision to the leaves.
    #[inline(always)]
    pub(crate) fn table(frame: PhysAddr) -> Self {
        Self(frame.0 as u64 | VALID | PAGE_OR_TABLE)
    }

    /// Maps a page, or above level 0 a block. With no access it only remembers the frame.
    #[inline(always)]
    pub fn leaf(frame: PhysAddr, attributes: Attributes, level: usize) -> Self {
        let flag = |condition: bool, bits: u64| if condition { bits } else { 0 };
        let (owner, no_execute) = match attributes.owner {
            Owner::User => (USER | NOT_GLOBAL | KERNEL_NO_EXECUTE, USER_NO_EXECUTE),
            Owner::Core | Owner::Domain(_) => (USER_NO_EXECUTE, KERNEL_NO_EXECUTE),
        };
        let access = flag(attributes.access.contains(Access::READ), VALID)
            | flag(!attributes.access.contains(Access::WRITE), READ_ONLY)
            | flag(!attributes.access.contains(Access::EXECUTE), no_execute);
        let kind = flag(attributes.device, DEVICE) | flag(level == 0, PAGE_OR_TABLE);
        Self(frame.0 as u64 | owner | access | kind | SHAREABLE_AND_ACCESSED)
    }

    /// Whether it names no frame.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The frame that it names.
    #[inline(always)]
    pub fn address(self) -> PhysAddr {
        PhysAddr((self.0 & ADDRESS) as usize)
    }

    /// The same mapping of another frame.
    #[inline(always)]
    pub fn with_address(self, frame: PhysAddr) -> Self {
        Self(self.0 & !ADDRESS | frame.0 as u64)
    }

    /// Marks the entry as holding a reference to its frame.
    #[inline(always)]
    pub fn owned(self) -> Self {
        Self(self.0 | OWNED)
    }

    /// Whether it holds a reference to its frame.
    #[inline(always)]
    pub fn is_owned(self) -> bool {
        self.0 & OWNED != 0
    }

    /// Whether it maps a device's registers, which are no frame.
    #[inline(always)]
    pub fn is_device(self) -> bool {
        self.0 & DEVICE != 0
    }

    /// Whether a user page allows the access.
    #[inline(always)]
    pub fn allows(self, access: Access) -> bool {
        self.0 & VALID != 0
            && (self.0 & READ_ONLY == 0 || !access.contains(Access::WRITE))
            && (self.0 & USER_NO_EXECUTE == 0 || !access.contains(Access::EXECUTE))
    }

    /// A user page without any access that is not listed.
    #[inline(always)]
    pub fn restricted(self, access: Access) -> Self {
        let unless = |kept: Access, bits: u64| if access.contains(kept) { 0 } else { bits };
        Self(
            self.0 & !unless(Access::READ, VALID)
                | unless(Access::WRITE, READ_ONLY)
                | unless(Access::EXECUTE, USER_NO_EXECUTE),
        )
    }
}

/// Records where the firmware put the image. The direct map starts at the gigabyte that holds it.
pub(super) fn set_image_frame(frame: PhysAddr) {
    IMAGE_FRAME.store(frame.0, Relaxed);
    DIRECT_OFFSET.store(DIRECT - (frame.0 & !(span(2) - 1)), Relaxed);
}

pub(super) fn map_slots() {
    table_for(SLOTS, 0);
}

/// The first frame past the direct map. Page tables must lie below it.
#[inline(always)]
pub fn direct_limit() -> PhysAddr {
    PhysAddr(DIRECT + DIRECT_SIZE - DIRECT_OFFSET.load(Relaxed))
}

/// Whether frames past the direct map can be used.
pub const HAS_HIGH_MEMORY: bool = true;

/// The address in the direct map of a frame below its limit.
#[inline(always)]
pub fn direct(frame: PhysAddr) -> *mut u8 {
    // SAFETY: the word is written once, before any other CPU runs. A plain read lets a loop keep it in a register.
    unsafe { DIRECT_OFFSET.as_ptr().read() }.wrapping_add(frame.0) as *mut u8
}

/// The frame behind an address in the kernel image.
#[inline(always)]
pub fn image_frame(address: usize) -> PhysAddr {
    PhysAddr(address - IMAGE + IMAGE_FRAME.load(Relaxed))
}

/// Calls `work` with the address of a frame's bytes, which is good until it returns. It must not sleep.
#[inline(always)]
pub fn with_frame<T>(frame: PhysAddr, cpu: impl FnOnce() -> &'static State, work: impl FnOnce(*mut u8) -> T) -> T {
    let slot = (frame.0 >= direct_limit().0).then(|| {
        let mask = cpu::mask();
        Slot::map(frame, cpu(), mask)
    });
    work(slot.as_ref().map_or_else(|| direct(frame), |slot| slot.address as *mut u8))
}

/// A high frame, mapped for this CPU alone, with interrupts masked.
struct Slot {
    address: usize,
    table: Table,
    cpu: &'static State,
    mask: cpu::Mask,
}

impl Slot {
    #[inline(never)]
    fn map(frame: PhysAddr, cpu: &'static State, mask: cpu::Mask) -> Self {
        let depth = cpu.slots_used.replace(cpu.slots_used.get() + 1);
        assert!(depth < SLOTS_PER_CPU, "too many frames are mapped at once");
        let address = SLOTS + (cpu.index * SLOTS_PER_CPU + depth) * PAGE_SIZE;
        let table = kernel_root().descend(address, 0, |_, _| None).expect("the slots' table is made at boot");
        table.set(index(address, 0), Entry::leaf(frame, Attributes::data(Owner::Core), 0));
        tlb::publish();
        Self { address, table, cpu, mask }
    }
}

impl Drop for Slot {
    #[inline(never)]
    fn drop(&mut self) {
        self.table.set(index(self.address, 0), Entry::EMPTY);
        tlb::flush_kernel_page_here(self.address);
        self.cpu.slots_used.set(self.cpu.slots_used.get() - 1);
        cpu::restore(self.mask);
    }
}

/// Gives a new root the kernel half, which here has a register of its own.
#[inline(always)]
pub fn add_kernel_half(_root: Table) {}

/// Undoes [`add_kernel_half`].
#[inline(always)]
pub fn remove_kernel_half(_root: Table) {}

/// Fills a page with zeros.
///
/// # Safety
/// The page must be the caller's to write.
#[inline]
pub unsafe fn zero_page(page: *mut u8) {
    let clears_64_bytes = read_register!("dczid_el0") == 4;
    // SAFETY: the caller's promise. `dc zva` clears one aligned block, whose size the register gives.
    unsafe {
        if !clears_64_bytes {
            return page.write_bytes(0, PAGE_SIZE);
        }
        for part in (0..PAGE_SIZE).step_by(512) {
            asm!(".rept 8", "dc zva, {0}", "add {0}, {0}, #64", ".endr", inout(reg) page.add(part) => _, options(nostack));
        }
    }
}

/// Whether [`publish_code`] does anything.
pub const CODE_NEEDS_PUBLISHING: bool = true;

/// Makes what was written to a page visible to every CPU's instruction fetches.
///
/// # Safety
/// The page must be mapped.
pub unsafe fn publish_code(page: *const u8) {
    const PHYSICALLY_INDEXED: u64 = 0b11;
    let caches = read_register!("ctr_el0");
    let lines = |shift: u32| (page as usize..page as usize + PAGE_SIZE).step_by(4 << (caches >> shift & 0xf));
    // SAFETY: cache maintenance changes no value.
    unsafe {
        lines(16).for_each(|line| asm!("dc cvau, {}", in(reg) line, options(nostack)));
        asm!("dsb ish", options(nostack));
        // The page will run at another address, which only a physically indexed cache treats as the same.
        if caches >> 14 & 0b11 == PHYSICALLY_INDEXED {
            lines(0).for_each(|line| asm!("ic ivau, {}", in(reg) line, options(nostack)));
        } else {
            asm!("ic ialluis", options(nostack));
        }
        asm!("dsb ish", "isb", options(nostack));
    }
}
