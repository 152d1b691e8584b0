//! The process tree, groups, sessions, credentials and limits: what `proc` offers.

use crate::errno::EPERM;
use crate::{Executable, SignalInfo};
use core::sync::atomic::AtomicU32;
use linux_raw_sys::general::CAP_LAST_CAP;
use tessera_sdk::{Lease, LeaseMut, Result, Shared, Token, interface, plain};
use zerocopy::FromBytes;

/// The kernel release that `uname` and `/proc` report.
pub const RELEASE: &str = "6.12.0-tessera";

/// The number of a process, thread, group or session. Zero is none.
#[plain]
pub struct Pid(pub u32);

/// Pids are below this.
pub const PID_LIMIT: u32 = 32768;

/// Names a set of credentials that never changes. Equal sets have the same id, and an id is never reused.
#[plain]
pub struct CredentialId(pub u32);

impl CredentialId {
    /// [`Credentials::ROOT`], with no supplementary groups.
    pub const ROOT: Self = Self(0);
}

/// The four user ids, or the four group ids.
#[plain]
pub struct Ids {
    /// The real one.
    pub real: u32,
    /// The effective one.
    pub effective: u32,
    /// The saved one.
    pub saved: u32,
    /// The one that files are checked against.
    pub files: u32,
}

/// Sets of capabilities, in each of which `CAP_X` is bit X.
#[plain]
pub struct Capabilities {
    /// Those that count now.
    pub effective: u64,
    /// Those that may be made effective.
    pub permitted: u64,
    /// Those that a program keeps if its file allows it.
    pub inheritable: u64,
    /// The most that a program's file can give.
    pub bounding: u64,
    /// Those that a program keeps unless its file gives privilege.
    pub ambient: u64,
}

impl Capabilities {
    /// The set of all that there are.
    pub const ALL: u64 = (1 << (CAP_LAST_CAP + 1)) - 1;
}

/// A thread's credentials, without its supplementary groups.
#[plain]
pub struct Credentials {
    /// Their id.
    pub id: CredentialId,
    /// The user ids.
    pub user: Ids,
    /// The group ids.
    pub group: Ids,
    /// Linux's `SECBIT_*`.
    pub secure_bits: u16,
    /// Non-zero if no program can give more privilege.
    pub no_new_privileges: u16,
    /// The capabilities.
    pub capabilities: Capabilities,
}

impl Credentials {
    /// Those of the first process: all ids zero, and every capability.
    pub const ROOT: Self = {
        let (ids, all) = (Ids { real: 0, effective: 0, saved: 0, files: 0 }, Capabilities::ALL);
        let capabilities = Capabilities { effective: all, permitted: all, inheritable: 0, bounding: all, ambient: 0 };
        Self { id: CredentialId::ROOT, user: ids, group: ids, secure_bits: 0, no_new_privileges: 0, capabilities }
    };

    /// The secure bit that takes their privilege from user id zero and its programs.
    pub const NO_ROOT: u16 = 1 << 0;
    /// The secure bit that keeps a change of user ids from changing the capabilities.
    pub const NO_FIXUP: u16 = 1 << 2;
    /// The secure bit that keeps the permitted set when no user id is zero any more.
    pub const KEEP_CAPABILITIES: u16 = 1 << 4;
    /// The secure bit that keeps the ambient set from growing.
    pub const NO_AMBIENT_RAISE: u16 = 1 << 6;

    /// Whether a `CAP_*` is effective.
    #[inline(always)]
    pub const fn can(&self, capability: u32) -> bool {
        self.capabilities.effective >> capability & 1 != 0
    }

    /// `EPERM` unless it is.
    #[inline]
    pub const fn require(&self, capability: u32) -> Result<()> {
        if self.can(capability) { Ok(()) } else { Err(EPERM) }
    }

    /// What `access` checks against: the real ids, and capabilities only if the real user is root.
    pub fn for_access(mut self) -> Self {
        (self.user.files, self.group.files) = (self.user.real, self.group.real);
        if self.secure_bits & Self::NO_FIXUP == 0 {
            self.capabilities.effective = if self.user.real == 0 { self.capabilities.permitted } else { 0 };
        }
        self
    }
}

/// Which of Linux's calls changes the ids, and so which rules apply.
pub mod id_change {
    /// `setuid` or `setgid`: one id.
    pub const ONE: u32 = 0;
    /// `setreuid` or `setregid`: two ids.
    pub const REAL_EFFECTIVE: u32 = 1;
    /// `setresuid` or `setresgid`: three ids.
    pub const REAL_EFFECTIVE_SAVED: u32 = 2;
    /// `setfsuid` or `setfsgid`: one id.
    pub const FILES: u32 = 3;
}

/// A slot of the identity token, at the index that is the process's pid.
#[derive(Debug, FromBytes)]
#[repr(C)]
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

/// What a process has used.
#[plain]
pub struct Usage {
    /// Nanoseconds in user mode.
    pub user_time: u64,
    /// Nanoseconds in the system.
    pub system_time: u64,
    /// Page faults.
    pub faults: u64,
    /// Times that it slept.
    pub voluntary_switches: u64,
    /// Times that it was preempted.
    pub involuntary_switches: u64,
}

/// What a wait for a child found.
#[plain]
pub struct ChildEvent {
    /// The child, or zero if children match but none has an event.
    pub process: Pid,
    /// The status as `wait4` gives it.
    pub status: u32,
    /// The child's real user id.
    pub user: u64,
    /// What it and the children that it waited for have used.
    pub usage: Usage,
}

/// A resource limit.
#[plain]
pub struct Limit {
    /// The limit in force.
    pub soft: u64,
    /// The most that an ordinary user may raise it to.
    pub hard: u64,
}

