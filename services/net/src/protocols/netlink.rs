//! `NETLINK_ROUTE`, as far as listing the interfaces and their addresses, and hearing them go up and down.

use super::Protocol;
use crate::NetworkService;
use crate::address::{Address, Ip, NetlinkAddress, family_of, until_zero};
use crate::ancillary::{Enclosure, Letter, Sender};
use crate::buffers::{Envelope, Mailbox, Target, Trip, check_size};
use crate::loopback::{INDEX, MTU, NAME, QUEUE_LENGTH, TERMINATED_NAME};
use crate::names::Key;
use crate::socket::Socket;
use alloc::vec::Vec;
use linux_raw_sys::if_arp::ARPHRD_LOOPBACK;
use linux_raw_sys::net::net_device_flags::IFF_LOWER_UP;
use linux_raw_sys::net::{AF_INET, AF_INET6, AF_NETLINK, AF_UNSPEC, IF_OPER_DOWN, IF_OPER_UNKNOWN, MSG_OOB};
use linux_raw_sys::netlink::{self as abi, rt_scope_t::RT_SCOPE_HOST};
use tessera_api::Transfer;
use tessera_api::errno::{EADDRINUSE, EINVAL, ENOBUFS, ENODATA, ENODEV, EOPNOTSUPP};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Error, Lease, Result, plain};
use zerocopy::{FromBytes, IntoBytes};

/// The only peer that there is.
pub const KERNEL: Address = Address::Netlink { port: 0, groups: 0 };

const GET_LINK: u16 = abi::RTM_GETLINK as u16;
const GET_ADDRESS: u16 = abi::RTM_GETADDR as u16;

/// `struct nlmsghdr`.
#[plain]
struct Header {
    length: u32,
    kind: u16,
    flags: u16,
    sequence: u32,
    port: u32,
}

/// `struct ifinfomsg`.
#[plain]
struct Link {
    family: u16,
    kind: u16,
    index: u32,
    flags: u32,
    change: u32,
}

/// One datagram of messages that have the same flags, sequence and port.
struct Reply {
    template: Header,
    bytes: Vec<u8>,
}

impl Reply {
    fn pad(&mut self) -> Result<()> {
        self.bytes.try_resize_with(self.bytes.len().next_multiple_of(4), || 0)
    }

    fn add(&mut self, kind: u32, body: &[&[u8]], attributes: &[(u16, &[u8])]) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.try_extend(self.template.as_bytes())?;
        body.iter().try_for_each(|piece| self.bytes.try_extend(piece))?;
        for &(kind, data) in attributes {
            self.bytes.try_extend([4 + data.len() as u16, kind].as_bytes())?;
            self.bytes.try_extend(data)?;
            self.pad()?;
        }
        let header = Header { length: (self.bytes.len() - start) as u32, kind: kind as u16, ..self.template };
        header.write_to_prefix(&mut self.bytes[start..]).map_err(|_| EINVAL)?;
        self.pad()
    }

    fn add_link(&mut self, net: &NetworkService) -> Result<()> {
        let (lower, state) =
            if net.loopback.is_up() { (IFF_LOWER_UP as u32, IF_OPER_UNKNOWN) } else { (0, IF_OPER_DOWN) };
        let link =
            Link { kind: ARPHRD_LOOPBACK as u16, index: INDEX, flags: net.loopback.flags() | lower, ..Link::default() };
        let attributes: [(_, &[u8]); _] = [
            (abi::IFLA_IFNAME as u16, TERMINATED_NAME),
            (abi::IFLA_TXQLEN as u16, QUEUE_LENGTH.as_bytes()),
            (abi::IFLA_OPERSTATE as u16, &[state as u8]),
            (abi::IFLA_MTU as u16, MTU.as_bytes()),
            (abi::IFLA_ADDRESS as u16, &[0; 6]),
            (abi::IFLA_BROADCAST as u16, &[0; 6]),
        ];
        self.add(abi::RTM_NEWLINK as u32, &[link.as_bytes()], &attributes)
    }

    /// Adds the address of a family, as a message of this kind.
    fn add_address(&mut self, kind: u32, family: u32) -> Result<()> {
        let (v4, v6) = (Ip::LOOPBACK_V4.octets_v4(), Ip::LOOPBACK.octets());
        let (prefix, attributes): (_, &[(_, &[u8])]) = match family {
            AF_INET => (
                8,
                &[
                    (abi::IFA_ADDRESS as u16, &v4),
                    (abi::IFA_LOCAL as u16, &v4),
                    (abi::IFA_LABEL as u16, TERMINATED_NAME),
                ],
            ),
            _ => (128, &[(abi::IFA_ADDRESS as u16, &v6)]),
        };
        let start = [family as u8, prefix, abi::IFA_F_PERMANENT as u8, RT_SCOPE_HOST as u8];
        self.add(kind, &[&start, INDEX.as_bytes()], attributes)
    }

    /// Sends what has been added, from the groups, and starts afresh.
    fn post(&mut self, net: &NetworkService, to: &Mailbox, groups: u32) -> Result<()> {
        let bytes = core::mem::take(&mut self.bytes);
        let envelope = Envelope {
            enclosure: Enclosure { sender: Sender::default(), ..Enclosure::NONE },
            ..Envelope::new(Address::Netlink { port: 0, groups }, Trip::default())
        };
        if bytes.is_empty() || to.offer(net, envelope, bytes[..].into())? {
            Ok(())
        } else {
            to.fail(net, ENOBUFS, None)
        }
    }
}

