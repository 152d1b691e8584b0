//! Two sockets of this machine that are joined directly: TCP on loopback, or Unix stream or seqpacket.
//!
//! A writer puts bytes straight in the reader's queue, so nothing is ever in transit. What is left of TCP is what a
//! program can see: half-closes, resets and their errors, and urgent data. [`transfer`](super::transfer) moves bytes.

use super::queue::Queue;
use super::{ALL_NEWS, NO_NEWS, Shut, Tuning, WRITABLE_IN_BAND, when};
use crate::NetworkService;
use crate::address::Address;
use crate::ancillary::{Enclosure, Sender};
use crate::protocols::Protocol;
use alloc::vec::Vec;
use linux_raw_sys::general::POLLPRI;
use tessera_api::errno::{ECONNREFUSED, ECONNRESET, ENOTCONN, EPIPE};
use tessera_api::readiness::{EVENTS, OUTPUT, READABLE, WRITABLE};
use tessera_api::{CredentialId, Handle, Parcel, Pid, Transfer};
use tessera_sdk::fallible::{Arc, TryGrow, try_arc};
use tessera_sdk::sync::Mutex;
use tessera_sdk::{Error, Result};

/// Who made a connection, or listened for it.
#[derive(Clone, Copy, Default)]
pub struct Identity {
    pub process: Pid,
    pub credential: CredentialId,
}

impl From<Transfer> for Identity {
    fn from(caller: Transfer) -> Self {
        Self { process: caller.process, credential: caller.credential }
    }
}

/// What a socket brings to a connection.
#[derive(Clone, Default)]
pub struct Party {
    /// None until it is accepted, and after it is closed.
    pub handle: Option<Handle>,
    pub name: Address,
    pub identity: Identity,
    pub tuning: Tuning,
    pub shut: Shut,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// TCP's request waits for room in the listener's backlog.
    Opening,
    Open,
    /// TCP was refused or reset, or both sides have finished.
    Over,
}

/// The byte that was last sent with `MSG_OOB`. It keeps its place in the stream.
#[derive(Clone, Copy)]
pub(super) struct Urgent {
    /// How many bytes come before it.
    pub ahead: usize,
    /// None once it was read out of band.
    pub byte: Option<u8>,
}

pub(super) struct Side {
    pub party: Party,
    pub incoming: Queue<Enclosure>,
    pub urgent: Option<Urgent>,
    pub error: Option<Error>,
    /// Who sent the bytes that were read last.
    pub last_sender: Sender,
    /// All the bytes that have come.
    pub received: u64,
    /// The charge of the other side's queue at which writes stop, and that up to which this side polls as writable.
    pub capacity: usize,
    pub comfort: usize,
    /// Whether it polls as not writable.
    pub congested: bool,
    /// Whether TCP's end of the stream has come, which outranks a later error.
    pub finished: bool,
    pub closed: bool,
}

impl Side {
    fn new(party: Party) -> Self {
        Self {
            party,
            incoming: Queue::default(),
            urgent: None,
            error: None,
            last_sender: Sender::UNKNOWN,
            received: 0,
            capacity: 0,
            comfort: 0,
            congested: false,
            finished: false,
            closed: false,
        }
    }

    /// Whether the next byte is one that an ordinary read passes over.
    #[inline(always)]
    fn is_at_hidden_byte(&self) -> bool {
        self.urgent.is_some_and(|urgent| urgent.ahead == 0) && !self.party.tuning.urgent_inline
    }
}

struct Connection {
    sides: [Side; 2],
    phase: Phase,
    protocol: Protocol,
}

/// A locked connection, as one of its ends sees it.
pub struct View<'a> {
    pub(super) net: &'a NetworkService,
    pub(super) near: &'a mut Side,
    pub(super) far: &'a mut Side,
    pub(super) phase: &'a mut Phase,
    pub(super) protocol: Protocol,
}

/// One socket's hold on a connection.
#[derive(Clone)]
pub struct End {
    connection: Arc<Mutex<Connection>>,
    is_server: bool,
}

impl End {
    /// A client's end and a server's, which have published nothing yet.
    pub fn pair(protocol: Protocol, phase: Phase, client: Party, server: Party) -> Result<[Self; 2]> {
        let sides = [Side::new(client), Side::new(server)];
        let connection = try_arc(Mutex::new(Connection { sides, phase, protocol }))?;
        Ok([Self { connection: connection.clone(), is_server: false }, Self { connection, is_server: true }])
    }

