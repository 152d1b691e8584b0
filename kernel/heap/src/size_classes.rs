//! Free lists by size, in front of a backing heap that takes linear time.

use core::alloc::Layout;
use core::ptr::NonNull;
use tessera_abi::PAGE_SIZE;

const GRAIN: usize = 16;
/// Up to here there is a class for every grain; above it, for every power of two.
const FINE_LIMIT: usize = 512;
const FINE_CLASSES: usize = FINE_LIMIT / GRAIN;
const CLASS_LIMIT: usize = 64 * 1024;
const CLASSES: usize = FINE_CLASSES + (CLASS_LIMIT / FINE_LIMIT).ilog2() as usize;
const GROWTH: usize = 64 * 1024;

struct FreeBlock(Option<NonNull<FreeBlock>>);

/// A heap that grows upward. Its user supplies the lock and the memory.
pub struct Heap {
    free: [Option<NonNull<FreeBlock>>; CLASSES],
    backing: linked_list_allocator::Heap,
}

// SAFETY: the pointers lead only to free blocks, which the heap owns.
unsafe impl Send for Heap {}

/// The class that serves the layout, if one does.
#[inline(always)]
fn class_of(layout: Layout) -> Option<usize> {
    let last = layout.size().wrapping_sub(1);
    if layout.align() > GRAIN {
        None
    } else if last < FINE_LIMIT {
        Some(last / GRAIN)
    } else {
        (last < CLASS_LIMIT).then(|| FINE_CLASSES + (last / FINE_LIMIT).ilog2() as usize)
    }
}

fn layout_of(class: usize) -> Layout {
    let size = if class < FINE_CLASSES { (class + 1) * GRAIN } else { FINE_LIMIT << (class - FINE_CLASSES + 1) };
    // SAFETY: the grain is a power of two, and no class is larger than `CLASS_LIMIT`.
    unsafe { Layout::from_size_align_unchecked(size, GRAIN) }
}

impl Heap {
    /// A heap with no memory yet.
    pub const fn empty() -> Self {
        Self { free: [None; CLASSES], backing: linked_list_allocator::Heap::empty() }
    }

    /// Allocates, calling `grow` with a number of bytes when it needs more.
    ///
    /// # Safety
    /// `grow` must return that much unused memory, for good, directly after the last that it returned.
    #[inline(always)]
    pub unsafe fn allocate(&mut self, layout: Layout, grow: fn(usize) -> Option<NonNull<u8>>) -> Option<NonNull<u8>> {
        let class = class_of(layout);
        if let Some(class) = class
            && let Some(block) = self.free[class]
        {
            // SAFETY: a block on a free list is unused and starts with the link.
            self.free[class] = unsafe { block.read().0 };
            return Some(block.cast());
        }
        // SAFETY: the caller's promise.
        unsafe { self.allocate_from_backing(class.map_or(layout, layout_of), grow) }
    }

    #[cold]
    unsafe fn allocate_from_backing(
        &mut self,
        layout: Layout,
        grow: fn(usize) -> Option<NonNull<u8>>,
    ) -> Option<NonNull<u8>> {
        if let Ok(block) = self.backing.allocate_first_fit(layout) {
            return Some(block);
        }
        let bytes = (layout.size() + layout.align()).checked_next_multiple_of(PAGE_SIZE)?.max(GROWTH);
        match grow(bytes) {
            // SAFETY: the caller promises that the memory is the heap's, and that it follows what the heap has.
            Some(start) if self.backing.size() == 0 => unsafe { self.backing.init(start.as_ptr(), bytes) },
            // SAFETY: as above.
            Some(_) => unsafe { self.backing.extend(bytes) },
            None => self.release_free_lists(),
        }
        self.backing.allocate_first_fit(layout).ok()
    }

    /// Lets blocks that were freed in one size serve another.
    fn release_free_lists(&mut self) {
        for (class, head) in self.free.iter_mut().enumerate() {
            while let Some(block) = *head {
                // SAFETY: the block is free, and came from the backing heap with its class's layout.
                unsafe {
                    *head = block.read().0;
                    self.backing.deallocate(block.cast(), layout_of(class));
                }
            }
        }
    }

    /// Frees a block.
    ///
    /// # Safety
    /// It must have come from this heap with this layout, and must not be used again.
    #[inline(always)]
    pub unsafe fn free(&mut self, block: NonNull<u8>, layout: Layout) {
        match class_of(layout) {
            // SAFETY: the block is unused, and every class is large and aligned enough for the link.
            Some(class) => unsafe { block.cast().write(FreeBlock(self.free[class].replace(block.cast()))) },
            // SAFETY: a layout with no class went to the backing heap unchanged.
            None => unsafe { self.backing.deallocate(block, layout) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

    #[test]
    fn every_class_is_large_enough_for_its_sizes() {
        for size in 1..=CLASS_LIMIT {
            let class = class_of(Layout::from_size_align(size, 8).unwrap()).unwrap();
            assert!(class < CLASSES && layout_of(class).size() >= size);
        }
    }

    #[test]
    fn a_full_heap_reuses_blocks_of_another_size() {
        fn grow_once(bytes: usize) -> Option<NonNull<u8>> {
            static GIVEN: AtomicBool = AtomicBool::new(false);
            // SAFETY: the size is not zero.
            let memory = || unsafe { alloc::alloc::alloc(Layout::from_size_align(bytes, PAGE_SIZE).unwrap()) };
            (!GIVEN.swap(true, Relaxed)).then(memory).and_then(NonNull::new)
        }
        let (small, large) = (Layout::new::<[u64; 8]>(), Layout::new::<[u64; 1024]>());
        let mut heap = Heap::empty();
        // SAFETY: `grow_once` gives fresh memory once, and each block is freed once with its layout.
        unsafe {
            let blocks: alloc::vec::Vec<_> = core::iter::from_fn(|| heap.allocate(small, grow_once)).collect();
            assert_eq!(blocks.len(), GROWTH / small.size());
            assert!(heap.allocate(large, grow_once).is_none());
            blocks.into_iter().for_each(|block| heap.free(block, small));
            assert!(heap.allocate(large, grow_once).is_some());
        }
    }
}
