//! The file service: one name space over tmpfs and generated trees, with pipes, devices and file locks.
//!
//! Names live in the [`tree`], under one lock, so a path walk counts no references and each of the [`ops`] is atomic.
//! Bytes live in [`data`], which a transfer reaches from its handle without that lock.
//!
//! Lock order: a handle's slot; the tree; a file's contents, locks or extended attributes, a pipe or a queue of events;
//! an inode's attributes, the graph of lock waits, the random generator or the cache of credentials. No lock is held
//! while calling another service, but for the shim, which calls no one; and the tree's is never held across a copy to
//! or from a lease.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod caller;
mod control;
mod data;
mod file_system;
mod files;
mod generated;
mod handles;
mod inode;
mod inquiry;
mod mapping;
mod ops;
mod reports;
mod served;
mod standard;
mod stream;
mod system_tree;
#[cfg(test)]
mod tests;
mod tree;

use alloc::vec::Vec;
use caller::CredentialCache;
use data::random::{SEED_SIZE, add_jitter};
use data::{devices::Devices, locks::WaitGraph};
use handles::HandleTable;
use reports::Tunables;
use served::ServedTree;
use standard::Standard;
use tessera_api::{Device, Generated, Processes, readiness::Readiness};
use tessera_sdk::fallible::{Arc, try_arc};
use tessera_sdk::{Provider, Result, Service, log, sync::Mutex, system};
use tree::Tree;

/// The services that this one calls.
pub struct Needs {
    /// Says what a credential id stands for, and signals the holder of a lease.
    pub processes: &'static dyn Processes,
    /// Makes up the contents of `/proc`.
    pub generated: &'static dyn Generated,
    /// The services whose trees can be mounted.
    pub trees: &'static [Provider<dyn Generated>],
    /// Never called: a provider's place here is part of the numbers of its device files.
    pub devices: &'static [Provider<dyn Device>],
}

/// What the service must know of the machine.
struct Machine {
    pages: u64,
    cpus: usize,
    seed: Vec<u8>,
}

/// The service.
pub struct FileService {
    tree: Mutex<Tree>,
    handles: HandleTable,
    /// A handle is also the number of its slot here, if it needs one.
    readiness: Arc<Readiness>,
    credentials: CredentialCache,
    waits: WaitGraph,
    boot_id: [u64; 2],
    devices: Devices,
    standard: Standard,
    served: Vec<ServedTree>,
    tunables: Tunables,
    needs: Needs,
    memory_pages: u64,
}

impl FileService {
    fn on(machine: &Machine, needs: Needs) -> Result<Self> {
        let devices = Devices::new(&machine.seed)?;
        let mut tree = Tree::new(devices.generator.word());
        let standard = Standard::build(&mut tree, machine)?;
        Ok(Self {
            tree: Mutex::new(tree),
            handles: HandleTable::new()?,
            readiness: try_arc(Readiness::new()?)?,
            credentials: CredentialCache::new(needs.processes),
            waits: WaitGraph::default(),
            boot_id: [(); 2].map(|()| devices.generator.word()),
            devices,
            standard,
            served: ServedTree::all(&needs)?,
            tunables: Tunables::default(),
            needs,
            memory_pages: machine.pages,
        })
    }
}

impl Service for FileService {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        let mut seed = system::seed()?;
        if seed.len() < SEED_SIZE {
            log::warn!("the machine supplied no random seed, so /dev/urandom and getrandom rest on timing alone");
            add_jitter(&mut seed)?;
        }
        Self::on(&Machine { pages: system::statistics()?.total_frames, cpus: system::cpu_count(), seed }, needs)
    }
}
