//! The addresses of every family, and their forms as a `sockaddr`.

use alloc::vec::Vec;
use linux_raw_sys::net::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, INADDR_LOOPBACK};
use tessera_api::errno::{EAFNOSUPPORT, EINVAL};
use tessera_sdk::fallible::Arc;
use tessera_sdk::{Result, plain};
use zerocopy::{FromBytes, IntoBytes};

/// The families that there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum Family {
    Unix = AF_UNIX as u16,
    Inet = AF_INET as u16,
    Inet6 = AF_INET6 as u16,
    Netlink = AF_NETLINK as u16,
}

/// The family that a `sockaddr` claims.
pub fn family_of(bytes: &[u8]) -> Result<u32> {
    Ok(u16::from_ne_bytes(*bytes.first_chunk().ok_or(EINVAL)?).into())
}

/// An IPv6 address, or an IPv4 one mapped into IPv6, so that both families share all the logic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ip {
    high: u64,
    low: u64,
}

impl Ip {
    pub const ANY: Self = Self { high: 0, low: 0 };
    pub const LOOPBACK: Self = Self { high: 0, low: 1 };
    pub const ANY_V4: Self = Self::from_v4(0);
    pub const LOOPBACK_V4: Self = Self::from_v4(INADDR_LOOPBACK);

    pub const fn from_v4(address: u32) -> Self {
        Self { high: 0, low: 0xffff << 32 | address as u64 }
    }

    pub fn from_octets(octets: [u8; 16]) -> Self {
        let number = u128::from_be_bytes(octets);
        Self { high: (number >> 64) as u64, low: number as u64 }
    }

    pub fn octets(self) -> [u8; 16] {
        (u128::from(self.high) << 64 | u128::from(self.low)).to_be_bytes()
    }

    /// The last four octets, which are all of an IPv4 address.
    pub fn octets_v4(self) -> [u8; 4] {
        (self.low as u32).to_be_bytes()
    }

    pub fn is_v4(self) -> bool {
        self.high == 0 && self.low >> 32 == 0xffff
    }

    pub fn is_any(self) -> bool {
        self == Self::ANY || self == Self::ANY_V4
    }

    /// Whether it is a multicast address, or IPv4's broadcast to everyone.
    pub fn is_group(self) -> bool {
        if self.is_v4() {
            matches!(self.octets_v4(), [224..=239, ..] | [255, 255, 255, 255])
        } else {
            self.high >> 56 == 0xff
        }
    }
}

/// An address and a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub ip: Ip,
    pub port: u16,
}

/// `struct sockaddr_in`.
#[plain]
struct Inet {
    family: u16,
    port: [u8; 2],
    ip: [u8; 4],
    padding: [u8; 8],
}

/// `struct sockaddr_in6`, without the scope, which a program may leave out.
#[plain]
struct Inet6 {
    family: u16,
    port: [u8; 2],
    flow: u32,
    ip: [u8; 16],
}

impl Endpoint {
    /// What a new socket of the family is bound to.
    pub fn unbound(family: Family) -> Self {
        Self { ip: if family == Family::Inet { Ip::ANY_V4 } else { Ip::ANY }, port: 0 }
    }

    /// Reads a `sockaddr` that must be of the family.
    #[inline]
    pub fn parse(family: Family, bytes: &[u8]) -> Result<Self> {
        let endpoint = Self::parse_as(family, bytes)?;
        if family_of(bytes)? == family as u32 { Ok(endpoint) } else { Err(EAFNOSUPPORT) }
    }

    /// Reads a `sockaddr` with the family's layout, whatever it claims to be.
    #[inline]
    pub fn parse_as(family: Family, bytes: &[u8]) -> Result<Self> {
        let (ip, port) = if family == Family::Inet {
            let (Inet { ip, port, .. }, _) = Inet::read_from_prefix(bytes).map_err(|_| EINVAL)?;
            (Ip::from_v4(u32::from_be_bytes(ip)), port)
        } else {
            let (Inet6 { ip, port, .. }, _) = Inet6::read_from_prefix(bytes).map_err(|_| EINVAL)?;
            (Ip::from_octets(ip), port)
        };
        Ok(Self { ip, port: u16::from_be_bytes(port) })
    }

    /// Writes it as a `sockaddr` of the family, and returns the length.
    #[inline]
    pub fn encode(self, family: Family, into: &mut [u8]) -> Result<usize> {
        let (number, port) = (family as u16, self.port.to_be_bytes());
        if family == Family::Inet {
            return join(into, &[Inet { family: number, port, ip: self.ip.octets_v4(), padding: [0; 8] }.as_bytes()]);
        }
        join(into, &[Inet6 { family: number, port, flow: 0, ip: self.ip.octets() }.as_bytes(), &[0; 4]])
    }
}

/// `struct sockaddr_nl`.
#[plain]
pub struct NetlinkAddress {
    pub family: u16,
    pub padding: u16,
    pub port: u32,
    pub groups: u32,
}

/// The name of a socket.
#[derive(Clone, Debug, Default)]
pub enum Address {
    /// Of a Unix socket that is not bound.
    #[default]
    Unnamed,
    /// A path and its terminating zero, or a zero and an abstract name.
    Unix(Arc<Vec<u8>>),
    Ip(Endpoint),
    Netlink {
        port: u32,
        groups: u32,
    },
}

impl Address {
    /// The endpoint, if it is one.
    #[inline]
    pub fn endpoint(&self) -> Endpoint {
        if let Self::Ip(endpoint) = self { *endpoint } else { Endpoint::default() }
    }

    pub fn is_unnamed(&self) -> bool {
        matches!(self, Self::Unnamed)
    }

    /// Writes it as a `sockaddr` for a socket of the family, and returns the length.
    #[inline]
    pub fn encode(&self, family: Family, into: &mut [u8]) -> Result<usize> {
        let number = family as u16;
        match *self {
            Self::Unnamed => join(into, &[number.as_bytes()]),
            Self::Unix(ref path) => join(into, &[number.as_bytes(), path]),
            Self::Ip(endpoint) => endpoint.encode(family, into),
            Self::Netlink { port, groups } => {
                join(into, &[NetlinkAddress { family: number, padding: 0, port, groups }.as_bytes()])
            }
        }
    }
}

/// What comes before the first zero.
pub fn until_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
}

/// Writes the pieces one after another, and returns their length.
#[inline(always)]
pub fn join(into: &mut [u8], pieces: &[&[u8]]) -> Result<usize> {
    pieces.iter().try_fold(0, |start, piece| {
        let end = start + piece.len();
        into.get_mut(start..end).ok_or(EINVAL)?.copy_from_slice(piece);
        Ok(end)
    })
}
