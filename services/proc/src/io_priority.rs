//! The priority of a thread's block I/O. It is a hint, as it is to those of Linux's disk schedulers that ignore it.

use crate::State;
use crate::namespace::{Chain, NONE};
use crate::process::{Process, Thread};
use alloc::vec::Vec;
use linux_raw_sys::general::{CAP_SYS_ADMIN, CAP_SYS_NICE, SCHED_FIFO, SCHED_IDLE, SCHED_RR};
use tessera_api::errno::{EINVAL, EPERM, ESRCH};
use tessera_api::{Pid, ThreadSnapshot};
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;

// Whom a call means.
const THREAD: u32 = 1;
const GROUP: u32 = 2;
const USER: u32 = 3;

// A priority is a class, and in the low bits a level. The lower number is served first.
const CLASS_SHIFT: u32 = 13;
const LEVELS: u32 = 8;
const UNSET: u32 = 0;
const REAL_TIME: u32 = 1;
const BEST_EFFORT: u32 = 2;
const IDLE: u32 = 3;

/// The priority of a thread that has set none.
fn implied(thread: ThreadSnapshot) -> u32 {
    let class = match thread.policy {
        SCHED_FIFO | SCHED_RR => REAL_TIME,
        SCHED_IDLE => IDLE,
        _ => BEST_EFFORT,
    };
    class << CLASS_SHIFT | (thread.nice.saturating_add(20) / 5) as u32
}

impl State {
    /// The threads that a call means, of which there is at least one.
    fn chosen_threads(&self, caller: Pid, kind: u32, id: u32) -> Result<Vec<Thread>> {
        let mut threads = Vec::new();
        let mut add = |(_, process): (Pid, &Process), user: Option<u32>| {
            let is_users = |thread: &&Thread| {
                user.is_none_or(|user| self.credentials.get(thread.credential).is_ok_and(|own| own.user.real == user))
            };
            process.all_threads().filter(is_users).try_for_each(|thread| threads.try_push(*thread))
        };
        match (kind, Pid(id)) {
            (THREAD, tid) => threads.try_push(*self.namespace.thread(if tid == NONE { caller } else { tid })?),
            (GROUP, group) => {
                let own = self.namespace.process(self.namespace.owner(caller)?)?.group;
                self.namespace
                    .walk(Chain::Members, if group == NONE { own } else { group })
                    .try_for_each(|member| add(member, None))
            }
            (USER, _) => {
                let user = if id == 0 { self.credentials_of(caller)?.user.real } else { id };
                self.namespace.processes(0).try_for_each(|process| add(process, Some(user)))
            }
            _ => Err(EINVAL),
        }?;
        if threads.is_empty() { Err(ESRCH) } else { Ok(threads) }
    }

    /// `ioprio_get`: what one thread has set, or the best that is in force among several.
    pub fn io_priority(&self, caller: Pid, kind: u32, id: u32) -> Result<u32> {
        let in_force = |thread: &Thread| match u32::from(thread.io_priority) {
            priority if kind == THREAD || priority >> CLASS_SHIFT != UNSET => priority,
            _ => implied(
                self.namespace
                    .owner(thread.tid)
                    .and_then(|pid| self.inspection.thread(pid, thread.tid))
                    .unwrap_or_default(),
            ),
        };
        self.chosen_threads(caller, kind, id)?.iter().map(in_force).min().ok_or(ESRCH)
    }

    /// `ioprio_set`.
    pub fn set_io_priority(&mut self, caller: Pid, kind: u32, id: u32, priority: u16) -> Result<()> {
        let own = *self.credentials_of(caller)?;
        match u32::from(priority) >> CLASS_SHIFT {
            REAL_TIME if !own.can(CAP_SYS_ADMIN) && !own.can(CAP_SYS_NICE) => return Err(EPERM),
            REAL_TIME | BEST_EFFORT | IDLE => {}
            UNSET if u32::from(priority).is_multiple_of(LEVELS) => {}
            _ => return Err(EINVAL),
        }
        for Thread { tid, credential, .. } in self.chosen_threads(caller, kind, id)? {
            if ![own.user.real, own.user.effective].contains(&self.credentials.get(credential)?.user.real) {
                own.require(CAP_SYS_NICE)?;
            }
            self.namespace.thread_mut(tid)?.io_priority = priority;
        }
        Ok(())
    }
}
