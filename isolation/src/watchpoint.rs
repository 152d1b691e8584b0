//! Watchpoints as fences. Each watches an aligned power of two of addresses, up to 2 GiB, for accesses from EL1.
//!
//! Watchpoint 0 covers the window that holds all that the core maps. The other three cover the half, the quarter and
//! the eighth of the domains' window in which the running domain is not. The core runs with debug exceptions masked.

/// Three watchpoints halve the window three times.
pub const DOMAINS: usize = 8;

/// Addresses to watch.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    /// The first, which is aligned to the size.
    pub start: usize,
    /// A power of two.
    pub size: usize,
}

impl Fence {
    /// The value for the watchpoint's control register: enabled, at EL1, for loads and stores of any byte.
    pub const fn control(self) -> u64 {
        1 | 0b01 << 1 | 0b11 << 3 | 0xff << 5 | (self.size.ilog2() as u64) << 24
    }
}

/// The fences that cover every domain but the one whose region has this base and size.
pub fn siblings(base: usize, region: usize) -> [Fence; 3] {
    [region, 2 * region, 4 * region].map(|size| Fence { start: (base & !(size - 1)) ^ size, size })
}

/// Whether this CPU has enough watchpoints.
#[cfg(target_arch = "aarch64")]
pub fn is_present() -> bool {
    use aarch64_cpu::registers::{ID_AA64DFR0_EL1, Readable};
    (ID_AA64DFR0_EL1.get() >> 20 & 0xf) + 1 >= 4
}

/// Lets watchpoints fire at EL1 of this CPU, after it has cleared every watchpoint and breakpoint.
///
/// # Safety
/// The caller runs at EL1 with debug exceptions masked, on a CPU that has the watchpoints.
#[cfg(target_arch = "aarch64")]
pub unsafe fn enable(core: Fence) {
    const MONITOR_AND_KERNEL_DEBUG: u64 = 1 << 15 | 1 << 13;
    use aarch64_cpu::registers::{ID_AA64DFR0_EL1, Readable};
    let last = |field: u32| ID_AA64DFR0_EL1.get() >> field & 0xf;
    // SAFETY: nothing fires until a gate unmasks debug exceptions.
    unsafe {
        core::arch::asm!(
            // A CPU comes out of reset with the OS lock set, which silently holds back every debug exception.
            "msr osdlr_el1, xzr",
            "msr oslar_el1, xzr",
            // Reset leaves their enable bits unknown, and only those that exist may be written.
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
            "cmp {last_watchpoint}, #\\n",
            "b.lo 2f",
            "msr dbgwcr\\n\\()_el1, xzr",
            "2: cmp {last_breakpoint}, #\\n",
            "b.lo 3f",
            "msr dbgbcr\\n\\()_el1, xzr",
            "3:",
            ".endr",
            "msr dbgwvr0_el1, {core}",
            "msr mdscr_el1, {control}",
            "isb",
            last_watchpoint = in(reg) last(20),
            last_breakpoint = in(reg) last(12),
            core = in(reg) core.start,
            control = in(reg) MONITOR_AND_KERNEL_DEBUG,
            options(nostack),
        );
    }
}

/// Moves watchpoints 1 to 3, and with `first` enables them too. The `eret` into the domain makes it take effect.
///
/// # Safety
/// As for [`enable`].
#[cfg(target_arch = "aarch64")]
pub unsafe fn raise(fences: [Fence; 3], first: bool) {
    macro_rules! write_each {
        ($register:literal, $values:expr) => {
            core::arch::asm!(
                concat!("msr ", $register, "1_el1, {}"),
                concat!("msr ", $register, "2_el1, {}"),
                concat!("msr ", $register, "3_el1, {}"),
                in(reg) $values[0], in(reg) $values[1], in(reg) $values[2],
                options(nostack),
            )
        };
    }
    // SAFETY: the caller runs with debug exceptions masked, so its own accesses are not affected.
    unsafe {
        write_each!("dbgwvr", fences.map(|fence| fence.start));
        if first {
            write_each!("dbgwcr", fences.map(Fence::control));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fences_leave_exactly_one_region_open() {
        let (window, region) = (0xffff_fffc_0000_0000, 1 << 29);
        let base = |slot: usize| window + slot * region;
        for slot in 0..DOMAINS {
            let fences = siblings(base(slot), region);
            let watched = |other| fences.iter().any(|fence| (fence.start..fence.start + fence.size).contains(&other));
            assert!((0..DOMAINS).filter(|&other| !watched(base(other))).eq([slot]));
        }
    }
}
