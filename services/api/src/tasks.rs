//! What the shim offers to services.

use crate::{ContextId, Handle, Pid, SpaceId, Usage};
use tessera_sdk::{Lease, LeaseMut, Result, interface, plain};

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
    /// What they have used.
    pub usage: Usage,
    /// The bytes of services' stacks that they are asleep on.
    pub service_stacks: u64,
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
}

/// The state of one thread.
#[plain]
pub struct ThreadSnapshot {
    /// What it has used.
    pub usage: Usage,
    /// The bytes of services' stacks that it is asleep on.
    pub service_stacks: u64,
    /// Signals pending for it alone.
    pub pending: u64,
    /// Signals that it blocks.
    pub blocked: u64,
    /// How many signals are queued for its real user.
    pub queued_for_user: u64,
    /// Non-zero if it is running or ready to.
    pub running: u32,
    /// Its file system context, or [`ContextId::NONE`].
    pub context: ContextId,
    /// How many descriptors its table has room for.
    pub descriptor_room: u32,
    /// Its `SCHED_*`.
    pub policy: u32,
    /// Its real-time priority, or zero.
    pub priority: u32,
    /// Its nice value.
    pub nice: i32,
    /// The CPU that it ran on last.
    pub cpu: u32,
    /// The CPUs that it may run on, a bit for each.
    pub affinity: u32,
}

/// Where `exec` put things.
#[plain]
pub struct Landmarks {
    /// The first stack pointer.
    pub stack: u64,
    /// The strings of the arguments.
    pub arguments: u64,
    /// The strings of the environment, which follow those.
    pub environment: u64,
    /// Their end.
    pub end: u64,
}

/// A CPU.
#[plain]
pub struct Processor {
    /// Nanoseconds spent in programs, elsewhere, and idle.
    pub times: [u64; 3],
    /// `AT_HWCAP` and `AT_HWCAP2`.
    pub capabilities: [u64; 2],
    /// Its `MIDR_EL1`, on AArch64.
    pub identity: u64,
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
    /// The same with news of a child or tracee, which has spent `times` nanoseconds in user mode and in the system.
    fn signal_about_child(&self, process: Pid, signal: SignalInfo, times: [u64; 2]) -> Result<()>;
    /// The state of a process, from when it has a thread until it has let go of its memory.
    fn inspect(&self, process: Pid) -> Result<TaskSnapshot>;
}

/// What `/proc` shows of the running side. `proc` decides who may see it. A thread or space that has gone is `ESRCH`.
#[interface]
pub trait Inspection {
    /// The state of a thread. It calls no service.
    fn thread(&self, process: Pid, thread: Pid) -> Result<ThreadSnapshot>;
    /// The thread of a process that this call runs on.
    fn calling_thread(&self, process: Pid) -> Result<Pid>;
    /// A thread's first open descriptor numbered `from` or higher, or `ENOENT`.
    fn descriptor(&self, process: Pid, thread: Pid, from: u32) -> Result<Descriptor>;
    /// Copies as much as fits of the lines that its kind adds to a descriptor's `fdinfo`, and returns the whole length.
    fn describe_descriptor(&self, process: Pid, thread: Pid, number: u32, into: LeaseMut<'_>) -> Result<usize>;
    /// Where things are in a process's space.
    fn landmarks(&self, process: Pid, space: SpaceId) -> Result<Landmarks>;
    /// Copies as much as fits of the auxiliary vector that its program began with, and returns the whole length.
    fn auxiliary_vector(&self, process: Pid, space: SpaceId, into: LeaseMut<'_>) -> Result<usize>;
    /// Reads that space up to the first bad page, as a debugger may, and returns how much it read.
    fn read_memory(&self, process: Pid, space: SpaceId, address: u64, into: LeaseMut<'_>) -> Result<usize>;
    /// Writes it likewise.
    fn write_memory(&self, process: Pid, space: SpaceId, address: u64, from: Lease<'_>) -> Result<usize>;
    /// Lets go of a thread whose tracer has ended. `unseen` is the code of a stop that the tracer never waited for, or
    /// zero. It calls no service.
    fn release_tracee(&self, process: Pid, thread: Pid, unseen: u32) -> Result<()>;
    /// A CPU that runs.
    fn processor(&self, index: u32) -> Result<Processor>;
}
