//! Memory objects: sparse arrays of frames that know which address spaces map them.
//!
//! The object holds the one lasting reference to each of its frames. Page tables only borrow them, so mapping and
//! unmapping count nothing, and a frame is freed only after every space that may map it has been swept.

use super::Direction;
use super::frame::Frame;
use super::links::Mappers;
use super::pages::Pages;
use crate::capability::Object;
use crate::lease::Place;
use crate::sync::{Masked, SpinLock};
use crate::{clock, cpu, domain};
use core::ops::Range;
use tessera_abi::call::Rights;
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_hal::paging;
use tessera_hal::table::PhysAddr;
use tessera_heap::fallible::{Arc, try_arc};

/// In a page's word, beside the frame's number: the frame was made fit to run after it was last written.
const CODE_PUBLISHED: u32 = 1 << 31;
const MAX_SIZE: usize = i64::MAX as usize;

pub(crate) struct MemoryObject {
    pub(super) state: SpinLock<Contents>,
}

pub(super) struct Contents {
    pub pages: Pages,
    /// No page lies wholly past it, except while they are being cut off.
    pub size: usize,
    resident: usize,
    pub mappers: Mappers,
    /// While pages are being cut off: the first of them. None may be added until they are gone.
    pub cut_from: Option<usize>,
    /// The date of the latest fault for a store, until the owner has asked.
    pub stored_at: u64,
    destroyed: bool,
}

#[inline(always)]
pub(super) fn frame_in(word: u32) -> Frame {
    Frame(word & !CODE_PUBLISHED)
}

/// Readies a page for mapping, and returns its frame.
#[inline(always)]
pub(super) fn prepare(word: &mut u32, executable: bool, writable: bool) -> Frame {
    if paging::CODE_NEEDS_PUBLISHING {
        if executable && *word & CODE_PUBLISHED == 0 {
            frame_in(*word).publish_code();
            *word |= CODE_PUBLISHED;
        }
        if writable {
            *word &= !CODE_PUBLISHED;
        }
    }
    frame_in(*word)
}

impl Contents {
    /// Puts a frame in a hole, or releases it. Interrupts are masked, since the lock is held.
    pub(super) fn insert(&mut self, index: usize, frame: Frame) -> Result<()> {
        let frames = &cpu::current().frames;
        *self.pages.reach(index).inspect_err(|_| frames.release(frame))? = frame.0;
        self.resident += 1;
        frames.object_frames.add(1);
        Ok(())
    }

    fn note_freed(&mut self, pages: usize) {
        self.resident -= pages;
        cpu::current().frames.object_frames.add((pages as u64).wrapping_neg());
    }

    /// A page's frame with a reference for the caller, so that it can be copied without the lock.
    #[inline(always)]
    fn pin(&mut self, index: usize, for_writing: bool) -> Option<Frame> {
        let word = self.pages.run(index).map(|words| &mut words[0]).filter(|word| **word != 0)?;
        let frame = prepare(word, false, for_writing);
        frame.retain();
        Some(frame)
    }
}

fn release(frame: Frame) {
    let _masked = Masked::new();
    cpu::current().frames.release(frame);
}

/// Calls `each` with the page's index, the bytes within it and the count done so far, for each page of a span.
#[inline(always)]
fn for_each_page(
    offset: usize,
    length: usize,
    mut each: impl FnMut(usize, Range<usize>, usize) -> Result<()>,
) -> Result<()> {
    let end = offset.checked_add(length).filter(|&end| end <= MAX_SIZE).ok_or(Error::INVALID)?;
    let mut position = offset;
    while position < end {
        let within = position % PAGE_SIZE;
        let count = (PAGE_SIZE - within).min(end - position);
        each(position / PAGE_SIZE, within..within + count, position - offset)?;
        position += count;
    }
    Ok(())
}

