//! CPUs and boards. Both architectures offer the same modules with the same items, and the core names neither.
#![no_std]

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
mod arch;
pub mod copy;
mod kernel_map;
pub mod layout;
pub mod machine;
pub mod table;
pub mod trap;

pub use arch::{context, cpu, gate, interrupt, paging, platform, tlb, user};
pub use kernel_map::kernel_root;
