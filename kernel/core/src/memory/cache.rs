//! Each CPU's frames: its PCache for pages, and clean page tables. All of it needs interrupts masked.

use super::frame::{FREE, Frame, Purpose};
use crate::cpu::{self, CPUS};
use crate::sync::{Counter, Masked};
use crate::token::Token;
use core::cell::Cell;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tessera_abi::paging::{CpuPaging, OPLOG_ENTRIES, PCACHE_FRAMES};
use tessera_abi::{Error, Result};
use tessera_hal::table::Table;

const CLEAN_TABLES: usize = 64;
/// How many frames the core takes at once, when it needs one for a purpose that is not the pager's to decide.
const BATCH: usize = 64;

pub(crate) struct FrameCaches {
    /// The pager can only read it, so the core trusts it. It is set before the CPU starts.
    paging: Cell<Option<&'static CpuPaging>>,
    /// Tables that were emptied entry by entry, and so need no clearing.
    tables: [Cell<u32>; CLEAN_TABLES],
    table_count: Cell<usize>,
    /// Frames that objects took here, less those that they gave back here.
    pub(super) object_frames: Counter,
    /// Whether it must give all back at its next barrier. Any CPU may set it.
    pub(super) is_wanted: AtomicBool,
}

/// Makes the token that holds every CPU's PCache and OPLog.
pub(crate) fn start_pcaches(cpu_count: usize) -> Result<&'static Token> {
    let token = Token::new(cpu_count * size_of::<CpuPaging>())?;
    token.grow(cpu_count * size_of::<CpuPaging>())?;
    CPUS.iter().for_each(|cpu| cpu.frames.paging.set(token.slot(cpu.index as u32)));
    Ok(token)
}

/// Moves up to `count` free frames to this CPU's PCache, and returns how many it holds.
pub(crate) fn refill_pcache(count: usize) -> usize {
    let _masked = Masked::new();
    cpu::current().frames.refill(count)
}

impl FrameCaches {
    pub(crate) const fn new() -> Self {
        let tables = [const { Cell::new(0) }; CLEAN_TABLES];
        let (object_frames, is_wanted) = (Counter::new(), AtomicBool::new(false));
        Self { paging: Cell::new(None), tables, table_count: Cell::new(0), object_frames, is_wanted }
    }

    #[inline(always)]
    fn paging(&self) -> &'static CpuPaging {
        self.paging.get().expect("the PCaches are made at boot")
    }

    /// Any CPU may ask.
    pub(super) fn cached(&self) -> u64 {
        self.paging().cached.load(Relaxed)
    }

    #[cold]
    fn refill(&self, count: usize) -> usize {
        let (paging, mut free) = (self.paging(), FREE.lock());
        let mut held = paging.cached.load(Relaxed) as usize;
        for slot in paging.frames[held..].iter().take(count) {
            let Some(frame) = free.take(Purpose::Page) else { break };
            slot.store(frame.0, Relaxed);
            held += 1;
        }
        paging.cached.store(held as u64, Relaxed);
        held
    }

    /// A frame of the PCache, with one reference and any contents.
    #[inline(always)]
    pub(super) fn take_cached(&self) -> Option<Frame> {
        let paging = self.paging();
        let top = paging.cached.load(Relaxed).wrapping_sub(1);
        let frame = Frame(paging.frames.get(top as usize)?.load(Relaxed));
        paging.cached.store(top, Relaxed);
        Some(frame.claimed())
    }

    /// The same, but an empty PCache is refilled without asking the pager.
    #[inline(always)]
    pub(super) fn take_page(&self) -> Result<Frame> {
        if self.cached() == 0 {
            self.refill(BATCH);
        }
        self.take_cached().ok_or(Error::NO_MEMORY)
    }

    /// Drops a reference to a page, which with the last returns to the PCache.
    #[inline(always)]
    pub(super) fn release(&self, frame: Frame) {
        if frame.drop_reference() {
            let paging = self.paging();
            let mut held = paging.cached.load(Relaxed) as usize;
            if held >= PCACHE_FRAMES {
                held = self.spill();
            }
            paging.frames[held].store(frame.0, Relaxed);
            paging.cached.store(held as u64 + 1, Relaxed);
        }
    }

    /// Gives the upper half of a full PCache back, and returns how many frames stay.
    #[cold]
    fn spill(&self) -> usize {
        let mut free = FREE.lock();
        self.paging().frames[PCACHE_FRAMES / 2..].iter().for_each(|slot| free.give(Frame(slot.load(Relaxed))));
        PCACHE_FRAMES / 2
    }

    /// Gives every frame back, if that has been asked for.
    pub(crate) fn give_up_wanted(&self) {
        if self.is_wanted.swap(false, Relaxed) {
            let (paging, mut free) = (self.paging(), FREE.lock());
            let pages = paging.frames[..paging.cached.swap(0, Relaxed) as usize].iter().map(|slot| slot.load(Relaxed));
            let tables = self.tables[..self.table_count.take()].iter().map(Cell::get);
            pages.chain(tables).for_each(|frame| free.give(Frame(frame)));
        }
    }

    /// An empty page table.
    #[inline]
    pub(super) fn take_table(&self, purpose: Purpose) -> Option<Table> {
        let frame = match self.table_count.get().checked_sub(1) {
            Some(top) => {
                self.table_count.set(top);
                Frame(self.tables[top].get())
            }
            None => FREE.lock().take(purpose)?.zeroed(),
        };
        frame.record().extra.store(0, Relaxed);
        // SAFETY: the frame is in the direct map, and is the caller's until it gives it back.
        Some(unsafe { Table::at(frame.address()) })
    }

    /// Takes back an empty table that no CPU can walk any more.
    #[inline]
    pub(super) fn give_table(&self, frame: Frame) {
        match self.tables.get(self.table_count.get()) {
            Some(slot) => {
                slot.set(frame.0);
                self.table_count.update(|count| count + 1);
            }
            None => FREE.lock().give(frame),
        }
    }

    /// Counts a resolved fault of a space in the OPLog.
    #[inline(always)]
    pub(super) fn log_fault(&self, slot: u32) {
        let paging = self.paging();
        let logged = paging.logged.load(Relaxed);
        let entry = |number: u64| &paging.log[number as usize % OPLOG_ENTRIES];
        let newest = entry(logged.wrapping_sub(1)).load(Relaxed);
        if logged > 0 && (newest + 1) >> 32 == slot.into() {
            entry(logged - 1).store(newest + 1, Relaxed);
        } else {
            entry(logged).store(u64::from(slot) << 32 | 1, Relaxed);
            paging.logged.store(logged + 1, core::sync::atomic::Ordering::Release);
        }
    }
}
