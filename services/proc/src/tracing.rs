//! Who traces whom, and what a tracer's wait finds. What a tracer does to a stopped thread is the shim's.

use crate::State;
use crate::access::Judged;
use crate::namespace::NONE;
use crate::process::Life;
use linux_raw_sys::general::{CAP_SYS_PTRACE, CLD_TRAPPED, SIGCHLD, WEXITED, WNOWAIT};
use tessera_api::child_status::{SIGNAL_BITS, explain};
use tessera_api::errno::{EPERM, ESRCH};
use tessera_api::{ChildEvent, Pid, SignalInfo, Usage, Viewer};
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;

/// What a traced thread knows of its tracer.
#[derive(Clone, Copy)]
pub struct Tracer {
    pub thread: Pid,
    /// Whether it could trace anyone when it began, so that a program may gain privilege under it.
    pub privileged: bool,
    /// Whether the traced thread has stopped for it.
    pub holds: bool,
}

/// An entry of a tracer's process. It keeps its number from being reused until the tracer has heard of the end.
#[derive(Clone, Copy)]
pub struct Tracee {
    pub tid: Pid,
    pub tracer: Pid,
    /// Its process group and real user, as of its last event.
    pub group: Pid,
    user: u32,
    /// The status that a wait would give, and what its process had used by then.
    event: Option<(u32, Usage)>,
    ended: bool,
}

impl State {
    /// Makes `tracer`, or if that is zero the tracee's parent, its tracer.
    pub fn trace(&mut self, tracer: Pid, tracee: Pid) -> Result<Pid> {
        let (pid, theirs) = (self.namespace.owner(tracee)?, self.credentials_of(tracee)?);
        let process = self.namespace.process(pid)?;
        let (thread, privileged) = if tracer == NONE {
            let parent = self.credentials_of(process.creator).map_err(|_| EPERM)?;
            if theirs.capabilities.permitted & !parent.capabilities.permitted != 0 {
                parent.require(CAP_SYS_PTRACE)?;
            }
            // A parent that never asked lends none of its privilege.
            (process.creator, theirs.can(CAP_SYS_PTRACE))
        } else {
            let own = self.credentials_of(tracer)?;
            let viewer = Viewer { process: self.namespace.owner(tracer)?, credential: own.id };
            self.may_inspect(viewer, Judged::ByRealIds, tracee)?;
            (tracer, own.can(CAP_SYS_PTRACE))
        };
        let ended = process.life == Life::Zombie || process.first_ended && tracee == pid;
        if ended || self.namespace.owner(thread)? == pid || self.namespace.thread(tracee)?.tracer.is_some() {
            return Err(EPERM);
        }
        self.link(Tracer { thread, privileged, holds: false }, tracee).map(|()| thread)
    }

    pub fn inherit_tracer(&mut self, creator: Pid, child: Pid) -> Result<()> {
        let tracer = self.namespace.thread(creator)?.tracer.ok_or(ESRCH)?;
        if self.namespace.thread(child)?.tracer.is_some() {
            return Err(EPERM);
        }
        self.link(Tracer { holds: false, ..tracer }, child)
    }

    pub fn link(&mut self, tracer: Tracer, tid: Pid) -> Result<()> {
        let group = self.namespace.process(self.namespace.owner(tid)?)?.group;
        let entry = Tracee { tid, tracer: tracer.thread, group, user: 0, event: None, ended: false };
        self.namespace.process_mut(self.namespace.owner(tracer.thread)?)?.tracees.try_push(entry)?;
        self.namespace.number_mut(tid)?.holds += 1;
        self.namespace.thread_mut(tid).map(|thread| thread.tracer = Some(tracer))
    }

    /// The process that traces a thread, and the index of the thread's entry there.
    fn entry_of(&self, tid: Pid) -> Result<(Pid, usize)> {
        let pid = self.namespace.owner(self.namespace.thread(tid)?.tracer.ok_or(ESRCH)?.thread)?;
        let mut entries = self.namespace.process(pid)?.tracees.iter();
        Ok((pid, entries.position(|entry| entry.tid == tid && !entry.ended).ok_or(ESRCH)?))
    }

    fn remove_entry(&mut self, pid: Pid, index: usize) -> Result<Tracee> {
        let entry = self.namespace.process_mut(pid)?.tracees.remove(index);
        self.namespace.number_mut(entry.tid)?.holds -= 1;
        // A wait may have nothing left to wait for.
        self.wake_waiters(pid);
        Ok(entry)
    }

