//! Counting, for each distinct chain of calls, the ticks that found a thread in it. Off, it costs a tick one load.

use crate::domain::{self, Interrupted};
use crate::sync::SpinLock;
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tessera_abi::sample::Sample;
use tessera_abi::{Error, Result};
use tessera_heap::fallible::TryGrow;
use zerocopy::{FromZeros, IntoBytes};

/// The table takes 2 MiB.
const SLOT_BITS: u32 = 13;
/// How many slots a chain may try.
const PROBES: usize = 32;

struct Table {
    /// A slot with a count of zero is free. While sampling is on, all are there.
    slots: Vec<Sample>,
    dropped: u64,
}

/// A leaf.
static TABLE: SpinLock<Table> = SpinLock::new(Table { slots: Vec::new(), dropped: 0 });
/// It changes under the table's lock.
static IS_ON: AtomicBool = AtomicBool::new(false);

/// Starts afresh.
pub(crate) fn start() -> Result<()> {
    let mut slots = Vec::new();
    slots.try_resize_with(1 << SLOT_BITS, Sample::new_zeroed)?;
    let mut table = TABLE.lock();
    if IS_ON.swap(true, Relaxed) {
        return Err(Error::CHANGED);
    }
    mem::swap(&mut table.slots, &mut slots);
    table.dropped = 0;
    Ok(())
}

/// Stops, and returns how many ticks found no slot.
pub(crate) fn stop() -> Result<u64> {
    let table = TABLE.lock();
    if IS_ON.swap(false, Relaxed) { Ok(table.dropped) } else { Err(Error::CHANGED) }
}

/// Removes a sample, once sampling has stopped. The table is freed when none is left.
pub(crate) fn take() -> Result<Option<Sample>> {
    let mut table = TABLE.lock();
    if IS_ON.load(Relaxed) {
        return Err(Error::CHANGED);
    }
    let sample = core::iter::from_fn(|| table.slots.pop()).find(|sample| sample.count != 0);
    let _emptied = sample.is_none().then(|| mem::take(&mut table.slots));
    drop(table);
    Ok(sample)
}

/// Notes a tick of a busy CPU. Interrupts are masked.
#[inline(always)]
pub(crate) fn tick(interrupted: Option<&Interrupted>) {
    if IS_ON.load(Relaxed) {
        record(interrupted);
    }
}

#[cold]
#[inline(never)]
fn record(interrupted: Option<&Interrupted>) {
    let chain = domain::chain_of(interrupted);
    let mix = |hash: usize, &byte| (hash.rotate_left(5) ^ usize::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let home = chain.sites().as_bytes().iter().fold(0, mix) >> (usize::BITS - SLOT_BITS);
    let table = &mut *TABLE.lock();
    if IS_ON.load(Relaxed) {
        match table.slots[home..].iter_mut().take(PROBES).find(|slot| slot.count == 0 || slot.chain == chain) {
            Some(slot) => *slot = Sample { count: slot.count.saturating_add(1), chain },
            None => table.dropped += 1,
        }
    }
}
