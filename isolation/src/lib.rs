//! The hardware mechanisms that fence IC1 domains from the core and from each other.
//!
//! Each module says how memory is tagged and what the CPU's state must be inside a domain. The gates in the hardware
//! layer load that state, and the core tests it on every CPU before it trusts it.
#![no_std]

pub mod pks;
pub mod watchpoint;

/// A way to enforce IC1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// Supervisor protection keys, with domains in ring 1 of x86-64.
    Pks,
    /// Watchpoints, with domains at EL1 of AArch64.
    Watchpoint,
}

impl Mechanism {
    /// Its name on the command line and in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Pks => "pks",
            Self::Watchpoint => "watchpoint",
        }
    }

    /// How many domains it can keep apart.
    pub const fn max_domains(self) -> usize {
        match self {
            Self::Pks => pks::DOMAINS,
            Self::Watchpoint => watchpoint::DOMAINS,
        }
    }
}
