//! The system calls on sockets.

use crate::dispatch::Handler;
use tessera_api::{Sockets, Stream};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {};

/// `net`, and what all sockets share.
pub struct Network {
    sockets: &'static dyn Sockets,
    stream: &'static dyn Stream,
}

impl Network {
    /// Connects to `net`.
    pub fn new(sockets: &'static dyn Sockets, stream: &'static dyn Stream) -> Result<Self> {
        Ok(Self { sockets, stream })
    }
}
