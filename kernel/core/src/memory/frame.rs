//! The frame table and the free lists.

use crate::sync::{BootCell, SpinLock};
use crate::{cpu, thread};
use arrayvec::ArrayVec;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, fence};
use tessera_abi::PAGE_SIZE;
use tessera_abi::call::Statistics;
use tessera_hal::machine::Machine;
use tessera_hal::paging;
use tessera_hal::table::PhysAddr;

/// Frames that programs' pages, tables and threads may not take, so that the core and the services can still work.
const RESERVE: usize = 1024;

/// A page of RAM, by its number. Frame zero is never used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame(pub u32);

/// A frame's entry in the table. It is first written when the frame is first given out.
pub(super) struct Record {
    references: AtomicU32,
    /// While it is free: the next free frame. While it is a user page table: a bit for each group of entries in use.
    pub extra: AtomicU32,
}

/// Where frame zero's record would be.
static TABLE: BootCell<*const Record> = BootCell::new(core::ptr::null());
static TOTAL: AtomicU64 = AtomicU64::new(0);

impl Frame {
    #[inline(always)]
    pub(crate) fn containing(address: PhysAddr) -> Self {
        Self((address.0 / PAGE_SIZE) as u32)
    }

    #[inline(always)]
    pub(crate) fn address(self) -> PhysAddr {
        PhysAddr(self.0 as usize * PAGE_SIZE)
    }

    #[inline(always)]
    pub(super) fn record(self) -> &'static Record {
        // SAFETY: the table covers all RAM, and frames come only from there.
        unsafe { &*TABLE.get().wrapping_add(self.0 as usize) }
    }

    /// Calls `work` with the address of its bytes. This is the only way to them, since not all RAM is mapped.
    #[inline(always)]
    pub(crate) fn with_bytes<T>(self, work: impl FnOnce(*mut u8) -> T) -> T {
        paging::with_frame(self.address(), || &cpu::current().hardware, work)
    }

    /// Fills a frame that the caller has to itself with zeros.
    #[inline(always)]
    pub(crate) fn zeroed(self) -> Self {
        // SAFETY: the frame is the caller's.
        self.with_bytes(|bytes| unsafe { paging::zero_page(bytes) });
        self
    }

    /// Lets CPUs run what was written to it.
    pub(crate) fn publish_code(self) {
        if paging::CODE_NEEDS_PUBLISHING {
            // SAFETY: the frame is mapped for the length of the call.
            self.with_bytes(|bytes| unsafe { paging::publish_code(bytes) });
        }
    }

    /// Starts the count of a frame that was free, or that the boot loader filled, at one.
    #[inline(always)]
    pub(super) fn claimed(self) -> Self {
        self.record().references.store(1, Relaxed);
        self
    }

    /// Adds a reference, by right of one that the caller holds or keeps from being dropped.
    #[inline(always)]
    pub(super) fn retain(self) {
        self.record().references.fetch_add(1, Relaxed);
    }

    /// Whether the caller's reference is the only one.
    #[inline(always)]
    pub(super) fn is_exclusive(self) -> bool {
        self.record().references.load(Acquire) == 1
    }

    /// How many references there are at this moment.
    pub(super) fn references(self) -> usize {
        self.record().references.load(Relaxed) as usize
    }

    /// Drops a reference, and says whether it was the last.
    #[inline(always)]
    pub(super) fn drop_reference(self) -> bool {
        if self.is_exclusive() {
            return true;
        }
        let last = self.record().references.fetch_sub(1, Release) == 1;
        if last {
            fence(Acquire);
        }
        last
    }

    #[inline(always)]
    fn is_high(self) -> bool {
        paging::HAS_HIGH_MEMORY && self.address().0 >= paging::direct_limit().0
    }
}

/// Free frames that are all in the direct map, or all outside it.
struct Zone {
    /// The first of the frames that were given back, or zero.
    returned: u32,
    /// Frames that were never given out. Booting does not have to touch each.
    untouched: ArrayVec<Range<u32>, 66>,
    count: usize,
}

impl Zone {
    const fn new() -> Self {
        Self { returned: 0, untouched: ArrayVec::new_const(), count: 0 }
    }

    #[inline]
    fn take(&mut self) -> Option<Frame> {
        self.count = self.count.checked_sub(1)?;
        if self.returned != 0 {
            let frame = Frame(self.returned);
            self.returned = frame.record().extra.load(Relaxed);
            return Some(frame);
        }
        let range = self.untouched.last_mut()?;
        let frame = range.next().map(Frame);
        if range.start == range.end {
            self.untouched.pop();
        }
        frame
    }

