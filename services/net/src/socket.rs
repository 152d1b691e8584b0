//! A socket: what all protocols have in common, and the choice among them for each call.

use crate::NetworkService;
use crate::address::{Address, Endpoint, Family};
use crate::ancillary::{Letter, Notes};
use crate::buffers::{
    ALL_NEWS, Backlog, End, Envelope, Identity, Mailbox, Party, Phase, Shut, Target, WRITABLE_IN_BAND,
};
use crate::names::Key;
use crate::options::{Options, SECOND};
use crate::protocols::{Protocol, inet, netlink, tcp, udp, unix};
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::POLLHUP;
use linux_raw_sys::net::{MSG_DONTWAIT, MSG_ERRQUEUE, MSG_OOB, SOCK_DGRAM, SOL_SOCKET};
use tessera_api::errno::{EAGAIN, EINVAL, EISCONN, ENOTCONN, EOPNOTSUPP, EPIPE};
use tessera_api::readiness::{EVENTS, OUTPUT, WRITABLE};
use tessera_api::{Handle, Parcel, SocketFile, Transfer};
use tessera_sdk::fallible::Arc;
use tessera_sdk::{Error, Lease, LeaseMut, Result};
use zerocopy::IntoBytes;

/// The state of a socket without connections.
pub struct Datagrams {
    pub mailbox: Arc<Mailbox>,
    /// Where datagrams go that name no address.
    pub peer: Peer,
    /// A datagram that is being put together.
    pub corked: Option<(udp::Header, Vec<u8>)>,
}

pub enum Peer {
    None,
    Unix(Arc<Mailbox>),
    Ip(Endpoint),
}

pub enum Role {
    /// It is for connections, but has none and does not listen.
    Idle(Shut),
    Listening(Arc<Backlog>),
    /// Connected to a socket of this machine.
    Joined(End),
    Datagrams(Datagrams),
}

pub struct Socket {
    pub handle: Handle,
    /// A number that no other socket ever has.
    pub cookie: u64,
    pub family: Family,
    pub protocol: Protocol,
    /// `SO_TYPE`.
    pub kind: u32,
    pub role: Role,
    pub name: Address,
    /// Its entry among the names.
    pub key: Option<Key>,
    pub port: inet::Hold,
    /// Whether `connect` has yet to say how TCP's request ended.
    pub is_connecting: bool,
    pub options: Options,
    /// Who made it listen, or made it as one of a pair.
    pub creator: Option<Identity>,
    /// How many transfers and bytes it has sent over IP.
    pub sent: (u64, u64),
    /// The owner and the number of its node in `fs`.
    pub user: u32,
    pub inode: u64,
}

impl Socket {
    pub fn new(handle: Handle, cookie: u64, family: Family, protocol: Protocol, kind: u32) -> Result<Self> {
        let role = match protocol {
            Protocol::UnixStream | Protocol::UnixPacket | Protocol::Tcp => Role::Idle(Shut::default()),
            _ => Role::Datagrams(Datagrams { mailbox: Mailbox::new(handle, cookie)?, peer: Peer::None, corked: None }),
        };
        let name = match family {
            Family::Unix => Address::Unnamed,
            Family::Inet | Family::Inet6 => Address::Ip(Endpoint::unbound(family)),
            Family::Netlink => Address::Netlink { port: 0, groups: 0 },
        };
        Ok(Self {
            handle,
            cookie,
            family,
            protocol,
            kind: if protocol == Protocol::UnixDatagram { SOCK_DGRAM } else { kind },
            role,
            name,
            key: None,
            port: inet::Hold::default(),
            is_connecting: false,
            options: Options::new(protocol),
            creator: None,
            sent: (0, 0),
            user: 0,
            inode: 0,
        })
    }

    /// Publishes the state of a new socket, whose slots may still hold another's.
    pub fn start(&mut self, net: &NetworkService) {
        net.readiness.change(self.handle.0, EVENTS, WRITABLE_IN_BAND, OUTPUT);
        if matches!(self.role, Role::Joined(_)) {
            net.ports.share(self.protocol, self.port.claim);
        }
        self.refresh(net);
    }

