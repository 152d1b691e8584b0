//! UDP and UDP-Lite.

use super::inet;
use crate::NetworkService;
use crate::address::{Address, Endpoint, Family, Ip, family_of};
use crate::ancillary::{Letter, Notes};
use crate::buffers::{Envelope, Target, Trip};
use crate::loopback::{BROADCAST, INDEX};
use crate::options::Setting;
use crate::socket::{Peer, Role, Socket};
use alloc::vec::Vec;
use linux_raw_sys::net::{
    AF_INET, AF_UNSPEC, IP_ORIGDSTADDR, IP_PKTINFO, IP_RECVERR, IP_TOS, IP_TTL, IPV6_DONTFRAG, IPV6_HOPLIMIT,
    IPV6_ORIGDSTADDR, IPV6_PKTINFO, IPV6_RECVERR, IPV6_TCLASS, MSG_ERRQUEUE, MSG_MORE, MSG_OOB, SCM_CREDENTIALS,
    SCM_RIGHTS, SOL_IP, SOL_IPV6, SOL_SOCKET,
};
use tessera_api::control_messages;
use tessera_api::errno::{
    EACCES, EAFNOSUPPORT, ECONNREFUSED, EDESTADDRREQ, EINVAL, EMSGSIZE, ENETUNREACH, ENODEV, EOPNOTSUPP,
};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Lease, Result, plain};
use zerocopy::{FromBytes, IntoBytes};

/// What a datagram's length field allows, less the headers that count in it.
const LONGEST_V4: usize = 0xffff - 28;
const LONGEST_V6: usize = 0xffff - 8;

/// All that is decided about a datagram before its bytes.
#[derive(Clone, Copy)]
pub struct Header {
    source: Endpoint,
    trip: Trip,
}

/// `struct in_pktinfo`.
#[plain]
struct PacketInfo {
    interface: u32,
    local: [u8; 4],
    destination: [u8; 4],
}

/// `struct in6_pktinfo`.
#[plain]
struct PacketInfo6 {
    address: [u8; 16],
    interface: u32,
}

/// `struct sock_extended_err`.
#[plain]
struct ExtendedError {
    error: u32,
    /// Where it came from, and ICMP's type and code.
    cause: [u8; 4],
    details: [u32; 2],
}

const PORT_UNREACHABLE_V4: [u8; 4] = [2, 3, 3, 0];
const PORT_UNREACHABLE_V6: [u8; 4] = [3, 1, 4, 0];

/// Reads a destination. A socket of IPv6 takes one of IPv4 too.
#[inline(always)]
fn parse(socket: &Socket, address: &[u8]) -> Result<Endpoint> {
    match family_of(address)? {
        AF_INET | AF_UNSPEC => Endpoint::parse_as(Family::Inet, address),
        _ => Endpoint::parse(socket.family, address),
    }
}

#[inline(always)]
fn route(net: &NetworkService, socket: &Socket, to: Endpoint) -> Result<(Endpoint, Endpoint)> {
    let route = inet::route(net, socket, to)?;
    if to.ip == BROADCAST && !socket.options.is_on(Setting::Broadcast) { Err(EACCES) } else { Ok(route) }
}

/// `connect`.
pub fn set_peer(net: &NetworkService, socket: &mut Socket, address: &[u8]) -> Result<()> {
    match family_of(address)? {
        AF_UNSPEC => {
            socket.datagrams()?.peer = Peer::None;
            return inet::let_go(net, socket);
        }
        AF_INET if socket.options.is_on(Setting::V6Only) => return Err(EAFNOSUPPORT),
        _ => {}
    }
    let (source, destination) = route(net, socket, parse(socket, address)?)?;
    inet::hold_to_send(net, socket, source, Some(destination))?;
    socket.datagrams()?.peer = Peer::Ip(destination);
    Ok(())
}

