//! Whom to kill when memory has run out. Nothing here allocates.

use crate::ProcessManager;
use crate::namespace::INIT;
use crate::process::{Life, Process};
use linux_raw_sys::general::{SI_KERNEL, SIGKILL};
use tessera_api::errno::ESRCH;
use tessera_api::{Pid, SignalInfo, SpaceId};
use tessera_sdk::{PAGE_SIZE, Result, log};

/// The unit of `oom_score_adj` is this part of all memory.
const SCALE: i64 = 1000;
/// The `oom_score_adj` of a process that is never killed.
const EXEMPT: i16 = -1000;

/// A process that may be killed, as it was a moment ago.
#[derive(Clone, Copy, PartialEq)]
struct Candidate {
    pid: Pid,
    space: SpaceId,
    adjustment: i16,
}

impl Candidate {
    fn of(pid: Pid, process: &Process) -> Option<Self> {
        let [adjustment, _] = process.oom_adjustment;
        let is_spared = pid == INIT || adjustment == EXEMPT || process.life == Life::Zombie || process.sacrificed;
        (!is_spared).then_some(Self { pid, space: process.space, adjustment })
    }

    /// Its pages, as its adjustment makes them count.
    fn badness(self, pages: u64, frames: u64) -> i64 {
        pages.cast_signed() + i64::from(self.adjustment) * frames.cast_signed() / SCALE
    }
}

impl ProcessManager {
    fn candidate_from(&self, first: u32) -> Option<Candidate> {
        self.state.lock().namespace.processes(first).find_map(|(pid, process)| Candidate::of(pid, process))
    }

    /// The one to lose, and its pages. One whose space is being freed comes first, and has none.
    fn choose_victim(&self) -> Option<(Candidate, Option<u64>)> {
        let candidates = core::iter::successors(self.candidate_from(0), |last| self.candidate_from(last.pid.0 + 1));
        let weighed = candidates.filter_map(|candidate| match self.needs.memory.footprint(candidate.space) {
            Err(ESRCH) => Some((candidate, None)),
            // One that has no thread yet could not be waited for.
            pages => self.needs.tasks.inspect(candidate.pid).and(pages).ok().map(|pages| (candidate, Some(pages))),
        });
        weighed.max_by_key(|&(candidate, pages)| pages.map_or(i64::MAX, |pages| candidate.badness(pages, self.frames)))
    }

    pub(crate) fn kill_for_memory(&self) -> Result<Pid> {
        let (victim @ Candidate { pid, .. }, pages) = self.choose_victim().ok_or(ESRCH)?;
        let mut state = self.state.lock();
        // If it has ended or changed meanwhile, the caller tries again, and asks again if it must.
        if let Ok(process) = state.namespace.process_mut(pid)
            && Candidate::of(pid, process) == Some(victim)
        {
            process.sacrificed = true;
            let signal = SignalInfo { signal: SIGKILL, code: SI_KERNEL as i32, ..SignalInfo::default() };
            if let Some(pages) = pages
                && self.needs.tasks.signal(pid, signal).is_ok()
            {
                let (name, size) = (process.first.name.text().escape_ascii(), pages * (PAGE_SIZE as u64 >> 10));
                log::warn!("out of memory: killed process {} ({name}), which had {size} kB", pid.0);
            }
        }
        Ok(pid)
    }

    /// `oom_score`, on Linux's scale: from 0 to 2000, and 666 for no badness.
    pub(crate) fn oom_score(&self, pid: Pid) -> Result<i64> {
        let candidate = Candidate::of(pid, self.state.lock().namespace.process(pid)?);
        let badness =
            candidate.and_then(|it| Some(it.badness(self.needs.memory.footprint(it.space).ok()?, self.frames)));
        Ok(badness.map_or(0, |badness| (SCALE + badness * SCALE / self.frames.cast_signed()) * 2 / 3))
    }
}
