//! The beginning of processes, threads and programs.

use crate::namespace::{Chain, INIT, NONE, Task};
use crate::process::{Life, Name, Process, Thread};
use crate::{State, privilege};
use alloc::boxed::Box;
use core::sync::atomic::Ordering::Release;
use linux_raw_sys::general::*;
use tessera_api::errno::{EAGAIN, EEXIST, EINVAL, EPERM, ESRCH};
use tessera_api::{CredentialId, Executable, Handle, Launch, Pid, SpaceId, Usage};
use tessera_sdk::Result;
use tessera_sdk::fallible::{TryGrow, try_box};

impl State {
    /// Makes a child of the thread `creator`; with `CLONE_PARENT` a sibling, and with `CLONE_THREAD` another thread.
    pub fn create(&mut self, creator: Pid, flags: u64, chosen: Pid, space: SpaceId) -> Result<Pid> {
        let (owner, adopted) = (self.namespace.owner(creator)?, flags & u64::from(CLONE_PARENT) != 0);
        if adopted && owner == INIT {
            return Err(EINVAL);
        }
        let model = *self.namespace.thread(creator)?;
        self.check_room(self.living(owner)?, model.credential, chosen)?;
        let pid = self.namespace.allot(chosen)?;
        self.identities.reach(pid.0)?;
        let first = model.child(pid);
        if flags & u64::from(CLONE_THREAD) != 0 {
            return self.add_thread(owner, first);
        }
        let model = self.namespace.process(owner)?;
        let (parent, creator, exit_signal, parent_execs) = match adopted {
            false => (owner, creator, flags as u32 & CSIGNAL, model.execs),
            true => (model.parent, model.creator, model.exit_signal, model.parent_execs),
        };
        self.admit(try_box(Process {
            parent,
            creator,
            group: model.group,
            session: model.session,
            dumpable: model.dumpable,
            oom_adjustment: model.oom_adjustment,
            program: model.program,
            exit_signal,
            parent_execs,
            attachment: model.attachment,
            ..Process::new(first, model.limits.clone(), space)
        })?)?;
        self.namespace.append(Chain::Children, parent, pid).map(|()| pid)
    }

    /// Makes the first process. Its group and session have its own number, since zero means that a pid is free.
    pub fn create_first(&mut self, space: SpaceId) -> Result<Pid> {
        if self.namespace.population != 0 {
            return Err(EEXIST);
        }
        self.namespace.last = NONE;
        let first = Thread::new(self.namespace.allot(NONE)?, CredentialId::ROOT, Name::of_process(b"init"));
        self.identities.reach(INIT.0)?;
        self.admit(try_box(Process::new(first, self.first_limits.clone(), space))?).map(|()| INIT)
    }

    /// Checks that there may be another task, with the number that its creator may have chosen.
    #[inline]
    fn check_room(&self, process: &Process, credential: CredentialId, chosen: Pid) -> Result<()> {
        let own = self.credentials.get(credential)?;
        let exempt = own.user.real == 0 || own.can(CAP_SYS_RESOURCE) || own.can(CAP_SYS_ADMIN);
        if !exempt && self.spare_tasks(process, credential)? <= 0 || self.namespace.population >= self.most_tasks {
            return Err(EAGAIN);
        }
        match chosen.0 {
            0 => Ok(()),
            number if number >= self.namespace.limit => Err(EINVAL),
            _ if own.can(CAP_SYS_ADMIN) || own.can(CAP_CHECKPOINT_RESTORE) => Ok(()),
            _ => Err(EPERM),
        }
    }

    /// How many more tasks the process's `RLIMIT_NPROC` allows the real user of these credentials.
    pub fn spare_tasks(&self, process: &Process, credential: CredentialId) -> Result<i64> {
        let limit = process.limits[RLIMIT_NPROC as usize].soft.min(u32::MAX.into());
        Ok(limit as i64 - i64::from(self.credentials.task_count(credential)?))
    }

    fn add_thread(&mut self, process: Pid, thread: Thread) -> Result<Pid> {
        let threads = &mut self.namespace.process_mut(process)?.threads;
        let index = threads.len() as u32;
        threads.try_push(thread)?;
        self.namespace.occupy(thread.tid, Task::Thread { process, index })?;
        *self.credentials.tasks_of_user(thread.credential)? += 1;
        Ok(thread.tid)
    }

