//! Tests through the service's interfaces.
#![allow(clippy::disallowed_methods, reason = "tests may panic")]

extern crate std;

mod files;
mod peers;
mod privilege;
mod sacrifice;
mod tree;

use crate::namespace::{INIT, NONE};
use crate::{Needs, ProcessManager};
use linux_raw_sys::general::*;
use peers::Peers;
use std::prelude::rust_2024::*;
use std::{format, vec};
use tessera_api::errno::*;
use tessera_api::*;
use tessera_sdk::sync::Mutex;
use tessera_sdk::testing::peer;
use tessera_sdk::{Lease, LeaseMut, MemoryObject, Provider, Result, Shared, Token};

const ROOT: CredentialId = CredentialId::ROOT;
const KEEP: u32 = u32::MAX;

/// A service that has its first process.
struct System {
    service: ProcessManager,
    peers: &'static Peers,
}

impl core::ops::Deref for System {
    type Target = ProcessManager;

    fn deref(&self) -> &ProcessManager {
        &self.service
    }
}

impl System {
    fn new() -> Self {
        let peers = &*Box::leak(Box::<Peers>::default());
        let needs = Needs {
            tasks: peers,
            inspection: peers,
            suppliers: peer([Provider { service: "peers", nodes: &[], peer: peers as _ }]),
            memory: peers,
            files: peers,
            stream: peers,
            terminals: peers,
        };
        let service = ProcessManager::for_machine(needs, 131_072).unwrap();
        assert_eq!(service.create(NONE, 0, NONE, SpaceId(0)), Ok(INIT));
        Self { service, peers }
    }

    fn fork(&self, parent: Pid) -> Pid {
        self.spawn(parent, SIGCHLD).unwrap()
    }

    fn spawn(&self, creator: Pid, flags: u32) -> Result<Pid> {
        self.create(creator, flags.into(), NONE, SpaceId(0))
    }

    /// A new session's leader.
    fn leader(&self) -> Pid {
        self.create_session(self.fork(INIT)).unwrap()
    }

    /// A child in a group of its own.
    fn start_job(&self, parent: Pid) -> Pid {
        let job = self.fork(parent);
        self.set_group(parent, job, NONE).unwrap();
        job
    }

    /// A process that has just begun a program as this user.
    fn log_in(&self, user: u32) -> Viewer {
        let process = self.fork(INIT);
        self.set_ids(process, false, id_change::ONE, [user; 3]).unwrap();
        Viewer { process, credential: self.run(process, 0o755).id }
    }

    /// Runs a program of root's whose handle is the process's number.
    fn run(&self, process: Pid, mode: u32) -> Credentials {
        let program = Executable { handle: Handle(process.0), mode, ..Executable::default() };
        self.exec(process, program, SpaceId(0), false, b"a name that is too long").unwrap().credentials
    }

    fn end(&self, process: Pid, status: u32) {
        self.exit(process, status, false, Usage { user_time: 5, ..Usage::default() }).unwrap();
    }

    fn population(&self) -> u32 {
        self.state.lock().namespace.population
    }

    fn reap(&self, parent: Pid, which: i32, options: u32) -> Result<(Pid, u32)> {
        let kind = match which {
            -1 => P_ALL,
            1.. => P_PID,
            _ => P_PGID,
        };
        self.wait(parent, kind, which.unsigned_abs(), options).map(|event| (event.process, event.status))
    }

    /// The signals sent since the last look.
    fn signals(&self) -> Vec<(Pid, u32)> {
        self.peers.signals.lock().drain(..).map(|(process, signal)| (process, signal.signal)).collect()
    }
}
