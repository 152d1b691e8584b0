//! What the threads of a process share, and what each shows to the others.
//!
//! Locks are taken in this order:
//! 1. One of the mutexes: a process's `reported_stop` or `limit_changes`, or the timers'. Then the shim's `victim`.
//! 2. Whatever a service holds, since `proc` calls back to send signals.
//! 3. One of the spin locks: the registry's, or a process's `state`. Neither is held while taking the other.
//!
//! To get a thread's attention, change the state and then interrupt the thread. The thread clears its interrupt and
//! then looks at the state, so it misses nothing. No thread is ever ended from outside: it finds that it is doomed.

mod clone;
mod exit;
mod peers;
mod pidfd;
mod registry;
mod space;
mod stop;
mod unshare;
mod wait;

pub use clone::{CloneRequest, clone};
pub use exit::Departure;
pub use pidfd::space_of_pidfd;
pub use registry::Registry;
pub use space::{Layout, Space};

use crate::dispatch::Handler;
use crate::ptrace::Tracing;
use crate::signal::{Actions, Listeners, Queue, SignalSet};
use crate::time::ProcessTimers;
use crate::{Shim, Task, files, futex, scheduling};
use core::sync::atomic::{AtomicBool, AtomicU64};
use tessera_api::{Credentials, Identity, LIMIT_COUNT, Pid, Usage};
use tessera_core::sync::SpinLock;
use tessera_core::thread::Thread;
use tessera_core::wait::{self as core_wait, Key};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Slab, try_arc};
use tessera_sdk::sync::Mutex;
use tessera_sdk::time::FOREVER;

/// The calls that make, end, wait for and look into processes and threads.
pub const CALLS: &[(u32, Handler)] =
    join_calls![clone::CALLS, exit::CALLS, peers::CALLS, pidfd::CALLS, unshare::CALLS, wait::CALLS];

/// The process that signals cannot harm unless it handles them, and whose end is the system's.
pub const FIRST_PROCESS: Pid = Pid(1);

/// The running side of a process. Its place in the tree is `proc`'s.
pub struct Process {
    /// The services, and what all threads share.
    pub shim: &'static Shim,
    /// Its number.
    pub pid: Pid,
    /// What `proc` publishes about it.
    pub identity: &'static Identity,
    /// A copy of its soft limits.
    pub limits: [AtomicU64; LIMIT_COUNT],
    /// Held from asking `proc` for a limit until the copy agrees.
    pub limit_changes: Mutex<()>,
    /// Its timers.
    pub timers: ProcessTimers,
    /// Whether a timer has ever been made on its CPU time, or on that of one of its threads.
    pub uses_timers: AtomicBool,
    /// Its threads and signals.
    pub state: SpinLock<State>,
    /// The signal for which `proc` believes it stopped, or zero.
    reported_stop: Mutex<u32>,
}

/// The threads and signals of a process.
pub struct State {
    /// Its threads, by slot.
    pub members: Slab<Member>,
    /// How many there are.
    pub member_count: u32,
    /// What each signal does.
    pub actions: Actions,
    /// Signals that any thread may take.
    pub pending: Queue,
    /// Those who watch its signals without taking them.
    pub listeners: Listeners,
    /// Its address space, until its last thread leaves.
    pub space: Option<Arc<Space>>,
    /// How the program in that space began.
    pub layout: Option<Arc<Layout>>,
    /// The status that it ends with, once that is decided. Every thread is then doomed.
    pub exit_status: Option<u32>,
    /// Whether others wait for its memory, so that no tracer may hold it up.
    pub is_sacrificed: bool,
    /// The thread that is in `exec`. Every other one is doomed.
    pub survivor: Option<u32>,
    /// How many of its threads have a tracer.
    pub traced: u32,
    /// The signal for which its threads must stay parked, or zero.
    pub stop_signal: u32,
    /// Counts each `SIGCONT`, so that a stop that was being considered meanwhile can be dropped.
    pub continuations: u32,
    /// What the threads and address spaces that are gone have used.
    pub past_usage: Usage,
    parked_count: u32,
}

/// One thread, as the others see it.
pub struct Member {
    /// Its number.
    pub tid: Pid,
    /// The core's thread.
    pub thread: Arc<Thread>,
    /// Signals that it does not take.
    pub blocked: SignalSet,
    /// Signals that it takes all the same, because it is in `sigtimedwait`.
    pub awaited: SignalSet,
    /// Signals that are for it alone.
    pub pending: Queue,
    /// Its descriptors and directories.
    pub files: files::View,
    /// Its nice value, which outlasts a spell as a real-time thread.
    pub nice: i8,
    /// How it has asked to be scheduled.
    pub scheduling: scheduling::Choice,
    /// Its part in futexes that have an owner.
    pub futexes: futex::Holder,
    /// Its part in tracing.
    pub tracing: Tracing,
    /// Who it acts as.
    pub credentials: Credentials,
}

