//! Unix sockets.

use super::Protocol;
use crate::NetworkService;
use crate::address::{Address, Family, family_of, until_zero};
use crate::ancillary::Letter;
use crate::buffers::{End, Mailbox, Phase, Target};
use crate::names::Key;
use crate::socket::{Peer, Role, Socket};
use linux_raw_sys::net::{AF_UNIX, AF_UNSPEC, MSG_OOB, UNIX_PATH_MAX};
use tessera_api::errno::{EADDRINUSE, ECONNREFUSED, EINVAL, EISCONN, ENOSPC, ENOTCONN, EOPNOTSUPP};
use tessera_api::{Handle, SocketFile, Transfer};
use tessera_sdk::fallible::{Arc, Text, TryGrow, try_arc, try_to_vec};
use tessera_sdk::{Lease, Result};

/// The names that `bind` picks have five hexadecimal digits.
const AUTOMATIC_NAMES: u64 = 1 << 20;

/// What follows the family in an address.
fn name_in(address: &[u8]) -> Result<&[u8]> {
    let is_unix = family_of(address)? == AF_UNIX;
    address.get(2..).filter(|name| is_unix && (1..=UNIX_PATH_MAX as usize).contains(&name.len())).ok_or(EINVAL)
}

fn key_of(protocol: Protocol, file: SocketFile, name: &[u8]) -> Result<Key> {
    Ok(if name.starts_with(&[0]) { Key::Abstract(protocol, try_arc(try_to_vec(name)?)?) } else { Key::File(file) })
}

fn find(net: &NetworkService, socket: &Socket, file: SocketFile, address: &[u8]) -> Result<Target> {
    net.names.find(&key_of(socket.protocol, file, name_in(address)?)?, socket.protocol)
}

fn find_mailbox(net: &NetworkService, socket: &Socket, file: SocketFile, address: &[u8]) -> Result<Arc<Mailbox>> {
    if let Target::Mailbox(mailbox) = find(net, socket, file, address)? { Ok(mailbox) } else { Err(ECONNREFUSED) }
}

pub fn bind(net: &NetworkService, socket: &mut Socket, file: SocketFile, address: &[u8]) -> Result<()> {
    if address.len() == 2 && family_of(address)? == AF_UNIX {
        return bind_automatically(net, socket);
    }
    let name = name_in(address)?;
    if socket.name.is_unnamed() { take_name(net, socket, file, name) } else { Err(EINVAL) }
}

fn take_name(net: &NetworkService, socket: &mut Socket, file: SocketFile, name: &[u8]) -> Result<()> {
    let key = key_of(socket.protocol, file, name)?;
    let name = match &key {
        Key::Abstract(_, name) => name.clone(),
        _ => {
            let mut path = try_to_vec(until_zero(name))?;
            path.try_push(0)?;
            try_arc(path)?
        }
    };
    net.names.add(key.clone(), socket.protocol, socket.target())?;
    (socket.key, socket.name) = (Some(key), Address::Unix(name));
    socket.refresh(net);
    Ok(())
}

/// Gives the socket an abstract name, unless it has a name.
#[cold]
fn bind_automatically(net: &NetworkService, socket: &mut Socket) -> Result<()> {
    if !socket.name.is_unnamed() {
        return Ok(());
    }
    for number in socket.cookie..socket.cookie + AUTOMATIC_NAMES {
        let mut name = Text::default();
        write!(name, "\0{:05x}", number % AUTOMATIC_NAMES)?;
        match take_name(net, socket, SocketFile::default(), &name.0) {
            Err(EADDRINUSE) => {}
            outcome => return outcome,
        }
    }
    Err(ENOSPC)
}

/// A socket that passes credentials must have a name before it reaches out.
#[inline(always)]
fn name_if_signing(net: &NetworkService, socket: &mut Socket) -> Result<()> {
    if socket.options.tuning().wants_credentials { bind_automatically(net, socket) } else { Ok(()) }
}

