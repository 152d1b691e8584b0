//! The core's window: the top 2 GiB of addresses, which one watchpoint can cover.

use core::ops::Range;

const MIB: usize = 1 << 20;

/// The first address of the window.
pub const WINDOW: usize = 0xffff_ffff_8000_0000;
/// Where the kernel image runs.
pub(crate) const IMAGE: usize = WINDOW + 2 * MIB;
/// The registers of the interrupt controller and the serial log.
pub(crate) const DEVICES: Range<usize> = WINDOW + 32 * MIB..WINDOW + 62 * MIB;
/// The core's view of tokens.
pub const TOKENS: Range<usize> = WINDOW + 64 * MIB..WINDOW + 192 * MIB;
/// Its view of inboxes.
pub const INBOXES: Range<usize> = TOKENS.end..WINDOW + 320 * MIB;
/// The heap of the core and of IC0 services.
pub const HEAP: Range<usize> = INBOXES.end..WINDOW + 640 * MIB;
/// Kernel stacks. What follows them is the architecture's.
pub const STACKS: Range<usize> = HEAP.end..WINDOW + 1024 * MIB;

/// The size and alignment of a kernel stack's slot.
pub const STACK_SLOT: usize = 32 * 1024;
/// The unmapped bottom of the slot.
pub const STACK_GUARD: usize = 8 * 1024;

// SAFETY: the linker script defines these, and only their addresses are used.
unsafe extern "C" {
    safe static image_text_end: u8;
    safe static image_data_start: u8;
    safe static image_end: u8;
}

/// The image's code, constants and data.
pub fn image_parts() -> [Range<usize>; 3] {
    let [text, data, end] = [&raw const image_text_end, &raw const image_data_start, &raw const image_end];
    [IMAGE..text as usize, text as usize..data as usize, data as usize..end as usize]
}
