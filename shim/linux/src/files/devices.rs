//! Opening the device files that services offer.

use super::description::Endpoint;
use super::numbers::Numbers;
use super::readiness::SlotTable;
use alloc::vec::Vec;
use tessera_api::errno::{ENXIO, ESPIPE};
use tessera_api::readiness::ALWAYS_READY;
use tessera_api::{CURRENT_POSITION, Device, Handle, Origin, Stream, Transfer, device_parts};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Lease, LeaseMut, Provider, Result, Shared, Token};

/// A service with device files, as a stream.
pub struct Driver {
    provider: &'static Provider<dyn Device>,
    numbers: Numbers,
}

impl Driver {
    /// One for each provider.
    pub fn all(providers: &'static [Provider<dyn Device>]) -> Result<Vec<Self>> {
        let mut drivers = Vec::new();
        providers.iter().try_for_each(|provider| drivers.try_push(Self { provider, numbers: Numbers::default() }))?;
        Ok(drivers)
    }

    /// Opens the file with a [`service_device`](tessera_api::service_device) number.
    pub fn open(drivers: &'static [Self], device: u32, origin: Origin, flags: u32) -> Result<Endpoint> {
        let (_, minor) = device_parts(device);
        let (driver, node) = (drivers.get(minor as usize >> 8), minor & 0xff);
        let driver = driver.filter(|driver| (node as usize) < driver.provider.nodes.len()).ok_or(ENXIO)?;
        let number = driver.numbers.choose()?;
        let transfer =
            Transfer { handle: number.handle(), flags, process: origin.process, credential: origin.credential };
        let slot = match driver.provider.peer.open(transfer, node)? {
            ALWAYS_READY => Ok(None),
            index => SlotTable::of(driver).and_then(|slots| slots.slot(index)),
        };
        Ok(Endpoint { stream: driver, handle: transfer.handle, slot, number: Some(number) })
    }
}

fn require_sequential(offset: u64) -> Result<()> {
    if offset == CURRENT_POSITION { Ok(()) } else { Err(ESPIPE) }
}

impl Stream for Driver {
    fn readiness(&self) -> Result<Shared<Token>> {
        self.provider.peer.readiness()
    }

    fn read(&self, transfer: Transfer, offset: u64, into: LeaseMut<'_>) -> Result<usize> {
        let length = into.len();
        require_sequential(offset).and_then(|()| self.provider.peer.read(transfer, into)).map(|count| count.min(length))
    }

    fn write(&self, transfer: Transfer, offset: u64, from: Lease<'_>) -> Result<usize> {
        require_sequential(offset)
            .and_then(|()| self.provider.peer.write(transfer, from))
            .map(|count| count.min(from.len()))
    }

    fn control(
        &self,
        transfer: Transfer,
        request: u32,
        argument: u64,
        from: Lease<'_>,
        into: LeaseMut<'_>,
    ) -> Result<u64> {
        self.provider.peer.control(transfer, request, argument, from, into)
    }

    fn close(&self, handle: Handle) -> Result<()> {
        self.provider.peer.close(handle)
    }
}
