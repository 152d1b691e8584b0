//! The one interface, and so the routes: a destination is on this machine, or cannot be reached.

use crate::address::Ip;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use linux_raw_sys::net::net_device_flags::{IFF_LOOPBACK, IFF_RUNNING, IFF_UP};
use tessera_api::errno::ENETUNREACH;
use tessera_sdk::{Result, atomic};

pub const TERMINATED_NAME: &[u8] = b"lo\0";
pub const NAME: &[u8] = TERMINATED_NAME.split_at(TERMINATED_NAME.len() - 1).0;
pub const INDEX: u32 = 1;
pub const MTU: u32 = 65536;
pub const QUEUE_LENGTH: u32 = 1000;
pub const NETMASK: Ip = Ip::from_v4(0xff00_0000);
pub const BROADCAST: Ip = Ip::from_v4(0x7fff_ffff);

/// It starts down, as Linux's does.
#[atomic]
#[derive(Default)]
pub struct Loopback {
    is_up: AtomicU64,
    packets: AtomicU64,
    bytes: AtomicU64,
}

impl Loopback {
    #[inline(always)]
    pub fn is_up(&self) -> bool {
        self.is_up.load(Relaxed) != 0
    }

    /// Brings it up or down, and says whether that is a change.
    pub fn set_up(&self, up: bool) -> bool {
        self.is_up.swap(up.into(), Relaxed) != up.into()
    }

    /// Its `IFF_*` flags.
    pub fn flags(&self) -> u32 {
        IFF_LOOPBACK as u32 | if self.is_up() { IFF_UP as u32 | IFF_RUNNING as u32 } else { 0 }
    }

    /// Whether the address is this machine's.
    #[inline(always)]
    pub fn has(&self, ip: Ip) -> bool {
        ip == Ip::LOOPBACK || (ip.is_v4() && ip.octets_v4()[0] == 127)
    }

    /// The source and the real destination of what a socket that is bound to `bound` sends to `destination`.
    #[inline(always)]
    pub fn route(&self, bound: Ip, destination: Ip) -> Result<(Ip, Ip)> {
        let usual = if destination.is_v4() || bound.is_v4() { Ip::LOOPBACK_V4 } else { Ip::LOOPBACK };
        let source = if bound.is_any() || bound.is_group() || bound == BROADCAST { usual } else { bound };
        let destination = if destination.is_any() { source } else { destination };
        let is_reachable = self.has(source) && self.has(destination) && source.is_v4() == destination.is_v4();
        if is_reachable && self.is_up() { Ok((source, destination)) } else { Err(ENETUNREACH) }
    }

    /// Counts what one socket sent in all, as it closes: counting each transfer would make all CPUs share a word.
    pub fn count(&self, (packets, bytes): (u64, u64)) {
        self.packets.fetch_add(packets, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }

    /// The transfers and bytes of the sockets that have closed.
    pub fn counted(&self) -> (u64, u64) {
        (self.packets.load(Relaxed), self.bytes.load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reachable_and_only_while_it_is_up() {
        let (loopback, other) = (Loopback::default(), Ip::from_v4(0x7f01_0203));
        assert_eq!(loopback.route(Ip::ANY, Ip::LOOPBACK), Err(ENETUNREACH));
        loopback.set_up(true);
        assert_eq!(loopback.route(Ip::ANY, Ip::ANY), Ok((Ip::LOOPBACK, Ip::LOOPBACK)));
        assert_eq!(loopback.route(Ip::ANY, other), Ok((Ip::LOOPBACK_V4, other)));
        assert_eq!(loopback.route(other, Ip::ANY_V4), Ok((other, other)));
        for far in [Ip::from_v4(0xc000_0201), Ip::from_v4(u32::MAX), Ip::from_octets([0x20; 16])] {
            assert_eq!(loopback.route(Ip::ANY, far), Err(ENETUNREACH));
        }
        assert_eq!(loopback.route(Ip::LOOPBACK, other), Err(ENETUNREACH));
    }
}