    /// Tells the shim and this socket's buffers of its name and options, and publishes what follows.
    pub fn refresh(&self, net: &NetworkService) {
        let tuning = self.options.tuning();
        let describe = |party: &mut Party| {
            (party.handle, party.name, party.tuning) = (Some(self.handle), self.name.clone(), tuning);
        };
        self.publish_facts(net);
        match &self.role {
            Role::Idle(shut) => {
                let writable = if self.protocol == Protocol::Tcp { WRITABLE } else { WRITABLE_IN_BAND };
                net.readiness.change(self.handle.0, EVENTS, writable | POLLHUP | shut.events(None), ALL_NEWS);
            }
            Role::Listening(backlog) => backlog.update(net, |listener, _| describe(listener)),
            Role::Joined(end) => end.with(net, |view| view.update(describe)),
            Role::Datagrams(Datagrams { mailbox, .. }) => {
                mailbox.update(net, |inbox| (inbox.name, inbox.tuning) = (self.name.clone(), tuning));
            }
        }
    }

    pub fn publish_facts(&self, net: &NetworkService) {
        let Some(facts) = net.sockets.facts.get(self.handle.0) else { return };
        let low_water = if matches!(self.role, Role::Listening(_)) { 0 } else { self.options.tuning().low_water };
        facts.receive_timeout.store(self.options.receive_timeout, Relaxed);
        facts.send_timeout.store(self.options.send_timeout, Relaxed);
        facts.low_water.store(low_water as u32, Relaxed);
        facts.family.store(self.family as u16, Relaxed);
        facts.kind.store(self.kind as u16, Relaxed);
    }

    /// What it brings to a connection that the caller makes.
    pub fn party(&self, caller: Transfer) -> Party {
        let shut = match self.role {
            Role::Idle(shut) if self.family == Family::Unix => shut,
            _ => Shut::default(),
        };
        let (name, tuning) = (self.name.clone(), self.options.tuning());
        Party { handle: Some(self.handle), name, identity: caller.into(), tuning, shut }
    }

    #[inline(always)]
    pub fn is_ip(&self) -> bool {
        matches!(self.family, Family::Inet | Family::Inet6)
    }

    /// Where its name leads.
    pub fn target(&self) -> Target {
        match &self.role {
            Role::Listening(backlog) => Target::Backlog(backlog.clone()),
            Role::Datagrams(datagrams) => Target::Mailbox(datagrams.mailbox.clone()),
            _ => Target::Deaf,
        }
    }

    #[inline(always)]
    pub fn datagrams(&mut self) -> Result<&mut Datagrams> {
        if let Role::Datagrams(datagrams) = &mut self.role { Ok(datagrams) } else { Err(EINVAL) }
    }

    pub fn bind(&mut self, net: &NetworkService, caller: Transfer, file: SocketFile, address: &[u8]) -> Result<()> {
        match self.family {
            Family::Unix => unix::bind(net, self, file, address),
            Family::Inet | Family::Inet6 => inet::bind(net, self, caller, address),
            Family::Netlink => netlink::bind(net, self, caller, address),
        }
    }

    pub fn connect(&mut self, net: &NetworkService, caller: Transfer, file: SocketFile, address: &[u8]) -> Result<()> {
        match self.protocol {
            Protocol::UnixStream | Protocol::UnixPacket => unix::connect(net, self, caller, file, address),
            Protocol::UnixDatagram => unix::set_peer(net, self, file, address),
            Protocol::Tcp => tcp::connect(net, self, caller, address),
            Protocol::Udp | Protocol::UdpLite => udp::set_peer(net, self, address),
            Protocol::Netlink => netlink::connect(net, self, caller, address),
        }
    }

