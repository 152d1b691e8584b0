//! What differs between the architectures: registers, signal frames, and the calls that only one has.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod chosen;
mod tracing;

pub use chosen::*;
pub use tracing::*;
