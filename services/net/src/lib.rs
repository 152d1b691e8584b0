//! The `net` service: Unix sockets, TCP and UDP on loopback, and netlink's view of the interfaces.
//!
//! A [`socket`] has a lock of its own. Its [protocol](protocols) finds its peers by [`names`] or [`ports`], and then
//! shares one of the [`buffers`] with them, so a transfer takes no lock that unrelated sockets need. Nothing sleeps
//! here: a call that must wait fails with `EAGAIN`, and the shim waits on the socket's slot of readiness.
//!
//! Lock order: one socket; then the names or a bucket of ports; a backlog; a connection or one mailbox; and last the
//! waiters, the lost parcels or the free handles. `proc` may be asked about credentials under any of them.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod address;
mod ancillary;
mod buffers;
mod calls;
mod control;
mod loopback;
mod names;
mod options;
mod ports;
mod protocols;
mod reports;
mod socket;
mod table;

use buffers::{Lost, Waiters};
use core::sync::atomic::AtomicU32;
use loopback::Loopback;
use names::Names;
use ports::Ports;
use table::SocketTable;
use tessera_api::{CredentialId, Credentials, Processes, readiness::Readiness};
use tessera_sdk::{Result, Service};

/// The services that `net` calls.
pub struct Needs {
    /// Says what a credential id stands for.
    pub processes: &'static dyn Processes,
}

/// What `/proc/sys/net` sets.
struct Tunables {
    /// The longest backlog.
    backlog: AtomicU32,
    /// The most that `SO_SNDBUF` and `SO_RCVBUF` take without privilege.
    send_buffer: AtomicU32,
    receive_buffer: AtomicU32,
    /// How many datagrams wait for a Unix socket before a sender must.
    datagram_places: AtomicU32,
    /// The first ephemeral port, and in the upper half the last.
    ephemeral_ports: AtomicU32,
    /// The lowest port that anyone may bind.
    open_ports: AtomicU32,
}

impl Default for Tunables {
    fn default() -> Self {
        Self {
            backlog: 4096.into(),
            send_buffer: options::DEFAULT_BUFFER.into(),
            receive_buffer: options::DEFAULT_BUFFER.into(),
            datagram_places: 10.into(),
            ephemeral_ports: (32768 | 60999 << 16).into(),
            open_ports: 1024.into(),
        }
    }
}

/// The service.
pub struct NetworkService {
    sockets: SocketTable,
    readiness: Readiness,
    names: Names,
    ports: Ports,
    loopback: Loopback,
    waiters: Waiters,
    lost: Lost,
    tunables: Tunables,
    processes: &'static dyn Processes,
}

impl Service for NetworkService {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        Ok(Self {
            sockets: SocketTable::new()?,
            readiness: Readiness::new()?,
            names: Names::default(),
            ports: Ports::new()?,
            loopback: Loopback::default(),
            waiters: Waiters::default(),
            lost: Lost::default(),
            tunables: Tunables::default(),
            processes: needs.processes,
        })
    }
}

impl NetworkService {
    fn credentials(&self, id: CredentialId) -> Result<Credentials> {
        if id == CredentialId::ROOT { Ok(Credentials::ROOT) } else { self.processes.credentials(id) }
    }
}