    pub fn listen(&mut self, net: &NetworkService, caller: Transfer, length: u32) -> Result<()> {
        let party = self.party(caller);
        let (backlog, is_new) = match &self.role {
            Role::Datagrams(_) => return Err(EOPNOTSUPP),
            Role::Listening(backlog) => (backlog.clone(), false),
            Role::Idle(_) if !self.name.is_unnamed() => (Backlog::new(self.handle)?, true),
            _ => return Err(EINVAL),
        };
        if is_new {
            let target = Target::Backlog(backlog.clone());
            match &self.key {
                Some(key) => net.names.redirect(key, target),
                None => tcp::open_port(net, self, target)?,
            }
            self.role = Role::Listening(backlog.clone());
            self.publish_facts(net);
        }
        self.creator = Some(party.identity);
        backlog.update(net, |listener, limit| {
            let shut = if is_new { party.shut } else { listener.shut };
            *listener = Party { name: self.name.clone(), shut, ..party };
            *limit = length.min(net.tunables.backlog.load(Relaxed)) as usize;
        });
        Ok(())
    }

    pub fn accept(&mut self, net: &NetworkService, flags: u32, handle: Handle) -> Result<()> {
        let backlog = match &self.role {
            Role::Listening(backlog) => backlog,
            Role::Datagrams(_) => return Err(EOPNOTSUPP),
            _ => return Err(EINVAL),
        };
        backlog.accept(net, flags & MSG_DONTWAIT == 0, |end| {
            net.add(handle, |cookie| {
                Ok(Self {
                    handle,
                    cookie,
                    name: end.with(net, |view| view.local().name.clone()),
                    role: Role::Joined(end),
                    key: None,
                    sent: (0, 0),
                    options: self.options.for_accepted(self.protocol),
                    ..*self
                })
            })
        })
    }

    pub fn shut_down(&mut self, net: &NetworkService, how: Shut) -> Result<()> {
        match (&mut self.role, self.protocol) {
            (_, Protocol::Netlink) => return Err(EOPNOTSUPP),
            (_, Protocol::Tcp) => return tcp::shut_down(net, self, how),
            (Role::Joined(end), _) => return end.with(net, |view| view.shut_down(how)),
            (Role::Listening(backlog), _) => backlog.update(net, |listener, _| listener.shut.add(how)),
            (Role::Idle(shut), _) => {
                shut.add(how);
                self.refresh(net);
            }
            (Role::Datagrams(Datagrams { mailbox, peer, .. }), protocol) => {
                mailbox.update(net, |inbox| inbox.shut.add(how));
                // UDP complains, but has done it.
                if protocol != Protocol::UnixDatagram && matches!(peer, Peer::None) {
                    return Err(ENOTCONN);
                }
            }
        }
        Ok(())
    }

    /// Its peer's name. Unless `former`, a TCP connection must be open.
    pub fn peer_name(&self, net: &NetworkService, former: bool) -> Result<Address> {
        match &self.role {
            Role::Joined(end) => {
                end.with(net, |view| (former || view.phase() == Phase::Open).then(|| view.peer().name.clone()))
            }
            Role::Datagrams(_) if self.protocol == Protocol::Netlink => Some(netlink::KERNEL),
            Role::Datagrams(Datagrams { peer: Peer::Unix(peer), .. }) => Some(peer.inspect(|inbox| inbox.name.clone())),
            Role::Datagrams(Datagrams { peer: Peer::Ip(peer), .. }) => Some(Address::Ip(*peer)),
            _ => None,
        }
        .ok_or(ENOTCONN)
    }

