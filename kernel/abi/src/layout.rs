//! The layout of a domain's region, which is the same in IC1 and IC2. Ranges are offsets from its aligned base.

use crate::PAGE_SIZE;
use crate::rpc::Inbox;
use core::ops::Range;

const MIB: usize = 1 << 20;

/// The size and alignment of the region: an eighth of what three watchpoints can fence.
pub const REGION_SIZE: usize = 512 * MIB;
/// The loaded image.
pub const IMAGE: Range<usize> = 0..15 * MIB;
/// The read-only [`Info`](crate::info::Info) page.
pub const INFO: usize = IMAGE.end;
/// One page for each CPU, on which an x86-64 CPU pushes its trap frame.
pub const ENTRY_STACKS: usize = INFO + 2 * PAGE_SIZE;
/// Tokens and device registers.
pub const MAPPINGS: Range<usize> = 16 * MIB..64 * MIB;
/// Stacks, one in each slot.
pub const STACKS: Range<usize> = MAPPINGS.end..224 * MIB;
/// The heap.
pub const HEAP: Range<usize> = STACKS.end..REGION_SIZE;

/// The size and alignment of a stack's slot. The part below the stack is its guard.
pub const STACK_SLOT: usize = 64 * 1024;
/// The mapped part of the slot, with the inbox.
pub const STACK_SIZE: usize = 40 * 1024;
/// Where in the slot the inbox is, and the stack starts.
pub const INBOX_OFFSET: usize = STACK_SLOT - size_of::<Inbox>();

/// The first address past user space.
pub const USER_END: usize = (1 << 47) - PAGE_SIZE;
