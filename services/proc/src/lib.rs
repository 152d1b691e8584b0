//! The `proc` service: processes, groups, sessions, credentials and limits, and the files of `/proc`.
//!
//! One lock guards the [`State`]. Under it only the shim is called, which calls no one back. `fs`, `mm` and `tty` are
//! called with no lock held, since they call this service. The other locks are leaves.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod credentials;
mod jobs;
mod lifecycle;
mod limits;
mod namespace;
mod privilege;
mod process;
mod procfs;
mod service;
mod signals;
#[cfg(test)]
mod tests;
mod waiting;

use credentials::CredentialStore;
use namespace::Namespace;
use process::{Name, Programs};
use tessera_api::{Files, Identity, Memory, Stream, Tasks, Terminals};
use tessera_sdk::fallible::{Arc, try_arc};
use tessera_sdk::sync::Mutex;
use tessera_sdk::{Result, Service, Table, system};

/// The services that `proc` calls.
pub struct Needs {
    /// The shim, which signals processes and knows their threads.
    pub tasks: &'static dyn Tasks,
    /// `mm`, for what `/proc` says of address spaces.
    pub memory: &'static dyn Memory,
    /// `fs`, for the paths and mounts in `/proc`.
    pub files: &'static dyn Files,
    /// `fs`, to close programs.
    pub stream: &'static dyn Stream,
    /// `tty`, which is told when a session ends.
    pub terminals: &'static dyn Terminals,
}

/// The service.
pub struct ProcessManager {
    needs: Needs,
    state: Mutex<State>,
    /// The host's name, then its domain name.
    host_names: Mutex<[Name<64>; 2]>,
    procfs: Mutex<procfs::Records>,
}

/// Every process, and what processes share.
struct State {
    namespace: Namespace,
    /// Mirrors each process's parent, group and session. A slot exists for every pid in use.
    identities: Table<Identity>,
    credentials: CredentialStore,
    programs: Programs,
    first_limits: Arc<limits::Limits>,
    tasks: &'static dyn Tasks,
    /// Nanoseconds that the processes that have ended spent in user mode.
    ended_user_time: u64,
}

impl ProcessManager {
    fn for_machine(needs: Needs, frames: u64) -> Result<Self> {
        let state = State {
            namespace: Namespace::default(),
            identities: Table::new(tessera_api::PID_LIMIT as usize)?,
            credentials: CredentialStore::new()?,
            programs: Programs::default(),
            first_limits: try_arc(limits::defaults(frames))?,
            tasks: needs.tasks,
            ended_user_time: 0,
        };
        let host_names = Mutex::new([Name::new(b"(none)"); 2]);
        Ok(Self { needs, state: Mutex::new(state), host_names, procfs: Mutex::default() })
    }
}

impl Service for ProcessManager {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        Self::for_machine(needs, system::statistics()?.total_frames)
    }
}