impl MemoryObject {
    pub(crate) fn new(size: usize) -> Result<Arc<Self>> {
        if size > MAX_SIZE {
            return Err(Error::INVALID);
        }
        let contents = Contents {
            pages: Pages::default(),
            size,
            resident: 0,
            mappers: Mappers::default(),
            cut_from: None,
            stored_at: 0,
            destroyed: false,
        };
        try_arc(Self { state: SpinLock::new(contents) })
    }

    /// Takes over frames that the boot loader filled.
    ///
    /// # Safety
    /// The bytes must start a frame, and their frames must be RAM that nothing else uses.
    pub(crate) unsafe fn adopt(bytes: Range<usize>) -> Result<Arc<Self>> {
        let object = Self::new(bytes.len())?;
        for (index, address) in bytes.clone().step_by(PAGE_SIZE).enumerate() {
            object.state.lock().insert(index, Frame::containing(PhysAddr(address)).claimed())?;
        }
        object.clear_tail(bytes.len());
        Ok(object)
    }

    pub(crate) fn resident(&self) -> usize {
        self.state.lock().resident
    }

    /// The first page from this one on that has a frame, or that has none.
    pub(crate) fn find(&self, page: usize, resident: bool) -> Option<usize> {
        self.state.lock().pages.find(page, resident)
    }

    pub(crate) fn take_store_time(&self) -> u64 {
        core::mem::take(&mut self.state.lock().stored_at)
    }

    /// Copies to a place. Holes read as zeros.
    pub(crate) fn read(&self, offset: usize, into: Place) -> Result<()> {
        for_each_page(offset, into.length, |index, within, done| {
            let pinned = self.state.lock().pin(index, false);
            let copied = Self::copy(pinned.unwrap_or_else(super::fault::zero_frame), within, into, done, Direction::In);
            pinned.into_iter().for_each(release);
            copied
        })
    }

    /// Copies from a place, and grows to fit.
    pub(crate) fn write(&self, offset: usize, from: Place) -> Result<()> {
        for_each_page(offset, from.length, |index, within, done| {
            while !self.write_page(index, within.clone(), from, done)? {}
            Ok(())
        })
    }

    /// Returns false if another thread changed the page meanwhile, and it must be written again.
    #[inline(always)]
    fn write_page(&self, index: usize, within: Range<usize>, from: Place, done: usize) -> Result<bool> {
        let (frame, is_new) = {
            let mut contents = self.state.lock();
            match contents.pin(index, true) {
                Some(frame) => (frame, false),
                None => (cpu::current().frames.take_page()?, true),
            }
        };
        // A new page is filled before anyone can see it, so only what the write leaves over needs zeroing.
        if is_new && within.len() < PAGE_SIZE {
            frame.zeroed();
        }
        let end = index * PAGE_SIZE + within.end;
        let copied = Self::copy(frame, within, from, done, Direction::Out);
        let mut contents = self.state.lock();
        let blocked = contents.destroyed || contents.cut_from.is_some();
        let expected = if is_new { Frame(0) } else { frame };
        let current = copied.is_ok() && !blocked && frame_in(contents.pages.get(index)) == expected;
        if current && is_new {
            contents.insert(index, frame)?;
        } else {
            cpu::current().frames.release(frame);
        }
        if current {
            contents.size = contents.size.max(end);
        }
        if contents.destroyed { Err(Error::BAD_HANDLE) } else { copied.map(|()| current) }
    }

    #[inline(always)]
    fn copy(frame: Frame, within: Range<usize>, place: Place, done: usize, direction: Direction) -> Result<()> {
        // SAFETY: the bytes are within the frame, to which the caller holds a reference.
        frame.with_bytes(|bytes| unsafe { place.copy(done, bytes.add(within.start), within.len(), direction) })
    }

