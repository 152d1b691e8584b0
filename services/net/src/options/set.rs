//! `setsockopt`.

use super::settings::{Definition, Rule};
use super::{CONGESTION, SECOND, Setting, check_level, definition};
use crate::NetworkService;
use crate::address::until_zero;
use crate::loopback::{INDEX, NAME};
use crate::protocols::{Protocol, inet, udp};
use crate::socket::Socket;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::{CAP_NET_ADMIN, CAP_NET_RAW};
use linux_raw_sys::net::*;
use tessera_api::Transfer;
use tessera_api::errno::{EACCES, EDOM, EINVAL, ENODEV, ENOENT, EOPNOTSUPP, EPERM};
use tessera_sdk::Result;
use zerocopy::FromBytes;

/// The bounds of a buffer, whoever asks. The lower ones are Linux's.
const LEAST_SEND_BUFFER: u32 = 4608;
const LEAST_RECEIVE_BUFFER: u32 = 2304;
const LARGEST_BUFFER: u32 = 16 << 20;
/// The bits of a traffic class that TCP keeps for itself.
const CONGESTION_BITS: i32 = 3;

fn read<T: FromBytes>(value: &[u8]) -> Result<T> {
    T::read_from_prefix(value).map(|(value, _)| value).map_err(|_| EINVAL)
}

/// A `timeval` as a timeout. A negative one ends at once, and one too long to count never does.
fn timeout(value: &[u8]) -> Result<u64> {
    let [seconds, microseconds]: [i64; 2] = read(value)?;
    let fraction = u64::try_from(microseconds).ok().filter(|&fraction| fraction < 1_000_000).ok_or(EDOM)? * 1000;
    Ok(u64::try_from(seconds)
        .map_or(1, |seconds| seconds.checked_mul(SECOND).and_then(|whole| whole.checked_add(fraction)).unwrap_or(0)))
}

impl Socket {
    pub fn set_option(
        &mut self,
        net: &NetworkService,
        caller: Transfer,
        level: u32,
        name: u32,
        value: &[u8],
    ) -> Result<()> {
        check_level(self, level, false)?;
        let before = self.options.tuning();
        self.store_option(net, caller, level, name, value)?;
        // Publishing is an edge, so it is not done for nothing.
        if self.options.tuning() == before {
            self.publish_facts(net)
        } else {
            self.refresh(net)
        }
        Ok(())
    }

    fn store_option(
        &mut self,
        net: &NetworkService,
        caller: Transfer,
        level: u32,
        name: u32,
        value: &[u8],
    ) -> Result<()> {
        let number = || match value {
            // IPv4's options may also be one byte.
            [] if level == SOL_IP => Ok(0),
            &[byte, ..] if level == SOL_IP && value.len() < size_of::<i32>() => Ok(byte.into()),
            _ => read::<i32>(value),
        };
        let options = &mut self.options;
        match (level, name) {
            (SOL_SOCKET, SO_RCVTIMEO_OLD | SO_RCVTIMEO_NEW) => options.receive_timeout = timeout(value)?,
            (SOL_SOCKET, SO_SNDTIMEO_OLD | SO_SNDTIMEO_NEW) => options.send_timeout = timeout(value)?,
            (SOL_SOCKET, SO_LINGER) => {
                let [is_on, seconds]: [i32; 2] = read(value)?;
                options.linger = if is_on == 0 { (false, options.linger.1) } else { (true, seconds) };
            }
            (SOL_SOCKET, SO_TIMESTAMP_OLD | SO_TIMESTAMP_NEW) => {
                options.stamp = (number()? != 0).then_some((name, 1000))
            }
            (SOL_SOCKET, SO_TIMESTAMPNS_OLD | SO_TIMESTAMPNS_NEW) => {
                options.stamp = (number()? != 0).then_some((name, 1))
            }
            (SOL_SOCKET, SO_SNDBUFFORCE | SO_RCVBUFFORCE) => {
                let size = number()?.max(0) as u32;
                net.credentials(caller.credential)?.require(CAP_NET_ADMIN)?;
                self.resize(if name == SO_SNDBUFFORCE { Setting::SendBuffer } else { Setting::ReceiveBuffer }, size);
            }
            (SOL_SOCKET, SO_BINDTODEVICE) => {
                let index = match until_zero(value) {
                    [] => 0,
                    NAME => INDEX as i32,
                    _ => return Err(ENODEV),
                };
                self.store_integer(net, caller, definition(SOL_SOCKET, SO_BINDTOIFINDEX)?, index)?;
            }
            (SOL_TCP, TCP_CONGESTION) if value.is_empty() => return Err(EINVAL),
            (SOL_TCP, TCP_CONGESTION) if until_zero(value) != until_zero(CONGESTION) => return Err(ENOENT),
            (SOL_TCP, TCP_CONGESTION) => {}
            _ => {
                let number = number()?;
                self.store_integer(net, caller, definition(level, name)?, number)?;
            }
        }
        Ok(())
    }

