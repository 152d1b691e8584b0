//! The beginning and end of processes and threads.

use crate::namespace::{Chain, INIT, NONE, Task};
use crate::process::{Life, Name, Process};
use crate::{State, privilege};
use alloc::boxed::Box;
use core::sync::atomic::Ordering::Release;
use linux_raw_sys::general::{CLONE_PARENT, CSIGNAL, RLIMIT_NPROC, SIGCHLD};
use tessera_api::errno::{EAGAIN, EEXIST, EINVAL, ESRCH};
use tessera_api::{CredentialId, Credentials, Executable, Handle, Pid, Usage};
use tessera_sdk::fallible::{TryGrow, try_box};
use tessera_sdk::{Result, log};

impl State {
    /// Makes a child of `creator`, or with `CLONE_PARENT` a sibling.
    pub fn create(&mut self, creator: Pid, credential: CredentialId, flags: u64) -> Result<Pid> {
        let model = self.living(creator)?;
        let (parent, exit_signal, parent_execs) = match flags & u64::from(CLONE_PARENT) {
            0 => (creator, flags as u32 & CSIGNAL, model.execs),
            _ if creator == INIT => return Err(EINVAL),
            _ => (model.parent, model.exit_signal, model.parent_execs),
        };
        self.check_task_limit(model, credential)?;
        let child = try_box(Process {
            parent,
            group: model.group,
            session: model.session,
            guarded: model.guarded,
            program: model.program,
            exit_signal,
            parent_execs,
            attachment: model.attachment,
            ..Process::new(credential, model.limits.clone(), model.name)
        })?;
        let pid = self.admit(child)?;
        self.namespace.append(Chain::Children, parent, pid)?;
        Ok(pid)
    }

    /// Makes the first process. Its group and session have its own number, since zero means that a pid is free.
    pub fn create_first(&mut self, credential: CredentialId) -> Result<Pid> {
        if self.namespace.population != 0 {
            return Err(EEXIST);
        }
        self.credentials.get(credential)?;
        self.namespace.last = NONE;
        self.admit(try_box(Process::new(credential, self.first_limits.clone(), Name::of_process(b"init")))?)
    }

    /// Numbers a process, and counts it in everything but its parent's children.
    fn admit(&mut self, process: Box<Process>) -> Result<Pid> {
        let pid = self.namespace.next_free()?;
        self.identities.reach(pid.0)?;
        let Process { parent, group, session, credential, program, .. } = *process;
        self.namespace.occupy(pid, Task::Process(process))?;
        self.namespace.append(Chain::Members, group, pid)?;
        self.namespace.number_mut(session)?.holds += 1;
        *self.credentials.tasks_of_user(credential)? += 1;
        self.programs.share(program);
        self.mirror(pid, parent, group, session);
        Ok(pid)
    }

