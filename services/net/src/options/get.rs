//! `getsockopt`.

use super::{CONGESTION, SECOND, Setting, check_level, definition};
use crate::NetworkService;
use crate::address::Family;
use crate::ancillary::Sender;
use crate::loopback::{MTU, TERMINATED_NAME};
use crate::protocols::tcp;
use crate::socket::{Role, Socket};
use linux_raw_sys::net::*;
use tessera_api::errno::EINVAL;
use tessera_api::{ADDRESS_ROOM, Pid};
use tessera_sdk::Result;
use zerocopy::IntoBytes;

/// Copies as much as fits.
fn give(into: &mut [u8], value: &[u8]) -> Result<usize> {
    let length = value.len().min(into.len());
    into[..length].copy_from_slice(&value[..length]);
    Ok(length)
}

fn timeval(nanoseconds: u64) -> [u64; 2] {
    [nanoseconds / SECOND, nanoseconds % SECOND / 1000]
}

impl Socket {
    pub fn option(&self, net: &NetworkService, level: u32, name: u32, into: &mut [u8]) -> Result<usize> {
        check_level(self, level, true)?;
        let options = &self.options;
        match (level, name) {
            (SOL_SOCKET, SO_RCVTIMEO_OLD | SO_RCVTIMEO_NEW) => give(into, timeval(options.receive_timeout).as_bytes()),
            (SOL_SOCKET, SO_SNDTIMEO_OLD | SO_SNDTIMEO_NEW) => give(into, timeval(options.send_timeout).as_bytes()),
            (SOL_SOCKET, SO_LINGER) => give(into, [options.linger.0.into(), options.linger.1].as_bytes()),
            (SOL_SOCKET, SO_COOKIE) if into.len() < size_of::<u64>() => Err(EINVAL),
            (SOL_SOCKET, SO_COOKIE) => give(into, self.cookie.as_bytes()),
            (SOL_SOCKET, SO_PEERCRED) => give(into, self.peer_credentials(net)?.as_bytes()),
            (SOL_SOCKET, SO_PEERNAME) => {
                let mut address = [0; ADDRESS_ROOM];
                let length = self.peer_name(net, true)?.encode(self.family, &mut address)?;
                if into.len() > length { Err(EINVAL) } else { give(into, &address) }
            }
            (SOL_SOCKET, SO_BINDTODEVICE) if !options.is_on(Setting::Interface) => Ok(0),
            (SOL_SOCKET, SO_BINDTODEVICE) if into.len() < IFNAMSIZ as usize => Err(EINVAL),
            (SOL_SOCKET, SO_BINDTODEVICE) => give(into, TERMINATED_NAME),
            // No packet has any.
            (SOL_IP, IP_OPTIONS) => Ok(0),
            (SOL_TCP, TCP_INFO) => give(into, &tcp::information(net, self)),
            (SOL_TCP, TCP_CONGESTION) => give(into, CONGESTION),
            _ => match self.integer_option(net, level, name)? {
                number @ 0..=255 if level == SOL_IP && into.len() < size_of::<i32>() => give(into, &[number as u8]),
                number => give(into, number.as_bytes()),
            },
        }
    }

    fn integer_option(&self, net: &NetworkService, level: u32, name: u32) -> Result<i32> {
        Ok(match (level, name) {
            (SOL_SOCKET, SO_TYPE) => self.kind as i32,
            (SOL_SOCKET, SO_DOMAIN) => self.family as i32,
            (SOL_SOCKET, SO_PROTOCOL) => self.protocol.number() as i32,
            (SOL_SOCKET, SO_ERROR) => self.take_error(net).map_or(0, |error| error.code() as i32),
            (SOL_SOCKET, SO_ACCEPTCONN) => matches!(self.role, Role::Listening(_)).into(),
            (SOL_SOCKET, SO_SNDLOWAT) => 1,
            (SOL_SOCKET, SO_TIMESTAMP_OLD | SO_TIMESTAMP_NEW | SO_TIMESTAMPNS_OLD | SO_TIMESTAMPNS_NEW) => {
                self.options.stamp.is_some_and(|(kind, _)| kind == name).into()
            }
            // IPv4 cannot say more than 65535.
            (SOL_IP, IP_MTU) => self.peer_name(net, false).map(|_| MTU as i32 - 1)?,
            (SOL_IPV6, IPV6_MTU) => self.peer_name(net, false).map(|_| MTU as i32)?,
            (SOL_TCP, TCP_MAXSEG) if !self.options.is_on(Setting::Segment) => {
                (if matches!(self.role, Role::Joined(_)) { tcp::SEGMENT } else { TCP_MSS_DEFAULT }) as i32
            }
            _ => self.options.get(definition(level, name)?.setting),
        })
    }

    /// Who made the other end, as they were then. A listener names itself.
    fn peer_credentials(&self, net: &NetworkService) -> Result<Sender> {
        let identity = match &self.role {
            Role::Joined(end) => Some(end.with(net, |view| view.peer().identity)),
            _ => self.creator,
        };
        let Some(identity) = identity.filter(|_| self.family == Family::Unix) else {
            return Ok(Sender { process: Pid(0), user: u32::MAX, group: u32::MAX });
        };
        let credentials = net.credentials(identity.credential)?;
        Ok(Sender { process: identity.process, user: credentials.user.effective, group: credentials.group.effective })
    }
}
