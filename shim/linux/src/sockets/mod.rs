//! The system calls on sockets. All that a socket is lives in `net`: the shim waits for it, looks paths up for it, and
//! holds the descriptions that it carries.

mod addresses;
mod connections;
mod flight;
mod messages;
mod options;
mod transfer;

use crate::dispatch::Handler;
use crate::files::{
    Description, Direction, Endpoint, Files, Number, Numbers, Object, Open, Request, Sink, SlotTable, Source,
};
use crate::{Shim, Task};
use core::sync::atomic::Ordering::Relaxed;
use flight::Flight;
use linux_raw_sys::general::{O_NONBLOCK, O_RDWR, S_IFSOCK};
use linux_raw_sys::ioctl::SIOCGIFCONF;
use linux_raw_sys::net::{AF_UNIX, MSG_DONTWAIT, SOCK_STREAM};
use tessera_api::errno::{EIO, ENOTSOCK};
use tessera_api::{Depot, Parcel, SocketFacts, Sockets, Stream, Transfer};
use tessera_core::token::Token;
use tessera_sdk::Result;
use tessera_sdk::fallible::Arc;

/// The calls.
pub const CALLS: &[(u32, Handler)] = join_calls![addresses::CALLS, connections::CALLS, messages::CALLS, options::CALLS];

/// `net`, and what all sockets share.
pub struct Network {
    sockets: &'static dyn Sockets,
    stream: &'static dyn Stream,
    slots: SlotTable,
    facts: &'static Token,
    numbers: Numbers,
    flight: Flight,
}

impl Network {
    /// Connects to `net`.
    pub fn new(sockets: &'static dyn Sockets, stream: &'static dyn Stream) -> Result<Self> {
        let (slots, facts) = (SlotTable::of(stream)?, Token::from_handle(sockets.facts()?.handle())?);
        Ok(Self { sockets, stream, slots, facts, numbers: Numbers::default(), flight: Flight::default() })
    }
}

impl Depot for Shim {
    fn last_parcel(&self) -> Result<Parcel> {
        Ok(self.network.flight.last())
    }

    fn discard_up_to(&self, last: Parcel) -> Result<()> {
        self.network.flight.discard_up_to(last)
    }
}

/// What stands behind a socket's description.
struct Socket {
    shim: &'static Shim,
    facts: &'static SocketFacts,
    /// Whether it can carry descriptions.
    is_unix: bool,
}

impl Socket {
    /// Takes over a handle of `net`, which is closed on failure. Of `flags`, only `O_NONBLOCK` matters.
    fn adopt(task: &Task, number: Number, flags: u32) -> Result<Arc<Description>> {
        let (shim, network, handle) = (task.shim, &task.shim.network, number.handle());
        let facts = network.facts.slot(handle.0).ok_or(EIO).inspect_err(|_| _ = network.stream.close(handle))?;
        let node = shim.files.open_anonymous(task.credential(), S_IFSOCK | 0o777, b"");
        let endpoint =
            Endpoint { stream: network.stream, handle, slot: network.slots.slot(handle.0), number: Some(number) };
        let socket = Self { shim, facts, is_unix: u32::from(facts.family.load(Relaxed)) == AF_UNIX };
        let description = Description::of_stream(shim, node, O_RDWR | flags & O_NONBLOCK, endpoint, socket)?;
        let status = shim.files.status_of(description.handle())?;
        network.sockets.set_node(handle, status.user, status.inode).map(|()| description)
    }

    #[inline(always)]
    fn of(description: &Description) -> Result<&Self> {
        description.object().ok_or(ENOTSOCK)
    }

    #[inline(always)]
    fn family(&self) -> u32 {
        self.facts.family.load(Relaxed).into()
    }

    #[inline(always)]
    fn kind(&self) -> u32 {
        self.facts.kind.load(Relaxed).into()
    }

    #[inline(always)]
    fn is_stream(&self) -> bool {
        self.kind() == SOCK_STREAM
    }

    /// Closes the descriptions that came with messages which it has thrown away.
    #[inline(always)]
    fn release_lost(&self) {
        let network = &self.shim.network;
        if self.is_unix && !network.flight.is_empty() {
            network.flight.release_lost(network.sockets);
        }
    }
}

impl Object for Socket {
    fn read(&self, request: &Request<'_>, into: &mut Sink<'_>) -> Result<usize> {
        if into.len() == 0 { Ok(0) } else { self.receive_plain(request, 0, into) }
    }

    fn write(&self, request: &Request<'_>, from: &mut Source<'_>) -> Result<usize> {
        self.send_plain(request, 0, from)
    }

    fn timeout(&self, direction: Direction) -> Option<u64> {
        let timeout = if direction == Direction::Read { &self.facts.receive_timeout } else { &self.facts.send_timeout };
        Some(timeout.load(Relaxed)).filter(|&timeout| timeout != 0)
    }

    fn control(&self, task: &Task, request: u32, argument: usize) -> Option<Result<u64>> {
        (request == SIOCGIFCONF).then(|| options::list_interfaces(task, argument).map(|()| 0))
    }
}

/// The handle may be another socket's by now, and so may the facts.
impl Drop for Socket {
    fn drop(&mut self) {
        if self.is_unix {
            self.shim.network.flight.collect(self.shim.network.sockets);
        }
    }
}

/// A descriptor's description, if it is a socket.
fn open(task: &Task, descriptor: i32) -> Result<Open<'_>> {
    let open = Files::get(task, descriptor)?;
    Socket::of(&open)?;
    Ok(open)
}

/// Who calls on which socket, with these `MSG_*` flags.
#[inline(always)]
fn caller(request: &Request<'_>, flags: u32) -> Transfer {
    Transfer { flags: if request.may_block() { flags } else { flags | MSG_DONTWAIT }, ..request.transfer() }
}
