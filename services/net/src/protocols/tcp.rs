//! TCP: opening and abandoning connections, and reporting their state.

use super::{Protocol, inet};
use crate::NetworkService;
use crate::address::{Address, Endpoint, family_of};
use crate::buffers::{End, Party, Phase, Shut, Target};
use crate::loopback::{BROADCAST, MTU};
use crate::socket::{Role, Socket};
use core::mem::offset_of;
use linux_raw_sys::net::{AF_UNSPEC, MSG_DONTWAIT, tcp_info};
use tessera_api::Transfer;
use tessera_api::errno::{EALREADY, ECONNABORTED, ECONNREFUSED, EINPROGRESS, EISCONN, ENETUNREACH, ENOTCONN};
use tessera_sdk::Result;

/// The most that one segment would carry over loopback, beside the headers of IPv4 and of TCP with timestamps.
pub const SEGMENT: u32 = 65535 - 52;

/// The states that a program can see, with Linux's numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Established = 1,
    SynSent = 2,
    FinWait2 = 5,
    Close = 7,
    CloseWait = 8,
    Listen = 10,
}

pub fn state(net: &NetworkService, socket: &Socket) -> State {
    match &socket.role {
        Role::Listening(_) => State::Listen,
        Role::Joined(end) => end.with(net, |view| match view.phase() {
            Phase::Opening => State::SynSent,
            Phase::Open if view.local().shut.write => State::FinWait2,
            Phase::Open if view.is_finished() => State::CloseWait,
            Phase::Open => State::Established,
            Phase::Over => State::Close,
        }),
        _ => State::Close,
    }
}

/// Makes the socket's port, or any if it has none, lead to its backlog.
pub fn open_port(net: &NetworkService, socket: &mut Socket, backlog: Target) -> Result<()> {
    inet::hold(net, socket, socket.name.endpoint(), None, backlog)
}

pub fn connect(net: &NetworkService, socket: &mut Socket, caller: Transfer, address: &[u8]) -> Result<()> {
    if family_of(address)? == AF_UNSPEC {
        return disconnect(net, socket);
    }
    let is_new = matches!(socket.role, Role::Idle(_));
    if is_new {
        let end = request(net, socket, caller, Endpoint::parse(socket.family, address)?)?;
        (socket.role, socket.is_connecting) = (Role::Joined(end), true);
    } else if !socket.is_connecting {
        return Err(EISCONN);
    }
    match state(net, socket) {
        // The outcome may be known already, but programs expect to ask for it.
        _ if is_new && caller.flags & MSG_DONTWAIT != 0 => Err(EINPROGRESS),
        State::SynSent => Err(if is_new { EINPROGRESS } else { EALREADY }),
        State::Close => {
            let error = socket.take_error(net).unwrap_or(ECONNABORTED);
            disconnect(net, socket).and(Err(error))
        }
        _ => {
            socket.is_connecting = false;
            Ok(())
        }
    }
}

/// Asks whoever listens there for a connection, which may have been refused already.
fn request(net: &NetworkService, socket: &mut Socket, caller: Transfer, to: Endpoint) -> Result<End> {
    let (source, destination) = inet::route(net, socket, to)?;
    if destination.ip == BROADCAST {
        return Err(ENETUNREACH);
    }
    inet::hold_to_send(net, socket, source, Some(destination))?;
    socket.options.widen_for_connection();
    let (client, name) = (socket.party(caller), Address::Ip(destination));
    let joined = match net.ports.find(Protocol::Tcp, socket.name.endpoint(), destination) {
        Target::Backlog(backlog) => {
            backlog.join(net, Protocol::Tcp, client.clone(), |server| server.name = name.clone())
        }
        _ => Err(ECONNREFUSED),
    };
    let outcome = joined.or_else(|error| {
        let nobody = (error == ECONNREFUSED).then(|| Party { name, ..Party::default() }).ok_or(error)?;
        let [end, _] = End::pair(Protocol::Tcp, Phase::Opening, client, nobody)?;
        end.with(net, |view| view.reset());
        Ok(end)
    });
    outcome.inspect_err(|_| _ = inet::let_go(net, socket))
}

/// Resets the connection or stops listening, and leaves the socket fit for another use.
fn disconnect(net: &NetworkService, socket: &mut Socket) -> Result<()> {
    socket.leave(net, true);
    socket.is_connecting = false;
    socket.refresh(net);
    inet::let_go(net, socket)
}

pub fn shut_down(net: &NetworkService, socket: &mut Socket, how: Shut) -> Result<()> {
    match (state(net, socket), &socket.role) {
        (State::Listen, _) if !how.read => Ok(()),
        (State::Listen | State::SynSent, _) => disconnect(net, socket),
        (_, Role::Joined(end)) => {
            end.with(net, |view| view.shut_down(how))?;
            socket.is_connecting = false;
            Ok(())
        }
        _ => Err(ENOTCONN),
    }
}

/// `TCP_INFO`. Nothing is ever in transit, lost or timed, so most of it is zero.
pub fn information(net: &NetworkService, socket: &Socket) -> [u8; size_of::<tcp_info>()] {
    let mut bytes = [0; _];
    macro_rules! set {
        ($($field:ident = $value:expr),*) => {{$(
            let value = $value.to_ne_bytes();
            bytes[offset_of!(tcp_info, $field)..][..value.len()].copy_from_slice(&value);
        )*}};
    }
    set!(tcpi_state = state(net, socket) as u8);
    match &socket.role {
        Role::Listening(backlog) => {
            let (waiting, limit) = backlog.load();
            set!(tcpi_unacked = waiting as u32, tcpi_sacked = limit as u32);
        }
        Role::Joined(end) => {
            let ((sent, received), unsent) = end.with(net, |view| (view.totals(), view.unsent() as u64));
            set!(tcpi_snd_mss = SEGMENT, tcpi_rcv_mss = SEGMENT, tcpi_advmss = SEGMENT, tcpi_pmtu = MTU - 1);
            set!(tcpi_bytes_sent = sent - unsent, tcpi_bytes_acked = sent - unsent, tcpi_bytes_received = received);
            set!(tcpi_notsent_bytes = unsent as u32, tcpi_rcv_space = socket.options.tuning().receive_buffer as u32);
        }
        _ => {}
    }
    bytes
}
