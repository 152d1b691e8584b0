//! Device files: the way for any service to offer something that Linux programs can open, read, write and poll.

use crate::errno::{EINVAL, ENOTTY};
use crate::{Handle, Transfer, device_number};
use tessera_sdk::{Lease, LeaseMut, Result, Shared, Token, interface};

/// The major number of services' device files, which Linux sets aside for local use.
pub const SERVICE_MAJOR: u32 = 240;

/// The number of a device file: its provider's place among all that provide [`Device`], and its own under `dev`.
pub const fn service_device(provider: usize, node: usize) -> u32 {
    device_number(SERVICE_MAJOR, (provider << 8 | node) as u32)
}

/// What stands behind the files that a manifest lists under `dev`. `fs` has checked the opener's permissions, and the
/// shim the access mode.
///
/// A transfer that can make no progress fails with `EAGAIN`. The program then sleeps until the
/// [readiness](crate::readiness) of its file changes, unless it asked not to.
#[interface]
pub trait Device {
    /// The service's table of readiness slots, if it has one.
    fn readiness(&self) -> Result<Shared<Token>> {
        Ok(Shared::default())
    }

    /// Opens the file with this place under `dev`, as the transfer's [handle](crate::Handles). Returns its readiness
    /// slot, or [`ALWAYS_READY`](crate::readiness::ALWAYS_READY).
    fn open(&self, transfer: Transfer, node: u32) -> Result<u32>;

    /// Returns how many bytes it gave. Zero means the end.
    fn read(&self, _transfer: Transfer, _into: LeaseMut<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    /// Returns how many bytes it took.
    fn write(&self, _transfer: Transfer, _from: Lease<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    /// `ioctl`, as for [`Stream::control`](crate::Stream::control).
    fn control(
        &self,
        _transfer: Transfer,
        _request: u32,
        _argument: u64,
        _from: Lease<'_>,
        _into: LeaseMut<'_>,
    ) -> Result<u64> {
        Err(ENOTTY)
    }

    /// Follows the last `close` of what `open` opened.
    fn close(&self, _handle: Handle) -> Result<()> {
        Ok(())
    }
}
