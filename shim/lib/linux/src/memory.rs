//! Memory straight from the kernel, for the few things whose size is not known in advance.

use linux_raw_sys::general::{__NR_mmap, MAP_ANONYMOUS, MAP_PRIVATE, PROT_READ, PROT_WRITE};

use crate::call::{Result, call};

/// Maps `count` zero words, which stay for the life of the process.
pub(crate) fn leak_words(count: usize) -> Result<&'static mut [usize]> {
    let bytes = leak_bytes(count.saturating_mul(size_of::<usize>()))?;
    // SAFETY: the mapping is page-aligned and `count` words long, and any bytes make a valid word.
    Ok(unsafe { core::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), count) })
}

/// Maps `length` zero bytes, which stay for the life of the process.
pub(crate) fn leak_bytes(length: usize) -> Result<&'static mut [u8]> {
    let (protection, flags) = ((PROT_READ | PROT_WRITE) as usize, (MAP_PRIVATE | MAP_ANONYMOUS) as usize);
    // SAFETY: the kernel chooses an unused address, so nothing is replaced.
    let address = unsafe { call(__NR_mmap, [0, length.max(1), protection, flags, usize::MAX]) }?;
    // SAFETY: the mapping is new, zeroed, at least `length` bytes long, and never unmapped.
    Ok(unsafe { core::slice::from_raw_parts_mut(address as *mut u8, length) })
}
