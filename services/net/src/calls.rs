//! The [`Sockets`] and [`Stream`] interfaces: from a handle to its socket.

use crate::NetworkService;
use crate::address::Ip;
use crate::ancillary::{Letter, Notes};
use crate::buffers::{Shut, when};
use crate::control::InterfaceRequest;
use crate::protocols::{Protocol, unix};
use crate::socket::Socket;
use linux_raw_sys::general::O_NONBLOCK;
use linux_raw_sys::net::{MSG_DONTWAIT, SHUT_RD, SHUT_RDWR, SHUT_WR};
use tessera_api::errno::{EINVAL, ESPIPE};
use tessera_api::{CURRENT_POSITION, Handle, Parcel, SocketFile, Sockets, Stream, Transfer, socket_name};
use tessera_sdk::{Lease, LeaseMut, Result, Shared, Token};
use zerocopy::IntoBytes;

impl Sockets for NetworkService {
    fn facts(&self) -> Result<Shared<Token>> {
        Ok(self.sockets.facts.shared())
    }

    fn create(&self, handle: Handle, family: u32, kind: u32, protocol: u32) -> Result<()> {
        let (family, protocol) = Protocol::choose(family, kind, protocol)?;
        self.add(handle, |cookie| Socket::new(handle, cookie, family, protocol, kind))
    }

    fn create_pair(&self, caller: Transfer, other: Handle, family: u32, kind: u32, protocol: u32) -> Result<()> {
        self.create(caller.handle, family, kind, protocol)?;
        let married = self
            .create(other, family, kind, protocol)
            .and_then(|()| unix::marry(self, caller, [caller.handle, other]).inspect_err(|_| _ = self.remove(other)));
        married.inspect_err(|_| _ = self.remove(caller.handle))
    }

    fn set_node(&self, handle: Handle, user: u32, inode: u64) -> Result<()> {
        self.sockets.with(handle, |socket| {
            (socket.user, socket.inode) = (user, inode);
            Ok(())
        })
    }

    fn bind(&self, caller: Transfer, file: SocketFile, address: &[u8]) -> Result<()> {
        self.sockets.with(caller.handle, |socket| socket.bind(self, caller, file, address))
    }

    fn listen(&self, caller: Transfer, backlog: u32) -> Result<()> {
        self.sockets.with(caller.handle, |socket| socket.listen(self, caller, backlog))
    }

    fn connect(&self, caller: Transfer, file: SocketFile, address: &[u8]) -> Result<()> {
        self.sockets.with(caller.handle, |socket| socket.connect(self, caller, file, address))
    }

    fn accept(&self, caller: Transfer, accepted: Handle) -> Result<()> {
        self.sockets.with(caller.handle, |socket| socket.accept(self, caller.flags, accepted))
    }

    fn shut_down(&self, handle: Handle, how: u32) -> Result<()> {
        if how > SHUT_RDWR {
            return Err(EINVAL);
        }
        self.sockets.with(handle, |socket| socket.shut_down(self, Shut { read: how != SHUT_WR, write: how != SHUT_RD }))
    }

    fn name(&self, handle: Handle, which: u32, into: &mut [u8]) -> Result<usize> {
        self.sockets.with(handle, |socket| match which {
            socket_name::LOCAL => socket.name.encode(socket.family, into),
            _ => socket.peer_name(self, which == socket_name::FORMER_PEER)?.encode(socket.family, into),
        })
    }

    fn send(
        &self,
        caller: Transfer,
        parcel: Parcel,
        file: SocketFile,
        address: &[u8],
        control: &[u8],
        from: Lease<'_>,
    ) -> Result<usize> {
        let letter = Letter { caller, parcel, file, address, control };
        self.sockets.with(caller.handle, |socket| socket.send(self, &letter, from))
    }

    fn receive(&self, caller: Transfer, skip: usize, into: LeaseMut<'_>, receipt: &mut [u8]) -> Result<usize> {
        let mut notes = Notes::new(receipt);
        let length =
            self.sockets.with(caller.handle, |socket| socket.receive(self, caller.flags, skip, into, &mut notes))?;
        notes.finish(length)
    }

    fn take_lost_parcel(&self) -> Result<Parcel> {
        Ok(self.lost.take())
    }

    fn parcels_behind(&self, handle: Handle, mut into: LeaseMut<'_>) -> Result<usize> {
        let mut parcels = self.sockets.with(handle, |socket| socket.parcels(self))?;
        parcels.truncate(into.len() / size_of::<Parcel>());
        into.write(0, parcels.as_bytes()).map(|()| parcels.len())
    }

    fn set_option(&self, caller: Transfer, level: u32, name: u32, value: &[u8]) -> Result<()> {
        self.sockets.with(caller.handle, |socket| socket.set_option(self, caller, level, name, value))
    }

    fn option(&self, handle: Handle, level: u32, name: u32, into: &mut [u8]) -> Result<usize> {
        self.sockets.with(handle, |socket| socket.option(self, level, name, into))
    }

    fn interface_addresses(&self, into: &mut [u8]) -> Result<usize> {
        let is_listed =
            self.loopback.is_up() && InterfaceRequest::naming(Ip::LOOPBACK_V4)?.write_to_prefix(into).is_ok();
        Ok(if is_listed { size_of::<InterfaceRequest>() } else { 0 })
    }
}

/// The same caller, with the flags that a socket takes.
#[inline(always)]
fn as_caller(transfer: Transfer, offset: u64) -> Result<Transfer> {
    let flags = when(transfer.flags & O_NONBLOCK != 0, MSG_DONTWAIT);
    if offset == CURRENT_POSITION { Ok(Transfer { flags, ..transfer }) } else { Err(ESPIPE) }
}

/// Each has a copy of the data path for itself, from which all that only messages need has been folded away.
impl Stream for NetworkService {
    fn readiness(&self) -> Result<Shared<Token>> {
        Ok(self.readiness.shared())
    }

    #[inline(always)]
    fn read(&self, transfer: Transfer, offset: u64, into: LeaseMut<'_>) -> Result<usize> {
        let (caller, mut notes) = (as_caller(transfer, offset)?, Notes::new(&mut []));
        let length = self.sockets.with(
            caller.handle,
            #[inline(always)]
            |socket| socket.receive(self, caller.flags, 0, into, &mut notes),
        )?;
        self.lost.add(notes.receipt.parcel);
        Ok(length)
    }

    #[inline(always)]
    fn write(&self, transfer: Transfer, offset: u64, from: Lease<'_>) -> Result<usize> {
        let letter = Letter { caller: as_caller(transfer, offset)?, ..Letter::default() };
        self.sockets.with(
            transfer.handle,
            #[inline(always)]
            |socket| socket.send(self, &letter, from),
        )
    }

    fn control(&self, transfer: Transfer, request: u32, _: u64, from: Lease<'_>, into: LeaseMut<'_>) -> Result<u64> {
        self.control_socket(transfer, request, from, into).map(|()| 0)
    }

    fn close(&self, handle: Handle) -> Result<()> {
        self.remove(handle)
    }
}
