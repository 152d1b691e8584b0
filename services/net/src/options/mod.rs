//! A socket's options.

mod get;
mod set;
mod settings;

pub use settings::Setting;

use crate::address::Family;
use crate::buffers::Tuning;
use crate::protocols::Protocol;
use crate::socket::Socket;
use linux_raw_sys::net::{SOL_IP, SOL_IPV6, SOL_SOCKET, SOL_TCP, SOL_UDP, SOL_UDPLITE};
use settings::{DEFINITIONS, Definition};
use tessera_api::errno::{ENOPROTOOPT, EOPNOTSUPP};
use tessera_sdk::Result;

pub const SECOND: u64 = 1_000_000_000;
pub const DEFAULT_BUFFER: u32 = 208 << 10;
const TCP_SEND_BUFFER: i32 = 16 << 10;
const TCP_RECEIVE_BUFFER: i32 = 128 << 10;
/// What the send buffer of a connection grows to unless the program chose a size: with the peer's, a mebibyte.
const TCP_WIDE_SEND_BUFFER: i32 = (1 << 20) - TCP_RECEIVE_BUFFER;
/// The only algorithm that `TCP_CONGESTION` names. Every Linux has it.
const CONGESTION: &[u8] = b"reno\0\0\0\0\0\0\0\0\0\0\0\0";

#[derive(Clone)]
pub struct Options {
    values: [i32; DEFINITIONS.len()],
    /// In nanoseconds, or zero for none.
    pub receive_timeout: u64,
    pub send_timeout: u64,
    /// Whether `close` lingers, and for how many seconds. All that was sent has arrived, so only zero matters.
    pub linger: (bool, i32),
    /// The option that asked for times of arrival, and the nanoseconds in a unit of their fraction.
    pub stamp: Option<(u32, u64)>,
    is_send_buffer_chosen: bool,
}

impl Options {
    pub fn new(protocol: Protocol) -> Self {
        let mut values = core::array::from_fn(|index| DEFINITIONS[index].initial);
        if protocol == Protocol::Tcp {
            values[Setting::SendBuffer as usize] = TCP_SEND_BUFFER;
            values[Setting::ReceiveBuffer as usize] = TCP_RECEIVE_BUFFER;
        }
        Self {
            values,
            receive_timeout: 0,
            send_timeout: 0,
            linger: (false, 0),
            stamp: None,
            is_send_buffer_chosen: false,
        }
    }

    /// Those of a socket that a listener with these accepts. TCP's inherits them all.
    pub fn for_accepted(&self, protocol: Protocol) -> Self {
        if protocol == Protocol::Tcp {
            let mut options = self.clone();
            options.widen_for_connection();
            return options;
        }
        let mut options = Self::new(protocol);
        options.values[Setting::PassCredentials as usize] = self.get(Setting::PassCredentials);
        options
    }

    pub fn widen_for_connection(&mut self) {
        if !self.is_send_buffer_chosen {
            self.values[Setting::SendBuffer as usize] = TCP_WIDE_SEND_BUFFER;
        }
    }

    #[inline(always)]
    pub fn get(&self, setting: Setting) -> i32 {
        self.values[setting as usize]
    }

    #[inline(always)]
    pub fn is_on(&self, setting: Setting) -> bool {
        self.get(setting) != 0
    }

    #[inline(always)]
    pub fn tuning(&self) -> Tuning {
        Tuning {
            send_buffer: self.get(Setting::SendBuffer) as usize,
            receive_buffer: self.get(Setting::ReceiveBuffer) as usize,
            low_water: self.get(Setting::LowWater) as usize,
            wants_credentials: self.is_on(Setting::PassCredentials),
            wants_time: self.stamp.is_some(),
            urgent_inline: self.is_on(Setting::UrgentInline),
        }
    }
}

fn definition(level: u32, name: u32) -> Result<&'static Definition> {
    DEFINITIONS.iter().find(|definition| (definition.level, definition.name) == (level, name)).ok_or(ENOPROTOOPT)
}

/// Refuses a level that the socket has not. Which error says so depends on the family and on the call.
fn check_level(socket: &Socket, level: u32, is_get: bool) -> Result<()> {
    match (level, socket.family, socket.protocol) {
        (SOL_SOCKET, ..) | (SOL_IP, Family::Inet | Family::Inet6, _) | (SOL_IPV6, Family::Inet6, _) => Ok(()),
        (SOL_TCP, _, Protocol::Tcp) | (SOL_UDP, _, Protocol::Udp) | (SOL_UDP | SOL_UDPLITE, _, Protocol::UdpLite) => {
            Ok(())
        }
        (_, Family::Unix, _) => Err(EOPNOTSUPP),
        (_, Family::Inet, _) if is_get => Err(EOPNOTSUPP),
        _ => Err(ENOPROTOOPT),
    }
}
