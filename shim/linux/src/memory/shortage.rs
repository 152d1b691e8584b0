//! Getting a thread the frames that it was refused: from the CPUs' caches, or from a process that `proc` kills.

use crate::{Shim, Task};
use linux_raw_sys::general::SIGKILL;
use tessera_api::Pid;
use tessera_api::errno::ENOMEM;
use tessera_core::memory;
use tessera_core::thread::TICK;
use tessera_core::wait::{self, Key};
use tessera_sdk::time::{SECOND, monotonic};
use tessera_sdk::{Error, Result, log};

/// With fewer spare frames than this, memory has run out.
const FEWEST_FRAMES: usize = 64;
/// How long a victim has to end. If it is stuck, as in a service, another is then chosen.
const PATIENCE: u64 = 10 * SECOND;

/// The process that was last chosen.
#[derive(Clone, Copy, Default)]
pub struct Victim {
    pid: Pid,
    deadline: u64,
}

impl Victim {
    /// A process leaves the registry once it has let go of its memory.
    fn is_awaited(self, shim: &Shim) -> bool {
        let is_ending = || shim.registry.find(self.pid).is_ok_and(|process| process.state.lock().exit_status.is_some());
        monotonic() < self.deadline && is_ending()
    }
}

/// How many spare frames make another attempt at something worth while. That doubles with each failure, since what was
/// gathered may be too little, or of the wrong kind.
pub struct Demand(usize);

impl Demand {
    /// The demand before any failure.
    pub const FIRST: Self = Self(FEWEST_FRAMES);

    /// Succeeds if an attempt failed for want of frames and should be made again. It may sleep until a process has
    /// ended, so the thread must hold nothing that ending takes.
    #[cold]
    pub fn press(&mut self, task: &Task, error: Error) -> Result<()> {
        let (shim, is_doomed) = (task.shim, || task.process.state.lock().dooms(task.slot));
        if !matches!(error, Error::NO_MEMORY | ENOMEM) || !memory::lacked_frames() || is_doomed() {
            return Err(error);
        }
        // Under the lock, no one is chosen on a count of frames from before the last victim's end.
        let mut latest = shim.victim.lock();
        if !latest.is_awaited(shim) {
            if memory::gather_frames() >= self.0 {
                self.0 *= 2;
                return Ok(());
            }
            *latest = Victim { pid: shim.control.sacrifice().or(Err(error))?, deadline: monotonic() + PATIENCE };
            if let Ok(process) = shim.registry.find(latest.pid) {
                process.state.lock().is_sacrificed = true;
                process.announce();
            }
        }
        let victim = *latest;
        drop(latest);
        while !is_doomed() {
            if !victim.is_awaited(shim) {
                *self = Self::FIRST;
                return Ok(());
            }
            // An ending process wakes no one, to keep that cheap, so the wait can only time out.
            let _ = wait::wait(Key::of(self), wait::ANY, || Ok(true), monotonic() + TICK, false);
        }
        Err(error)
    }

    /// The same for a fault, which kills the process if memory cannot be had.
    #[cold]
    pub fn press_or_die(&mut self, task: &Task, error: Error) -> Result<()> {
        let outcome = self.press(task, error);
        if outcome == Err(Error::NO_MEMORY) && !task.process.state.lock().dooms(task.slot) {
            log::warn!("out of memory: killed process {}, for which no other could make room", task.pid().0);
            task.end_process(SIGKILL);
            task.thread.interrupt();
        }
        outcome
    }
}

impl Task {
    /// Repeats an attempt for as long as it lacks frames and some can be found.
    #[inline(always)]
    pub fn with_frames<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut demand = Demand::FIRST;
        loop {
            match attempt() {
                Err(error) => demand.press(self, error)?,
                done => return done,
            }
        }
    }
}
