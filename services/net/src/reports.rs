//! The files of `/proc/net` and `/proc/sys/net`.

use crate::NetworkService;
use crate::address::{Address, Endpoint, Family, Ip};
use crate::loopback::INDEX;
use crate::protocols::{Protocol, tcp};
use crate::socket::{Role, Socket};
use core::fmt::{self, Display, Formatter};
use core::sync::atomic::Ordering::Relaxed;
use tessera_api::errno::EINVAL;
use tessera_api::{Report, Reports, Viewer, parse_tunable};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Text, TryGrow};

/// A field of `Tunables` that is one number in a range.
macro_rules! tunable {
    ($path:literal, $field:ident, $range:expr) => {
        Report::tunable(
            $path,
            |net, _, text| writeln!(text, "{}", net.tunables.$field.load(Relaxed)),
            |net, text| parse_tunable(text, $range).map(|number| net.tunables.$field.store(number, Relaxed)),
        )
    };
}

const MOST: u32 = i32::MAX as u32;

impl Reports for NetworkService {
    const REPORTS: &[Report<Self>] = &[
        Report::new("net/dev", |net, _, text| net.list_interfaces(text)),
        Report::new("net/if_inet6", |net, _, text| match net.loopback.is_up() {
            true => writeln!(text, "{:032x} {INDEX:02x} 80 10 80       lo", 1),
            false => Ok(()),
        }),
        Report::new("net/tcp", |net, _, text| net.list_ip(text, Family::Inet, Protocol::Tcp)),
        Report::new("net/tcp6", |net, _, text| net.list_ip(text, Family::Inet6, Protocol::Tcp)),
        Report::new("net/udp", |net, _, text| net.list_ip(text, Family::Inet, Protocol::Udp)),
        Report::new("net/udp6", |net, _, text| net.list_ip(text, Family::Inet6, Protocol::Udp)),
        Report::new("net/unix", |net, _, text| net.list_unix(text)),
        tunable!("sys/net/core/rmem_max", receive_buffer, 2304..=MOST),
        tunable!("sys/net/core/somaxconn", backlog, 0..=MOST),
        tunable!("sys/net/core/wmem_max", send_buffer, 4608..=MOST),
        Report::tunable("sys/net/ipv4/ip_local_port_range", show_port_range, set_port_range),
        tunable!("sys/net/ipv4/ip_unprivileged_port_start", open_ports, 0..=u16::MAX.into()),
        tunable!("sys/net/unix/max_dgram_qlen", datagram_places, 0..=MOST),
    ];
}

fn show_port_range(net: &NetworkService, _: Viewer, text: &mut Text) -> Result<()> {
    let range = net.tunables.ephemeral_ports.load(Relaxed);
    writeln!(text, "{}\t{}", range as u16, range >> 16)
}

fn set_port_range(net: &NetworkService, text: &[u8]) -> Result<()> {
    let text = text.trim_ascii();
    let (first, last) = text.split_at(text.iter().position(u8::is_ascii_whitespace).ok_or(EINVAL)?);
    let first = parse_tunable(first, net.tunables.open_ports.load(Relaxed).max(1)..)?;
    let last = parse_tunable(last, first..=u16::MAX.into())?;
    net.tunables.ephemeral_ports.store(first | last << 16, Relaxed);
    Ok(())
}

/// An endpoint as Linux shows it: each four octets as one number in the machine's order.
struct Shown(Family, Endpoint);

impl Display for Shown {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let octets = self.1.ip.octets();
        for word in octets.as_chunks().0.iter().skip(if self.0 == Family::Inet { 3 } else { 0 }) {
            write!(formatter, "{:08X}", u32::from_ne_bytes(*word))?;
        }
        write!(formatter, ":{:04X}", self.1.port)
    }
}

impl NetworkService {
    fn list_interfaces(&self, text: &mut Text) -> Result<()> {
        let (mut packets, mut bytes) = self.loopback.counted();
        self.sockets.for_each(|socket| {
            (packets, bytes) = (packets + socket.sent.0, bytes + socket.sent.1);
            Ok(())
        })?;
        writeln!(text, "Inter-|   Receive{:48}|  Transmit", "")?;
        write!(text, " face |bytes    packets errs drop fifo frame compressed multicast")?;
        writeln!(text, "|bytes    packets errs drop fifo colls carrier compressed")?;
        write!(text, "    lo: {bytes:7} {packets:7}    0    0    0     0          0         0")?;
        writeln!(text, " {bytes:8} {packets:7}    0    0    0     0       0          0")
    }

    fn list_ip(&self, text: &mut Text, family: Family, protocol: Protocol) -> Result<()> {
        let (width, remote) = if family == Family::Inet { (13, "rem_address") } else { (37, "remote_address") };
        write!(text, "  sl  {:width$} {remote:width$} ", "local_address")?;
        writeln!(text, "st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode")?;
        let mut row = 0;
        self.sockets.for_each(|socket| {
            let peer = socket.peer_name(self, true).ok().map(|name| name.endpoint());
            let (mut state, (mut unread, unsent)) = (tcp::state(self, socket), socket.queued(self));
            if (socket.family, socket.protocol) != (family, protocol)
                || socket.port.claim.is_none()
                || (protocol == Protocol::Tcp && state == tcp::State::Close)
            {
                return Ok(());
            }
            match &socket.role {
                Role::Listening(backlog) => unread = backlog.load().0,
                Role::Datagrams(datagrams) => {
                    unread = datagrams.mailbox.inspect(|inbox| inbox.charge());
                    state = peer.map_or(state, |_| tcp::State::Established);
                }
                _ => {}
            }
            let Socket { user, inode, .. } = socket;
            let local = Shown(family, socket.name.endpoint());
            let remote = Shown(family, peer.unwrap_or(Endpoint { ip: Ip::ANY, port: 0 }));
            write!(text, "{row:4}: {local} {remote} {:02X} {unsent:08X} {unread:08X} ", state as u8)?;
            row += 1;
            writeln!(text, "00:00000000 00000000 {user:5}        0 {inode} 1 0000000000000000")
        })
    }

    fn list_unix(&self, text: &mut Text) -> Result<()> {
        /// Linux's `__SO_ACCEPTCON`.
        const LISTENS: u32 = 1 << 16;
        writeln!(text, "Num       RefCount Protocol Flags    Type St Inode Path")?;
        self.sockets.for_each(|socket| {
            if socket.family != Family::Unix {
                return Ok(());
            }
            let flags = if matches!(socket.role, Role::Listening(_)) { LISTENS } else { 0 };
            let (state, Socket { kind, inode, .. }) =
                (if socket.peer_name(self, true).is_ok() { 3 } else { 1 }, socket);
            write!(text, "0000000000000000: 00000002 00000000 {flags:08X} {kind:04X} {state:02X} {inode:5}")?;
            if let Address::Unix(name) = &socket.name {
                let name = if name.starts_with(&[0]) { name } else { &name[..name.len() - 1] };
                text.0.try_push(b' ')?;
                name.iter().try_for_each(|&byte| text.0.try_push(if byte == 0 { b'@' } else { byte }))?;
            }
            writeln!(text)
        })
    }
}
