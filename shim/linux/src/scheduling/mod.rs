//! How and where threads run.

mod affinity;
mod barrier;
mod limits;
mod nice;
mod policy;
mod sequence;

pub use policy::{Choice, inherit};
pub use sequence::FACTS;

use crate::Task;
use crate::dispatch::Handler;
use crate::process::{Member, Process};
use linux_raw_sys::general::CAP_SYS_NICE;
use tessera_api::Pid;
use tessera_api::errno::ESRCH;
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] =
    join_calls![affinity::CALLS, barrier::CALLS, nice::CALLS, policy::CALLS, sequence::CALLS];

/// The part of a thread's scheduling state that no other thread needs.
#[derive(Default)]
pub struct Private {
    sequences: Option<sequence::Registration>,
    streak: Option<limits::Streak>,
}

impl Private {
    /// The state of a child. One that shares its parent's memory cannot share its area for sequences.
    pub fn for_child(&self, shares_memory: bool) -> Self {
        Self { sequences: self.sequences.filter(|_| !shares_memory), streak: None }
    }
}

impl Task {
    /// Runs `act` on any thread, under its process's lock. Zero is this one.
    pub fn with_thread<T>(&self, tid: u32, act: impl FnOnce(&Process, &mut Member) -> Result<T>) -> Result<T> {
        let mut state = self.process.state.lock();
        if let Some(slot) = if tid == 0 || tid == self.tid.0 { Some(self.slot) } else { state.slot_of(Pid(tid)) } {
            return act(&self.process, state.member(slot));
        }
        drop(state);
        let process = self.shim.registry.find(self.owner_of(tid)?)?;
        let mut state = process.state.lock();
        let slot = state.slot_of(Pid(tid)).ok_or(ESRCH)?;
        act(&process, state.member(slot))
    }

    /// Does what is due after a tick, a preemption or a move to another CPU.
    #[cold]
    pub fn answer_recall(&mut self) {
        self.publish_cpu();
        self.shim.timers.tick(self);
        self.enforce_time_limits();
    }
}

/// A thread may reschedule those of its own user that have no capability that it lacks.
fn check_owner(task: &Task, member: &Member) -> Result<()> {
    let (own, other) = (&task.credentials, &member.credentials);
    let same_user = [other.user.real, other.user.effective].contains(&own.user.effective);
    if same_user && other.capabilities.permitted & !own.capabilities.permitted == 0 {
        Ok(())
    } else {
        task.require(CAP_SYS_NICE)
    }
}
