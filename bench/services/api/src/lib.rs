//! The interface that the RPC benchmark times.
#![no_std]
#![forbid(unsafe_code)]

use tessera_sdk::{Result, interface};

/// Either end of a timed call.
#[interface]
pub trait Peer {
    /// Does nothing.
    fn empty(&self) -> Result<()>;
    /// The nanoseconds that 1000 calls of `empty` take, from this peer to the callee in the class with this number.
    fn measure(&self, class: usize) -> Result<u64>;
}