    /// Zeroes the last page from `size` on.
    fn clear_tail(&self, size: usize) {
        let (mut contents, within) = (self.state.lock(), size % PAGE_SIZE);
        let word = contents.pages.get(size / PAGE_SIZE);
        if within != 0 && word != 0 {
            // SAFETY: the bytes are within the frame, which the lock keeps in the object.
            frame_in(word).with_bytes(|bytes| unsafe { bytes.add(within).write_bytes(0, PAGE_SIZE - within) });
        }
    }

    pub(crate) fn resize(&self, size: usize) -> Result<()> {
        if size > MAX_SIZE {
            return Err(Error::INVALID);
        }
        let from = size.div_ceil(PAGE_SIZE);
        // Those who wait for a cut spin, so it must not be preempted.
        let _masked = Masked::new();
        let old_size = loop {
            let mut contents = self.state.lock();
            if contents.cut_from.is_none() {
                let size = if contents.destroyed { 0 } else { size };
                contents.cut_from = (size < contents.size).then_some(from);
                break core::mem::replace(&mut contents.size, size);
            }
            drop(contents);
            tessera_hal::cpu::relax();
        };
        // A mapping may have written past the old end.
        self.clear_tail(size.min(old_size));
        if size >= old_size {
            return Ok(());
        }
        self.unmap_everywhere(from * PAGE_SIZE..usize::MAX);
        let (mut contents, frames, mut freed) = (self.state.lock(), &cpu::current().frames, 0);
        contents.pages.cut(from, old_size.div_ceil(PAGE_SIZE), |word| {
            frames.release(frame_in(word));
            freed += 1;
        });
        contents.note_freed(freed);
        contents.cut_from = None;
        Ok(())
    }

    /// Makes a hole of whole pages.
    pub(crate) fn discard(&self, offset: usize, length: usize) -> Result<()> {
        let end = offset.checked_add(length).filter(|end| (offset | end).is_multiple_of(PAGE_SIZE));
        let mut indices = offset / PAGE_SIZE..end.ok_or(Error::INVALID)?.min(MAX_SIZE + 1) / PAGE_SIZE;
        loop {
            // The frames leave the object first, so that no fault maps them again behind the sweep.
            let Some((base, words)) = self.state.lock().pages.take_leaf(&indices) else { return Ok(()) };
            let next = Pages::next_leaf(base).min(indices.end);
            self.unmap_everywhere(base.max(indices.start) * PAGE_SIZE..next * PAGE_SIZE);
            let taken = words.iter().filter(|&&word| word != 0);
            taken.clone().for_each(|&word| release(frame_in(word)));
            self.state.lock().note_freed(taken.count());
            indices.start = next;
        }
    }

    /// Unmaps pages that no fault can map any more.
    #[inline]
    fn unmap_everywhere(&self, offsets: Range<usize>) {
        // A space's lock comes before the object's, so the list can change. Those who join it map none of the pages.
        let mapper_before = |position| self.state.lock().mappers.before(position);
        for (_, space) in core::iter::successors(mapper_before(usize::MAX), |&(position, _)| mapper_before(position)) {
            space.forget_pages(self, offsets.clone());
        }
    }

    /// Unmaps and frees every page, for good.
    pub(crate) fn destroy(&self) {
        self.state.lock().destroyed = true;
        // Zero is a valid size.
        let _ = self.resize(0);
    }
}

/// Makes an object, for the kernel image, of the clock page followed by `image`. Returns its handle.
pub fn clock_object(image: &[u8]) -> Result<u64> {
    let object = MemoryObject::new(PAGE_SIZE)?;
    let clock = Frame::containing(paging::image_frame(&raw const clock::INFO as usize)).claimed();
    // A second reference keeps the frame, which is the image's, from ever being freed.
    clock.retain();
    object.state.lock().insert(0, clock)?;
    object.write(PAGE_SIZE, Place::of_kernel(image))?;
    // Without the right to write, no mapping of it can be both shared and writable.
    domain::kernel().capabilities.create(Object::Memory(object), Rights::READ | Rights::SHARE)
}
