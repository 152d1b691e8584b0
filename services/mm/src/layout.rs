//! Where things go in an address space, and arithmetic on pages.

use tessera_sdk::{PAGE_SIZE, paging};

pub const PAGE: u64 = PAGE_SIZE as u64;
pub const USER_END: u64 = paging::USER_END as u64;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The lowest address that is ever chosen for a mapping.
pub const LOWEST_CHOSEN: u64 = 0x1_0000;
/// The lowest address at which a program is loaded.
pub const LOWEST_FIXED: u64 = PAGE;
/// The room that is kept free below a stack, so that an overflow faults.
pub const STACK_GUARD: u64 = MIB;

#[cfg(target_arch = "x86_64")]
pub mod architecture {
    use linux_raw_sys::general::{MAP_32BIT, MAP_ABOVE4G};
    pub use object::elf::EM_X86_64 as MACHINE;

    /// The flags that confine a mapping, each with its bounds.
    pub const ZONES: &[(u32, (u64, u64))] =
        &[(MAP_32BIT, (1 << 30, 2 << 30)), (MAP_ABOVE4G, (4 << 30, super::USER_END))];
}

#[cfg(target_arch = "aarch64")]
pub mod architecture {
    pub use object::elf::EM_AARCH64 as MACHINE;

    pub const ZONES: &[(u32, (u64, u64))] = &[];
}

/// The addresses from which a space is laid out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bases {
    /// Where a position-independent program goes.
    pub program: u64,
    /// Mappings go downward from here.
    pub mappings: u64,
    /// The first address past the stack.
    pub stack: u64,
    /// How much of the top of the stack is left unused.
    pub stack_gap: u64,
    /// How far above the program the heap starts.
    pub heap_gap: u64,
}

impl Bases {
    /// With no random bits set, it is Linux's fixed layout.
    ///
    /// The stack and the mappings move together by gigabytes, and apart within one, so that they still share all but
    /// their last level of page tables.
    pub fn choose(stack_limit: u64, mut random: u128, moves_heap: bool) -> Self {
        let mut draw = |range: u64, unit: u64| {
            let steps = range / unit;
            let drawn = random as u64 & (steps - 1);
            random >>= steps.ilog2();
            drawn * unit
        };
        let stack = USER_END - draw(1024 * GIB, GIB) - draw(256 * MIB, PAGE);
        let stack_room = stack_limit.saturating_add(STACK_GUARD).clamp(128 * MIB, USER_END / 6 * 5);
        Self {
            program: page_down(USER_END / 3 * 2) + draw(1024 * GIB, PAGE),
            mappings: page_down(stack - stack_room) - draw(512 * MIB, PAGE),
            stack,
            stack_gap: draw(PAGE / 2, 16),
            heap_gap: if moves_heap { draw(32 * MIB, PAGE) } else { 0 },
        }
    }
}

/// The least that a stack has: room for the arguments that `execve` accepts under any limit.
pub const LEAST_STACK: u64 = 33 * PAGE;

/// How much of a stack is mapped ahead of use, so that the core resolves its faults alone. Past this it grows by calls
/// to the pager.
pub fn stack_ahead(limit: u64) -> u64 {
    page_down(limit).clamp(LEAST_STACK, 8 * MIB)
}

pub fn is_aligned(address: u64) -> bool {
    address.is_multiple_of(PAGE)
}

pub fn page_down(address: u64) -> u64 {
    address & !(PAGE - 1)
}

/// Wraps to zero in the last page, which Linux's calls show through their errors.
pub fn page_up(address: u64) -> u64 {
    page_down(address.wrapping_add(PAGE - 1))
}

/// The end of the range, if it is in user space.
pub fn user_end(start: u64, length: u64) -> Option<u64> {
    start.checked_add(length).filter(|&end| end <= USER_END)
}
