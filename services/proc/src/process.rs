//! What is recorded of one process.

use crate::limits::Limits;
use crate::namespace::{INIT, Link, List, NONE};
use alloc::vec::Vec;
use tessera_api::{CredentialId, Handle, Pid, Usage};
use tessera_sdk::fallible::{Arc, Slab};
use tessera_sdk::{Result, time};

/// A process, from its creation until its parent has waited for it.
pub struct Process {
    /// Zero for the first process only.
    pub parent: Pid,
    pub group: Pid,
    pub session: Pid,
    pub life: Life,
    /// The status that a wait would give. While there is one, the process is in its parent's `news`.
    pub event: Option<u32>,
    /// Its place in each [`Chain`](crate::namespace::Chain).
    pub links: [Link; 3],
    pub children: List,
    /// The children that have an event, so that a wait looks at no others.
    pub news: List,
    /// Its threads but for the first.
    pub threads: Vec<Pid>,

    /// Those that a thread of it took last.
    pub credential: CredentialId,
    /// Whether it has gained or shed privilege since its program began, which closes its `/proc` files to its user.
    pub guarded: bool,
    pub limits: Arc<Limits>,
    pub name: Name<16>,
    pub program: Option<ProgramId>,
    /// The signal that its parent gets when it ends, or zero.
    pub exit_signal: u32,
    /// How often it has run a new program.
    pub execs: u32,
    /// How often its parent had when it was created.
    pub parent_execs: u32,
    /// Whether it has created a session.
    pub leader: bool,
    /// It has its session's terminal while this equals the session's `attachment`.
    pub attachment: u32,

    /// Nanoseconds from boot to its creation.
    pub started: u64,
    /// What it used, once it has ended.
    pub usage: Usage,
    /// What the children that it waited for used.
    pub children_usage: Usage,
}

impl Process {
    /// One that starts now, with no parent, in the first process's group and session.
    #[inline]
    pub fn new(credential: CredentialId, limits: Arc<Limits>, name: Name<16>) -> Self {
        Self {
            parent: NONE,
            group: INIT,
            session: INIT,
            life: Life::Alive,
            event: None,
            links: Default::default(),
            children: List::default(),
            news: List::default(),
            threads: Vec::new(),
            credential,
            guarded: false,
            limits,
            name,
            program: None,
            exit_signal: 0,
            execs: 0,
            parent_execs: 0,
            leader: false,
            attachment: 0,
            started: time::monotonic(),
            usage: Usage::default(),
            children_usage: Usage::default(),
        }
    }

    /// How many tasks count against its user's `RLIMIT_NPROC`.
    pub fn task_count(&self) -> u32 {
        self.threads.len() as u32 + 1
    }
}

/// How far a process is in its life.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Alive,
    Stopped,
    Zombie,
}

/// The sum of two usages.
pub fn combined(first: Usage, second: Usage) -> Usage {
    Usage {
        user_time: first.user_time.wrapping_add(second.user_time),
        system_time: first.system_time.wrapping_add(second.system_time),
        faults: first.faults.wrapping_add(second.faults),
        voluntary_switches: first.voluntary_switches.wrapping_add(second.voluntary_switches),
        involuntary_switches: first.involuntary_switches.wrapping_add(second.involuntary_switches),
    }
}

/// Up to `N` bytes, padded with zeros.
#[derive(Clone, Copy)]
pub struct Name<const N: usize>(pub [u8; N]);

impl<const N: usize> Name<N> {
    /// As much of `text` as fits and comes before a zero.
    pub fn new(text: &[u8]) -> Self {
        let mut bytes = [0; N];
        bytes.iter_mut().zip(text.iter().take_while(|&&byte| byte != 0)).for_each(|(to, from)| *to = *from);
        Self(bytes)
    }

    /// The bytes without the padding.
    pub fn text(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

impl Name<16> {
    /// A process's name, which always ends in a zero.
    pub fn of_process(text: &[u8]) -> Self {
        Self::new(text.get(..15).unwrap_or(text))
    }
}

/// An entry of [`Programs`].
#[derive(Clone, Copy)]
pub struct ProgramId(u32);

struct Program {
    handle: Handle,
    users: u32,
}

/// The open files of running programs. Forks share one, so that they make no call to `fs`.
#[derive(Default)]
pub struct Programs(Slab<Program>);

impl Programs {
    /// Records a file with one user.
    pub fn add(&mut self, handle: Handle) -> Result<ProgramId> {
        self.0.try_insert(Program { handle, users: 1 }).map(ProgramId)
    }

    pub fn handle(&self, id: Option<ProgramId>) -> Option<Handle> {
        self.0.get(id?.0).map(|program| program.handle)
    }

    /// Counts another user.
    pub fn share(&mut self, id: Option<ProgramId>) {
        if let Some(program) = id.and_then(|id| self.0.get_mut(id.0)) {
            program.users += 1;
        }
    }

    /// Counts one less, and with the last returns the handle to close.
    #[must_use]
    pub fn release(&mut self, id: Option<ProgramId>) -> Option<Handle> {
        let index = id?.0;
        let program = self.0.get_mut(index)?;
        program.users -= 1;
        if program.users == 0 { self.0.remove(index).map(|program| program.handle) } else { None }
    }
}
