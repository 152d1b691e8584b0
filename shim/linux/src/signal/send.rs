//! Making a signal pending, and choosing the thread that is to take it.

use super::action::Effect;
use super::charge::Charge;
use super::{Info, Queue, SIGNAL_COUNT, SignalSet};
use crate::Task;
use crate::process::{FIRST_PROCESS, Member, Process, State};
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::errno::{EAGAIN, EINVAL, ESRCH};
use tessera_api::{Pid, SignalInfo};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, try_arc};

/// The signals that act on job control as soon as they are sent.
const JOB_CONTROL: SignalSet = SignalSet(SignalSet::STOPPING.0 | SignalSet::only(SIGCONT).0);

impl Member {
    #[inline(always)]
    fn accepted(&self) -> SignalSet {
        !self.blocked | self.awaited
    }
}

impl Process {
    /// Sends a signal to whichever thread will take it. Signal zero is only a test.
    pub fn signal(&self, info: &Info) -> Result<()> {
        self.send(&mut self.state.lock(), None, info, None).map(drop)
    }

    /// Sends a signal to one thread.
    pub fn signal_thread(&self, tid: Pid, info: &Info) -> Result<()> {
        let mut state = self.state.lock();
        let slot = state.slot_of(tid).ok_or(ESRCH)?;
        self.send(&mut state, Some(slot), info, None).map(drop)
    }

    /// Sends a timer's signal, in the `room` that the timer has for it if any. Returns whether the timer should wait for
    /// it to be taken, which it need not if the signal is ignored or merges with another.
    pub fn signal_from_timer(&self, thread: Option<Pid>, info: &Info, room: Option<&Arc<Charge>>) -> bool {
        let mut state = self.state.lock();
        let target = thread.map(|tid| state.slot_of(tid));
        // Its thread may be gone for good, or its last signal may still be queued.
        if target == Some(None) || room.is_some_and(|room| !room.is_unique()) {
            return true;
        }
        self.send(&mut state, target.flatten(), &Info { awaited: 1, ..*info }, room) == Ok(true)
    }

    /// Returns whether the signal has an entry of its own in a queue.
    #[inline]
    fn send(&self, state: &mut State, target: Option<u32>, info: &Info, room: Option<&Arc<Charge>>) -> Result<bool> {
        let signal = info.signal;
        if signal > SIGNAL_COUNT {
            return Err(EINVAL);
        }
        if signal == 0 || state.exit_status.is_some() {
            return if state.member_count == 0 { Err(ESRCH) } else { Ok(false) };
        }
        if JOB_CONTROL.contains(signal) {
            self.control_job(state, signal);
        }
        if signal == SIGCHLD && state.declines_news_of_child(info.code) {
            return Ok(false);
        }
        let effect = state.actions.get(signal).effect(signal, self.pid == FIRST_PROCESS);
        let accepts = |&(slot, member): &(u32, &Member)| member.accepted().contains(signal) && !state.dooms(slot);
        let recipient = match target {
            Some(slot) => state.members.get(slot).map(|member| (slot, member)).filter(accepts),
            None => state.members.iter().find(accepts),
        };
        // A blocked signal is kept whatever its action, which may change before it is taken.
        let unblocked = recipient.is_some_and(|(_, member)| !member.blocked.contains(signal));
        let recipient = recipient.map(|(slot, _)| slot);
        match effect {
            // A tracer sees every signal that could be caught, and may change it.
            _ if state.traced != 0 && signal != SIGKILL => {}
            Effect::Nothing if unblocked => return Ok(false),
            Effect::Kill if unblocked && (state.stop_signal == 0 || signal == SIGKILL) => {
                self.doom(state, signal, None);
                return Ok(false);
            }
            _ => {}
        }
        let entered = match room {
            None if signal < SIGRTMIN => state.queue(target).add(info),
            _ => self.append(state, target, info, room)?,
        };
        state.listeners.tell();
        if let Some(slot) = recipient {
            state.member(slot).thread.interrupt();
        }
        Ok(entered)
    }

    /// Queues a signal behind others of its number, at the cost of the user who receives it.
    #[inline(never)]
    fn append(&self, state: &mut State, target: Option<u32>, info: &Info, room: Option<&Arc<Charge>>) -> Result<bool> {
        let receiver = target.map_or(state.first_member(), |slot| state.members.get(slot)).ok_or(ESRCH)?;
        let (user, limit) = (receiver.credentials.user.real, self.limits[RLIMIT_SIGPENDING as usize].load(Relaxed));
        let own_room = || self.shim.queued_signals.charge(user, limit).and_then(try_arc);
        let queue = state.queue(target);
        let entered = room.cloned().map_or_else(own_room, Ok).and_then(|room| queue.append(info, room)).is_ok();
        // `kill` and timers cannot fail for lack of room: the signal then arrives without its details.
        if !entered && room.is_none() && info.code != SI_USER as i32 {
            return Err(EAGAIN);
        }
        queue.mark(info.signal);
        Ok(entered)
    }