#[inline(never)]
pub fn send(net: &NetworkService, socket: &mut Socket, letter: &Letter<'_>, from: Lease<'_>) -> Result<usize> {
    if letter.has(MSG_OOB) {
        return Err(EOPNOTSUPP);
    }
    if socket.port.claim.is_none() {
        inet::hold_to_send(net, socket, socket.name.endpoint(), None)?;
    }
    let Role::Datagrams(datagrams) = &socket.role else { return Err(EINVAL) };
    let (header, length) = match &datagrams.corked {
        Some((header, bytes)) => (*header, bytes.len() + from.len()),
        None => (address(net, socket, &datagrams.peer, letter)?, from.len()),
    };
    if length > if header.source.ip.is_v4() { LONGEST_V4 } else { LONGEST_V6 } {
        socket.datagrams()?.corked = None;
        return Err(EMSGSIZE);
    }
    datagrams.mailbox.check_sending(net)?;
    let is_last = !letter.has(MSG_MORE) && !socket.options.is_on(Setting::UdpCork);
    if is_last && datagrams.corked.is_none() {
        return transmit(net, socket, header, from).map(|()| from.len());
    }
    let (_, bytes) = socket.datagrams()?.corked.get_or_insert((header, Vec::new()));
    bytes.try_make_room(from.len())?;
    from.append(0, from.len(), bytes)?;
    if is_last {
        uncork(net, socket)?;
    }
    Ok(from.len())
}

/// Sends the datagram that was being put together, if there is one.
pub fn uncork(net: &NetworkService, socket: &mut Socket) -> Result<()> {
    let corked = socket.datagrams()?.corked.take();
    corked.map_or(Ok(()), |(header, bytes)| transmit(net, socket, header, bytes[..].into()))
}

#[inline(always)]
fn address(net: &NetworkService, socket: &Socket, peer: &Peer, letter: &Letter<'_>) -> Result<Header> {
    let to = match (letter.address, peer) {
        ([], Peer::Ip(peer)) => *peer,
        ([], _) => return Err(EDESTADDRREQ),
        (address, _) => Some(parse(socket, address)?).filter(|to| to.port != 0).ok_or(EINVAL)?,
    };
    let (source, destination) = route(net, socket, to)?;
    let (hops, class) =
        if source.ip.is_v4() { (Setting::Hops, Setting::Class) } else { (Setting::Hops6, Setting::Class6) };
    let trip = Trip { destination, hops: socket.options.get(hops) as u8, class: socket.options.get(class) as u8 };
    if letter.control.is_empty() {
        Ok(Header { source, trip })
    } else {
        amend(net, Header { source, trip }, letter.control)
    }
}

/// Changes a header as control messages say. Those for the other version of IP are ignored.
#[cold]
fn amend(net: &NetworkService, mut header: Header, control: &[u8]) -> Result<Header> {
    let own_level = if header.source.ip.is_v4() { SOL_IP } else { SOL_IPV6 };
    let number = |data| i32::read_from_bytes(data).map_err(|_| EINVAL);
    let byte = |data| u8::try_from(number(data)?).map_err(|_| EINVAL);
    let mut choose_source = |ip: Ip, interface| match interface {
        0 | INDEX if ip.is_any() => Ok(()),
        0 | INDEX if net.loopback.has(ip) && ip.is_v4() == header.source.ip.is_v4() => {
            header.source.ip = ip;
            Ok(())
        }
        0 | INDEX => Err(if ip.is_v4() { ENETUNREACH } else { EINVAL }),
        _ => Err(ENODEV),
    };
    for message in control_messages(control) {
        match message? {
            (SOL_SOCKET, SCM_RIGHTS | SCM_CREDENTIALS, _) => {}
            (SOL_IPV6, IPV6_PKTINFO, data) => {
                let (info, _) = PacketInfo6::read_from_prefix(data).map_err(|_| EINVAL)?;
                choose_source(Ip::from_octets(info.address), info.interface)?;
            }
            (level, ..) if level != own_level && level != SOL_SOCKET => {}
            (SOL_IP, IP_PKTINFO, data) => {
                let info = PacketInfo::read_from_bytes(data).map_err(|_| EINVAL)?;
                choose_source(Ip::from_v4(u32::from_be_bytes(info.local)), info.interface)?;
            }
            (SOL_IP, IP_TTL, data) if byte(data)? != 0 => header.trip.hops = byte(data)?,
            (SOL_IP, IP_TOS, &[class]) => header.trip.class = class,
            (SOL_IPV6, IPV6_HOPLIMIT | IPV6_TCLASS, data) if number(data)? == -1 => {}
            (SOL_IPV6, IPV6_HOPLIMIT, data) => header.trip.hops = byte(data)?,
            (SOL_IP, IP_TOS, data) | (SOL_IPV6, IPV6_TCLASS, data) => header.trip.class = byte(data)?,
            (SOL_IPV6, IPV6_DONTFRAG, data) if byte(data)? <= 1 => {}
            _ => return Err(EINVAL),
        }
    }
    Ok(header)
}

