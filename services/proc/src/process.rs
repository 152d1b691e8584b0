//! What is recorded of one process.

use crate::limits::Limits;
use crate::namespace::{INIT, Link, List, NONE};
use crate::tracing::{Tracee, Tracer};
use alloc::vec::Vec;
use tessera_api::{CredentialId, Handle, Pid, SpaceId, Usage};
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
    /// Its first thread, whose record lasts as long as the process.
    pub first: Thread,
    /// Whether that has ended before the others.
    pub first_ended: bool,
    /// The others.
    pub threads: Vec<Thread>,
    /// The thread of its parent whose child it is.
    pub creator: Pid,
    /// The threads that its own trace, in the order of their events.
    pub tracees: Vec<Tracee>,

    /// Whether its own user may look into it. It may not after gaining or shedding privilege.
    pub dumpable: bool,
    /// Whether it adopts the orphans among its descendants.
    pub subreaper: bool,
    /// Its `oom_score_adj`, and the least that it may set that to without privilege.
    pub oom_adjustment: [i16; 2],
    /// Whether it has been chosen to give its memory up.
    pub sacrificed: bool,
    pub limits: Arc<Limits>,
    pub space: SpaceId,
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

    /// What it used, once it has ended.
    pub usage: Usage,
    /// What the children that it waited for used.
    pub children_usage: Usage,
}

/// A thread of a process.
#[derive(Clone, Copy)]
pub struct Thread {
    pub tid: Pid,
    pub credential: CredentialId,
    pub name: Name<16>,
    /// Nanoseconds from boot to its creation.
    pub started: u64,
    /// The signal that its process gets when the thread that is its parent ends, or zero.
    pub death_signal: u8,
    /// Whether it has become a user who already had too many tasks.
    pub over_limit: bool,
    pub io_priority: u16,
    pub tracer: Option<Tracer>,
}

impl Thread {
    /// One that starts now, and inherits nothing.
    #[inline]
    pub fn new(tid: Pid, credential: CredentialId, name: Name<16>) -> Self {
        Self {
            tid,
            credential,
            name,
            started: time::monotonic(),
            death_signal: 0,
            over_limit: false,
            io_priority: 0,
            tracer: None,
        }
    }

    /// One that it makes now.
    #[inline]
    pub fn child(&self, tid: Pid) -> Self {
        Self { io_priority: self.io_priority, ..Self::new(tid, self.credential, self.name) }
    }
}

impl Process {
    /// One with no parent, in the first process's group and session.
    #[inline]
    pub fn new(first: Thread, limits: Arc<Limits>, space: SpaceId) -> Self {
        Self {
            parent: NONE,
            group: INIT,
            session: INIT,
            life: Life::Alive,
            event: None,
            links: Default::default(),
            children: List::default(),
            news: List::default(),
            first,
            first_ended: false,
            threads: Vec::new(),
            creator: NONE,
            tracees: Vec::new(),
            dumpable: true,
            subreaper: false,
            oom_adjustment: [0; 2],
            sacrificed: false,
            limits,
            space,
            program: None,
            exit_signal: 0,
            execs: 0,
            parent_execs: 0,
            leader: false,
            attachment: 0,
            usage: Usage::default(),
            children_usage: Usage::default(),
        }
    }

    /// Its threads, with the first even if that has ended.
    #[inline]
    pub fn all_threads(&self) -> impl Iterator<Item = &Thread> {
        core::iter::once(&self.first).chain(&self.threads)
    }

    /// The number of a thread that has not ended, or else its own.
    pub fn living_thread(&self) -> Pid {
        self.threads.first().filter(|_| self.first_ended).unwrap_or(&self.first).tid
    }
}

/// How far a process is in its life.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Alive,
    Stopped,
    Zombie,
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