    fn add(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.count += range.len() / PAGE_SIZE;
            self.untouched.push((range.start / PAGE_SIZE) as u32..(range.end / PAGE_SIZE) as u32);
        }
    }
}

/// What a frame is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A page of a program or an object.
    Page,
    /// A page of the core or of a domain.
    System,
    /// A page table of a program. Every table must be in the direct map.
    UserTable,
    /// A page table of the core or of a domain.
    SystemTable,
}

pub(super) struct FreeFrames {
    low: Zone,
    high: Zone,
    /// Low frames beyond the reserve that programs' pages leave to their tables, which high ones cannot hold.
    table_share: usize,
}

pub(super) static FREE: SpinLock<FreeFrames> =
    SpinLock::new(FreeFrames { low: Zone::new(), high: Zone::new(), table_share: 0 });

impl FreeFrames {
    #[inline]
    pub(super) fn take(&mut self, purpose: Purpose) -> Option<Frame> {
        let frame = match purpose {
            Purpose::Page | Purpose::System if self.high.count > 0 => self.high.take(),
            Purpose::Page if self.low.count <= RESERVE + self.table_share => None,
            Purpose::UserTable if self.low.count <= RESERVE => None,
            _ => self.low.take(),
        };
        if frame.is_none() {
            note_refusal();
        }
        frame
    }

    /// How many can be spent on programs without dipping into the reserve.
    fn spare(&self) -> usize {
        self.high.count + self.low.count.saturating_sub(RESERVE + self.table_share)
    }

    #[inline]
    pub(super) fn give(&mut self, frame: Frame) {
        let zone = if frame.is_high() { &mut self.high } else { &mut self.low };
        frame.record().extra.store(zone.returned, Relaxed);
        zone.returned = frame.0;
        zone.count += 1;
    }
}

#[cold]
fn note_refusal() {
    thread::current().lacked_frames.set(true);
}

/// Whether memory can be spent on a program without dipping into the reserve.
pub(crate) fn has_spare_frames() -> bool {
    let has_some = FREE.lock().spare() > 0;
    if !has_some {
        note_refusal();
    }
    has_some
}

/// Whether the running thread has been refused a frame since it last asked. If not, it has met some other limit.
pub fn lacked_frames() -> bool {
    thread::current().lacked_frames.take()
}

/// Takes back the frames that wait in every CPU's caches, and returns how many programs may then have. Interrupts must
/// not be masked.
pub fn gather_frames() -> usize {
    cpu::all().iter().for_each(|cpu| cpu.frames.is_wanted.store(true, Relaxed));
    thread::barrier(cpu::online());
    FREE.lock().spare()
}

/// Places the frame table, and fills the free lists.
///
/// # Safety
/// The boot CPU calls it once, while it runs alone.
pub(crate) unsafe fn start(machine: &Machine) {
    let limit = paging::direct_limit().0;
    let usable = if paging::HAS_HIGH_MEMORY { u32::MAX as usize * PAGE_SIZE } else { limit };
    let first = machine.memory.iter().map(|range| range.start).min().unwrap_or(0) / PAGE_SIZE;
    let end = machine.memory.iter().map(|range| range.end.min(usable)).max().unwrap_or(0) / PAGE_SIZE;
    let size = (end - first) * size_of::<Record>();
    let mut free = machine.free.clone();
    let home =
        free.iter().find(|range| range.start + size <= range.end.min(limit)).expect("no room for the frame table");
    free.remove(home.start..home.start + size);
    free.remove(0..PAGE_SIZE);
    // SAFETY: the caller's promise.
    unsafe { TABLE.set(paging::direct(PhysAddr(home.start)).cast::<Record>().wrapping_sub(first)) };

    let mut frames = FREE.lock();
    for range in free.iter() {
        frames.low.add(range.start..range.end.min(limit));
        frames.high.add(range.start.max(limit)..range.end.min(usable));
    }
    // Four times the tables that map each high frame once.
    frames.table_share = (frames.high.count / 128).min(frames.low.count / 4);
    TOTAL.store((frames.low.count + frames.high.count + machine.boot_file.len().div_ceil(PAGE_SIZE)) as u64, Relaxed);
}

pub(crate) fn add_statistics(totals: &mut Statistics) {
    let free = FREE.lock();
    totals.total_frames = TOTAL.load(Relaxed);
    totals.free_frames = (free.low.count + free.high.count) as u64;
    for cpu in cpu::all() {
        totals.free_frames += cpu.frames.cached();
        totals.object_frames = totals.object_frames.wrapping_add(cpu.frames.object_frames.get());
    }
}
