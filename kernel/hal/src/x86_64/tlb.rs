//! Switching address spaces, and keeping every CPU's TLB true to the page tables.
//!
//! A CPU that has a space loaded is told by an interrupt to flush. With PCID a CPU also keeps the entries of its last
//! few spaces, and compares a space's generation when it returns to one. All functions need interrupts masked.

use super::{cpu, interrupt};
use crate::kernel_root;
use crate::table::Table;
use core::arch::asm;
use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use tessera_abi::{MAX_CPUS, PAGE_SIZE};
use x86_64::registers::control::{Cr4, Cr4Flags};

/// Above this many pages, flushing everything is cheaper.
const SINGLE_FLUSHES: usize = 32;
const TAGS: usize = 8;
/// In place of a root: the CPU may be walking either of two.
const SWITCHING: usize = 1;
const KEEP_ENTRIES: usize = 1 << 63;

static TAGGED: AtomicBool = AtomicBool::new(false);
/// Generations are unique across spaces, so one names both a space and a state of its tables.
static GENERATIONS: AtomicU64 = AtomicU64::new(1);
static ONLINE: AtomicU32 = AtomicU32::new(0);
static MAILBOXES: [Mailbox; MAX_CPUS] = [const { Mailbox::new() }; MAX_CPUS];

#[repr(align(64))]
struct Mailbox {
    /// The root that the CPU has loaded, or `SWITCHING`.
    root: AtomicUsize,
    requested: AtomicU64,
    served: AtomicU64,
    /// Whether a request is for the kernel half.
    global: AtomicBool,
}

impl Mailbox {
    const fn new() -> Self {
        Self {
            root: AtomicUsize::new(0),
            requested: AtomicU64::new(0),
            served: AtomicU64::new(0),
            global: AtomicBool::new(false),
        }
    }
}

/// The generation whose entries each PCID from 1 holds on one CPU.
#[derive(Debug)]
pub(super) struct Tags {
    generations: [Cell<u64>; TAGS],
    next: Cell<usize>,
}

impl Tags {
    pub(super) const fn new() -> Self {
        Self { generations: [const { Cell::new(0) }; TAGS], next: Cell::new(0) }
    }

    /// The low and high bits of CR3 for a generation.
    #[inline(never)]
    fn bits_for(&self, generation: u64) -> usize {
        if let Some(tag) = self.generations.iter().position(|held| held.get() == generation) {
            return (tag + 1) | KEEP_ENTRIES;
        }
        let tag = self.next.replace((self.next.get() + 1) % TAGS);
        self.generations[tag].set(generation);
        tag + 1
    }
}

#[inline(always)]
fn mailbox() -> &'static Mailbox {
    // SAFETY: a CPU's index is below the limit.
    unsafe { MAILBOXES.get_unchecked(cpu::index()) }
}

pub(super) fn set_tagged(tagged: bool) {
    TAGGED.store(tagged, Relaxed);
    ONLINE.fetch_or(1 << cpu::index(), SeqCst);
}

/// A user half that CPUs can load.
#[derive(Debug)]
pub struct Translation {
    root: Table,
    generation: AtomicU64,
}

impl Translation {
    /// Takes a root that has the kernel half.
    pub fn new(root: Table) -> Option<Self> {
        Some(Self { root, generation: AtomicU64::new(GENERATIONS.fetch_add(1, Relaxed)) })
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
    pub unsafe fn activate(&self, cpu: &cpu::State) {
        let (root, loaded) = (self.root.frame().0, &mailbox().root);
        // Ordered against `flush`: either that sees this CPU, or this CPU sees the new entries and generation.
        loaded.store(SWITCHING, SeqCst);
        let value = if TAGGED.load(Relaxed) { root | cpu.tags.bits_for(self.generation.load(SeqCst)) } else { root };
        // SAFETY: the root has the kernel half.
        unsafe { asm!("mov cr3, {}", in(reg) value, options(nostack, preserves_flags)) };
        loaded.store(root, Release);
    }

    /// Makes every CPU forget the pages, and any tables that were unlinked above them.
    pub fn flush(&self, pages: Range<usize>) {
        if TAGGED.load(Relaxed) {
            self.generation.store(GENERATIONS.fetch_add(1, Relaxed), Relaxed);
        }
        core::sync::atomic::fence(SeqCst);
        let has_it =
            |cpu: usize| [SWITCHING, self.root.frame().0].contains(&MAILBOXES[cpu % MAX_CPUS].root.load(Relaxed));
        if has_it(cpu::index()) {
            flush_here(pages, false);
        }
        shoot_down(others().filter(|&cpu| has_it(cpu)), false);
    }

    /// Makes this CPU see that a page has more access. The fault that led here has dropped the old entry.
    #[inline(always)]
    pub fn refresh(&self, _page: usize) {}
}

/// Loads the kernel half alone on this CPU.
#[inline(always)]
pub fn deactivate() {
    // SAFETY: the kernel's root maps all that the core uses.
    unsafe { asm!("mov cr3, {}", in(reg) kernel_root().frame().0, options(nostack, preserves_flags)) };
    mailbox().root.store(0, Release);
}

/// Makes new entries, where there were none, usable at once. An x86-64 TLB never holds an absent page.
#[inline(always)]
pub fn publish() {}

/// Makes every CPU forget pages of the kernel half.
pub fn flush_kernel(pages: Range<usize>) {
    core::sync::atomic::fence(SeqCst);
    flush_here(pages, true);
    shoot_down(others(), true);
}

fn each(mut cpus: u32) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let cpu = (cpus != 0).then(|| cpus.trailing_zeros() as usize)?;
        cpus &= cpus - 1;
        Some(cpu)
    })
}

fn others() -> impl Iterator<Item = usize> {
    each(ONLINE.load(Relaxed) & !(1 << cpu::index()))
}

#[inline]
fn flush_here(pages: Range<usize>, global: bool) {
    // SAFETY: dropping TLB entries changes no mapping.
    unsafe {
        if pages.len() <= SINGLE_FLUSHES * PAGE_SIZE {
            pages.step_by(PAGE_SIZE).for_each(|page| asm!("invlpg [{}]", in(reg) page, options(nostack)));
        } else if global {
            let flags = Cr4::read();
            Cr4::write(flags - Cr4Flags::PAGE_GLOBAL);
            Cr4::write(flags);
        } else {
            asm!("mov {0}, cr3", "mov cr3, {0}", out(reg) _, options(nostack));
        }
    }
}

#[inline]
fn shoot_down(cpus: impl Iterator<Item = usize>, global: bool) {
    let asked = cpus.fold(0, |asked, cpu| {
        MAILBOXES[cpu].global.fetch_or(global, SeqCst);
        MAILBOXES[cpu].requested.fetch_add(1, SeqCst);
        interrupt::send_flush(cpu);
        asked | 1 << cpu
    });
    for mailbox in each(asked).map(|cpu| &MAILBOXES[cpu]) {
        let ticket = mailbox.requested.load(SeqCst);
        while mailbox.served.load(Acquire) < ticket {
            cpu::relax();
        }
    }
}

/// Flushes if another CPU has asked for it.
pub(super) fn serve_requests() {
    let mask = cpu::mask();
    let mailbox = mailbox();
    let requested = mailbox.requested.load(SeqCst);
    if requested != mailbox.served.load(Relaxed) {
        flush_here(0..usize::MAX, mailbox.global.swap(false, SeqCst));
        mailbox.served.store(requested, Release);
    }
    cpu::restore(mask);
}
