//! x86-64, on a PC with ACPI.

mod acpi;
mod boot;
pub mod context;
pub mod cpu;
pub mod gate;
pub mod interrupt;
mod local;
pub mod paging;
pub mod platform;
pub mod tlb;
mod traps;
pub mod user;
