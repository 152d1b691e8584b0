//! Where datagrams wait for a socket, whoever sent them: Unix, UDP or netlink.

use super::queue::Queue;
use super::{ALL_NEWS, NO_NEWS, Shut, Tuning, WRITABLE_IN_BAND, when};
use crate::NetworkService;
use crate::address::{Address, Endpoint};
use crate::ancillary::{Enclosure, Letter, Notes};
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::POLLERR;
use linux_raw_sys::net::{MSG_DONTWAIT, MSG_ERRQUEUE, MSG_PEEK, MSG_TRUNC};
use tessera_api::errno::{EAGAIN, ECONNREFUSED, EMSGSIZE, EPERM, EPIPE};
use tessera_api::readiness::{EVENTS, INPUT, READABLE};
use tessera_api::{Handle, MESSAGE_LIMIT, Parcel};
use tessera_sdk::fallible::{Arc, TryGrow, try_arc};
use tessera_sdk::sync::Mutex;
use tessera_sdk::{Error, Lease, LeaseMut, Result, time};

/// What the header of an IP packet would say, besides its source.
#[derive(Clone, Copy, Default)]
pub struct Trip {
    pub destination: Endpoint,
    pub hops: u8,
    pub class: u8,
}

/// What comes with a datagram.
pub struct Envelope {
    pub source: Address,
    pub enclosure: Enclosure,
    pub trip: Trip,
    /// When it came, if the receiver wanted to know.
    pub time: u64,
}

impl Envelope {
    #[inline(always)]
    pub fn new(source: Address, trip: Trip) -> Self {
        Self { source, enclosure: Enclosure::NONE, trip, time: 0 }
    }
}

/// Refuses a message that a send buffer could never hold.
pub fn check_size(length: usize, send_buffer: usize) -> Result<()> {
    if length > send_buffer.saturating_sub(32).min(MESSAGE_LIMIT) { Err(EMSGSIZE) } else { Ok(()) }
}

/// Copies as much of a message as fits, and gives the length that the system call returns.
#[inline(always)]
pub fn copy_message(bytes: &[u8], flags: u32, mut into: LeaseMut<'_>, notes: &mut Notes<'_>) -> Result<usize> {
    let count = bytes.len().min(into.len());
    into.write(0, &bytes[..count])?;
    notes.receipt.flags |= when(count < bytes.len(), MSG_TRUNC);
    Ok(if flags & MSG_TRUNC != 0 { bytes.len() } else { count })
}

#[derive(Default)]
pub struct Inbox {
    pub name: Address,
    pub tuning: Tuning,
    pub shut: Shut,
    /// The only Unix socket that may send here, by its cookie.
    pub peer: Option<u64>,
    messages: Queue<Envelope>,
    /// This socket's own datagrams that were refused, for `MSG_ERRQUEUE`.
    returned: Queue<Envelope>,
    error: Option<Error>,
    /// Whether someone waits for room, and at which charge to tell them.
    wake_at: Option<usize>,
    closed: bool,
}

pub struct Mailbox {
    pub cookie: u64,
    handle: Handle,
    inbox: Mutex<Inbox>,
}

impl Mailbox {
    pub fn new(handle: Handle, cookie: u64) -> Result<Arc<Self>> {
        try_arc(Self { cookie, handle, inbox: Mutex::default() })
    }

    /// Publishes all but whether the socket is writable, which [`Waiters`](super::Waiters) decides.
    #[inline(always)]
    fn show(&self, net: &NetworkService, inbox: &Inbox, news: u32) {
        let events = when(inbox.messages.count() != 0, READABLE)
            | when(inbox.returned.count() != 0, POLLERR)
            | inbox.shut.events(inbox.error);
        net.readiness.change(self.handle.0, EVENTS & !WRITABLE_IN_BAND, events, news);
    }