    /// Linux doubles the size, since bookkeeping counts against it too.
    fn resize(&mut self, buffer: Setting, size: u32) {
        let least = if buffer == Setting::SendBuffer { LEAST_SEND_BUFFER } else { LEAST_RECEIVE_BUFFER };
        self.options.values[buffer as usize] = size.saturating_mul(2).clamp(least, LARGEST_BUFFER) as i32;
        self.options.is_send_buffer_chosen |= buffer == Setting::SendBuffer;
    }

    fn store_integer(
        &mut self,
        net: &NetworkService,
        caller: Transfer,
        definition: &Definition,
        number: i32,
    ) -> Result<()> {
        let &Definition { setting, initial, rule, .. } = definition;
        let can = |capability| net.credentials(caller.credential).map(|credentials| credentials.can(capability));
        self.options.values[setting as usize] = match (setting, rule) {
            (Setting::SendBuffer | Setting::ReceiveBuffer, _) => {
                let tunables = &net.tunables;
                let most =
                    if setting == Setting::SendBuffer { &tunables.send_buffer } else { &tunables.receive_buffer };
                self.resize(setting, (number as u32).min(most.load(Relaxed)));
                return Ok(());
            }
            (Setting::Debug, _) if number != 0 && !can(CAP_NET_ADMIN)? => return Err(EACCES),
            (Setting::ReusePort, _) if number != 0 && !self.is_ip() => return Err(EOPNOTSUPP),
            (Setting::V6Only, _) if self.port.claim.is_some() => return Err(EINVAL),
            (Setting::Priority, _) if (0..=6).contains(&number) => number,
            (Setting::Priority | Setting::Mark, _) if !can(CAP_NET_RAW)? && !can(CAP_NET_ADMIN)? => return Err(EPERM),
            (Setting::Interface, _) if self.options.is_on(setting) && !can(CAP_NET_RAW)? => return Err(EPERM),
            (Setting::Interface, _) if !(0..=INDEX as i32).contains(&number) => return Err(EINVAL),
            (Setting::LowWater, _) if number < 0 => i32::MAX,
            (Setting::LowWater, _) => number.max(1),
            (Setting::Class, _) if self.protocol == Protocol::Tcp => number & 0xff & !CONGESTION_BITS,
            (Setting::Class, _) => number & 0xff,
            (Setting::Segment, _) if number != 0 && !(88..=32767).contains(&number) => return Err(EINVAL),
            // A checksum covers everything, or at least the header.
            (Setting::SendCoverage | Setting::ReceiveCoverage, _) if number != 0 => number.clamp(8, 0xffff),
            (_, Rule::Flag) => (number != 0).into(),
            (_, Rule::RangeOrDefault(..)) if number == -1 => initial,
            (_, Rule::Range(least, most) | Rule::RangeOrDefault(least, most)) if number < least || number > most => {
                return Err(EINVAL);
            }
            (_, Rule::Clamp(least, most)) => number.clamp(least, most),
            _ => number,
        };
        match setting {
            Setting::ReuseAddress | Setting::ReusePort => inet::renew(net, self),
            Setting::UdpCork if number == 0 => udp::uncork(net, self),
            _ => Ok(()),
        }
    }
}
