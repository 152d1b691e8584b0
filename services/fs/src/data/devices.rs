//! The character devices that need no driver: `null`, `zero`, `full`, `random` and `urandom`.

use super::random::Generator;
use alloc::vec::Vec;
use tessera_api::{device_number, errno::ENOSPC};
use tessera_sdk::sync::{Condvar, Mutex};
use tessera_sdk::{Error, Lease, LeaseMut, MemoryObject, PAGE_SIZE, Result, fallible::TryGrow};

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
    pub generator: Generator,
}

impl Devices {
    pub fn new(seed: &[u8]) -> Result<Self> {
        Ok(Self { zeros: MemoryObject::new(0)?, generator: Generator::new(seed) })
    }

    pub fn read(&self, device: Device, mut into: LeaseMut<'_>) -> Result<usize> {
        let length = into.len();
        match device {
            Device::Null => Ok(0),
            Device::Zero | Device::Full => self.zeros.read(0, into).map(|()| length),
            Device::Random => {
                // One copy finds any absent page first: a `RETRY` from a later piece would waste all before it.
                if length > PAGE_SIZE {
                    self.zeros.read(0, into.slice(0, length)?)?;
                }
                in_pieces(length, |offset, piece| {
                    self.generator.fill(piece);
                    into.write(offset, piece)
                })
            }
        }
    }

    pub fn write(&self, device: Device, from: Lease<'_>) -> Result<usize> {
        match device {
            Device::Null | Device::Zero => Ok(from.len()),
            Device::Full => Err(ENOSPC),
            Device::Random => {
                in_pieces(from.len(), |offset, piece| from.read(offset, piece).map(|()| self.generator.stir(piece)))
            }
        }
    }
}

/// Whether the caller has a signal to handle, which a wait that is already over tells.
fn is_interrupted() -> bool {
    Condvar::new().wait(Mutex::new(()).lock(), 0).1 == Err(Error::INTERRUPTED)
}

/// Calls `each` with a buffer for each page of `length` bytes, so that no lock is held for long. Returns how many bytes
/// were done, since a signal cuts a long run short.
fn in_pieces(length: usize, mut each: impl FnMut(usize, &mut [u8]) -> Result<()>) -> Result<usize> {
    const UNINTERRUPTED: usize = 16 * PAGE_SIZE;
    let mut buffer = Vec::new();
    buffer.try_resize_with(length.min(PAGE_SIZE), || 0)?;
    for offset in (0..length).step_by(PAGE_SIZE) {
        if offset != 0 && offset % UNINTERRUPTED == 0 && is_interrupted() {
            return Ok(offset);
        }
        each(offset, &mut buffer[..PAGE_SIZE.min(length - offset)])?;
    }
    Ok(length)
}
