//! The `net` service: Unix sockets, TCP and UDP on loopback, and netlink's view of the interfaces.
//!
//! A [`socket`] has a lock of its own. Its [protocol](protocols) finds its peers by [`names`] or [`ports`], and then
//! shares one of the [`buffers`] with them, so a transfer takes no lock that unrelated sockets need. Nothing sleeps
//! here: a call that must wait fails with `EAGAIN`, and the shim waits on the socket's slot of readiness.
//!
//! Lock order: one socket; then the names or a bucket of ports; a backlog; a connection or one mailbox; and last the
//! waiters, the lost parcels or the growth of the table. `proc` may be asked about credentials under any of them.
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
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use loopback::Loopback;
use names::Names;
use ports::Ports;
use table::SocketTable;
use tessera_api::{CredentialId, Credentials, Depot, Parcel, Processes, readiness::Readiness};
use tessera_sdk::{Result, Service, atomic, lasting, log, thread};

/// The services that `net` calls.
pub struct Needs {
    /// Says what a credential id stands for.
    pub processes: &'static dyn Processes,
    /// Holds the descriptions that messages carry.
    pub depot: &'static dyn Depot,
}

/// What `/proc/sys/net` sets.
#[atomic]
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

impl Tunables {
    fn set_defaults(&self) {
        self.backlog.store(4096, Relaxed);
        self.send_buffer.store(options::DEFAULT_BUFFER, Relaxed);
        self.receive_buffer.store(options::DEFAULT_BUFFER, Relaxed);
        self.datagram_places.store(10, Relaxed);
        self.ephemeral_ports.store(32768 | 60999 << 16, Relaxed);
        self.open_ports.store(1024, Relaxed);
    }
}

/// The service. A restart loses every socket, and keeps the settings.
pub struct NetworkService {
    sockets: SocketTable,
    readiness: Readiness,
    names: Names,
    ports: Ports,
    loopback: &'static Loopback,
    waiters: Waiters,
    lost: Lost,
    tunables: &'static Tunables,
    processes: &'static dyn Processes,
    depot: &'static dyn Depot,
    /// The last parcel that an earlier life may have been given.
    last_lost: Parcel,
}

impl Service for NetworkService {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        Ok(Self {
            sockets: SocketTable::new()?,
            readiness: Readiness::new()?,
            names: Names::default(),
            ports: Ports::new()?,
            loopback: lasting(|_| {})?,
            waiters: Waiters::default(),
            lost: Lost::default(),
            tunables: lasting(Tunables::set_defaults)?,
            processes: needs.processes,
            depot: needs.depot,
            // At boot the shim has yet to start.
            last_lost: needs.depot.last_parcel().unwrap_or(Parcel::NONE),
        })
    }

    fn start(&'static self) -> Result<()> {
        if self.last_lost == Parcel::NONE {
            return Ok(());
        }
        // On a thread of its own, since one that holds the parcels' lock may be waiting for this start.
        thread::spawn(|| {
            if let Err(error) = self.depot.discard_up_to(self.last_lost) {
                log::error!("descriptions that were in flight stay open: {error:?}");
            }
        })
    }
}

impl NetworkService {
    fn credentials(&self, id: CredentialId) -> Result<Credentials> {
        if id == CredentialId::ROOT { Ok(Credentials::ROOT) } else { self.processes.credentials(id) }
    }
}
