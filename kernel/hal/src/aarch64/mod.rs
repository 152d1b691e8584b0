//! AArch64, on a board that a device tree describes.

/// Reads a system register.
macro_rules! read_register {
    ($name:literal) => {{
        let value: u64;
        // SAFETY: EL1 may read the register, and reading it affects no memory.
        unsafe { core::arch::asm!(concat!("mrs {}, ", $name), out(reg) value, options(nostack, preserves_flags)) };
        value
    }};
}

/// Writes a system register. The caller's `unsafe` block says why that is sound.
macro_rules! write_register {
    ($name:literal, $value:expr) => {
        core::arch::asm!(concat!("msr ", $name, ", {:x}"), in(reg) $value, options(nostack, preserves_flags))
    };
}

mod boot;
pub mod context;
pub mod cpu;
mod device_tree;
mod features;
pub mod gate;
pub mod interrupt;
pub mod paging;
pub mod platform;
pub mod tlb;
mod traps;
pub mod user;
