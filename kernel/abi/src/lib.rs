//! The native interface: what the core, the services and the build tool must agree on.
#![no_std]

pub mod boot;
pub mod call;
mod error;
pub mod info;
pub mod layout;
pub mod paging;
pub mod rpc;
pub mod sample;
pub mod status;

pub use error::{Error, Reply, Result};

/// The size of a page and of a frame, in bytes.
pub const PAGE_SIZE: usize = 4096;

/// The most CPUs that the core starts.
pub const MAX_CPUS: usize = 32;
