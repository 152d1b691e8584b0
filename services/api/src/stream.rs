//! Moving bytes through something that is open, whichever service owns it.

use crate::{CredentialId, Pid};
use tessera_sdk::{Lease, LeaseMut, Result, Shared, Token, interface, plain};

/// Something that is open, numbered by the service that opened it, or [by the shim](crate::Handles).
#[plain]
pub struct Handle(pub u32);

/// In place of an offset: use the description's own position, and advance it.
pub const CURRENT_POSITION: u64 = u64::MAX;

/// In [`Transfer::flags`] of a pipe's [`Stream::read`]: copy the bytes without taking them. If there are any, other
/// readers get `EAGAIN` until a [`DISCARD`].
pub const PEEK: u32 = 1 << 30;
/// The same: take as many bytes as the lease is long, without touching it, and end a [`PEEK`].
pub const DISCARD: u32 = 1 << 29;
/// In those of a pipe's [`Stream::write`]: take all, even past the capacity, since the bytes have nowhere else to go.
pub const OVERFILL: u32 = 1 << 28;

/// Who does what to which stream.
#[plain]
pub struct Transfer {
    /// The stream.
    pub handle: Handle,
    /// The description's status flags now, such as `O_APPEND` and `O_NONBLOCK`.
    pub flags: u32,
    /// The caller's process.
    pub process: Pid,
    /// The caller's credentials.
    pub credential: CredentialId,
}

/// Reading and writing. The shim has checked the description's access mode.
///
/// A transfer that can make no progress fails with `EAGAIN`, and the shim then sleeps on the stream's
/// [readiness](crate::readiness) and calls again; so a blocked thread holds no stack here. A short write is continued
/// by the shim. A service may instead sleep inside the call where readiness cannot say what it waits for, unless
/// `O_NONBLOCK` is set. The shim raises `SIGPIPE` on `EPIPE`.
#[interface]
pub trait Stream {
    /// The service's table of readiness slots.
    fn readiness(&self) -> Result<Shared<Token>>;

    /// Reads at `offset`, or at [`CURRENT_POSITION`]. Zero means the end.
    fn read(&self, transfer: Transfer, offset: u64, into: LeaseMut<'_>) -> Result<usize>;

    /// Writes at `offset`, or at [`CURRENT_POSITION`].
    fn write(&self, transfer: Transfer, offset: u64, from: Lease<'_>) -> Result<usize>;

    /// Reads a few bytes, which ride on the return instead of costing a call to the core.
    fn read_small(&self, transfer: Transfer, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.read(transfer, offset, into.into())
    }

    /// Writes a few bytes, which ride on the call.
    fn write_small(&self, transfer: Transfer, offset: u64, from: &[u8]) -> Result<usize> {
        self.write(transfer, offset, from.into())
    }

    /// `ioctl`. The argument comes both as a number and as leases of the 4096 bytes that it may point to, of which
    /// the service touches only what the request defines. Returns the call's value; `ENOTTY` for an unknown request.
    fn control(
        &self,
        transfer: Transfer,
        request: u32,
        argument: u64,
        from: Lease<'_>,
        into: LeaseMut<'_>,
    ) -> Result<u64>;

    /// Gives the handle up.
    fn close(&self, handle: Handle) -> Result<()>;
}
