//! Kernel stacks, each above a guard in a slot of the core's window.

use crate::memory::{self, window};
use crate::sync::SpinLock;
use arrayvec::ArrayVec;
use core::ops::Range;
use tessera_abi::{Error, Result};
use tessera_hal::layout::{STACK_GUARD, STACK_SLOT, STACKS};

const SLOTS: usize = (STACKS.end - STACKS.start) / STACK_SLOT;

struct Slots {
    /// Free stacks that are still mapped, so that most threads start and end without touching a page table.
    ready: ArrayVec<usize, 64>,
    /// A bit for each slot that is mapped.
    used: [u64; SLOTS / 64],
}

static FREE: SpinLock<Slots> = SpinLock::new(Slots { ready: ArrayVec::new_const(), used: [0; _] });

pub(crate) struct KernelStack {
    slot: usize,
}

fn pages(slot: usize) -> Range<usize> {
    let start = STACKS.start + slot * STACK_SLOT;
    start + STACK_GUARD..start + STACK_SLOT
}

fn free_slot(slot: usize) {
    FREE.lock().used[slot / 64] &= !(1 << (slot % 64));
}

impl KernelStack {
    pub(crate) fn new() -> Result<Self> {
        let slot = {
            let mut free = FREE.lock();
            if let Some(slot) = free.ready.pop() {
                return Ok(Self { slot });
            }
            if !memory::has_spare_frames() {
                return Err(Error::NO_MEMORY);
            }
            let (index, word) =
                free.used.iter_mut().enumerate().find(|(_, word)| **word != u64::MAX).ok_or(Error::NO_MEMORY)?;
            let bit = word.trailing_ones();
            *word |= 1 << bit;
            index * 64 + bit as usize
        };
        window::populate(pages(slot)).inspect_err(|_| free_slot(slot)).map(|()| Self { slot })
    }

    pub(crate) fn top(&self) -> usize {
        pages(self.slot).end
    }
}

impl Drop for KernelStack {
    fn drop(&mut self) {
        if FREE.lock().ready.try_push(self.slot).is_err() {
            // SAFETY: the stack's thread has left it, or never ran.
            unsafe { window::release(pages(self.slot)) };
            free_slot(self.slot);
        }
    }
}
