//! What the shim offers to services.

use crate::{ContextId, Handle, Pid, SpaceId, Usage};
use tessera_sdk::{LeaseMut, Result, interface, plain};

/// A signal, and what its `siginfo_t` says.
#[plain]
pub struct SignalInfo {
    /// The number.
    pub signal: u32,
    /// `SI_*`, or `CLD_*` with `SIGCHLD`.
    pub code: i32,
    /// The sender, or the child.
    pub process: Pid,
    /// Its real user id.
    pub user: u32,
    /// The value that was queued, or the child's exit code or signal.
    pub value: u64,
}

/// The state of a process's threads.
#[plain]
pub struct TaskSnapshot {
    /// What it has used. Faults are those of address spaces that it has left.
    pub usage: Usage,
    /// Its address space.
    pub space: SpaceId,
    /// Signals pending for the process. Signal N is bit N - 1.
    pub pending: u64,
    /// Signals that its first thread blocks.
    pub blocked: u64,
    /// Signals that it ignores.
    pub ignored: u64,
    /// Signals that it has handlers for.
    pub caught: u64,
    /// The number of threads.
    pub threads: u32,
    /// How many of them are running or ready to.
    pub running: u32,
    /// Its file system context, or [`ContextId::NONE`].
    pub context: ContextId,
    /// Its nice value.
    pub nice: i32,
}

/// An open descriptor.
#[plain]
pub struct Descriptor {
    /// Its number.
    pub number: u32,
    /// Its file in `fs`.
    pub handle: Handle,
    /// Its description's `O_*` flags.
    pub flags: u32,
}

/// The running side of processes. Only `start_first` calls another service, so a caller may hold its locks.
#[interface]
pub trait Tasks {
    /// Runs the first process as root, with `/dev/console` as its three streams.
    fn start_first(&self, path: &[u8]) -> Result<()>;
    /// Sends a signal to a process. `ESRCH` once its last thread has gone.
    fn signal(&self, process: Pid, signal: SignalInfo) -> Result<()>;
    /// The state of a process.
    fn inspect(&self, process: Pid) -> Result<TaskSnapshot>;
    /// The first open descriptor numbered `from` or higher, or `ENOENT`.
    fn descriptor(&self, process: Pid, from: u32) -> Result<Descriptor>;
    /// Copies as much as fits of a process's arguments, or its environment, and returns the whole length.
    fn arguments(&self, process: Pid, environment: bool, into: LeaseMut<'_>) -> Result<usize>;
}
