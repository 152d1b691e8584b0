//! The `ipc` service: System V IPC and POSIX message queues.
#![no_std]
#![forbid(unsafe_code)]

use tessera_api::errno::EBADF;
use tessera_api::readiness::Readiness;
use tessera_api::{Handle, MessageQueues, Stream, SystemV, Transfer};
use tessera_sdk::{Lease, LeaseMut, Result, Service, Shared, Token};

/// The services that `ipc` calls.
pub struct Needs {}

/// The service.
pub struct IpcService {
    readiness: Readiness,
}

impl Service for IpcService {
    type Needs = Needs;

    fn new(_: Needs) -> Result<Self> {
        Ok(Self { readiness: Readiness::new()? })
    }
}

impl SystemV for IpcService {}

impl MessageQueues for IpcService {}

impl Stream for IpcService {
    fn readiness(&self) -> Result<Shared<Token>> {
        Ok(self.readiness.shared())
    }

    fn read(&self, _: Transfer, _: u64, _: LeaseMut<'_>) -> Result<usize> {
        Err(EBADF)
    }

    fn write(&self, _: Transfer, _: u64, _: Lease<'_>) -> Result<usize> {
        Err(EBADF)
    }

    fn control(&self, _: Transfer, _: u32, _: u64, _: Lease<'_>, _: LeaseMut<'_>) -> Result<u64> {
        Err(EBADF)
    }

    fn close(&self, _: Handle) -> Result<()> {
        Err(EBADF)
    }
}
