//! The requests of `ioctl`: about a socket's queues, and about the interface.

use crate::NetworkService;
use crate::address::{Endpoint, Family, Ip, until_zero};
use crate::loopback::{INDEX, MTU, NAME, NETMASK, QUEUE_LENGTH};
use crate::protocols::{Protocol, netlink};
use crate::socket::{Role, Socket};
use linux_raw_sys::general::CAP_NET_ADMIN;
use linux_raw_sys::if_arp::ARPHRD_LOOPBACK;
use linux_raw_sys::ioctl::*;
use linux_raw_sys::net::net_device_flags::{IFF_LOOPBACK, IFF_RUNNING, IFF_UP};
use tessera_api::Transfer;
use tessera_api::errno::{EADDRNOTAVAIL, EINVAL, ENODEV, ENOTTY, EOPNOTSUPP};
use tessera_sdk::{Lease, LeaseMut, Result, plain};
use zerocopy::{FromBytes, IntoBytes};

/// `struct ifreq`.
#[plain]
pub struct InterfaceRequest {
    name: [u8; 16],
    value: [u8; 24],
}

impl InterfaceRequest {
    /// The interface's name, and an address.
    pub fn naming(ip: Ip) -> Result<Self> {
        let mut request = Self::default();
        request.name[..NAME.len()].copy_from_slice(NAME);
        Endpoint { ip, port: 0 }.encode(Family::Inet, &mut request.value).map(|_| request)
    }
}

impl Socket {
    /// The bytes that wait to be read, and those that wait to be sent.
    pub fn queued(&self, net: &NetworkService) -> (usize, usize) {
        match &self.role {
            Role::Joined(end) => end.with(net, |view| (view.unread(), view.unsent())),
            Role::Datagrams(datagrams) => (datagrams.mailbox.inspect(|inbox| inbox.next_length()), 0),
            _ => (0, 0),
        }
    }

    fn measure(&self, net: &NetworkService, request: u32) -> Result<usize> {
        match (request, &self.role, self.protocol) {
            (.., Protocol::Netlink) | (SIOCATMARK, _, Protocol::Udp | Protocol::UdpLite) => Err(ENOTTY),
            (SIOCATMARK, Role::Joined(end), _) => Ok(end.with(net, |view| view.is_at_mark()).into()),
            (SIOCATMARK, ..) => Ok(0),
            (FIONREAD, Role::Listening(_), _) | (_, Role::Listening(_), Protocol::Tcp) => Err(EINVAL),
            (FIONREAD, ..) => Ok(self.queued(net).0),
            _ => Ok(self.queued(net).1),
        }
    }
}

impl NetworkService {
    pub(crate) fn control_socket(
        &self,
        caller: Transfer,
        request: u32,
        from: Lease<'_>,
        mut into: LeaseMut<'_>,
    ) -> Result<()> {
        match request {
            FIONREAD | TIOCOUTQ | SIOCATMARK => {
                let count = self.sockets.with(caller.handle, |socket| socket.measure(self, request))?;
                into.write(0, (count as i32).as_bytes())
            }
            SIOCGIFNAME..=SIOCSIFTXQLEN => {
                let mut interface = InterfaceRequest::default();
                from.read(0, interface.as_mut_bytes())?;
                let answer = self.control_interface(caller, request, interface)?;
                answer.map_or(Ok(()), |answer| into.write(0, answer.as_bytes()))
            }
            _ => Err(ENOTTY),
        }
    }

    fn control_interface(
        &self,
        caller: Transfer,
        request: u32,
        mut interface: InterfaceRequest,
    ) -> Result<Option<InterfaceRequest>> {
        let (number, _) = u32::read_from_prefix(&interface.value).map_err(|_| EINVAL)?;
        if request == SIOCGIFNAME {
            let name = InterfaceRequest::naming(Ip::ANY_V4)?.name;
            return if number == INDEX { Ok(Some(InterfaceRequest { name, ..interface })) } else { Err(ENODEV) };
        }
        if request == SIOCSIFFLAGS {
            self.credentials(caller.credential)?.require(CAP_NET_ADMIN)?;
        }
        if until_zero(&interface.name) != NAME {
            return Err(ENODEV);
        }
        let address = |ip| if self.loopback.is_up() { InterfaceRequest::naming(ip) } else { Err(EADDRNOTAVAIL) };
        let value: &[u8] = match request {
            SIOCSIFFLAGS => return self.set_interface_flags(number & u32::from(u16::MAX)).map(|()| None),
            SIOCGIFFLAGS => &(self.loopback.flags() as u16).to_ne_bytes(),
            SIOCGIFINDEX => INDEX.as_bytes(),
            SIOCGIFMTU => MTU.as_bytes(),
            SIOCGIFTXQLEN => QUEUE_LENGTH.as_bytes(),
            SIOCGIFMETRIC => &[0; 4],
            SIOCGIFMAP => &[0; 24],
            SIOCGIFHWADDR => &u64::from(ARPHRD_LOOPBACK).to_le_bytes(),
            SIOCGIFADDR | SIOCGIFDSTADDR => &address(Ip::LOOPBACK_V4)?.value,
            SIOCGIFNETMASK => &address(NETMASK)?.value,
            SIOCGIFBRDADDR => &address(Ip::ANY_V4)?.value,
            _ => return Err(EOPNOTSUPP),
        };
        interface.value[..value.len()].copy_from_slice(value);
        Ok(Some(interface))
    }

    /// Only being up can change. As on Linux, flags that report a state are ignored.
    fn set_interface_flags(&self, flags: u32) -> Result<()> {
        if flags & !(IFF_UP as u32 | IFF_LOOPBACK as u32 | IFF_RUNNING as u32) != 0 {
            return Err(EOPNOTSUPP);
        }
        if self.loopback.set_up(flags & IFF_UP as u32 != 0) {
            netlink::announce(self);
        }
        Ok(())
    }
}
