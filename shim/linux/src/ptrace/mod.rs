//! Tracing. `proc` knows who traces whom and tells the tracer's waits; the stops themselves are here.
//!
//! A stopped thread serves its tracer's requests itself, so its registers never leave it. A thread that must stop at
//! calls uses another table of them, so no other pays for a test.

mod calls;
mod requests;
mod stop;

pub use requests::CALLS;

use crate::Task;
use crate::process::{Member, Process, State};
use crate::signal::{Info, SIGNAL_COUNT};
use alloc::boxed::Box;
use linux_raw_sys::general::{SIGKILL, SIGTRAP};
use linux_raw_sys::ptrace::PTRACE_O_EXITKILL;
use tessera_api::Pid;

/// What a tracer has its stopped tracee do.
type Errand = Box<dyn FnOnce(&mut Task) + Send>;

/// How far a thread runs before it stops again.
#[derive(Clone, Copy, PartialEq, Default)]
enum Pace {
    #[default]
    Free,
    ToCall,
    Step,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    Stopped,
    /// Stopped until there is news, and meanwhile closed to requests.
    Listening,
}

/// What the tracer chose for a thread, which its traced children inherit.
#[derive(Clone, Copy)]
struct Terms {
    tracer: Pid,
    /// `PTRACE_O_*`.
    options: u32,
    /// Whether it began with `PTRACE_SEIZE`.
    seized: bool,
    /// Whether the tracer may read a program that is not dumpable.
    privileged: bool,
}

/// The tie between a thread and its tracer.
struct Link {
    terms: Terms,
    phase: Phase,
    /// Whether the tracer has asked for a stop, of any kind.
    interrupted: bool,
    /// Whether the tracer has yet to hear that the process continued.
    continued: bool,
    /// What `PTRACE_GETEVENTMSG` gives.
    message: u64,
    /// The cause of the stop, unless it is a group stop of the old kind.
    cause: Option<Info>,
    errand: Option<Errand>,
}

impl Link {
    fn new(terms: Terms) -> Self {
        Self {
            terms,
            phase: Phase::Running,
            interrupted: false,
            continued: false,
            message: 0,
            cause: None,
            errand: None,
        }
    }
}

/// A thread's part in tracing, under the lock of its process.
#[derive(Default)]
pub struct Tracing {
    link: Option<Box<Link>>,
    /// How it is to go on from its stop, and with which signal. They outlast the link, for `PTRACE_DETACH`.
    pace: Pace,
    signal: u8,
}

impl Member {
    /// Whether it has a tracer.
    #[inline]
    pub fn is_traced(&self) -> bool {
        self.tracing.link.is_some()
    }

    /// Whether it must stop for its tracer, though it has no signal to show.
    pub fn owes_trap(&self) -> bool {
        self.tracing.link.as_ref().is_some_and(|link| link.interrupted || link.continued)
    }
}

impl State {
    fn link(&mut self, slot: u32) -> Option<&mut Link> {
        self.members.get_mut(slot)?.tracing.link.as_deref_mut()
    }

    fn tie(&mut self, slot: u32, link: Box<Link>) {
        let former = self.member(slot).tracing.link.replace(link);
        self.traced += u32::from(former.is_none());
    }

    /// Has the threads that were seized tell their tracers of a `SIGCONT`.
    #[cold]
    pub fn note_continuation(&mut self) {
        for member in self.members.values_mut() {
            if let Some(link) = member.tracing.link.as_mut().filter(|link| link.terms.seized) {
                link.continued = true;
                member.thread.interrupt();
            }
        }
    }
}

impl Process {
    /// Ends the tracing of a thread, which goes on with a signal if it has stopped for one.
    fn untie(&self, state: &mut State, slot: u32, signal: u8) -> Option<Terms> {
        let link = core::mem::replace(&mut state.member(slot).tracing, Tracing { signal, ..Tracing::default() }).link?;
        state.traced -= 1;
        self.announce();
        Some(link.terms)
    }

    /// Lets go of a thread whose tracer has ended. `unseen` is the code of a stop that the tracer never heard of, or zero.
    pub fn release_tracee(&self, tid: Pid, unseen: u32) {
        // A trap was meant for the tracer, and a higher code is no signal's.
        let signal = if unseen == SIGTRAP || unseen > SIGNAL_COUNT { 0 } else { unseen as u8 };
        let mut state = self.state.lock();
        let terms = state.slot_of(tid).and_then(|slot| self.untie(&mut state, slot, signal));
        if terms.is_some_and(|terms| terms.options & PTRACE_O_EXITKILL != 0) {
            self.doom(&mut state, SIGKILL, None);
        }
    }
}
