//! Sockets: what `net` offers besides [`Stream`](crate::Stream).

use tessera_sdk::interface;

/// Sockets of every family.
#[interface]
pub trait Sockets {}