/// `connect` for streams and sequenced packets.
pub fn connect(
    net: &NetworkService,
    socket: &mut Socket,
    caller: Transfer,
    file: SocketFile,
    address: &[u8],
) -> Result<()> {
    name_in(address)?;
    name_if_signing(net, socket)?;
    let Target::Backlog(backlog) = find(net, socket, file, address)? else { return Err(ECONNREFUSED) };
    socket.role = match socket.role {
        Role::Idle(_) => Role::Joined(backlog.join(net, socket.protocol, socket.party(caller), |_| {})?),
        Role::Joined(_) => return Err(EISCONN),
        _ => return Err(EINVAL),
    };
    Ok(())
}

/// `connect` for datagrams.
pub fn set_peer(net: &NetworkService, socket: &mut Socket, file: SocketFile, address: &[u8]) -> Result<()> {
    if family_of(address)? == AF_UNSPEC {
        return change_peer(net, socket, None);
    }
    name_in(address)?;
    name_if_signing(net, socket)?;
    let peer = find_mailbox(net, socket, file, address)?;
    let own = &socket.datagrams()?.mailbox;
    peer.inspect(|inbox| inbox.check_sender(own))?;
    change_peer(net, socket, Some(peer))
}

/// What came from a former peer is thrown away.
fn change_peer(net: &NetworkService, socket: &mut Socket, peer: Option<Arc<Mailbox>>) -> Result<()> {
    net.waiters.withdraw(&net.readiness, socket.handle);
    let (datagrams, cookie) = (socket.datagrams()?, peer.as_ref().map(|peer| peer.cookie));
    datagrams.mailbox.update(net, |inbox| {
        if core::mem::replace(&mut inbox.peer, cookie).is_some_and(|former| Some(former) != cookie) {
            inbox.purge(net);
        }
    });
    datagrams.peer = peer.map_or(Peer::None, Peer::Unix);
    Ok(())
}

/// Sends a datagram.
#[inline(never)]
pub fn send(net: &NetworkService, socket: &mut Socket, letter: &Letter<'_>, from: Lease<'_>) -> Result<usize> {
    if letter.has(MSG_OOB) {
        return Err(EOPNOTSUPP);
    }
    name_if_signing(net, socket)?;
    let Role::Datagrams(datagrams) = &socket.role else { return Err(EINVAL) };
    let peer = if let Peer::Unix(peer) = &datagrams.peer { Some(peer) } else { None };
    let target = match letter.address {
        [] => peer.ok_or(ENOTCONN)?,
        address => &find_mailbox(net, socket, letter.file, address)?,
    };
    datagrams.mailbox.check_sending(net)?;
    let is_peer = peer.is_some_and(|peer| Arc::ptr_eq(peer, target));
    let sender = (&*datagrams.mailbox, &socket.name, socket.options.tuning());
    let outcome = target.deliver(net, sender, is_peer, letter, from);
    if outcome == Err(ECONNREFUSED) && is_peer {
        change_peer(net, socket, None)?;
    }
    outcome.map(|()| from.len())
}

/// Connects two new sockets to each other.
pub fn marry(net: &NetworkService, caller: Transfer, handles: [Handle; 2]) -> Result<()> {
    let describe = |socket: &mut Socket| {
        if socket.family != Family::Unix {
            return Err(EOPNOTSUPP);
        }
        socket.creator = Some(caller.into());
        Ok((socket.protocol, socket.party(caller), socket.target()))
    };
    match (net.sockets.with(handles[0], describe)?, net.sockets.with(handles[1], describe)?) {
        ((.., Target::Mailbox(first)), (.., Target::Mailbox(second))) => handles
            .into_iter()
            .zip([second, first])
            .try_for_each(|(handle, peer)| net.sockets.with(handle, |socket| change_peer(net, socket, Some(peer)))),
        ((protocol, first, _), (_, second, _)) => {
            handles.into_iter().zip(End::pair(protocol, Phase::Open, first, second)?).try_for_each(|(handle, end)| {
                net.sockets.with(handle, |socket| {
                    socket.role = Role::Joined(end);
                    socket.refresh(net);
                    Ok(())
                })
            })
        }
    }
}
