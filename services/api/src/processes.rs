//! The process tree, groups, sessions, credentials and limits: what `proc` offers.

mod control;
mod credentials;

pub use control::*;
pub use credentials::*;

use crate::SignalInfo;
use tessera_sdk::{LeaseMut, Result, interface, plain};

/// The kernel release that `uname` and `/proc` report.
pub const RELEASE: &str = "6.12.0-tessera";

/// The kernel version that they report.
pub const VERSION: &str = "#1 SMP PREEMPT Tessera";

/// The number of a process, thread, group or session. Zero is none.
#[plain]
pub struct Pid(pub u32);

/// Pids are below this.
pub const PID_LIMIT: u32 = 32768;

/// What a process or thread has used.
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
    /// The most pages that were present at once in one of its address spaces.
    pub peak_resident_pages: u64,
    /// The part of its system time that was spent in IC1 and IC2.
    pub service_time: u64,
    /// The bytes by which services' heaps and tokens grew in its calls.
    pub service_growth: u64,
}

impl Usage {
    /// What the two have used together.
    #[inline]
    pub fn and(self, other: Self) -> Self {
        Self {
            user_time: self.user_time.wrapping_add(other.user_time),
            system_time: self.system_time.wrapping_add(other.system_time),
            faults: self.faults.wrapping_add(other.faults),
            voluntary_switches: self.voluntary_switches.wrapping_add(other.voluntary_switches),
            involuntary_switches: self.involuntary_switches.wrapping_add(other.involuntary_switches),
            peak_resident_pages: self.peak_resident_pages.max(other.peak_resident_pages),
            service_time: self.service_time.wrapping_add(other.service_time),
            service_growth: self.service_growth.wrapping_add(other.service_growth),
        }
    }
}

/// A resource limit.
#[plain]
pub struct Limit {
    /// The limit in force.
    pub soft: u64,
    /// The most that an ordinary user may raise it to.
    pub hard: u64,
}

/// The first process's limit on its stack, and the most that a program inherits if it gives privilege.
pub const USUAL_STACK: u64 = 8 << 20;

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

/// A process that has asked for a signal at some later time. Unlike its number, this never names another process.
#[plain]
pub struct Addressee {
    /// Its number.
    pub process: Pid,
    /// Which of the tasks that have had the number it is.
    pub generation: u32,
    /// Its credentials when it asked, which must still allow the signal.
    pub credential: CredentialId,
}

/// What any service may ask about processes. `proc` decides who is signalled and calls [`Tasks`](crate::Tasks) to do it.
#[interface]
pub trait Processes {
    /// `kill`, with its meanings of `target`. A signal of zero only checks.
    fn kill(&self, sender: Pid, credential: CredentialId, target: i32, signal: SignalInfo) -> Result<()>;
    /// Names the calling process for [`signal_addressee`](Self::signal_addressee).
    fn addressee(&self, process: Pid, credential: CredentialId) -> Result<Addressee>;
    /// Sends the signal that a process asked for, or gives `ESRCH` if it has gone. A signal of zero only checks.
    fn signal_addressee(&self, addressee: Addressee, signal: SignalInfo) -> Result<()>;
    /// Checks that the sender may signal a thread or process. Returns the process that it is part of.
    fn may_signal(&self, sender: Pid, credential: CredentialId, target: Pid, signal: u32) -> Result<Pid>;
    /// Signals a group on the system's authority, as a terminal does.
    fn signal_group(&self, group: Pid, signal: u32) -> Result<()>;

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
    /// Hangs up on every session that has a terminal, since `tty` has forgotten them.
    fn hang_up_all(&self) -> Result<()>;

    /// What an id stands for.
    fn credentials(&self, id: CredentialId) -> Result<Credentials>;
    /// Copies as many supplementary groups as fit, four bytes each, and returns how many there are.
    fn groups(&self, id: CredentialId, into: LeaseMut<'_>) -> Result<usize>;
    /// A process's limits. A child inherits them.
    fn limits(&self, credential: CredentialId, process: Pid) -> Result<[Limit; LIMIT_COUNT]>;
    /// What the children that were waited for have used.
    fn children_usage(&self, process: Pid) -> Result<Usage>;
}
