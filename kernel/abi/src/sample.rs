//! What the core's sampler records: chains of calls, each with the number of ticks that found a thread in it.

use crate::layout::IMAGE;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const OFFSET_BITS: u32 = 24;
const _: () = assert!(IMAGE.end <= 1 << OFFSET_BITS);

/// An instruction: by its address in the top 2 GiB if it is the kernel image's, or else by a domain and an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Site(i32);

impl Site {
    /// One of the kernel image.
    pub fn in_kernel(address: usize) -> Self {
        Self(address as i32)
    }

    /// One within the image of the domain with this index.
    pub fn in_domain(index: usize, offset: usize) -> Self {
        Self((index << OFFSET_BITS | offset) as i32)
    }

    /// The index of its domain, unless it is the kernel image's, and its address in the linked file.
    pub fn locate(self) -> (Option<u8>, u64) {
        match self.0 {
            ..0 => (None, self.0 as u64),
            word => (Some((word >> OFFSET_BITS) as u8), word as u64 % (1 << OFFSET_BITS)),
        }
    }
}

/// A thread's calls through the kernel image and the domains. One that was running its program has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Chain {
    depth: u16,
    /// Non-zero if its outer calls are missing.
    pub is_cut: u16,
    sites: [Site; 62],
}

impl Chain {
    /// Adds a call further out, if there is room.
    pub fn push(&mut self, site: Site) -> Option<()> {
        *self.sites.get_mut(usize::from(self.depth))? = site;
        self.depth += 1;
        Some(())
    }

    /// The calls, from the innermost.
    pub fn sites(&self) -> &[Site] {
        self.sites.get(..self.depth.into()).unwrap_or_default()
    }
}

/// A chain, and how often it was seen.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Sample {
    /// The number of ticks.
    pub count: u32,
    /// Where they found a thread.
    pub chain: Chain,
}