    /// Counts a process in everything but its parent's children.
    #[inline]
    fn admit(&mut self, process: Box<Process>) -> Result<()> {
        let Process { first: Thread { tid: pid, credential, .. }, parent, group, session, program, .. } = *process;
        self.namespace.occupy(pid, Task::Process(process))?;
        self.namespace.append(Chain::Members, group, pid)?;
        self.namespace.number_mut(session)?.holds += 1;
        *self.credentials.tasks_of_user(credential)? += 1;
        self.programs.share(program);
        self.mirror(pid, parent, group, session);
        Ok(())
    }

    /// Shows the shim a process's relatives.
    #[inline]
    pub fn mirror(&self, pid: Pid, parent: Pid, group: Pid, session: Pid) {
        if let Some(identity) = self.identities.get(pid.0) {
            identity.parent.store(parent.0, Release);
            identity.group.store(group.0, Release);
            identity.session.store(session.0, Release);
        }
    }

    /// A process that has not ended.
    #[inline]
    pub fn living(&self, pid: Pid) -> Result<&Process> {
        self.namespace
            .process(pid)
            .and_then(|process| if process.life == Life::Zombie { Err(ESRCH) } else { Ok(process) })
    }

    /// Undoes [`create`](Self::create), and returns a program to close.
    pub fn abandon(&mut self, pid: Pid) -> Result<Option<Handle>> {
        let process = self.living(pid)?;
        if process.children.first != NONE || !process.threads.is_empty() {
            return Err(EINVAL);
        }
        let (parent, program) = (process.parent, process.program);
        self.report_end(pid, SIGKILL, Usage::default())?;
        self.release(pid)?;
        // Another thread of the parent may have begun to wait on its account.
        self.wake_waiters(parent);
        Ok(self.programs.release(program))
    }

    /// Linux reports here that a change of user broke `RLIMIT_NPROC`, since programs do not check `setuid`.
    pub fn may_exec(&self, tid: Pid, file: &Executable) -> Result<()> {
        let (thread, process) = (self.namespace.thread(tid)?, self.living(self.namespace.owner(tid)?)?);
        if thread.over_limit && self.spare_tasks(process, thread.credential)? < 0 {
            return Err(EAGAIN);
        }
        privilege::check_program(self.credentials.get(thread.credential)?, file)
    }

    /// Records a new program. Returns how it starts, and the old program if it is to be closed.
    pub fn exec(
        &mut self,
        tid: Pid,
        file: &Executable,
        space: SpaceId,
        influence: bool,
        name: &[u8],
    ) -> Result<(Launch, Option<Handle>)> {
        let pid = self.namespace.owner(tid)?;
        self.living(pid)?;
        if tid != pid {
            self.promote(tid, pid)?;
        }
        let influence = influence || self.namespace.thread(pid)?.tracer.is_some_and(|tracer| !tracer.privileged);
        let old = self.credentials_of(pid)?;
        let dumpable = file.unreadable == 0 && privilege::is_itself(old);
        let mut secure = false;
        let credentials = self.credentials.derive(old.id, |own| {
            secure = privilege::start_program(own, file, influence);
            Ok(())
        })?;
        let program = self.programs.add(file.handle)?;
        let process = self.namespace.process_mut(pid)?;
        (process.first.name, process.first.over_limit) = (Name::of_process(name), false);
        if secure {
            process.first.death_signal = 0;
        }
        (process.dumpable, process.space, process.exit_signal) = (dumpable, space, SIGCHLD);
        process.execs = process.execs.saturating_add(1);
        let old_program = process.program.replace(program);
        self.assume(pid, &credentials)?;
        Ok((Launch { credentials, secure: secure.into() }, self.programs.release(old_program)))
    }

    /// Makes a thread take the place, and the number, of its process's first one.
    #[cold]
    fn promote(&mut self, tid: Pid, pid: Pid) -> Result<()> {
        // Its tracer follows it to its new number. What it traces itself knows it by the old one, and is let go.
        let tracer = self.namespace.thread(tid)?.tracer;
        self.release_tracees(pid, Some(tid))?;
        for traced in [pid, tid] {
            self.namespace.thread(traced)?.tracer.map_or(Ok(()), |_| self.untrace(traced))?;
        }
        let thread = *self.namespace.thread(tid)?;
        let process = self.namespace.process_mut(pid)?;
        let former = core::mem::replace(&mut process.first, Thread { tid: pid, ..thread });
        (process.first.started, process.first_ended) = (former.started, false);
        // What is forgotten next must be counted off the former thread's user.
        self.namespace.thread_mut(tid)?.credential = former.credential;
        self.forget_thread(tid)?;
        self.pass_children(pid, tid, None)?;
        tracer.map_or(Ok(()), |tracer| self.link(tracer, pid))?;
        self.announce(pid)
    }
}