/// Hands a datagram to whoever hears it. One that finds no room is lost.
#[inline(always)]
fn transmit(net: &NetworkService, socket: &mut Socket, Header { source, trip }: Header, from: Lease<'_>) -> Result<()> {
    let offer = |target: &Target| match target {
        Target::Mailbox(mailbox) => mailbox.offer(net, Envelope::new(Address::Ip(source), trip), from).map(drop),
        _ => Ok(()),
    };
    if trip.destination.ip == BROADCAST {
        return net.ports.find_all(socket.protocol, source, trip.destination)?.iter().try_for_each(offer);
    }
    match net.ports.find(socket.protocol, source, trip.destination) {
        Target::Deaf => refuse(net, socket, trip, from),
        target => offer(&target),
    }
}

/// Does what ICMP's "port unreachable" would. A socket hears it if it asked to, or is connected to that port.
#[cold]
fn refuse(net: &NetworkService, socket: &mut Socket, trip: Trip, from: Lease<'_>) -> Result<()> {
    let keeps = socket.options.is_on(if trip.destination.ip.is_v4() { Setting::Errors } else { Setting::Errors6 });
    let datagrams = socket.datagrams()?;
    if !if let Peer::Ip(peer) = datagrams.peer { peer == trip.destination } else { keeps } {
        return Ok(());
    }
    datagrams.mailbox.fail(net, ECONNREFUSED, keeps.then(|| (Envelope::new(Address::Ip(trip.destination), trip), from)))
}

/// Adds the control messages that the socket's options ask for.
#[inline(always)]
pub fn describe(socket: &Socket, flags: u32, envelope: &Envelope, notes: &mut Notes<'_>) -> Result<()> {
    let (trip, wants) = (envelope.trip, |setting| socket.options.is_on(setting));
    let (ip, hops) = (trip.destination.ip, i32::from(trip.hops));
    if wants(Setting::TellsDestination6) {
        notes.control(SOL_IPV6, IPV6_PKTINFO, &[PacketInfo6 { address: ip.octets(), interface: INDEX }.as_bytes()])?;
    }
    if ip.is_v4() {
        if wants(Setting::TellsDestination) {
            let local = if ip == BROADCAST { Ip::LOOPBACK_V4 } else { ip }.octets_v4();
            let info = PacketInfo { interface: INDEX, local, destination: ip.octets_v4() };
            notes.control(SOL_IP, IP_PKTINFO, &[info.as_bytes()])?;
        }
        if wants(Setting::TellsHops) {
            notes.control(SOL_IP, IP_TTL, &[hops.as_bytes()])?;
        }
        if wants(Setting::TellsClass) {
            notes.control(SOL_IP, IP_TOS, &[&[trip.class]])?;
        }
        if wants(Setting::TellsEndpoint) {
            notes.endpoint(SOL_IP, IP_ORIGDSTADDR, &[], Family::Inet, trip.destination)?;
        }
    } else {
        if wants(Setting::TellsHops6) {
            notes.control(SOL_IPV6, IPV6_HOPLIMIT, &[hops.as_bytes()])?;
        }
        if wants(Setting::TellsClass6) {
            notes.control(SOL_IPV6, IPV6_TCLASS, &[i32::from(trip.class).as_bytes()])?;
        }
        if wants(Setting::TellsEndpoint6) {
            notes.endpoint(SOL_IPV6, IPV6_ORIGDSTADDR, &[], Family::Inet6, trip.destination)?;
        }
    }
    if flags & MSG_ERRQUEUE == 0 { Ok(()) } else { describe_refusal(socket.family, ip, notes) }
}

#[cold]
fn describe_refusal(family: Family, ip: Ip, notes: &mut Notes<'_>) -> Result<()> {
    let cause = if ip.is_v4() { PORT_UNREACHABLE_V4 } else { PORT_UNREACHABLE_V6 };
    let error = ExtendedError { error: ECONNREFUSED.code() as u32, cause, details: [0; 2] };
    let (level, kind) = if family == Family::Inet { (SOL_IP, IP_RECVERR) } else { (SOL_IPV6, IPV6_RECVERR) };
    notes.receipt.flags |= MSG_ERRQUEUE;
    notes.endpoint(level, kind, error.as_bytes(), family, Endpoint { ip, port: 0 })
}