    /// Forgets a process that has no children, further threads or program.
    pub fn release(&mut self, pid: Pid) -> Result<()> {
        self.set_event(pid, None)?;
        let Process { parent, group, session, credential, .. } = *self.namespace.process(pid)?;
        if parent != NONE {
            self.namespace.unlink(Chain::Children, parent, pid)?;
        }
        self.namespace.unlink(Chain::Members, group, pid)?;
        self.namespace.number_mut(session)?.holds -= 1;
        *self.credentials.tasks_of_user(credential)? -= 1;
        self.mirror(pid, NONE, NONE, NONE);
        self.namespace.vacate(pid)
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

    #[inline]
    fn check_task_limit(&self, process: &Process, credential: CredentialId) -> Result<()> {
        let user = self.credentials.get(credential)?.user;
        let exempt = user.real == 0 || user.effective == 0;
        if exempt || u64::from(self.credentials.task_count(credential)?) < process.limits[RLIMIT_NPROC as usize].soft {
            return Ok(());
        }
        Err(EAGAIN)
    }

    /// Undoes [`create`](Self::create), and returns a program to close.
    pub fn abandon(&mut self, pid: Pid) -> Result<Option<Handle>> {
        let process = self.living(pid)?;
        if process.children.first != NONE || process.task_count() > 1 {
            return Err(EINVAL);
        }
        let (parent, program) = (process.parent, process.program);
        self.release(pid)?;
        // Another thread of the parent may have begun to wait on its account.
        self.wake_waiters(parent);
        Ok(self.programs.release(program))
    }

    pub fn create_thread(&mut self, pid: Pid) -> Result<Pid> {
        let process = self.living(pid)?;
        let (credential, index) = (process.credential, process.threads.len() as u32);
        self.check_task_limit(process, credential)?;
        let thread = self.namespace.next_free()?;
        self.identities.reach(thread.0)?;
        self.namespace.process_mut(pid)?.threads.try_push(thread)?;
        self.namespace.occupy(thread, Task::Thread { process: pid, index })?;
        *self.credentials.tasks_of_user(credential)? += 1;
        Ok(thread)
    }

    pub fn end_thread(&mut self, thread: Pid) -> Result<()> {
        let Task::Thread { process: pid, index } = self.namespace.number(thread)?.task else { return Err(ESRCH) };
        let process = self.namespace.process_mut(pid)?;
        process.threads.swap_remove(index as usize);
        *self.credentials.tasks_of_user(process.credential)? -= 1;
        if let Some(&moved) = process.threads.get(index as usize) {
            self.namespace.number_mut(moved)?.task = Task::Thread { process: pid, index };
        }
        self.namespace.vacate(thread)
    }

    /// Records a new program. Returns the credentials that it runs with, and the old program if it is to be closed.
    pub fn exec(
        &mut self,
        pid: Pid,
        credential: CredentialId,
        file: Executable,
        name: &[u8],
    ) -> Result<(Credentials, Option<Handle>)> {
        self.living(pid)?;
        let credentials = self.credentials.derive(credential, |own| privilege::exec(own, &file))?;
        let program = self.programs.add(file.handle)?;
        self.assume(pid, credentials)?;
        let process = self.namespace.process_mut(pid)?;
        let Credentials { user, group, .. } = credentials;
        process.guarded = user.effective != user.real || group.effective != group.real;
        process.name = Name::of_process(name);
        process.exit_signal = SIGCHLD;
        process.execs = process.execs.saturating_add(1);
        Ok((credentials, self.programs.release(process.program.replace(program))))
    }

    /// Gives a process other credentials.
    pub fn assume(&mut self, pid: Pid, new: Credentials) -> Result<Credentials> {
        let process = self.namespace.process_mut(pid)?;
        if process.credential != new.id {
            let old = *self.credentials.get(process.credential)?;
            let power = |of: Credentials| [of.user.effective, of.user.files, of.group.effective, of.group.files];
            *self.credentials.tasks_of_user(old.id)? -= process.task_count();
            *self.credentials.tasks_of_user(new.id)? += process.task_count();
            process.guarded |= power(old) != power(new);
            process.credential = new.id;
        }
        Ok(new)
    }

    /// The first half of an exit. Returns a program to close and a terminal to give back, which must be done before
    /// [`exit`](Self::exit): once the parent knows, it may rewrite the one and hand out the other.
    pub fn let_go(&mut self, pid: Pid) -> Result<(Option<Handle>, Option<u32>)> {
        let program = self.namespace.process_mut(pid)?.program.take();
        Ok((self.programs.release(program), self.end_control(pid)?))
    }

    /// Makes a process a zombie, finds its children a new parent, and tells its own.
    pub fn exit(&mut self, pid: Pid, status: u32, ignored: bool, usage: Usage) -> Result<()> {
        while let Some(&thread) = self.living(pid)?.threads.last() {
            self.end_thread(thread)?;
        }
        let process = self.namespace.process_mut(pid)?;
        (process.life, process.usage) = (Life::Zombie, usage);
        self.ended_user_time = self.ended_user_time.wrapping_add(usage.user_time);
        let (parent, group, session) = (process.parent, process.group, process.session);
        if pid == INIT {
            log::error!("the first process has ended, with status {status:#x}");
            return Ok(());
        }
        while let child @ Pid(1..) = self.namespace.process(pid)?.children.first {
            self.hand_to_init(child, pid)?;
        }
        self.hang_up_if_orphaned(group, session, parent)?;
        self.report_exit(pid, status, ignored)
    }

    #[cold]
    fn hand_to_init(&mut self, child: Pid, parent: Pid) -> Result<()> {
        let event = self.namespace.process(child)?.event;
        self.set_event(child, None)?;
        self.namespace.unlink(Chain::Children, parent, child)?;
        self.namespace.append(Chain::Children, INIT, child)?;
        let process = self.namespace.process_mut(child)?;
        (process.parent, process.exit_signal) = (INIT, SIGCHLD);
        let (group, session, life) = (process.group, process.session, process.life);
        self.mirror(child, INIT, group, session);
        self.hang_up_if_orphaned(group, session, parent)?;
        if let (Life::Zombie, Some(status)) = (life, event) {
            let ignored = self.tasks.inspect(INIT).is_ok_and(|init| init.ignored >> (SIGCHLD - 1) & 1 != 0);
            return self.report_exit(child, status, ignored);
        }
        self.set_event(child, event)?;
        self.wake_waiters(INIT);
        Ok(())
    }
}
