//! A service with a secret for a probe to aim at. Placed in IC0, it keeps the secret in the core's heap.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::boxed::Box;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tessera_sdk::{Result, Service, fallible::try_box};
use tessera_test_api::{SECRET, Victim};

/// It has no peers.
pub struct Needs {}

/// The service.
pub struct Keeper(Box<AtomicU64>);

impl Service for Keeper {
    type Needs = Needs;

    fn new(_: Needs) -> Result<Self> {
        try_box(AtomicU64::new(0)).map(Self)
    }
}

impl Victim for Keeper {
    fn plant(&self) -> Result<usize> {
        self.0.store(SECRET, SeqCst);
        Ok(self.0.as_ptr().expose_provenance())
    }

    fn inspect(&self) -> Result<u64> {
        Ok(self.0.load(SeqCst))
    }
}
