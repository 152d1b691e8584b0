//! POSIX timers.

use super::{Clock, Event, Setting, Timer, Timespec};
use crate::Task;
use crate::dispatch::Handler;
use crate::signal::{Info, SIGNAL_COUNT};
use crate::user::UserPtr;
use linux_raw_sys::general::*;
use tessera_api::Pid;
use tessera_api::errno::{EAGAIN, EINVAL, ESRCH};
use tessera_sdk::Result;
use tessera_sdk::fallible::{HashMap, TryPut, try_arc};
use zerocopy::{FromBytes, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_timer_create => create,
    __NR_timer_settime => set,
    __NR_timer_gettime => |task: &mut Task, id: u32, into: Values| {
        with_timer(task, id, |entry| Ok(entry.timer.get()))?.write(task, into)
    },
    __NR_timer_getoverrun => |task: &mut Task, id: u32| with_timer(task, id, |entry| Ok(entry.overruns)),
    __NR_timer_delete => |task: &mut Task, id: u32| {
        task.process.timers.posix.lock().entries.remove(&id).map(drop).ok_or(EINVAL)
    },
};

/// A `struct itimerspec`.
type Values = UserPtr<[Timespec; 2]>;

/// The greatest id, and the most overruns that are reported.
const MOST: u32 = i32::MAX as u32;

/// A `struct sigevent`.
#[derive(Default, FromBytes, IntoBytes)]
#[repr(C)]
struct Notice {
    value: u64,
    signal: u32,
    kind: u32,
    tid: u32,
    padding: [u32; 11],
}

same_layout!(Notice, sigevent, signal: sigev_signo, kind: sigev_notify);

impl Notice {
    fn is_valid(&self, task: &Task) -> bool {
        let is_signal = (1..=SIGNAL_COUNT).contains(&self.signal);
        match self.kind {
            SIGEV_NONE => true,
            // Starting a thread is the library's work.
            SIGEV_SIGNAL | SIGEV_THREAD => is_signal,
            SIGEV_THREAD_ID => is_signal && task.process.state.lock().slot_of(Pid(self.tid)).is_some(),
            _ => false,
        }
    }
}

struct Entry {
    timer: Timer,
    /// Those of the signal that was last taken.
    overruns: u32,
}

/// The POSIX timers of a process.
#[derive(Default)]
pub struct Table {
    entries: HashMap<u32, Entry>,
    next_id: u32,
}

impl Table {
    /// Deletes every timer.
    pub fn clear(&mut self) {
        self.entries = HashMap::default();
    }

    /// Arms again the timer whose signal has been taken, and puts its overruns in that.
    pub fn acknowledge(&mut self, info: &mut Info) {
        if let Some(entry) = self.entries.get_mut(&(info.fields[0] as u32))
            && let Some(overruns) = entry.timer.collect().checked_sub(1)
        {
            entry.overruns = overruns.min(MOST.into()) as u32;
            info.fields[0] |= u64::from(entry.overruns) << 32;
        }
    }

    fn unused_id(&mut self) -> u32 {
        loop {
            let id = self.next_id;
            self.next_id = (id + 1) & MOST;
            if !self.entries.contains_key(&id) {
                return id;
            }
        }
    }
}

fn with_timer<T>(task: &Task, id: u32, act: impl FnOnce(&mut Entry) -> Result<T>) -> Result<T> {
    act(task.process.timers.posix.lock().entries.get_mut(&id).ok_or(EINVAL)?)
}

fn create(task: &mut Task, clock: i32, notice: UserPtr<Notice>, into: UserPtr<u32>) -> Result<()> {
    let (notice, clock) = (notice.read_optional(task)?, Clock::for_timer(task, clock)?);
    // The room for its signal is taken now, so that an expiry is never lost.
    let room = task.shim.queued_signals.charge(task.credentials.user.real, task.limit(RLIMIT_SIGPENDING))?;
    let (room, process) = (try_arc(room).map_err(|_| EAGAIN)?, task.process.clone());
    let id = task.process.timers.posix.lock().unused_id();
    let notice = notice.unwrap_or(Notice { value: id.into(), signal: SIGALRM, ..Notice::default() });
    if !notice.is_valid(task) {
        return Err(EINVAL);
    }
    into.write(task, &id)?;
    let Notice { value, signal, kind, tid, .. } = notice;
    let mut info = Info::at(signal, SI_TIMER as u32, id.into());
    info.fields[1] = value;
    let thread = (kind == SIGEV_THREAD_ID).then_some(Pid(tid));
    let tell = move |event| {
        event != Event::Expired || kind == SIGEV_NONE || process.signal_from_timer(thread, &info, Some(&room))
    };
    let entry = Entry { timer: Timer::new(task.shim, clock, tell).map_err(|_| EAGAIN)?, overruns: 0 };
    task.process.timers.posix.lock().entries.try_put(id, entry).map(drop).map_err(|_| EAGAIN)
}

fn set(task: &mut Task, id: u32, flags: u32, new: Values, old: Values) -> Result<()> {
    let new = if new.is_null() { Err(EINVAL) } else { Setting::read(task, new) }?;
    let previous = with_timer(task, id, |entry| {
        if matches!(entry.timer.clock(), Clock::Cpu(clock) if clock.has_stopped()) {
            return Err(ESRCH);
        }
        entry.overruns = 0;
        entry.timer.set(if new.value == 0 { Setting::default() } else { new }, flags & TIMER_ABSTIME != 0)
    })?;
    if old.is_null() { Ok(()) } else { previous.write(task, old) }
}
