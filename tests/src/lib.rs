//! The parts of the whole-system tests that boot nothing, and so are themselves tested on the host.

pub mod calls;
#[cfg(test)]
mod tutorial;
pub mod verdicts;
