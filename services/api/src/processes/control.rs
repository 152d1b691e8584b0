//! What `proc` does for the shim alone, which speaks for the thread that makes a call.

use crate::{CredentialId, Credentials, Executable, Handle, Limit, Pid, SpaceId, Usage, Viewer};
use core::sync::atomic::AtomicU32;
use linux_raw_sys::general::{CLD_CONTINUED, CLD_EXITED, CLD_KILLED, CLD_STOPPED, SIGCONT};
use tessera_sdk::{Lease, Result, Shared, Token, interface, plain};

/// A slot of the identity token, at the index that is the process's pid.
#[tessera_sdk::atomic]
pub struct Identity {
    /// A [readiness](crate::readiness) word that changes whenever a wait for a child may have a new outcome.
    pub children: AtomicU32,
    /// The parent.
    pub parent: AtomicU32,
    /// The process group.
    pub group: AtomicU32,
    /// The session.
    pub session: AtomicU32,
}

/// What became of a child, as `wait4` gives it.
pub mod child_status {
    use super::*;

    /// It has continued.
    pub const CONTINUED: u32 = 0xffff;
    /// The bits that hold a fatal signal. All are set if it has stopped.
    pub const SIGNAL_BITS: u32 = 0x7f;

    /// The `CLD_*` code of a status, and the exit code or signal in it.
    #[inline]
    pub fn explain(status: u32) -> (u32, u32) {
        match status & SIGNAL_BITS {
            _ if status == CONTINUED => (CLD_CONTINUED, SIGCONT),
            0 => (CLD_EXITED, status >> 8),
            SIGNAL_BITS => (CLD_STOPPED, status >> 8),
            signal => (CLD_KILLED, signal),
        }
    }
}

/// What a wait for a child found.
#[plain]
pub struct ChildEvent {
    /// The child, or zero if children match but none has an event.
    pub process: Pid,
    /// Its [`child_status`].
    pub status: u32,
    /// The child's real user id.
    pub user: u32,
    /// Non-zero if it has stopped for its tracer.
    pub trapped: u32,
    /// What it and the children that it waited for have used.
    pub usage: Usage,
}

/// How a program starts.
#[plain]
pub struct Launch {
    /// Who it runs as.
    pub credentials: Credentials,
    /// Non-zero if it has more privilege than whoever chose its environment: `AT_SECURE`.
    pub secure: u64,
}

/// What a caller may look into. The leave does not extend to a later program, which has another space.
#[plain]
pub struct Inspected {
    /// The address space.
    pub space: SpaceId,
    /// The process.
    pub process: Pid,
    /// The thread that was asked for.
    pub thread: Pid,
}

/// How busy the machine is.
#[plain]
pub struct Load {
    /// The averages over 1, 5 and 15 minutes, with 16 bits of fraction.
    pub averages: [u64; 3],
    /// How many processes and further threads there are.
    pub threads: u32,
    /// How many of them could run now.
    pub running: u32,
}

/// The lives and attributes of processes and threads. A process has the number of its first thread.
///
/// A watch is what a pidfd stands for: a handle of `proc`'s [`Stream`](crate::Stream), and the readiness slot with the
/// same number. It is readable once its task has ended, and hung up once that is forgotten.
#[interface]
pub trait ProcessControl {
    /// The table of [`Identity`].
    fn identities(&self) -> Result<Shared<Token>>;

    /// Numbers the process or thread that a thread makes with these flags of `clone`; or, if `creator` is zero, the
    /// first process. `chosen` is the number that it must have, or zero.
    fn create(&self, creator: Pid, flags: u64, chosen: Pid, space: SpaceId) -> Result<Pid>;
    /// Undoes `create` for a process that never ran.
    fn abandon(&self, process: Pid) -> Result<()>;
    /// Records the end of a thread. A process's last one need not be told of. Only a tracer sees the status.
    fn end_thread(&self, thread: Pid, status: u32) -> Result<()>;
    /// Makes the checks that can refuse an `exec` after a change of user, or of a file with capabilities.
    fn may_exec(&self, thread: Pid, program: Executable) -> Result<()>;
    /// Records that a thread, its process's only one, now runs `program` under the process's number. `proc` takes the
    /// handle over and closes it, even on failure. A thread that another process can `influence` gains no privilege.
    fn exec(&self, thread: Pid, program: Executable, space: SpaceId, influence: bool, name: &[u8]) -> Result<Launch>;
    /// Records the end of a process's last thread, with its [`child_status`], and tells its parent.
    /// `ignored` says that the parent has `SIGCHLD` ignored or `SA_NOCLDWAIT`, so that no zombie is left.
    fn exit(&self, process: Pid, status: u32, ignored: bool, usage: Usage) -> Result<()>;
    /// Records that a process has stopped for a signal, or with zero that it has continued, and tells its parent.
    fn stop(&self, process: Pid, signal: u32) -> Result<()>;
    /// `waitid`, without sleeping. With `P_PIDFD`, `id` is a watch.
    fn wait(&self, thread: Pid, kind: u32, id: u32, options: u32) -> Result<ChildEvent>;
    /// Kills the process that is the best to lose now that memory has run out, or finds one that is giving its
    /// memory back already. It names none twice, and gives `ESRCH` if none is left. It needs no memory.
    fn sacrifice(&self) -> Result<Pid>;
    /// `setpgid`.
    fn set_group(&self, caller: Pid, process: Pid, group: Pid) -> Result<()>;
    /// `setsid`.
    fn create_session(&self, process: Pid) -> Result<Pid>;

