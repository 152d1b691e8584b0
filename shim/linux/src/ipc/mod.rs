//! The system calls of System V IPC and POSIX message queues.

use crate::dispatch::Handler;
use tessera_api::{MessageQueues, Stream, SystemV};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {};

/// The `ipc` service.
pub struct Ipc {
    system_v: &'static dyn SystemV,
    queues: &'static dyn MessageQueues,
    stream: &'static dyn Stream,
}

impl Ipc {
    /// Connects to `ipc`.
    pub fn new(
        system_v: &'static dyn SystemV,
        queues: &'static dyn MessageQueues,
        stream: &'static dyn Stream,
    ) -> Result<Self> {
        Ok(Self { system_v, queues, stream })
    }
}
