//! Sockets: what `net` offers besides [`Stream`](crate::Stream).
//!
//! Addresses, options and control messages have Linux's layouts. A socket's handle is also the number of its slot of
//! readiness, and of its [`SocketFacts`]. The shim [chooses](crate::Handles) it; one that `net` does not know is from
//! before a restart, and gives `ECONNRESET`.

use crate::errno::EINVAL;
use crate::{Handle, Transfer};
use core::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};
use tessera_sdk::{Lease, LeaseMut, Result, Shared, Token, atomic, interface, plain};
use zerocopy::FromBytes;

/// Room for any address.
pub const ADDRESS_ROOM: usize = 128;
/// Room for all that [`Sockets::receive`] tells about a message.
pub const RECEIPT_ROOM: usize = 320;
/// No datagram is longer, whatever the buffers' sizes.
pub const MESSAGE_LIMIT: usize = 1 << 20;
/// The most [`Parcel`]s that exist at once.
pub const PARCEL_LIMIT: usize = 1 << 15;

/// Beside the `MSG_*` flags of a transfer: the system call has moved bytes already. A pending error is then kept for
/// the next call, and bytes that may not be joined to the earlier ones stay where they are.
pub const MSG_CONTINUED: u32 = 1 << 31;
/// Beside the `MSG_*` flags of a [`Receipt`]: the system call must return, however many bytes it wanted.
pub const MSG_BOUNDARY: u32 = 1 << 31;

/// What the shim must know of a socket to wait for it. `net` publishes these in a token.
#[atomic]
pub struct SocketFacts {
    /// `SO_RCVTIMEO` in nanoseconds, or zero for none.
    pub receive_timeout: AtomicU64,
    /// `SO_SNDTIMEO`, likewise.
    pub send_timeout: AtomicU64,
    /// How many bytes a receive waits for. It is zero while the socket listens.
    pub low_water: AtomicU32,
    /// `AF_*`.
    pub family: AtomicU16,
    /// `SOCK_*`.
    pub kind: AtomicU16,
}

/// The file that the path in a Unix address leads to, which the shim has looked up. Zero for any other address.
#[plain]
pub struct SocketFile {
    /// The file system's device number.
    pub device: u64,
    /// The inode number, which that file system never uses again.
    pub inode: u64,
}

/// Names the open descriptions that a message carries, which the shim holds. Zero is none.
#[plain]
pub struct Parcel(pub u64);

impl Parcel {
    /// No descriptions.
    pub const NONE: Self = Self(0);
}

/// What [`Sockets::receive`] tells. The sender's address follows it, and then control messages.
#[plain]
pub struct Receipt {
    /// What came with the bytes. It is the caller's now, unless it only peeked.
    pub parcel: Parcel,
    /// The system call's value.
    pub length: u32,
    /// `MSG_*` flags for `msg_flags`, and [`MSG_BOUNDARY`].
    pub flags: u32,
    /// The length of the address.
    pub address_length: u64,
}

/// Which address [`Sockets::name`] gives.
pub mod socket_name {
    /// The socket's own.
    pub const LOCAL: u32 = 0;
    /// Its peer's, while it has one.
    pub const PEER: u32 = 1;
    /// Its peer's, even if the connection has ended.
    pub const FORMER_PEER: u32 = 2;
}

/// `struct cmsghdr`.
#[plain]
pub struct ControlHeader {
    /// The length of the header and the data, without the padding that follows.
    pub length: usize,
    /// `SOL_*`.
    pub level: u32,
    /// What the data is.
    pub kind: u32,
}

impl ControlHeader {
    /// Its own size.
    pub const SIZE: usize = size_of::<Self>();

    /// The room that a message with this much data takes, as `CMSG_SPACE` gives it.
    pub const fn space(data: usize) -> usize {
        Self::SIZE + data.next_multiple_of(size_of::<usize>())
    }
}

/// The level, kind and data of each control message. One whose length is impossible gives `EINVAL`, and is the last.
pub fn control_messages(mut bytes: &[u8]) -> impl Iterator<Item = Result<(u32, u32, &[u8])>> {
    core::iter::from_fn(move || {
        let all = core::mem::take(&mut bytes);
        let (header, _) = ControlHeader::read_from_prefix(all).ok()?;
        Some(all.get(ControlHeader::SIZE..header.length).ok_or(EINVAL).map(|data| {
            bytes = all.get(ControlHeader::space(data.len())..).unwrap_or_default();
            (header.level, header.kind, data)
        }))
    })
}