    fn release_waiters(&self, net: &NetworkService, inbox: &mut Inbox) {
        if inbox.wake_at.take().is_some() {
            net.waiters.release(&net.readiness, self.handle);
        }
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&mut Inbox) -> T) -> T {
        look(&mut self.inbox.lock())
    }

    /// Changes the inbox, and publishes what follows.
    pub fn update(&self, net: &NetworkService, change: impl FnOnce(&mut Inbox)) {
        let inbox = &mut *self.inbox.lock();
        change(inbox);
        self.release_waiters(net, inbox);
        self.show(net, inbox, ALL_NEWS);
    }

    /// Takes the pending error.
    pub fn take_error(&self, net: &NetworkService) -> Option<Error> {
        self.report_error(net, &mut self.inbox.lock()).err()
    }

    #[inline(always)]
    fn report_error(&self, net: &NetworkService, inbox: &mut Inbox) -> Result<()> {
        let Some(error) = inbox.error.take() else { return Ok(()) };
        self.show(net, inbox, NO_NEWS);
        Err(error)
    }

    /// Says whether its own socket may send.
    #[inline(always)]
    pub fn check_sending(&self, net: &NetworkService) -> Result<()> {
        let inbox = &mut *self.inbox.lock();
        self.report_error(net, inbox)?;
        if inbox.shut.write { Err(EPIPE) } else { Ok(()) }
    }

    #[inline(always)]
    fn push(&self, net: &NetworkService, inbox: &mut Inbox, mut envelope: Envelope, from: Lease<'_>) -> Result<()> {
        if inbox.tuning.wants_time {
            envelope.time = time::wall();
        }
        inbox.messages.push(envelope, from)?;
        self.show(net, inbox, INPUT);
        Ok(())
    }

    /// Delivers a datagram if there is room, and says whether there was.
    #[inline(always)]
    pub fn offer(&self, net: &NetworkService, envelope: Envelope, from: Lease<'_>) -> Result<bool> {
        let inbox = &mut *self.inbox.lock();
        if inbox.closed || inbox.messages.charge() >= inbox.tuning.receive_buffer {
            return Ok(false);
        }
        self.push(net, inbox, envelope, from).map(|()| true)
    }

    /// Delivers a Unix datagram, or makes its sender wait. `is_peer` says that the sender is connected to this.
    pub fn deliver(
        &self,
        net: &NetworkService,
        (sender, name, tuning): (&Self, &Address, Tuning),
        is_peer: bool,
        letter: &Letter<'_>,
        from: Lease<'_>,
    ) -> Result<()> {
        check_size(from.len(), tuning.send_buffer)?;
        let inbox = &mut *self.inbox.lock();
        let enclosure = Enclosure::of(net, letter, tuning.wants_credentials || inbox.tuning.wants_credentials)?;
        inbox.check_sender(sender)?;
        if inbox.shut.read {
            return Err(EPIPE);
        }
        // Only the two ends of a pair are trusted with more than a few of each other's places.
        let places =
            if inbox.peer.is_some() { usize::MAX } else { net.tunables.datagram_places.load(Relaxed) as usize };
        let is_full = inbox.messages.count() > places || inbox.messages.charge() >= tuning.send_buffer;
        if !is_full {
            self.push(net, inbox, Envelope { enclosure, ..Envelope::new(name.clone(), Trip::default()) }, from)?;
        }
        let (is_crowded, comfort) = (inbox.messages.count() > places, tuning.send_buffer / 4);
        if is_full || (is_peer && (is_crowded || inbox.messages.charge() > comfort)) {
            let added = net.waiters.add(&net.readiness, sender.handle, self.handle, is_peer);
            let wake_at = if is_crowded { usize::MAX } else { comfort };
            inbox.wake_at = inbox.wake_at.max(Some(wake_at));
            if is_full {
                return added.and(Err(EAGAIN));
            }
        }
        Ok(())
    }

    /// Tells the socket of a failure, and keeps the datagram that met it if there is one and room for it.
    #[cold]
    pub fn fail(&self, net: &NetworkService, error: Error, datagram: Option<(Envelope, Lease<'_>)>) -> Result<()> {
        let inbox = &mut *self.inbox.lock();
        if let Some((envelope, from)) = datagram
            && inbox.returned.charge() < inbox.tuning.receive_buffer
        {
            inbox.returned.push(envelope, from)?;
        }
        inbox.error = Some(error);
        self.show(net, inbox, ALL_NEWS);
        Ok(())
    }

    /// Takes a datagram, of which `describe` tells what the caller wants to know.
    #[inline(always)]
    pub fn receive(
        &self,
        net: &NetworkService,
        flags: u32,
        into: LeaseMut<'_>,
        notes: &mut Notes<'_>,
        describe: impl FnOnce(&Envelope, &mut Notes<'_>) -> Result<()>,
    ) -> Result<usize> {
        let inbox = &mut *self.inbox.lock();
        let is_return = flags & MSG_ERRQUEUE != 0;
        if !is_return {
            self.report_error(net, inbox)?;
        }
        let queue = if is_return { &mut inbox.returned } else { &mut inbox.messages };
        let Some((envelope, bytes)) = queue.get(0) else {
            return if inbox.shut.read && flags & (MSG_DONTWAIT | MSG_ERRQUEUE) == 0 { Ok(0) } else { Err(EAGAIN) };
        };
        let length = copy_message(bytes, flags, into, notes)?;
        if notes.are_wanted() {
            describe(envelope, notes)?;
        }
        notes.receipt.parcel = envelope.enclosure.parcel;
        if flags & MSG_PEEK != 0 && !is_return {
            return Ok(length);
        }
        queue.pop();
        if queue.count() == 0 {
            inbox.error = None;
            self.show(net, inbox, NO_NEWS);
        }
        if inbox.wake_at.is_some_and(|charge| inbox.messages.charge() <= charge) {
            self.release_waiters(net, inbox);
        }
        Ok(length)
    }

    /// Throws away all that waits. The socket's slot is left alone from now on.
    pub fn close(&self, net: &NetworkService) {
        let inbox = &mut *self.inbox.lock();
        inbox.purge(net);
        (inbox.closed, inbox.returned) = (true, Queue::default());
        self.release_waiters(net, inbox);
    }
}

impl Inbox {
    /// Says whether a Unix socket may send here.
    pub fn check_sender(&self, sender: &Mailbox) -> Result<()> {
        if self.closed {
            return Err(ECONNREFUSED);
        }
        if self.peer.is_some_and(|peer| peer != sender.cookie) { Err(EPERM) } else { Ok(()) }
    }

    /// Throws the datagrams away.
    pub fn purge(&mut self, net: &NetworkService) {
        mem::take(&mut self.messages).iter().for_each(|(envelope, _)| net.lost.add(envelope.enclosure.parcel));
    }

    /// The length of the next datagram.
    pub fn next_length(&mut self) -> usize {
        self.messages.get(0).map_or(0, |(_, bytes)| bytes.len())
    }

    /// What the datagrams count for against the buffer's size.
    pub fn charge(&self) -> usize {
        self.messages.charge()
    }

    pub fn list_parcels(&mut self, list: &mut Vec<Parcel>) -> Result<()> {
        self.messages.iter().try_for_each(|(envelope, _)| list.try_push(envelope.enclosure.parcel))
    }
}
