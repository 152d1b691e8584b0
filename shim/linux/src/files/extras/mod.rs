//! The calls on files beyond the classic ones.

use crate::dispatch::Handler;

/// The calls.
pub const CALLS: &[(u32, Handler)] = &[];