fn parse(address: &[u8]) -> Result<NetlinkAddress> {
    let parsed = NetlinkAddress::read_from_prefix(address).ok().map(|(parsed, _)| parsed);
    parsed.filter(|parsed| u32::from(parsed.family) == AF_NETLINK).ok_or(EINVAL)
}

/// Refuses any peer but the kernel.
fn check_peer(address: &[u8]) -> Result<()> {
    if matches!(parse(address)?, NetlinkAddress { port: 0, groups: 0, .. }) { Ok(()) } else { Err(EOPNOTSUPP) }
}

/// The socket's port. If it has none it takes `wanted`, or for zero its caller's pid or else a negative number.
fn take_port(net: &NetworkService, socket: &mut Socket, caller: Transfer, wanted: u32) -> Result<u32> {
    if let Some(Key::Netlink(port)) = socket.key {
        return Ok(port);
    }
    let mut port = if wanted == 0 { caller.process.0 } else { wanted };
    let mut spare = (socket.cookie as u32).wrapping_neg();
    while let Err(error) = net.names.add(Key::Netlink(port), Protocol::Netlink, socket.target()) {
        if error != EADDRINUSE || wanted != 0 {
            return Err(error);
        }
        spare = spare.wrapping_sub(1) | 1 << 31;
        port = spare;
    }
    (socket.key, socket.name) = (Some(Key::Netlink(port)), Address::Netlink { port, groups: 0 });
    Ok(port)
}

pub fn bind(net: &NetworkService, socket: &mut Socket, caller: Transfer, address: &[u8]) -> Result<()> {
    let NetlinkAddress { port, groups, .. } = parse(address)?;
    if matches!(socket.key, Some(Key::Netlink(held)) if held != port) {
        return Err(EINVAL);
    }
    socket.name = Address::Netlink { port: take_port(net, socket, caller, port)?, groups };
    socket.refresh(net);
    Ok(())
}

pub fn connect(net: &NetworkService, socket: &mut Socket, caller: Transfer, address: &[u8]) -> Result<()> {
    if family_of(address)? == AF_UNSPEC {
        return Ok(());
    }
    check_peer(address).and_then(|()| take_port(net, socket, caller, 0)).map(drop)
}

/// Answers each request in a datagram.
#[cold]
pub fn send(net: &NetworkService, socket: &mut Socket, letter: &Letter<'_>, from: Lease<'_>) -> Result<usize> {
    match letter.address {
        _ if letter.has(MSG_OOB) => return Err(EOPNOTSUPP),
        _ if from.is_empty() => return Err(ENODATA),
        [] => {}
        address => check_peer(address)?,
    }
    check_size(from.len(), socket.options.tuning().send_buffer)?;
    let mut bytes = Vec::new();
    bytes.try_make_room(from.len())?;
    from.append(0, from.len(), &mut bytes)?;
    let port = take_port(net, socket, letter.caller, 0)?;
    let mut rest = &bytes[..];
    while let Ok((request, _)) = Header::read_from_prefix(rest)
        && let Some(body) = rest.get(size_of::<Header>()..request.length as usize)
    {
        answer(net, &socket.datagrams()?.mailbox, port, request, body)?;
        rest = rest.get((request.length as usize).next_multiple_of(4)..).unwrap_or_default();
    }
    Ok(from.len())
}