    /// Makes a thread the tracer of another, if it may be. With a `tracer` of zero, the tracee asks for its parent.
    /// Returns the tracer. The tracer's waits then see the tracee as a child.
    fn trace(&self, tracer: Pid, tracee: Pid) -> Result<Pid>;
    /// Has a thread that has not started traced by the tracer of its creator.
    fn inherit_tracer(&self, creator: Pid, child: Pid) -> Result<()>;
    /// Tells a thread's tracer that it has stopped, with a [`child_status`]; or with zero takes that back.
    fn report_trap(&self, tracee: Pid, status: u32) -> Result<()>;
    /// Ends the tracing of a thread, if that is its tracer.
    fn untrace(&self, tracer: Pid, tracee: Pid) -> Result<()>;

    /// Opens a watch on a process, or on one thread.
    fn watch(&self, task: Pid, thread: bool) -> Result<Handle>;
    /// The task of a watch, or `ESRCH` once its number may be another's.
    fn watched(&self, watch: Handle) -> Result<Pid>;
    /// The same for the `/proc/N` with this inode number; `EBADF` for any other file of `/proc`.
    fn task_of_directory(&self, inode: u64) -> Result<Pid>;
    /// `EPERM` unless the viewer's real ids may trace a thread, or read its memory and descriptors.
    fn may_inspect(&self, viewer: Viewer, thread: Pid) -> Result<Inspected>;

    /// A thread's credentials.
    fn credentials_of(&self, thread: Pid) -> Result<Credentials>;
    /// Changes its user ids, or with `group` its group ids, by an [`id_change`](crate::id_change). `u32::MAX` leaves one
    /// as it is.
    fn set_ids(&self, thread: Pid, group: bool, change: u32, ids: [u32; 3]) -> Result<Credentials>;
    /// `setgroups`.
    fn set_groups(&self, thread: Pid, groups: Lease<'_>) -> Result<Credentials>;
    /// `capset`.
    fn set_capabilities(&self, thread: Pid, effective: u64, permitted: u64, inheritable: u64) -> Result<Credentials>;
    /// One of the options of `prctl` that change credentials, with its first two arguments.
    fn adjust_credentials(&self, thread: Pid, option: u32, values: [u64; 2]) -> Result<Credentials>;

    /// What `PR_GET_PDEATHSIG`, `PR_GET_DUMPABLE` or `PR_GET_CHILD_SUBREAPER` gives.
    fn option(&self, thread: Pid, option: u32) -> Result<u32>;
    /// The `PR_SET_*` for one of those.
    fn set_option(&self, thread: Pid, option: u32, value: u64) -> Result<()>;
    /// The name that `ps` shows for a thread, padded with zeros.
    fn name(&self, thread: Pid) -> Result<[u8; 16]>;
    /// Sets it. 15 bytes are kept.
    fn set_name(&self, thread: Pid, name: &[u8]) -> Result<()>;
    /// Sets a limit, and returns the old one. The shim keeps a copy of the soft ones.
    fn set_limit(&self, credential: CredentialId, process: Pid, resource: u32, limit: Limit) -> Result<Limit>;
    /// `ioprio_get`.
    fn io_priority(&self, caller: Pid, kind: u32, id: u32) -> Result<u32>;
    /// `ioprio_set`.
    fn set_io_priority(&self, caller: Pid, kind: u32, id: u32, priority: u32) -> Result<()>;

    /// The host's name, or with `domain` its domain name.
    fn host_name(&self, domain: bool, into: &mut [u8]) -> Result<usize>;
    /// Sets it.
    fn set_host_name(&self, credential: CredentialId, domain: bool, name: &[u8]) -> Result<()>;
    /// How busy the machine is.
    fn load(&self) -> Result<Load>;
}
