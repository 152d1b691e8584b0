//! The Linux system call interface, over the core and the services.
//!
//! Each Linux thread is a thread of the core that runs the loop in `task`, with its own state on its stack. What other
//! threads may see of it is in `process`, which also states the lock order.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

#[macro_use]
mod dispatch;
#[macro_use]
mod user;

mod arch;
mod exec;
mod files;
mod futex;
mod identity;
mod inspect;
mod ipc;
mod memory;
mod process;
mod ptrace;
mod scheduling;
mod service;
mod signal;
mod sockets;
mod system;
mod task;
mod time;
mod trace;

pub(crate) use dispatch::RESTART_UNLESS_HANDLED;
pub use service::{Needs, Shim};
pub(crate) use task::Task;