/// Sockets of every family. The flags of a [`Transfer`] are `MSG_*` here, with `MSG_DONTWAIT` for `O_NONBLOCK`.
///
/// No method sleeps. One that must wait fails with `EAGAIN`, and the socket's slot changes when it may succeed.
#[interface]
pub trait Sockets {
    /// The table of [`SocketFacts`].
    fn facts(&self) -> Result<Shared<Token>>;
    /// Makes a socket.
    fn create(&self, handle: Handle, family: u32, kind: u32, protocol: u32) -> Result<()>;
    /// Makes two that are connected: the caller's, and another.
    fn create_pair(&self, caller: Transfer, other: Handle, family: u32, kind: u32, protocol: u32) -> Result<()>;
    /// Records the owner and the number of the node that stands for a new socket in `fs`.
    fn set_node(&self, handle: Handle, user: u32, inode: u64) -> Result<()>;

    /// `bind`.
    fn bind(&self, caller: Transfer, file: SocketFile, address: &[u8]) -> Result<()>;
    /// `listen`.
    fn listen(&self, caller: Transfer, backlog: u32) -> Result<()>;
    /// `connect`. A caller that blocks also waits and calls again after `EINPROGRESS` and `EALREADY`.
    fn connect(&self, caller: Transfer, file: SocketFile, address: &[u8]) -> Result<()>;
    /// `accept`.
    fn accept(&self, caller: Transfer, accepted: Handle) -> Result<()>;
    /// `shutdown`.
    fn shut_down(&self, handle: Handle, how: u32) -> Result<()>;
    /// Gives a [`socket_name`], into [`ADDRESS_ROOM`] bytes.
    fn name(&self, handle: Handle, which: u32, into: &mut [u8]) -> Result<usize>;

    /// Sends as much of a stream as there is room for, or a whole message. The address may be empty. `SCM_RIGHTS`
    /// among the control messages is ignored: the parcel stands for it, and is sent unless this fails or gives zero
    /// on a stream.
    fn send(
        &self,
        caller: Transfer,
        parcel: Parcel,
        file: SocketFile,
        address: &[u8],
        control: &[u8],
        from: Lease<'_>,
    ) -> Result<usize>;
    /// Receives, and writes a [`Receipt`] into [`RECEIPT_ROOM`] bytes. A peek at a stream passes over `skip` bytes.
    fn receive(&self, caller: Transfer, skip: usize, into: LeaseMut<'_>, receipt: &mut [u8]) -> Result<usize>;

    /// Takes a parcel whose message was thrown away or read through `Stream`, if there is one.
    fn take_lost_parcel(&self) -> Result<Parcel>;
    /// Lists the parcels that only this socket can lead to, as many as fit, and returns how many it listed.
    fn parcels_behind(&self, handle: Handle, into: LeaseMut<'_>) -> Result<usize>;

    /// `setsockopt`.
    fn set_option(&self, caller: Transfer, level: u32, name: u32, value: &[u8]) -> Result<()>;
    /// `getsockopt`. The value is cut to fit.
    fn option(&self, handle: Handle, level: u32, name: u32, into: &mut [u8]) -> Result<usize>;
    /// The `ifreq` of each IPv4 address, as `SIOCGIFCONF` lists them: as many as fit.
    fn interface_addresses(&self, into: &mut [u8]) -> Result<usize>;
}

/// What the shim offers to `net`: the parcels that it holds, which are numbered in order.
#[interface]
pub trait Depot {
    /// The latest parcel. It never sleeps.
    fn last_parcel(&self) -> Result<Parcel>;
    /// Closes what that parcel and all before it still hold, since their messages have gone with an earlier life.
    fn discard_up_to(&self, last: Parcel) -> Result<()>;
}

#[cfg(test)]
mod tests {
    use super::*;
    use zerocopy::IntoBytes;

    #[test]
    fn control_messages_are_padded_and_a_bad_length_ends_them() {
        let mut bytes = [7; 60];
        ControlHeader { length: 17, level: 1, kind: 2 }.write_to_prefix(&mut bytes).unwrap();
        for (length, second) in [(20, Ok((3, 4, &[7u8; 4][..]))), (15, Err(EINVAL)), (usize::MAX, Err(EINVAL))] {
            ControlHeader { length, level: 3, kind: 4 }.write_to_prefix(&mut bytes[24..]).unwrap();
            assert!(control_messages(&bytes).eq([Ok((1, 2, &[7u8][..])), second]));
        }
    }
}