fn answer(net: &NetworkService, to: &Mailbox, port: u32, request: Header, body: &[u8]) -> Result<()> {
    let has = |flag| u32::from(request.flags) & flag != 0;
    let mut reply = Reply { template: Header { port, flags: 0, ..request }, bytes: Vec::new() };
    let failure = match request.kind {
        kind if !has(abi::NLM_F_REQUEST) || u32::from(kind) < abi::NLMSG_MIN_TYPE => None,
        GET_LINK | GET_ADDRESS if has(abi::NLM_F_DUMP) => {
            reply.template.flags = abi::NLM_F_MULTI as u16;
            let asked = body.first().map_or(AF_UNSPEC, |&family| family.into());
            if request.kind == GET_LINK {
                reply.add_link(net)?;
            } else if net.loopback.is_up() {
                let families = if matches!(asked, AF_INET | AF_INET6) { &[asked][..] } else { &[AF_INET, AF_INET6] };
                families.iter().try_for_each(|&family| reply.add_address(abi::RTM_NEWADDR as u32, family))?;
            }
            reply.post(net, to, 0)?;
            reply.add(abi::NLMSG_DONE, &[&[0; 4]], &[])?;
            return reply.post(net, to, 0);
        }
        GET_LINK => check_link(body).and_then(|()| reply.add_link(net)).and_then(|()| reply.post(net, to, 0)).err(),
        _ => Some(EOPNOTSUPP),
    };
    if failure.is_some() || has(abi::NLM_F_ACK) {
        let code = failure.map_or(0, |error: Error| -(error.code() as i32));
        reply.template.flags = if failure.is_some() { 0 } else { abi::NLM_F_CAPPED as u16 };
        reply.add(abi::NLMSG_ERROR, &[code.as_bytes(), request.as_bytes(), failure.map_or(&[], |_| body)], &[])?;
    }
    reply.post(net, to, 0)
}

/// Checks that a request names the interface, by its index or else by its name.
fn check_link(body: &[u8]) -> Result<()> {
    let (link, mut attributes) = Link::read_from_prefix(body).map_err(|_| EINVAL)?;
    let found = |is_found| if is_found { Ok(()) } else { Err(ENODEV) };
    if link.index != 0 {
        return found(link.index == INDEX);
    }
    while let Ok(([length, kind], _)) = <[u16; 2]>::read_from_prefix(attributes)
        && let Some(data) = attributes.get(4..length.into())
    {
        if kind == abi::IFLA_IFNAME as u16 {
            return found(until_zero(data) == NAME);
        }
        attributes = attributes.get(usize::from(length).next_multiple_of(4)..).unwrap_or_default();
    }
    Err(EINVAL)
}

/// Tells those who subscribed that the interface went up or down, with its addresses.
pub fn announce(net: &NetworkService) {
    let kind = if net.loopback.is_up() { abi::RTM_NEWADDR } else { abi::RTM_DELADDR } as u32;
    let news = [(abi::RTMGRP_LINK, AF_UNSPEC), (abi::RTMGRP_IPV4_IFADDR, AF_INET), (abi::RTMGRP_IPV6_IFADDR, AF_INET6)];
    net.names.for_each(Protocol::Netlink, |target| {
        let Target::Mailbox(mailbox) = target else { return };
        let Address::Netlink { groups, .. } = mailbox.inspect(|inbox| inbox.name.clone()) else { return };
        for (group, family) in news.into_iter().filter(|(group, _)| groups & group != 0) {
            let mut reply = Reply { template: Header::default(), bytes: Vec::new() };
            let added = if family == AF_UNSPEC { reply.add_link(net) } else { reply.add_address(kind, family) };
            // Failing a socket takes no memory.
            let _ = added.and_then(|()| reply.post(net, mailbox, group)).or_else(|_| mailbox.fail(net, ENOBUFS, None));
        }
    });
}
