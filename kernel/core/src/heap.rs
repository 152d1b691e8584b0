//! The heap of the kernel image.

use crate::memory::window;
use crate::sync::SpinLock;
use core::alloc::{GlobalAlloc, Layout};
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tessera_hal::layout;
use tessera_heap::Heap;

static HEAP: SpinLock<Heap> = SpinLock::new(Heap::empty());
/// The end of what is mapped. It changes under the heap's lock.
static END: AtomicUsize = AtomicUsize::new(layout::HEAP.start);

/// The global allocator of the kernel image.
#[derive(Debug)]
pub struct Allocator;

fn grow(bytes: usize) -> Option<NonNull<u8>> {
    let start = END.load(Relaxed);
    let end = start.checked_add(bytes).filter(|&end| end <= layout::HEAP.end)?;
    window::populate(start..end).ok()?;
    END.store(end, Relaxed);
    NonNull::new(start as *mut u8)
}

// SAFETY: `Heap` hands out each block once, with the size and alignment asked for.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `grow` maps fresh memory directly after the last.
        unsafe { HEAP.lock().allocate(layout, grow) }.map_or(null_mut(), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller passes a block that `alloc` gave for this layout.
        unsafe { HEAP.lock().free(NonNull::new_unchecked(block), layout) }
    }
}
