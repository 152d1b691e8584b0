//! The protocols: how each names a socket, finds a peer and addresses a datagram.

pub mod inet;
pub mod netlink;
pub mod tcp;
pub mod udp;
pub mod unix;

use crate::address::Family;
use linux_raw_sys::net::{
    AF_INET, AF_INET6, AF_MAX, AF_NETLINK, AF_UNIX, IPPROTO_MAX, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_UDPLITE, SOCK_DGRAM,
    SOCK_RAW, SOCK_SEQPACKET, SOCK_STREAM,
};
use linux_raw_sys::netlink::NETLINK_ROUTE;
use tessera_api::errno::{EAFNOSUPPORT, EINVAL, EPROTONOSUPPORT, ESOCKTNOSUPPORT};
use tessera_sdk::Result;

/// Linux's `SOCK_MAX`.
const KINDS: u32 = 11;
const TCP: u32 = IPPROTO_TCP as u32;
const UDP: u32 = IPPROTO_UDP as u32;
const UDP_LITE: u32 = IPPROTO_UDPLITE as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    UnixStream,
    UnixPacket,
    UnixDatagram,
    Tcp,
    Udp,
    /// It differs from UDP in what its checksum covers, and so on loopback only in having ports of its own.
    UdpLite,
    Netlink,
}

impl Protocol {
    /// What the arguments of `socket` ask for.
    pub fn choose(family: u32, kind: u32, number: u32) -> Result<(Family, Self)> {
        let family = match family {
            _ if family < AF_MAX && kind >= KINDS => return Err(EINVAL),
            AF_UNIX => Family::Unix,
            AF_INET => Family::Inet,
            AF_INET6 => Family::Inet6,
            AF_NETLINK => Family::Netlink,
            _ => return Err(EAFNOSUPPORT),
        };
        let protocol = match (family, kind, number) {
            (Family::Unix, _, 2..) => return Err(EPROTONOSUPPORT),
            (Family::Unix, SOCK_STREAM, _) => Self::UnixStream,
            (Family::Unix, SOCK_SEQPACKET, _) => Self::UnixPacket,
            (Family::Unix, SOCK_DGRAM | SOCK_RAW, _) => Self::UnixDatagram,
            (Family::Netlink, SOCK_DGRAM | SOCK_RAW, NETLINK_ROUTE) => Self::Netlink,
            (Family::Netlink, SOCK_DGRAM | SOCK_RAW, _) => return Err(EPROTONOSUPPORT),
            (Family::Unix | Family::Netlink, ..) => return Err(ESOCKTNOSUPPORT),
            _ if number >= IPPROTO_MAX as u32 => return Err(EINVAL),
            (_, SOCK_STREAM, 0 | TCP) => Self::Tcp,
            (_, SOCK_DGRAM, 0 | UDP) => Self::Udp,
            (_, SOCK_DGRAM, UDP_LITE) => Self::UdpLite,
            (_, SOCK_STREAM | SOCK_DGRAM | SOCK_RAW, _) => return Err(EPROTONOSUPPORT),
            _ => return Err(ESOCKTNOSUPPORT),
        };
        Ok((family, protocol))
    }

    /// `SO_PROTOCOL`.
    pub fn number(self) -> u32 {
        match self {
            Self::Tcp => TCP,
            Self::Udp => UDP,
            Self::UdpLite => UDP_LITE,
            _ => 0,
        }
    }
}