    pub fn take_error(&self, net: &NetworkService) -> Option<Error> {
        match &self.role {
            Role::Joined(end) => end.with(net, |view| view.take_error()),
            Role::Datagrams(datagrams) => datagrams.mailbox.take_error(net),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn send(&mut self, net: &NetworkService, letter: &Letter<'_>, from: Lease<'_>) -> Result<usize> {
        let has_address = !letter.address.is_empty();
        let count = match (&self.role, self.protocol) {
            (Role::Joined(_), Protocol::UnixStream) if has_address => Err(EISCONN),
            (Role::Joined(end), _) => end.with(
                net,
                #[inline(always)]
                |view| view.send(letter, from),
            ),
            (_, Protocol::Udp | Protocol::UdpLite) => udp::send(net, self, letter, from),
            (_, Protocol::UnixDatagram) => unix::send(net, self, letter, from),
            (_, Protocol::Netlink) => netlink::send(net, self, letter, from),
            (_, Protocol::Tcp) => Err(EPIPE),
            (_, Protocol::UnixStream) if has_address => Err(EOPNOTSUPP),
            _ => Err(ENOTCONN),
        }?;
        if self.is_ip() {
            self.sent = (self.sent.0 + 1, self.sent.1 + count as u64);
        }
        Ok(count)
    }

    #[inline(always)]
    pub fn receive(
        &self,
        net: &NetworkService,
        flags: u32,
        skip: usize,
        into: LeaseMut<'_>,
        notes: &mut Notes<'_>,
    ) -> Result<usize> {
        let (mut flags, is_ip) = (flags, self.is_ip());
        if !is_ip {
            flags &= !MSG_ERRQUEUE;
        }
        match (&self.role, self.protocol) {
            (_, Protocol::Tcp) if flags & MSG_ERRQUEUE != 0 => Err(EAGAIN),
            (Role::Joined(end), _) => end.with(
                net,
                #[inline(always)]
                |view| view.receive(flags, skip, into, notes),
            ),
            (Role::Datagrams(_), _) if flags & MSG_OOB != 0 && !is_ip => Err(EOPNOTSUPP),
            (Role::Datagrams(Datagrams { mailbox, .. }), _) => {
                mailbox.receive(net, flags, into, notes, |envelope, notes| self.describe(flags, envelope, notes))
            }
            (_, Protocol::UnixStream) => Err(EINVAL),
            (Role::Idle(_), Protocol::Tcp) if flags & MSG_OOB != 0 => Err(EINVAL),
            _ => Err(ENOTCONN),
        }
    }

    /// Tells of a datagram what the options ask for.
    #[inline(always)]
    fn describe(&self, flags: u32, envelope: &Envelope, notes: &mut Notes<'_>) -> Result<()> {
        notes.address(self.family, &envelope.source)?;
        if let Some((kind, unit)) = self.options.stamp {
            let (seconds, fraction) = (envelope.time / SECOND, envelope.time % SECOND / unit);
            notes.control(SOL_SOCKET, kind, &[[seconds, fraction].as_bytes()])?;
        }
        match self.family {
            Family::Inet | Family::Inet6 => udp::describe(self, flags, envelope, notes),
            _ if self.options.tuning().wants_credentials => notes.sender(envelope.enclosure.sender),
            _ => Ok(()),
        }
    }

    /// The parcels that wait for it, or for connections that it has not accepted.
    pub fn parcels(&self, net: &NetworkService) -> Result<Vec<Parcel>> {
        let mut list = Vec::new();
        match &self.role {
            Role::Idle(_) => {}
            Role::Listening(backlog) => backlog.list_parcels(net, &mut list)?,
            Role::Joined(end) => end.with(net, |view| view.list_parcels(&mut list))?,
            Role::Datagrams(datagrams) => datagrams.mailbox.inspect(|inbox| inbox.list_parcels(&mut list))?,
        }
        list.retain(|&parcel| parcel != Parcel::NONE);
        Ok(list)
    }

    /// Gives up its connection, its backlog or its mailbox. A connection is reset if this is `abrupt`.
    pub fn leave(&mut self, net: &NetworkService, abrupt: bool) {
        match mem::replace(&mut self.role, Role::Idle(Shut::default())) {
            Role::Idle(_) => {}
            Role::Listening(backlog) => backlog.close(net),
            Role::Joined(end) => end.with(net, |view| view.close(abrupt)),
            Role::Datagrams(datagrams) => datagrams.mailbox.close(net),
        }
    }

    pub fn close(&mut self, net: &NetworkService) {
        if let Some(key) = &self.key {
            net.names.remove(key);
        }
        net.ports.release(self.protocol, self.port.claim, self.cookie);
        net.loopback.count(self.sent);
        if self.family == Family::Unix {
            net.waiters.withdraw(&net.readiness, self.handle);
        }
        self.leave(net, self.protocol == Protocol::Tcp && self.options.linger == (true, 0));
    }
}
