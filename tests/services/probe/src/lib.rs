//! A service that misbehaves on request, as a service with a memory-safety bug might. Only the hardware can stop it.
#![no_std]

use core::hint::black_box;
use core::ptr::with_exposed_provenance_mut;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tessera_abi::{Reply, call::Call, rpc::OWN_MEMORY};
use tessera_sdk::{MemoryObject, Result, Service, Shared};
use tessera_test_api::Probe;

// SAFETY: the link crate defines this symbol, the SDK's way to the core, with this signature.
unsafe extern "Rust" {
    fn tessera_backend_call(call: u64, a: u64, b: u64, c: u64, d: u64, e: u64) -> Reply;
}

/// It has no peers.
pub struct Needs {}

/// The service.
pub struct Intruder {
    kept: AtomicU64,
}

impl Service for Intruder {
    type Needs = Needs;

    fn new(_: Needs) -> Result<Self> {
        Ok(Self { kept: AtomicU64::new(0) })
    }
}

fn recurse(depth: u64) -> u64 {
    let frame = black_box([depth; 32]);
    if black_box(true) { recurse(depth + 1) + black_box(&frame)[0] } else { 0 }
}

impl Probe for Intruder {
    fn ping(&self) -> Result<()> {
        Ok(())
    }

    fn read(&self, address: usize) -> Result<u64> {
        // SAFETY: the examiner names a word that nothing else uses during the call. A fault ends the domain.
        Ok(unsafe { with_exposed_provenance_mut::<u64>(address).read_volatile() })
    }

    fn write(&self, address: usize, value: u64) -> Result<()> {
        // SAFETY: as for `read`, and the word's owner accepts any value.
        unsafe { with_exposed_provenance_mut::<u64>(address).write_volatile(value) };
        Ok(())
    }

    fn panic(&self) -> Result<()> {
        panic!("the probe was asked to panic")
    }

    fn overflow(&self) -> Result<u64> {
        Ok(recurse(0))
    }

    fn keep(&self, object: Shared<MemoryObject>) -> Result<()> {
        self.kept.store(object.handle(), Relaxed);
        Ok(())
    }

    fn read_kept(&self) -> Result<u64> {
        let (handle, mut word) = (self.kept.load(Relaxed), 0u64);
        let (address, length) = ((&raw mut word).expose_provenance() as u64, size_of::<u64>() as u64);
        // SAFETY: the core checks the handle, and writes only `word`.
        unsafe { tessera_backend_call(Call::ObjectRead as u64, handle, 0, OWN_MEMORY as u64, address, length) }
            .result()?;
        Ok(word)
    }

    fn pass_on(&self) -> Result<Shared<MemoryObject>> {
        Ok(Shared::from_handle(self.kept.load(Relaxed)))
    }
}
