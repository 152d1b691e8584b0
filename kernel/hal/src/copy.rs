//! Accesses to memory that may be absent. A fault ends one with the address that faulted, and resolves nothing.

/// The outcome in a register: zero, or the faulting address with its low bit set.
#[repr(C)]
struct Outcome {
    fault: usize,
    value: u32,
}

// SAFETY: each architecture's `copy.S` defines these.
unsafe extern "C" {
    fn guarded_copy(to: *mut u8, from: *const u8, length: usize) -> usize;
    fn guarded_compare_exchange(word: *mut u32, old: u32, new: u32) -> Outcome;
    safe static guarded_start: u8;
    safe static guarded_end: u8;
}

/// An address, to within a byte, at which an access faulted.
#[derive(Clone, Copy, Debug)]
pub struct Faulted(pub usize);

/// Copies bytes, in any order.
///
/// # Safety
/// Whatever is mapped in the two ranges must be fit to be read, and to be overwritten.
#[inline(always)]
pub unsafe fn copy(to: *mut u8, from: *const u8, length: usize) -> Result<(), Faulted> {
    // SAFETY: the caller's promise; the trap handler deals with what is not mapped.
    match unsafe { guarded_copy(to, from, length) } {
        0 => Ok(()),
        fault => Err(Faulted(fault)),
    }
}

/// Stores `new` if the word holds `old`, and returns what it held. It needs write access either way.
///
/// # Safety
/// The word must be aligned, and if it is mapped, fit to be overwritten.
#[inline(always)]
pub unsafe fn compare_exchange(word: *mut u32, old: u32, new: u32) -> Result<u32, Faulted> {
    // SAFETY: as for `copy`.
    match unsafe { guarded_compare_exchange(word, old, new) } {
        Outcome { fault: 0, value } => Ok(value),
        Outcome { fault, .. } => Err(Faulted(fault)),
    }
}

/// If the instruction belongs to a guarded access: where to go on, with the outcome in the first result register.
pub(crate) fn recovery(instruction: usize) -> Option<usize> {
    let guarded = &raw const guarded_start as usize..&raw const guarded_end as usize;
    guarded.contains(&instruction).then_some(guarded.end)
}