    pub fn untrace(&mut self, tid: Pid) -> Result<()> {
        let (pid, index) = self.entry_of(tid)?;
        self.namespace.thread_mut(tid)?.tracer = None;
        self.remove_entry(pid, index).map(drop)
    }

    /// Records a stop, or with zero its end.
    pub fn report_trap(&mut self, tid: Pid, status: u32) -> Result<()> {
        if let Some(tracer) = &mut self.namespace.thread_mut(tid)?.tracer {
            tracer.holds = status != 0;
        }
        if status != 0 {
            return self.tell_tracer(tid, status, Usage::default(), false);
        }
        let (pid, index) = self.entry_of(tid)?;
        self.namespace.process_mut(pid).map(|process| process.tracees[index].event = None)
    }

    /// Tells the tracer of a thread that has ended, if it has one. Returns whether that is left to the parent's wait.
    #[inline]
    pub fn report_end(&mut self, tid: Pid, status: u32, usage: Usage) -> Result<bool> {
        if self.namespace.thread(tid)?.tracer.is_none() {
            return Ok(false);
        }
        if self.is_traced_by_parent(tid) {
            return self.untrace(tid).map(|()| true);
        }
        self.tell_tracer(tid, status, usage, true)?;
        self.namespace.thread_mut(tid)?.tracer = None;
        Ok(false)
    }

    /// Whether a process's parent hears of its stops as its tracer.
    pub fn is_traced_by_parent(&self, pid: Pid) -> bool {
        self.namespace.process(pid).is_ok_and(|process| self.entry_of(pid).is_ok_and(|(by, _)| by == process.parent))
    }

    #[cold]
    fn tell_tracer(&mut self, tid: Pid, status: u32, usage: Usage, ended: bool) -> Result<()> {
        let ((pid, index), user) = (self.entry_of(tid)?, self.credentials_of(tid)?.user.real);
        let group = self.namespace.process(self.namespace.owner(tid)?)?.group;
        // The newest event goes last, so that none waits for ever behind a busy thread's.
        let entries = &mut self.namespace.process_mut(pid)?.tracees[index..];
        entries[0] = Tracee { group, user, event: Some((status, usage)), ended, ..entries[0] };
        entries.rotate_left(1);
        let (code, value) = if ended { explain(status) } else { (CLD_TRAPPED, status >> 8 & SIGNAL_BITS) };
        let signal = SignalInfo { signal: SIGCHLD, code: code as i32, process: tid, user, value: value.into() };
        // The event stands even if the tracer is on its way out.
        let _ = self.tasks.signal_about_child(pid, signal, [usage.user_time, usage.system_time]);
        self.wake_waiters(pid);
        Ok(())
    }

    /// Lets go of the tracees of a process's thread, or with none of all of its threads.
    #[inline]
    pub fn release_tracees(&mut self, pid: Pid, thread: Option<Pid>) -> Result<()> {
        let is_its = |entry: &Tracee| thread.is_none_or(|thread| entry.tracer == thread);
        while let Some(index) = self.namespace.process(pid)?.tracees.iter().rposition(is_its) {
            let Tracee { tid, ended, event, .. } = self.remove_entry(pid, index)?;
            if !ended {
                self.namespace.thread_mut(tid)?.tracer = None;
                let unseen = event.map_or(0, |(status, _)| status >> 8);
                // A thread that the shim does not yet know to be traced finds out at its first stop.
                let _ = self.inspection.release_tracee(self.namespace.owner(tid)?, tid, unseen);
            }
        }
        Ok(())
    }

    /// Takes the earliest event of a process's selected tracees.
    #[cold]
    pub fn take_trap(
        &mut self,
        pid: Pid,
        options: u32,
        selected: impl Fn(&Tracee) -> bool,
    ) -> Result<Option<ChildEvent>> {
        let entries = &mut self.namespace.process_mut(pid)?.tracees;
        let wanted = |entry: &Tracee| selected(entry) && (!entry.ended || options & WEXITED != 0);
        let found = entries
            .iter()
            .enumerate()
            .find_map(|(index, entry)| Some((index, *entry, entry.event.filter(|_| wanted(entry))?)));
        let Some((index, Tracee { tid, user, ended, .. }, (status, usage))) = found else { return Ok(None) };
        if options & WNOWAIT == 0 {
            entries[index].event = None;
            if ended {
                self.remove_entry(pid, index)?;
            }
        }
        Ok(Some(ChildEvent { process: tid, status, user, trapped: (!ended).into(), usage }))
    }
}
