//! Switching address spaces, and keeping every CPU's TLB true to the page tables.
//!
//! Each space has an ASID for its whole life, and the hardware broadcasts invalidations.

use super::{cpu, paging};
use crate::table::{PhysAddr, Table};
use core::arch::asm;
use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering};
use tessera_abi::PAGE_SIZE;

/// Above this many pages, flushing everything is cheaper.
const SINGLE_FLUSHES: usize = 8;

#[repr(C, align(4096))]
struct Page([AtomicU64; 512]);

/// The lower half of a thread that has none.
static EMPTY_ROOT: Page = Page([const { AtomicU64::new(0) }; 512]);
/// A bit for each ASID in use. Zero goes with the empty root, and the others are one more than their bit's number.
static ASIDS: [AtomicU64; 1023] = [const { AtomicU64::new(0) }; 1023];

pub(super) fn empty_root() -> PhysAddr {
    paging::image_frame(&raw const EMPTY_ROOT as usize)
}

/// The operand of `tlbi` that names a page.
fn page_number(address: usize) -> usize {
    address >> 12 & ((1 << 44) - 1)
}

/// A user half that CPUs can load.
#[derive(Debug)]
pub struct Translation {
    root: Table,
    /// In the top 16 bits, where both `ttbr0_el1` and `tlbi` take it.
    asid: usize,
}

impl Translation {
    /// Takes a root, unless every ASID is in use.
    pub fn new(root: Table) -> Option<Self> {
        let words = if read_register!("tcr_el1") & 1 << 36 != 0 { ASIDS.len() } else { 3 };
        ASIDS[..words].iter().enumerate().find_map(|(index, word)| {
            let take_lowest = |used: u64| Some(used | used.checked_add(1)?);
            let before = word.fetch_update(Ordering::Acquire, Ordering::Relaxed, take_lowest).ok()?;
            Some(Self { root, asid: (index * 64 + before.trailing_ones() as usize + 1) << 48 })
        })
    }

    /// Its root.
    #[inline(always)]
    pub fn root(&self) -> Table {
        self.root
    }

    /// Loads it on this CPU.
    ///
    /// # Safety
    /// It must live until the CPU loads another.
    #[inline(always)]
    pub unsafe fn activate(&self, _cpu: &cpu::State) {
        // SAFETY: the lower half holds nothing of the core's.
        unsafe {
            asm!("msr ttbr0_el1, {}", "isb", in(reg) self.root.frame().0 | self.asid, options(nostack, preserves_flags))
        };
    }

    /// Makes every CPU forget the pages, and any tables that were unlinked above them.
    pub fn flush(&self, pages: Range<usize>) {
        // SAFETY: dropping TLB entries changes no mapping.
        unsafe {
            asm!("dsb ishst", options(nostack));
            if pages.len() <= SINGLE_FLUSHES * PAGE_SIZE {
                pages
                    .step_by(PAGE_SIZE)
                    .for_each(|page| asm!("tlbi vae1is, {}", in(reg) self.asid | page_number(page), options(nostack)));
            } else {
                asm!("tlbi aside1is, {}", in(reg) self.asid, options(nostack));
            }
            asm!("dsb ish", "isb", options(nostack));
        }
    }

    /// Makes this CPU see that a page has more access. Another that has the old entry faults, and comes here too.
    #[inline(always)]
    pub fn refresh(&self, page: usize) {
        // SAFETY: as for `flush`.
        unsafe {
            asm!("dsb ishst", "tlbi vale1, {}", "dsb nsh", "isb", in(reg) self.asid | page_number(page), options(nostack))
        };
    }
}

impl Drop for Translation {
    /// The tables were emptied and flushed before, so the ASID's next owner finds nothing under it.
    fn drop(&mut self) {
        let bit = (self.asid >> 48) - 1;
        ASIDS[bit / 64].fetch_and(!(1 << (bit % 64)), Ordering::Release);
    }
}

/// Loads the kernel half alone on this CPU.
#[inline(always)]
pub fn deactivate() {
    // SAFETY: the lower half holds nothing of the core's.
    unsafe { asm!("msr ttbr0_el1, {}", "isb", in(reg) empty_root().0, options(nostack, preserves_flags)) };
}

/// Makes new entries, where there were none, usable at once.
#[inline(always)]
pub fn publish() {
    // SAFETY: barriers change no value.
    unsafe { asm!("dsb ishst", "isb", options(nostack, preserves_flags)) };
}

/// Makes every CPU forget pages of the kernel half.
pub fn flush_kernel(pages: Range<usize>) {
    // SAFETY: dropping TLB entries changes no mapping.
    unsafe {
        asm!("dsb ishst", options(nostack));
        pages
            .step_by(PAGE_SIZE)
            .for_each(|page| asm!("tlbi vaale1is, {}", in(reg) page_number(page), options(nostack)));
        asm!("dsb ish", "isb", options(nostack));
    }
}

/// Makes this CPU forget a page of the kernel half that no other uses.
pub(super) fn flush_kernel_page_here(page: usize) {
    // SAFETY: dropping a TLB entry changes no mapping.
    unsafe { asm!("dsb nshst", "tlbi vaale1, {}", "dsb nsh", "isb", in(reg) page_number(page), options(nostack)) };
}
