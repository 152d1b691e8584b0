//! The `proc` service: processes, groups, sessions, credentials and limits, and the files of `/proc`.
//!
//! One lock guards the [`State`]. Under it only the shim is called, which calls no one back. `fs`, `mm` and `tty` are
//! called with no lock held, since they call this service. The other locks are leaves.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod access;
mod attributes;
mod control;
mod credentials;
mod ending;
mod io_priority;
mod jobs;
mod lifecycle;
mod limits;
mod namespace;
mod privilege;
mod process;
mod procfs;
mod sacrifice;
mod service;
mod signals;
#[cfg(test)]
mod tests;
mod tracing;
mod waiting;
mod watches;

use credentials::CredentialStore;
use namespace::Namespace;
use process::{Name, Programs};
use tessera_api::{Files, Identity, Inspection, Memory, Stream, Supplier, Tasks, Terminals};
use tessera_sdk::fallible::{Arc, try_arc};
use tessera_sdk::sync::Mutex;
use tessera_sdk::{Provider, Result, Service, Table, system};
use watches::Watches;

/// Frames of memory for each thread that there may be, as on Linux.
const FRAMES_PER_THREAD: u64 = 32;

/// The services that `proc` calls.
pub struct Needs {
    /// The shim, which signals processes and knows their threads.
    pub tasks: &'static dyn Tasks,
    /// The shim, for what `/proc` says of threads, descriptors and memory.
    pub inspection: &'static dyn Inspection,
    /// `mm`, for what `/proc` says of address spaces.
    pub memory: &'static dyn Memory,
    /// `fs`, for the paths and mounts in `/proc`.
    pub files: &'static dyn Files,
    /// `fs`, to close programs.
    pub stream: &'static dyn Stream,
    /// `tty`, which is told when a session ends.
    pub terminals: &'static dyn Terminals,
    /// The services that add files to `/proc`.
    pub suppliers: &'static [Provider<dyn Supplier>],
}

/// The service.
pub struct ProcessManager {
    needs: Needs,
    /// The size of the machine's memory.
    frames: u64,
    state: Mutex<State>,
    /// The host's name, then its domain name.
    host_names: Mutex<[Name<64>; 2]>,
    catalog: Mutex<procfs::Catalog>,
    load: Mutex<procfs::Averages>,
}

/// Every process, and what processes share.
struct State {
    namespace: Namespace,
    /// Mirrors each process's parent, group and session. A slot exists for every pid in use.
    identities: Table<Identity>,
    credentials: CredentialStore,
    programs: Programs,
    watches: Watches,
    first_limits: Arc<limits::Limits>,
    /// The most processes and further threads that there may be.
    most_tasks: u32,
    /// The most descriptors that even root may allow a process.
    most_descriptors: u32,
    tasks: &'static dyn Tasks,
    inspection: &'static dyn Inspection,
}

impl ProcessManager {
    fn for_machine(needs: Needs, frames: u64) -> Result<Self> {
        let state = State {
            namespace: Namespace::new(),
            identities: Table::new(tessera_api::PID_LIMIT as usize)?,
            credentials: CredentialStore::new()?,
            programs: Programs::default(),
            watches: Watches::new()?,
            first_limits: try_arc(limits::defaults(frames / FRAMES_PER_THREAD / 2))?,
            most_tasks: (frames / FRAMES_PER_THREAD).min(tessera_api::PID_LIMIT.into()) as u32,
            most_descriptors: limits::MOST_DESCRIPTORS,
            tasks: needs.tasks,
            inspection: needs.inspection,
        };
        let host_names = Mutex::new([Name::new(b"(none)"); 2]);
        let catalog = Mutex::new(procfs::Catalog::new()?);
        Ok(Self { needs, frames, state: Mutex::new(state), host_names, catalog, load: Mutex::default() })
    }
}

impl Service for ProcessManager {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        Self::for_machine(needs, system::statistics()?.total_frames)
    }
}
