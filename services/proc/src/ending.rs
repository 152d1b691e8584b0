//! The end of threads and processes, and what becomes of their children.

use crate::State;
use crate::namespace::{Chain, INIT, NONE, Task};
use crate::process::{Life, Process, Thread};
use linux_raw_sys::general::{SI_USER, SIGCHLD};
use tessera_api::errno::ESRCH;
use tessera_api::{CredentialId, Handle, Pid, SignalInfo, Usage};
use tessera_sdk::{Result, log};

impl State {
    /// Records the end of a thread, whose children become another's.
    pub fn end_thread(&mut self, tid: Pid, status: u32) -> Result<()> {
        let (pid, credential) = (self.namespace.owner(tid)?, self.namespace.thread(tid)?.credential);
        self.release_tracees(pid, Some(tid))?;
        if tid == pid {
            self.namespace.process_mut(pid)?.first_ended = true;
            self.announce(pid)?;
        } else {
            self.report_end(tid, status, Usage::default())?;
            self.forget_thread(tid)?;
        }
        // The children of the last thread are told when the process exits.
        let process = self.namespace.process(pid)?;
        let succeeded = !process.first_ended || !process.threads.is_empty();
        self.pass_children(pid, tid, succeeded.then_some(credential))
    }

    /// Frees the number of a thread that is not its process's first.
    pub fn forget_thread(&mut self, tid: Pid) -> Result<()> {
        let Task::Thread { process: pid, index } = self.namespace.number(tid)?.task else { return Err(ESRCH) };
        let threads = &mut self.namespace.process_mut(pid)?.threads;
        let credential = threads.swap_remove(index as usize).credential;
        if let Some(&Thread { tid: moved, .. }) = threads.get(index as usize) {
            self.namespace.number_mut(moved)?.task = Task::Thread { process: pid, index };
        }
        self.vacate(tid, credential)
    }

    #[inline]
    fn vacate(&mut self, task: Pid, credential: CredentialId) -> Result<()> {
        *self.credentials.tasks_of_user(credential)? -= 1;
        self.namespace.vacate(task)?;
        self.announce(task)
    }

    /// Gives the children of a thread to a living thread of its process. With its credentials, it signals its death.
    pub fn pass_children(&mut self, pid: Pid, from: Pid, mourned: Option<CredentialId>) -> Result<()> {
        let process = self.namespace.process(pid)?;
        let (heir, mut next) = (process.living_thread(), process.children.first);
        while let child @ Pid(1..) = next {
            next = self.namespace.next(Chain::Children, child)?;
            let creator = &mut self.namespace.process_mut(child)?.creator;
            if *creator == from {
                *creator = heir;
                mourned.map_or(Ok(()), |credential| self.signal_death(pid, credential, child))?;
            }
        }
        Ok(())
    }

    /// Sends a child the signals that its threads chose with `PR_SET_PDEATHSIG`.
    fn signal_death(&self, parent: Pid, credential: CredentialId, child: Pid) -> Result<()> {
        let user = self.credentials.get(credential)?.user.real;
        for thread in self.namespace.process(child)?.all_threads().filter(|thread| thread.death_signal != 0) {
            let signal = thread.death_signal.into();
            let signal = SignalInfo { signal, code: SI_USER as i32, process: parent, user, value: 0 };
            // As on Linux, a parent that could not have sent it by `kill` sends nothing.
            let _ = self.kill(parent, credential, thread.tid.0.cast_signed(), signal);
        }
        Ok(())
    }

    /// The first half of an exit. Returns a program to close and a terminal to give back, which must be done before
    /// [`exit`](Self::exit): once the parent knows, it may rewrite the one and hand out the other.
    pub fn let_go(&mut self, pid: Pid) -> Result<(Option<Handle>, Option<u32>)> {
        let program = self.namespace.process_mut(pid)?.program.take();
        Ok((self.programs.release(program), self.end_control(pid)?))
    }

    /// Makes a process a zombie, finds its children a new parent, and tells its own.
    pub fn exit(&mut self, pid: Pid, status: u32, ignored: bool, usage: Usage) -> Result<()> {
        self.release_tracees(pid, None)?;
        while let Some(&Thread { tid, .. }) = self.living(pid)?.threads.last() {
            self.report_end(tid, status, Usage::default())?;
            self.forget_thread(tid)?;
        }
        let process = self.namespace.process_mut(pid)?;
        (process.life, process.usage, process.first_ended) = (Life::Zombie, usage, true);
        let Process { parent, group, session, children, .. } = *process;
        if pid == INIT {
            log::error!("the first process has ended, with status {status:#x}");
            return Ok(());
        }
        if children.first != NONE {
            self.bequeath_children(pid, parent)?;
        }
        self.hang_up_if_orphaned(group, session, parent)?;
        self.announce(pid)?;
        // A tracer hears of the end whatever it has done about `SIGCHLD`.
        let traced = self.report_end(pid, status, usage)?;
        self.report_exit(pid, status, ignored && !traced)
    }

    /// Gives a process's children to the nearest ancestor that has asked for orphans, or else to the first process.
    #[cold]
    fn bequeath_children(&mut self, pid: Pid, mut heir: Pid) -> Result<()> {
        while heir != INIT && !self.namespace.process(heir)?.subreaper {
            heir = self.namespace.process(heir)?.parent;
        }
        while let child @ Pid(1..) = self.namespace.process(pid)?.children.first {
            self.hand_over(child, pid, heir)?;
        }
        Ok(())
    }

    fn hand_over(&mut self, child: Pid, parent: Pid, heir: Pid) -> Result<()> {
        let (event, creator) = (self.namespace.process(child)?.event, self.namespace.process(heir)?.living_thread());
        self.set_event(child, None)?;
        self.namespace.unlink(Chain::Children, parent, child)?;
        self.namespace.append(Chain::Children, heir, child)?;
        let process = self.namespace.process_mut(child)?;
        (process.parent, process.creator, process.exit_signal) = (heir, creator, SIGCHLD);
        let Process { group, session, life, .. } = *process;
        self.mirror(child, heir, group, session);
        self.signal_death(parent, self.namespace.thread(parent)?.credential, child)?;
        self.hang_up_if_orphaned(group, session, parent)?;
        if let (Life::Zombie, Some(status)) = (life, event) {
            let ignored = self.tasks.inspect(heir).is_ok_and(|heir| heir.ignored >> (SIGCHLD - 1) & 1 != 0);
            return self.report_exit(child, status, ignored);
        }
        self.set_event(child, event)?;
        self.wake_waiters(heir);
        Ok(())
    }

    /// Forgets a process that has no children, further threads or program.
    pub fn release(&mut self, pid: Pid) -> Result<()> {
        self.set_event(pid, None)?;
        let Process { parent, group, session, first: Thread { credential, .. }, .. } = *self.namespace.process(pid)?;
        if parent != NONE {
            self.namespace.unlink(Chain::Children, parent, pid)?;
        }
        self.namespace.unlink(Chain::Members, group, pid)?;
        self.namespace.number_mut(session)?.holds -= 1;
        self.mirror(pid, NONE, NONE, NONE);
        self.vacate(pid, credential)
    }
}