impl Member {
    /// A thread of root's that blocks nothing, and is not yet numbered.
    pub fn new(thread: Arc<Thread>, files: files::View) -> Self {
        Self {
            tid: Pid(0),
            thread,
            blocked: SignalSet::EMPTY,
            awaited: SignalSet::EMPTY,
            pending: Queue::default(),
            files,
            nice: 0,
            scheduling: scheduling::Choice::default(),
            futexes: futex::Holder::default(),
            tracing: Tracing::default(),
            credentials: Credentials::ROOT,
        }
    }
}

impl Process {
    /// A process with one thread, in slot zero.
    pub fn new(
        shim: &'static Shim,
        pid: Pid,
        first: Member,
        actions: Actions,
        space: Arc<Space>,
        layout: Option<Arc<Layout>>,
        limit: impl Fn(usize) -> u64,
    ) -> Result<Arc<Self>> {
        let mut members = Slab::new();
        members.try_insert(Member { tid: pid, ..first })?;
        let state = State {
            members,
            member_count: 1,
            actions,
            pending: Queue::default(),
            listeners: Listeners::default(),
            space: Some(space),
            layout,
            exit_status: None,
            is_sacrificed: false,
            survivor: None,
            traced: 0,
            stop_signal: 0,
            continuations: 0,
            past_usage: Usage::default(),
            parked_count: 0,
        };
        try_arc(Self {
            shim,
            pid,
            identity: shim.identity(pid)?,
            limits: core::array::from_fn(|resource| AtomicU64::new(limit(resource))),
            limit_changes: Mutex::new(()),
            timers: ProcessTimers::default(),
            uses_timers: AtomicBool::new(false),
            state: SpinLock::new(state),
            reported_stop: Mutex::new(0),
        })
    }

    /// Sleeps, whatever signals come, until `done`. Whoever makes it true calls [`Self::announce`].
    pub fn await_state(&self, done: impl Fn(&State) -> bool) {
        let should_sleep = || Ok(!done(&self.state.lock()));
        while core_wait::wait(Key::of(&self.pid), core_wait::ANY, should_sleep, FOREVER, false).is_ok() {}
    }

    /// Wakes parked threads, and one in `exec`, to look at the state again.
    pub fn announce(&self) {
        core_wait::wake(Key::of(&self.pid), core_wait::ANY, usize::MAX);
    }
}

impl State {
    /// The calling thread's entry, given its own slot.
    #[inline(always)]
    pub fn member(&mut self, slot: u32) -> &mut Member {
        self.members.get_mut(slot).expect("a thread is a member until it ends itself")
    }

    /// The thread that stands for the process.
    pub fn first_member(&self) -> Option<&Member> {
        self.members.iter().next().map(|(_, member)| member)
    }

    /// The slot of the thread with this number.
    pub fn slot_of(&self, tid: Pid) -> Option<u32> {
        self.members.iter().find(|(_, member)| member.tid == tid).map(|(slot, _)| slot)
    }

    /// The thread with this number.
    pub fn member_numbered(&self, tid: Pid) -> Option<&Member> {
        self.members.get(self.slot_of(tid)?)
    }

    /// Whether a thread must end instead of running its program again.
    #[inline(always)]
    pub fn dooms(&self, slot: u32) -> bool {
        self.exit_status.is_some() || self.survivor.is_some_and(|survivor| survivor != slot)
    }

    /// What all of its threads have used. The size of its present address space is not counted.
    pub fn usage(&self) -> Usage {
        self.members.iter().fold(self.past_usage, |sum, (_, member)| add_usage(sum, &member.thread))
    }

    /// The same, with that size.
    pub fn usage_with_memory(&self) -> Usage {
        self.space.as_ref().map_or(Usage::default(), |space| space.usage()).and(self.usage())
    }

    fn interrupt_all_but(&self, spared: Option<u32>) {
        for (_, member) in self.members.iter().filter(|(slot, _)| Some(*slot) != spared) {
            member.thread.interrupt();
        }
    }
}

/// Adds what a thread has used.
pub fn add_usage(sum: Usage, thread: &Thread) -> Usage {
    let used = thread.usage();
    sum.and(Usage {
        user_time: used.user_time,
        system_time: used.system_time,
        faults: used.faults,
        voluntary_switches: used.voluntary_switches,
        involuntary_switches: used.involuntary_switches,
        peak_resident_pages: 0,
        service_time: used.service_time,
        service_growth: used.service_growth,
    })
}

impl Task {
    /// What its process has used.
    pub fn usage(&self) -> Usage {
        self.process.state.lock().usage_with_memory()
    }

    /// What it has used itself, in the memory that all threads share.
    pub fn thread_usage(&self) -> Usage {
        add_usage(Usage { peak_resident_pages: self.usage().peak_resident_pages, ..Usage::default() }, &self.thread)
    }
}