    #[cold]
    fn control_job(&self, state: &mut State, signal: u32) {
        if signal == SIGCONT {
            state.discard(SignalSet::STOPPING);
            self.resume(state);
        } else {
            state.discard(SignalSet::only(SIGCONT));
        }
    }
}

impl State {
    /// The queue of a thread, or of the process.
    #[inline(always)]
    fn queue(&mut self, slot: Option<u32>) -> &mut Queue {
        match slot {
            Some(slot) => &mut self.member(slot).pending,
            None => &mut self.pending,
        }
    }

    fn declines_news_of_child(&self, code: i32) -> bool {
        let action = self.actions.get(SIGCHLD);
        match code as u32 {
            CLD_STOPPED | CLD_CONTINUED => action.is_ignore() || action.has(SA_NOCLDSTOP),
            CLD_EXITED | CLD_KILLED => action.is_ignore(),
            _ => false,
        }
    }

    /// Whether the calling thread is doomed, must park, or has a stop signal of the process's to take.
    #[cold]
    pub fn halts(&mut self, slot: u32) -> bool {
        let stops = self.pending.signals() & SignalSet::STOPPING & !self.member(slot).blocked;
        self.dooms(slot) || self.stop_signal != 0 || !stops.is_empty()
    }

    /// Drops these signals wherever they are pending.
    pub(super) fn discard(&mut self, signals: SignalSet) {
        self.pending.discard(signals);
        self.members.values_mut().for_each(|member| member.pending.discard(signals));
    }

    /// Drops the signals of POSIX timers wherever they are pending.
    pub fn discard_from_posix_timers(&mut self) {
        self.pending.discard_from_posix_timers();
        self.members.values_mut().for_each(|member| member.pending.discard_from_posix_timers());
    }

    /// Finds other threads for those of the process's pending signals that a thread has stopped accepting.
    #[inline(always)]
    pub fn hand_over(&self, refused: SignalSet) {
        let orphans = self.pending.signals() & refused;
        if !orphans.is_empty() {
            self.alert_takers(orphans);
        }
    }

    #[cold]
    fn alert_takers(&self, mut signals: SignalSet) {
        for (slot, member) in self.members.iter() {
            if !(signals & member.accepted()).is_empty() && !self.dooms(slot) {
                member.thread.interrupt();
                signals = signals & !member.accepted();
            }
        }
    }

    /// Sets the calling thread's mask, and says whether it then has a signal to take.
    #[inline(always)]
    pub(super) fn set_blocked(&mut self, slot: u32, mask: SignalSet) -> bool {
        let mask = mask & !SignalSet::UNSTOPPABLE;
        let member = self.member(slot);
        let (old, own) = (core::mem::replace(&mut member.blocked, mask), member.pending.signals());
        self.hand_over(mask & !old);
        !((own | self.pending.signals()) & !mask).is_empty()
    }

    /// Takes one of the wanted signals for the calling thread.
    #[inline(always)]
    pub(super) fn take(&mut self, slot: u32, wanted: SignalSet) -> Option<Info> {
        self.member(slot).pending.take(wanted).or_else(|| self.pending.take(wanted))
    }
}

impl Task {
    /// A signal with this thread as its sender.
    #[inline(always)]
    pub(super) fn signed(&self, signal: u32, code: i32) -> SignalInfo {
        SignalInfo { signal, code, process: self.pid(), user: self.credentials.user.real, value: 0 }
    }

    /// The signals that are pending for this thread or its process.
    pub fn pending_signals(&self) -> SignalSet {
        let mut state = self.process.state.lock();
        state.pending.signals() | state.member(self.slot).pending.signals()
    }

    /// Takes one of those, whatever its action and the mask. It may sleep.
    pub fn take_signal(&self, wanted: SignalSet) -> Option<Info> {
        let mut info = self.process.state.lock().take(self.slot, wanted & !SignalSet::UNSTOPPABLE)?;
        self.acknowledge(&mut info);
        Some(info)
    }

    /// Tells the timer that waits for a signal, if one does, that it has been taken. No spin lock may be held.
    #[inline(always)]
    pub(super) fn acknowledge(&self, info: &mut Info) {
        if info.awaited != 0 {
            info.awaited = 0;
            self.process.timers.acknowledge(info);
        }
    }

    /// Sends a standard signal to this thread, as a write to a broken pipe does.
    pub fn raise(&self, signal: u32) {
        let info = self.signed(signal, SI_USER as i32).into();
        // A standard signal for a living thread is never refused.
        let _ = self.process.send(&mut self.process.state.lock(), Some(self.slot), &info, None);
    }
}