    /// Runs `action` with the connection locked.
    #[inline(always)]
    pub fn with<T>(&self, net: &NetworkService, action: impl FnOnce(&mut View<'_>) -> T) -> T {
        let Connection { sides: [client, server], phase, protocol } = &mut *self.connection.lock();
        let (near, far) = if self.is_server { (server, client) } else { (client, server) };
        action(&mut View { net, near, far, phase, protocol: *protocol })
    }
}

impl View<'_> {
    /// The same connection, as the other end sees it.
    #[inline(always)]
    pub(super) fn reverse(&mut self) -> View<'_> {
        View { net: self.net, near: self.far, far: self.near, phase: self.phase, protocol: self.protocol }
    }

    #[inline(always)]
    pub(super) fn is_tcp(&self) -> bool {
        self.protocol == Protocol::Tcp
    }

    #[inline(always)]
    fn is_readable(&self) -> bool {
        let near = &*self.near;
        if near.incoming.count() == 0 || self.protocol == Protocol::UnixPacket {
            return near.incoming.count() != 0;
        }
        // A mark that the writer has no room to reach must not hold the reader back.
        let wanted = if self.far.congested || !self.is_tcp() { 1 } else { near.party.tuning.low_water };
        near.incoming.len() >= wanted + usize::from(near.is_at_hidden_byte())
    }

    /// Publishes this end's events.
    #[inline(never)]
    pub(super) fn show(&self, news: u32) {
        let near = &*self.near;
        let Some(handle) = near.party.handle else { return };
        let writable = match self.is_tcp() {
            true => when(*self.phase != Phase::Opening && (!near.congested || near.party.shut.write), WRITABLE),
            false => when(!near.congested, WRITABLE_IN_BAND),
        };
        let urgent = when(near.urgent.is_some_and(|urgent| urgent.byte.is_some()), POLLPRI);
        let events = when(self.is_readable(), READABLE) | writable | urgent | near.party.shut.events(near.error);
        self.net.readiness.change(handle.0, EVENTS, events, news);
    }

    /// The same, after bytes have come or gone and nothing else has changed.
    #[inline(always)]
    pub(super) fn show_readable(&self, news: u32) {
        if let Some(handle) = self.near.party.handle {
            let events = when(self.is_readable() || self.near.party.shut.read, READABLE);
            self.net.readiness.change(handle.0, READABLE, events, news);
        }
    }

    fn show_both(&mut self) {
        self.show(ALL_NEWS);
        self.reverse().show(ALL_NEWS);
    }

    /// Changes what this end's socket brings, and publishes what follows.
    pub fn update(&mut self, change: impl FnOnce(&mut Party)) {
        change(&mut self.near.party);
        self.measure();
        self.reverse().measure();
        self.reverse().relieve();
        self.relieve();
        self.show(ALL_NEWS);
    }

    fn measure(&mut self) {
        let (own, other) = (self.near.party.tuning.send_buffer, self.far.party.tuning.receive_buffer);
        (self.near.capacity, self.near.comfort) =
            if self.is_tcp() { (other + own, other + own / 3 * 2) } else { (own, own / 4) };
    }

    /// Lets the other end write again, if this end's queue has room.
    #[inline(always)]
    pub(super) fn relieve(&mut self) {
        if self.far.congested && self.near.incoming.charge() <= self.far.comfort {
            self.far.congested = false;
            self.reverse().show(OUTPUT);
        }
    }

    pub fn phase(&self) -> Phase {
        *self.phase
    }

    pub fn local(&self) -> &Party {
        &self.near.party
    }

    pub fn peer(&self) -> &Party {
        &self.far.party
    }

    /// Whether this end has been told that the stream is at its end.
    pub fn is_finished(&self) -> bool {
        self.near.finished
    }

    /// All the bytes that this end has sent, and that it has received.
    pub fn totals(&self) -> (u64, u64) {
        (self.far.received, self.near.received)
    }

    /// Takes the pending error.
    pub fn take_error(&mut self) -> Option<Error> {
        self.near.error.take().inspect(|_| self.show(NO_NEWS))
    }

    /// `SIOCINQ`.
    pub fn unread(&self) -> usize {
        match self.near.urgent {
            Some(urgent) if self.is_tcp() && !self.near.party.tuning.urgent_inline => urgent.ahead,
            _ => self.near.incoming.len(),
        }
    }

    /// `SIOCOUTQ`. TCP counts what the reader's own buffer has no room for.
    pub fn unsent(&self) -> usize {
        let queue = &self.far.incoming;
        if self.is_tcp() { queue.len().saturating_sub(self.far.party.tuning.receive_buffer) } else { queue.charge() }
    }

    /// `SIOCATMARK`.
    pub fn is_at_mark(&self) -> bool {
        self.near.urgent.is_some_and(|urgent| urgent.ahead == 0)
    }

    /// Adds the parcels that wait for this end.
    pub fn list_parcels(&mut self, list: &mut Vec<Parcel>) -> Result<()> {
        self.near.incoming.iter().try_for_each(|(enclosure, _)| list.try_push(enclosure.parcel))
    }

    /// Completes TCP's request.
    pub(super) fn open(&mut self) {
        *self.phase = Phase::Open;
        self.reverse().show(OUTPUT);
    }

    /// Ends TCP at once, and tells this end why.
    pub fn reset(&mut self) {
        self.near.error = match *self.phase {
            Phase::Over => return,
            Phase::Opening => Some(ECONNREFUSED),
            Phase::Open => Some(if self.near.finished { EPIPE } else { ECONNRESET }),
        };
        (*self.phase, self.near.party.shut, self.far.party.shut) = (Phase::Over, Shut::BOTH, Shut::BOTH);
        self.show_both();
    }

    pub fn shut_down(&mut self, how: Shut) -> Result<()> {
        if *self.phase == Phase::Over {
            return Err(ENOTCONN);
        }
        self.near.party.shut.add(how);
        // TCP has no way to tell its peer that it will not read.
        self.far.party.shut.add(Shut { read: how.write, write: how.read && !self.is_tcp() });
        if self.is_tcp() && how.write {
            self.far.finished = true;
            if self.near.finished {
                *self.phase = Phase::Over;
            }
        }
        self.show_both();
        Ok(())
    }

    /// Closes this end. The other is reset if this is `abrupt`, or leaves bytes unread.
    pub fn close(&mut self, abrupt: bool) {
        let mut unread = core::mem::take(&mut self.near.incoming);
        unread.iter().for_each(|(enclosure, _)| self.net.lost.add(enclosure.parcel));
        (self.near.party.handle, self.near.urgent, self.near.closed, self.far.congested) = (None, None, true, false);
        if abrupt || unread.count() != 0 || *self.phase == Phase::Opening {
            if self.is_tcp() {
                return self.reverse().reset();
            }
            self.far.error = Some(ECONNRESET);
        }
        // It fails only if nothing is left to shut.
        let _ = self.shut_down(Shut::BOTH);
    }
}