/// The number of `RLIMIT_*` resources.
pub const LIMIT_COUNT: usize = 16;

/// A process's place in job control.
#[plain]
pub struct Job {
    /// Its group.
    pub group: Pid,
    /// Its session.
    pub session: Pid,
    /// The device number of its controlling terminal, or zero.
    pub terminal: u32,
    /// Non-zero if its group is orphaned.
    pub orphaned: u32,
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

/// Processes. `proc` decides who is signalled and calls [`Tasks`](crate::Tasks) to do it.
#[interface]
pub trait Processes {
    /// The table of [`Identity`].
    fn identities(&self) -> Result<Shared<Token>>;

    /// Makes a child of `parent`; or, if that is zero, the first process. `flags` are those of `clone`, of which the
    /// exit signal and `CLONE_PARENT` matter here.
    fn create(&self, parent: Pid, credential: CredentialId, flags: u64) -> Result<Pid>;
    /// Undoes `create` for a process that never ran.
    fn abandon(&self, process: Pid) -> Result<()>;
    /// Numbers another thread of a process.
    fn create_thread(&self, process: Pid) -> Result<Pid>;
    /// Frees such a number.
    fn end_thread(&self, thread: Pid) -> Result<()>;
    /// Records that the process now runs `program`, whose handle `proc` takes over and closes, even on failure.
    /// Returns the credentials after the set-id bits.
    fn exec(&self, process: Pid, credential: CredentialId, program: Executable, name: &[u8]) -> Result<Credentials>;
    /// Records the end of a process's last thread, with the status as `wait4` gives it, and tells its parent.
    /// `ignored` says that the parent has `SIGCHLD` ignored or `SA_NOCLDWAIT`, so that no zombie is left.
    fn exit(&self, process: Pid, status: u32, ignored: bool, usage: Usage) -> Result<()>;
    /// Records that a process has stopped for a signal, or with zero that it has continued, and tells its parent.
    fn stop(&self, process: Pid, signal: u32) -> Result<()>;
    /// Takes an event of a child without sleeping. `which` selects as in `wait4`, and `options` are `waitid`'s.
    fn wait(&self, process: Pid, which: i32, options: u32) -> Result<ChildEvent>;
    /// What the children that were waited for have used.
    fn children_usage(&self, process: Pid) -> Result<Usage>;

    /// `kill`, with its meanings of `target`. A signal of zero only checks.
    fn kill(&self, sender: Pid, credential: CredentialId, target: i32, signal: SignalInfo) -> Result<()>;
    /// Checks that the sender may signal, or reschedule, a thread or process. Returns the process that it is part of.
    fn may_signal(&self, sender: Pid, credential: CredentialId, target: Pid, signal: u32) -> Result<Pid>;
    /// Signals a group on the system's authority, as a terminal does.
    fn signal_group(&self, group: Pid, signal: u32) -> Result<()>;

    /// `setpgid`.
    fn set_group(&self, caller: Pid, process: Pid, group: Pid) -> Result<()>;
    /// `setsid`.
    fn create_session(&self, process: Pid) -> Result<Pid>;
    /// A process's group, session and terminal.
    fn job(&self, process: Pid) -> Result<Job>;
    /// The session that a group is in.
    fn session_of_group(&self, group: Pid) -> Result<Pid>;
    /// Records a session's controlling terminal, zero for none, and its foreground group. When the leader of a
    /// session with a terminal exits, `proc` calls [`Terminals::session_ended`](crate::Terminals::session_ended).
    /// A foreground group given with no terminal, as after a hang-up, gets `SIGHUP` and `SIGCONT` at that exit.
    fn set_terminal(&self, session: Pid, terminal: u32, foreground: Pid) -> Result<()>;
    /// Takes the controlling terminal from one process, and leaves it to the rest of the session.
    fn leave_terminal(&self, process: Pid) -> Result<()>;

    /// What an id stands for.
    fn credentials(&self, id: CredentialId) -> Result<Credentials>;
    /// Copies as many supplementary groups as fit, four bytes each, and returns how many there are.
    fn groups(&self, id: CredentialId, into: LeaseMut<'_>) -> Result<usize>;
    /// Changes the user ids, or with `group` the group ids, by an [`id_change`]. `u32::MAX` leaves one as it is.
    fn set_ids(&self, process: Pid, from: CredentialId, group: bool, change: u32, ids: [u32; 3])
    -> Result<Credentials>;
    /// `setgroups`.
    fn set_groups(&self, process: Pid, from: CredentialId, groups: Lease<'_>) -> Result<Credentials>;

    /// A process's limits. A child inherits them.
    fn limits(&self, credential: CredentialId, process: Pid) -> Result<[Limit; LIMIT_COUNT]>;
    /// Sets a limit, and returns the old one. The shim keeps a copy of those that it enforces.
    fn set_limit(&self, credential: CredentialId, process: Pid, resource: u32, limit: Limit) -> Result<Limit>;
    /// Sets the name that `ps` shows, of which 15 bytes are kept.
    fn set_name(&self, process: Pid, name: &[u8]) -> Result<()>;
    /// That name, padded with zeros.
    fn name(&self, process: Pid) -> Result<[u8; 16]>;
    /// The host's name, or with `domain` its domain name.
    fn host_name(&self, domain: bool, into: &mut [u8]) -> Result<usize>;
    /// Sets it.
    fn set_host_name(&self, credential: CredentialId, domain: bool, name: &[u8]) -> Result<()>;
    /// How busy the machine is.
    fn load(&self) -> Result<Load>;
}
