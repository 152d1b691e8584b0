//! What the core tells about each service.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, TryFromBytes};

/// Where a domain is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Phase {
    /// It serves calls.
    Running,
    /// It has died, and threads are still on their way out.
    Dying,
    /// All that it held has been reclaimed.
    Dead,
    /// Its services are being built again.
    Starting,
}

/// A service and its domain. Calls and time are counted only where they cross into the domain, so none are in IC0.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct ServiceStatus {
    /// Its name, padded with zeros.
    pub name: [u8; 32],
    /// Its domain's, likewise.
    pub domain_name: [u8; 32],
    /// A bit for each endpoint that it serves.
    pub endpoints: u64,
    /// Calls to those.
    pub calls: u64,
    /// Nanoseconds spent in them and on its own threads, as the ticks have sampled it.
    pub time: u64,
    /// The bytes of its domain's heap, tokens and stacks.
    pub memory: u64,
    /// How many stacks its domain has.
    pub stacks: u32,
    /// How many threads sleep in its domain or are the domain's own.
    pub sleepers: u32,
    /// How often its domain has been started again.
    pub restarts: u32,
    /// Its domain's index.
    pub domain: u8,
    /// The class in force.
    pub class: u8,
    /// Its domain's [`Phase`].
    pub phase: u8,
    /// Non-zero if its domain can be started again.
    pub can_restart: u8,
}

/// The text of a name that is padded with zeros.
pub fn unpadded(padded: &[u8]) -> &str {
    str::from_utf8(padded).unwrap_or_default().trim_end_matches('\0')
}
