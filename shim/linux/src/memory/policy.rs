//! NUMA policies, on a machine with one node.

/// A mode and its flags.
#[derive(Clone, Copy, Default)]
pub struct Policy(pub u32);
