//! The interfaces between services, and between them and the shim.
//!
//! Flags, modes, signals and error numbers have Linux's values for the architecture.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod device;
pub mod errno;
mod files;
mod generated;
mod handles;
mod ipc;
mod memory;
mod processes;
pub mod readiness;
mod reports;
mod sockets;
mod stream;
mod tasks;
mod terminal;

pub use device::*;
pub use files::*;
pub use generated::*;
pub use handles::Handles;
pub use ipc::*;
pub use memory::*;
pub use processes::*;
pub use reports::*;
pub use sockets::*;
pub use stream::*;
pub use tasks::*;
pub use terminal::*;
