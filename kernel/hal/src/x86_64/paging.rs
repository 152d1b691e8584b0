//! Page-table entries, and the way to a frame's bytes.

use crate::cpu::State;
use crate::kernel_root;
use crate::layout::WINDOW;
use crate::table::{Attributes, Owner, PhysAddr, ROOT_LEVEL, Table, index};
use core::arch::asm;
use tessera_abi::{PAGE_SIZE, paging::Access};
use tessera_isolation::pks;

const DIRECT: usize = 0xffff_8000_0000_0000;

const PRESENT: u64 = 1;
const WRITABLE: u64 = 1 << 1;
const USER: u64 = 1 << 2;
const UNCACHED: u64 = 0b11 << 3;
const ACCESSED_AND_DIRTY: u64 = 0b11 << 5;
const BLOCK: u64 = 1 << 7;
const GLOBAL: u64 = 1 << 8;
const OWNED: u64 = 1 << 9;
const ADDRESS: u64 = 0x000f_ffff_ffff_f000;
const KEY_SHIFT: u32 = 59;
const NO_EXECUTE: u64 = 1 << 63;

/// An entry of a page table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry(pub(crate) u64);

impl Entry {
    /// Maps nothing.
    pub const EMPTY: Self = Self(0);

    /// Leads to a table, and leaves every decision to the leaves.
    #[inline(always)]
    pub(crate) fn table(frame: PhysAddr) -> Self {
        Self(frame.0 as u64 | PRESENT | WRITABLE | USER | 1 << 5)
    }

    /// Maps a page, or above level 0 a block. With no access it only remembers the frame.
    #[inline(always)]
    pub fn leaf(frame: PhysAddr, attributes: Attributes, level: usize) -> Self {
        let flag = |condition: bool, bits: u64| if condition { bits } else { 0 };
        let owner = match attributes.owner {
            Owner::User => USER,
            Owner::Core => GLOBAL,
            Owner::Domain(slot) => GLOBAL | u64::from(pks::key(slot)) << KEY_SHIFT,
        };
        let access = flag(attributes.access.contains(Access::READ), PRESENT)
            | flag(attributes.access.contains(Access::WRITE), WRITABLE)
            | flag(!attributes.access.contains(Access::EXECUTE), NO_EXECUTE);
        Self(
            frame.0 as u64
                | owner
                | access
                | ACCESSED_AND_DIRTY
                | flag(attributes.device, UNCACHED)
                | flag(level > 0, BLOCK),
        )
    }

    pub(super) fn with_key(self, key: u32) -> Self {
        Self(self.0 | u64::from(key) << KEY_SHIFT)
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
        self.0 & UNCACHED != 0
    }

    /// Whether a user page allows the access.
    #[inline(always)]
    pub fn allows(self, access: Access) -> bool {
        self.0 & PRESENT != 0
            && (self.0 & WRITABLE != 0 || !access.contains(Access::WRITE))
            && (self.0 & NO_EXECUTE == 0 || !access.contains(Access::EXECUTE))
    }

    /// A user page without any access that is not listed.
    #[inline(always)]
    pub fn restricted(self, access: Access) -> Self {
        let unless = |kept: Access, bits: u64| if access.contains(kept) { 0 } else { bits };
        Self(
            self.0 & !(unless(Access::READ, PRESENT) | unless(Access::WRITE, WRITABLE))
                | unless(Access::EXECUTE, NO_EXECUTE),
        )
    }
}

/// The level of the largest block that the CPU can map.
pub(super) fn largest_block_level() -> usize {
    1 + (core::arch::x86_64::__cpuid(0x8000_0001).edx >> 26 & 1) as usize
}

/// The first frame past the direct map, which is one entry of the root. Page tables must lie below it.
pub fn direct_limit() -> PhysAddr {
    PhysAddr(crate::table::span(ROOT_LEVEL))
}

/// Whether frames past the direct map can be used.
pub const HAS_HIGH_MEMORY: bool = false;

/// The address in the direct map of a frame below its limit.
#[inline(always)]
pub fn direct(frame: PhysAddr) -> *mut u8 {
    DIRECT.wrapping_add(frame.0) as *mut u8
}

/// The frame behind an address in the kernel image.
#[inline(always)]
pub fn image_frame(address: usize) -> PhysAddr {
    PhysAddr(address - WINDOW)
}

/// Calls `work` with the address of a frame's bytes, which is good until it returns.
#[inline(always)]
pub fn with_frame<T>(frame: PhysAddr, _cpu: impl FnOnce() -> &'static State, work: impl FnOnce(*mut u8) -> T) -> T {
    work(direct(frame))
}

/// Gives a new root the kernel half, which is two entries that never change.
#[inline]
pub fn add_kernel_half(root: Table) {
    for entry in [index(DIRECT, ROOT_LEVEL), index(WINDOW, ROOT_LEVEL)] {
        root.set(entry, kernel_root().get(entry));
    }
}

/// Undoes [`add_kernel_half`].
#[inline]
pub fn remove_kernel_half(root: Table) {
    for entry in [index(DIRECT, ROOT_LEVEL), index(WINDOW, ROOT_LEVEL)] {
        root.set(entry, Entry::EMPTY);
    }
}

/// Fills a page with zeros.
///
/// # Safety
/// The page must be the caller's to write.
#[inline(always)]
pub unsafe fn zero_page(page: *mut u8) {
    // SAFETY: the caller's promise.
    unsafe {
        asm!("rep stosq", inout("rdi") page => _, inout("rcx") PAGE_SIZE / 8 => _, in("rax") 0, options(nostack))
    };
}

/// Whether [`publish_code`] does anything.
pub const CODE_NEEDS_PUBLISHING: bool = false;

/// Makes what was written to a page visible to instruction fetches, which on x86-64 it always is.
///
/// # Safety
/// The page must be mapped.
#[inline(always)]
pub unsafe fn publish_code(_page: *const u8) {}
