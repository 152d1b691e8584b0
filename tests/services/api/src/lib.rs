//! The interfaces between the services of the isolation tests.
#![no_std]
#![forbid(unsafe_code)]

use tessera_sdk::{Lease, LeaseMut, MemoryObject, Result, Shared, interface};

/// What a victim keeps.
pub const SECRET: u64 = 0x5ec2_e75e_c2e7_5ec2;

/// Does what no service should.
#[interface]
pub trait Probe {
    /// Succeeds for as long as the domain lives.
    fn ping(&self) -> Result<()>;
    /// Loads the word at an address.
    fn read(&self, address: usize) -> Result<u64>;
    /// Stores a word at an address.
    fn write(&self, address: usize, value: u64) -> Result<()>;
    /// Panics.
    fn panic(&self) -> Result<()>;
    /// Recurses past the end of its stack.
    fn overflow(&self) -> Result<u64>;
    /// Holds on to a capability.
    fn keep(&self, object: Shared<MemoryObject>) -> Result<()>;
    /// The first word of the object that it holds on to.
    fn read_kept(&self) -> Result<u64>;
    /// Tries to pass that capability on.
    fn pass_on(&self) -> Result<Shared<MemoryObject>>;
}

/// Keeps [`SECRET`] in its heap.
#[interface]
pub trait Victim {
    /// Writes the secret afresh, and gives its address.
    fn plant(&self) -> Result<usize>;
    /// What is at that address now.
    fn inspect(&self) -> Result<u64>;
}

/// The number of classes. Peers are numbered by class: first the callers, then the callees.
pub const CLASSES: usize = 3;

/// Either end of the calls that check RPC.
#[interface]
pub trait Peer {
    /// Runs every check, as peer `own`, against peer `other`. Writes `NAME=OUTCOME` for each, after a space.
    fn examine(&self, own: usize, other: usize, report: &mut [u8]) -> Result<usize>;
    /// Asks the core for powers that need a grant, and reports in the same way.
    fn overreach(&self, report: &mut [u8]) -> Result<usize>;
    /// Takes the most words that a call can carry, and repeats them through the largest result.
    fn repeat(&self, words: [u64; 35]) -> Result<[u64; 63]>;
    /// A checksum of each string.
    fn checksums(&self, first: &[u8], second: &[u8]) -> Result<[u64; 2]>;
    /// Writes the input backwards.
    fn reverse(&self, input: &[u8], output: &mut [u8]) -> Result<usize>;
    /// Copies one lease to the other.
    fn copy(&self, from: Lease<'_>, into: LeaseMut<'_>) -> Result<()>;
    /// Has peer `next` copy all but the first and last `margin` bytes.
    fn relay(&self, next: usize, margin: usize, from: Lease<'_>, into: LeaseMut<'_>) -> Result<()>;
    /// As peer `own`, calls peer `other`, which calls back, `depth` times in all. Gives the sum of the depths.
    fn bounce(&self, own: usize, other: usize, depth: u64) -> Result<u64>;
}
