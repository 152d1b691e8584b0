//! The character devices that need no driver: `null`, `zero`, `full`, `random` and `urandom`.

use alloc::vec::Vec;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use tessera_api::{device_number, errno::ENOSPC};
use tessera_sdk::{Lease, LeaseMut, MemoryObject, PAGE_SIZE, Result, fallible::TryGrow, sync::Mutex, time};
use zerocopy::IntoBytes;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Device {
    Null,
    Zero,
    Full,
    Random,
}

/// Each device's name in `/dev`, and its number.
pub const NODES: [(&str, u32, Device); 5] = [
    ("null", device_number(1, 3), Device::Null),
    ("zero", device_number(1, 5), Device::Zero),
    ("full", device_number(1, 7), Device::Full),
    ("random", device_number(1, 8), Device::Random),
    ("urandom", device_number(1, 9), Device::Random),
];

impl Device {
    pub fn numbered(number: u32) -> Option<Self> {
        NODES.iter().find(|node| node.1 == number).map(|node| node.2)
    }
}

/// What is behind the devices.
pub struct Devices {
    /// An object that is never written, from which one call of the core fills a lease of any length.
    zeros: MemoryObject,
    generator: Mutex<ChaCha20Rng>,
}

impl Devices {
    pub fn new(seed: &[u8]) -> Result<Self> {
        let devices = Self { zeros: MemoryObject::new(0)?, generator: Mutex::new(ChaCha20Rng::from_seed([0; 32])) };
        devices.stir(seed);
        devices.stir([time::wall(), time::monotonic()].as_bytes());
        Ok(devices)
    }

    /// Makes all later output depend on these bytes too.
    fn stir(&self, bytes: &[u8]) {
        for chunk in bytes.chunks(32) {
            let (mut key, mut generator) = ([0; 32], self.generator.lock());
            generator.fill_bytes(&mut key);
            key.iter_mut().zip(chunk).for_each(|(key, byte)| *key ^= byte);
            *generator = ChaCha20Rng::from_seed(key);
        }
    }

    pub fn random(&self, into: &mut [u8]) {
        self.generator.lock().fill_bytes(into);
    }

    pub fn random_word(&self) -> u64 {
        self.generator.lock().next_u64()
    }

    pub fn read(&self, device: Device, mut into: LeaseMut<'_>) -> Result<usize> {
        let length = into.len();
        match device {
            Device::Null => return Ok(0),
            Device::Zero | Device::Full => self.zeros.read(0, into)?,
            Device::Random => {
                // One copy finds any absent page first: a `RETRY` from a later piece would waste all before it.
                if length > PAGE_SIZE {
                    self.zeros.read(0, into.slice(0, length)?)?;
                }
                in_pieces(length, |offset, piece| {
                    self.random(piece);
                    into.write(offset, piece)
                })?;
            }
        }
        Ok(length)
    }

    pub fn write(&self, device: Device, from: Lease<'_>) -> Result<usize> {
        match device {
            Device::Null | Device::Zero => {}
            Device::Full => return Err(ENOSPC),
            Device::Random => {
                in_pieces(from.len(), |offset, piece| from.read(offset, piece).map(|()| self.stir(piece)))?
            }
        }
        Ok(from.len())
    }
}

/// Calls `each` with a buffer for each page of `length` bytes, so that no lock is held for long.
fn in_pieces(length: usize, mut each: impl FnMut(usize, &mut [u8]) -> Result<()>) -> Result<()> {
    let mut buffer = Vec::new();
    buffer.try_resize_with(length.min(PAGE_SIZE), || 0)?;
    (0..length).step_by(PAGE_SIZE).try_for_each(|offset| each(offset, &mut buffer[..PAGE_SIZE.min(length - offset)]))
}
