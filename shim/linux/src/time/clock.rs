//! What a clock id names, and what time it shows.

use crate::Task;
use crate::process::{Process, add_usage};
use core::hash::{Hash, Hasher};
use linux_raw_sys::general::*;
use tessera_api::errno::{EINVAL, EOPNOTSUPP};
use tessera_api::{Pid, Usage};
use tessera_core::clock;
use tessera_core::thread::Thread;
use tessera_sdk::Result;
use tessera_sdk::fallible::Arc;
use tessera_sdk::time::{monotonic, wall};

/// A clock. The machine never suspends, so the time since boot is the monotonic time.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Clock {
    /// The date.
    Date,
    /// The date without leap seconds: TAI.
    Atomic,
    /// The time since boot, at the rate of the date.
    Monotonic,
    /// The same, at the rate of the hardware.
    Raw,
    /// The time that a process or a thread has run.
    Cpu(CpuClock),
}

/// The CPU time of a process, or of one of its threads. It stops when that ends.
#[derive(Clone)]
pub struct CpuClock {
    pub(super) process: Arc<Process>,
    thread: Option<Arc<Thread>>,
    user_only: bool,
}

impl CpuClock {
    fn identity(&self) -> (usize, bool) {
        (self.thread.as_ref().map_or(self.process.as_ptr().addr(), |thread| thread.as_ptr().addr()), self.user_only)
    }

    fn now(&self) -> u64 {
        let usage = match &self.thread {
            Some(thread) => add_usage(Usage::default(), thread),
            None => self.process.state.lock().usage(),
        };
        usage.user_time + if self.user_only { 0 } else { usage.system_time }
    }

    /// Whether what it measures has ended.
    pub fn has_stopped(&self) -> bool {
        let is_measured = |thread| self.thread.as_ref().is_none_or(|measured| Arc::ptr_eq(measured, thread));
        !self.process.state.lock().members.iter().any(|(_, member)| is_measured(&member.thread))
    }

    /// Whether only this thread advances it.
    pub fn is_of(&self, task: &Task) -> bool {
        self.thread.as_ref().is_some_and(|thread| Arc::ptr_eq(thread, &task.thread))
    }
}

impl PartialEq for CpuClock {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for CpuClock {}

impl Hash for CpuClock {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}

/// The low bits of a negative id say what is measured, and the rest whose time it is.
const THREAD: i32 = 4;
const KIND: i32 = 3;
const USER_ONLY: i32 = 1;

/// Whether an id names a descriptor of a clock device, of which there are none.
pub fn is_device(id: i32) -> bool {
    id < 0 && id & (THREAD | KIND) == KIND
}

impl Clock {
    /// The clock with an id.
    pub fn from_id(task: &Task, id: i32) -> Result<Self> {
        Ok(match id as u32 {
            CLOCK_REALTIME | CLOCK_REALTIME_COARSE | CLOCK_REALTIME_ALARM => Self::Date,
            CLOCK_TAI => Self::Atomic,
            CLOCK_MONOTONIC | CLOCK_MONOTONIC_COARSE | CLOCK_BOOTTIME | CLOCK_BOOTTIME_ALARM => Self::Monotonic,
            CLOCK_MONOTONIC_RAW => Self::Raw,
            CLOCK_PROCESS_CPUTIME_ID => Self::own(task, false, false),
            CLOCK_THREAD_CPUTIME_ID => Self::own(task, true, false),
            _ if id >= 0 || id & KIND == KIND => return Err(EINVAL),
            _ => return Self::of_owner(task, Pid(!(id >> 3) as u32), id & THREAD != 0, id & KIND == USER_ONLY),
        })
    }

    /// The clock with an id, if the thread may set timers on it.
    pub fn for_timer(task: &Task, id: i32) -> Result<Self> {
        match id as u32 {
            CLOCK_MONOTONIC_RAW | CLOCK_REALTIME_COARSE | CLOCK_MONOTONIC_COARSE => return Err(EOPNOTSUPP),
            _ if is_device(id) => return Err(EOPNOTSUPP),
            CLOCK_REALTIME_ALARM | CLOCK_BOOTTIME_ALARM => task.require(CAP_WAKE_ALARM)?,
            _ => {}
        }
        Self::from_id(task, id)
    }

    /// The CPU time of a thread's process, or of the thread itself.
    pub fn own(task: &Task, of_thread: bool, user_only: bool) -> Self {
        Self::Cpu(CpuClock { process: task.process.clone(), thread: of_thread.then(|| task.thread.clone()), user_only })
    }

    /// Any process's time may be read, but a thread's only from within its process.
    fn of_owner(task: &Task, owner: Pid, of_thread: bool, user_only: bool) -> Result<Self> {
        if owner == Pid(0) || owner == task.tid {
            return Ok(Self::own(task, of_thread, user_only));
        }
        let (process, thread) = if of_thread {
            let mut state = task.process.state.lock();
            let slot = state.slot_of(owner).ok_or(EINVAL)?;
            (task.process.clone(), Some(state.member(slot).thread.clone()))
        } else {
            (task.shim.registry.find(owner).map_err(|_| EINVAL)?, None)
        };
        Ok(Self::Cpu(CpuClock { process, thread, user_only }))
    }

    /// The clocks that advance when a thread runs.
    pub(super) fn advanced_by(task: &Task) -> impl Iterator<Item = Self> {
        (0..4).map(|bits| Self::own(task, bits & 1 != 0, bits & 2 != 0))
    }

    /// The clock that measures a length of time on this one: setting the date makes no length longer or shorter.
    pub(super) fn for_lengths(&self) -> Self {
        if matches!(self, Self::Date | Self::Atomic) { Self::Monotonic } else { self.clone() }
    }

    /// Its time now.
    pub fn now(&self) -> u64 {
        match self {
            Self::Date => wall(),
            Self::Atomic => clock::INFO.atomic(),
            Self::Monotonic => monotonic(),
            Self::Raw => clock::INFO.raw(),
            Self::Cpu(clock) => clock.now(),
        }
    }
}
