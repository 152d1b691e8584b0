//! Start-up and safe system calls for small Linux programs that have no C library and no heap.
//!
//! Built for a bare-metal target, a program made with [`entry!`] is a static Linux executable. Built for the host, it
//! is an ordinary Rust program that makes the same calls.

#![cfg_attr(not(test), no_std)]

#[cfg_attr(target_arch = "x86_64", path = "arch/x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "arch/aarch64.rs")]
mod arch;
mod call;
pub mod file;
mod memory;
pub mod network;
pub mod process;
pub mod signal;
mod start;
pub mod terminal;

pub use call::{Errno, Result};
pub use linux_raw_sys::general as constants;
