//! What TCP and UDP have in common: binding, and holding a port.

use crate::NetworkService;
use crate::address::{Address, Endpoint, Family, Ip, family_of};
use crate::buffers::Target;
use crate::options::Setting;
use crate::ports::{Claim, Terms};
use crate::socket::{Role, Socket};
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::CAP_NET_BIND_SERVICE;
use linux_raw_sys::net::AF_UNSPEC;
use tessera_api::Transfer;
use tessera_api::errno::{EACCES, EADDRINUSE, EADDRNOTAVAIL, EAFNOSUPPORT, EINVAL, ENETUNREACH};
use tessera_sdk::Result;

/// A socket's hold on a port.
#[derive(Clone, Copy, Default)]
pub struct Hold {
    pub claim: Option<Claim>,
    /// Which of its address and port `bind` was told, and so outlast a connection.
    keeps_address: bool,
    keeps_port: bool,
    /// The peer that its binding names.
    remote: Option<Endpoint>,
}

fn terms(socket: &Socket, local: Endpoint, remote: Option<Endpoint>) -> Terms {
    let options = &socket.options;
    Terms {
        protocol: socket.protocol,
        local,
        remote,
        v6_only: options.is_on(Setting::V6Only),
        reuses_address: options.is_on(Setting::ReuseAddress),
        reuses_port: options.is_on(Setting::ReusePort),
        user: socket.user,
    }
}

/// Makes the socket's binding say this. Without one it takes the port of `local`, or any if that is zero.
pub fn hold(
    net: &NetworkService,
    socket: &mut Socket,
    local: Endpoint,
    remote: Option<Endpoint>,
    target: Target,
) -> Result<()> {
    let (terms, range) = (terms(socket, local, remote), net.tunables.ephemeral_ports.load(Relaxed));
    let claim = match socket.port.claim {
        // An accepted socket has no say in its listener's binding.
        Some(claim) if claim.maker != socket.cookie => claim,
        Some(claim) => net.ports.amend(claim, terms, target).map(|()| claim)?,
        None if local.port == 0 => {
            net.ports.claim_any(terms, socket.cookie, target, range as u16..=(range >> 16) as u16)?
        }
        None => net.ports.claim(terms, socket.cookie, target)?,
    };
    socket.port = Hold { claim: Some(claim), remote, ..socket.port };
    socket.name = Address::Ip(Endpoint { port: claim.port, ..local });
    Ok(())
}

/// The same for a socket that is about to send. It named no port, so none can be in use.
pub fn hold_to_send(
    net: &NetworkService,
    socket: &mut Socket,
    local: Endpoint,
    remote: Option<Endpoint>,
) -> Result<()> {
    hold(net, socket, local, remote, socket.target())
        .map_err(|error| if error == EADDRINUSE { EADDRNOTAVAIL } else { error })
}

/// Brings the binding, if there is one, up to date with the options.
pub fn renew(net: &NetworkService, socket: &mut Socket) -> Result<()> {
    let (local, Hold { claim, remote, .. }) = (socket.name.endpoint(), socket.port);
    if claim.is_some() { hold(net, socket, local, remote, socket.target()) } else { Ok(()) }
}

/// Gives up the peer, and all of its own name that `bind` was not told.
pub fn let_go(net: &NetworkService, socket: &mut Socket) -> Result<()> {
    let (mut local, unbound) = (socket.name.endpoint(), Endpoint::unbound(socket.family));
    if !socket.port.keeps_address {
        local.ip = unbound.ip;
    }
    if !socket.port.keeps_port || socket.port.claim.is_some_and(|claim| claim.maker != socket.cookie) {
        net.ports.release(socket.protocol, socket.port.claim.take(), socket.cookie);
        local.port = 0;
    }
    (socket.name, socket.port.remote) = (Address::Ip(local), None);
    renew(net, socket)
}

pub fn bind(net: &NetworkService, socket: &mut Socket, caller: Transfer, address: &[u8]) -> Result<()> {
    let (local, options) = (Endpoint::parse_as(socket.family, address)?, &socket.options);
    let family = family_of(address)?;
    // Old programs leave the family out of the wildcard.
    if family != socket.family as u32 && !(family == AF_UNSPEC && socket.family == Family::Inet && local.ip.is_any()) {
        return Err(EAFNOSUPPORT);
    }
    if is_barred(socket, local.ip) {
        return Err(EINVAL);
    }
    let is_free = options.is_on(Setting::FreeBind) || options.is_on(Setting::FreeBind6);
    if !(local.ip.is_any() || local.ip.is_group() || net.loopback.has(local.ip) || is_free) {
        return Err(EADDRNOTAVAIL);
    }
    if (1..net.tunables.open_ports.load(Relaxed)).contains(&local.port.into())
        && !net.credentials(caller.credential)?.can(CAP_NET_BIND_SERVICE)
    {
        return Err(EACCES);
    }
    if socket.port.claim.is_some() || matches!(socket.role, Role::Joined(_)) {
        return Err(EINVAL);
    }
    if local.port == 0 && options.is_on(Setting::BindWithoutPort) {
        socket.name = Address::Ip(local);
    } else {
        hold(net, socket, local, None, socket.target())?;
    }
    (socket.port.keeps_address, socket.port.keeps_port) = (!local.ip.is_any(), local.port != 0);
    Ok(())
}

/// Whether `IPV6_V6ONLY` keeps the socket from the address.
#[inline(always)]
fn is_barred(socket: &Socket, ip: Ip) -> bool {
    socket.options.is_on(Setting::V6Only) && ip.is_v4()
}

/// The source and the real destination of what the socket sends to an endpoint.
#[inline(always)]
pub fn route(net: &NetworkService, socket: &Socket, to: Endpoint) -> Result<(Endpoint, Endpoint)> {
    if is_barred(socket, to.ip) {
        return Err(ENETUNREACH);
    }
    let local = socket.name.endpoint();
    let (source, destination) = net.loopback.route(local.ip, to.ip)?;
    Ok((Endpoint { ip: source, ..local }, Endpoint { ip: destination, ..to }))
}
