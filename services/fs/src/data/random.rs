//! The generator behind `/dev/urandom` and `getrandom`.

use alloc::vec::Vec;
use core::hint::black_box;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use tessera_sdk::{Result, fallible::TryGrow, sync::Mutex, time};
use zerocopy::IntoBytes;

/// The size of a key.
pub const SEED_SIZE: usize = 32;

/// ChaCha20, under a key that depends on all that was ever stirred in.
pub struct Generator(Mutex<ChaCha20Rng>);

impl Generator {
    pub fn new(seed: &[u8]) -> Self {
        let generator = Self(Mutex::new(ChaCha20Rng::from_seed([0; SEED_SIZE])));
        generator.stir(seed);
        generator.reseed();
        generator
    }

    /// Makes all later output depend on these bytes too. The new key does not reveal earlier output.
    pub fn stir(&self, bytes: &[u8]) {
        for chunk in bytes.chunks(SEED_SIZE) {
            let (mut key, mut generator) = ([0; SEED_SIZE], self.0.lock());
            generator.fill_bytes(&mut key);
            key.iter_mut().zip(chunk).for_each(|(key, byte)| *key ^= byte);
            *generator = ChaCha20Rng::from_seed(key);
        }
    }

    /// Takes a new key, with the time stirred in.
    pub fn reseed(&self) {
        self.stir([time::wall(), time::monotonic()].as_bytes());
    }

    pub fn fill(&self, into: &mut [u8]) {
        self.0.lock().fill_bytes(into);
    }

    pub fn word(&self) -> u64 {
        self.0.lock().next_u64()
    }
}

/// Adds to a seed the times that scattered memory accesses take, which vary with caches, buses and interrupts. It is the
/// last resort of a machine that has no source of its own.
#[cold]
pub fn add_jitter(seed: &mut Vec<u8>) -> Result<()> {
    const SAMPLES: usize = 4096;
    const MEMORY: usize = 1 << 20;
    let mut memory: Vec<u8> = Vec::new();
    memory.try_resize_with(MEMORY, || 0)?;
    let mut index = 0usize;
    for _ in 0..SAMPLES {
        let before = time::monotonic();
        for _ in 0..64 {
            index = (index + 4099 + before as usize % 251) % MEMORY;
            memory[index] = black_box(memory[index]).wrapping_add(1);
        }
        seed.try_extend(((time::monotonic() - before) as u16).as_bytes())?;
    }
    Ok(())
}
