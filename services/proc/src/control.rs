//! The `ProcessControl` interface: takes the lock, and makes the calls that must be made without it.

use crate::access::Judged;
use crate::namespace::NONE;
use crate::process::Name;
use crate::{ProcessManager, privilege};
use linux_raw_sys::general::CAP_SYS_ADMIN;
use tessera_api::errno::{EINVAL, ESRCH};
use tessera_api::{
    ChildEvent, CredentialId, Credentials, Executable, Handle, Inspected, Launch, Limit, Load, Pid, ProcessControl,
    Processes, SpaceId, Usage, Viewer, copy_out,
};
use tessera_sdk::{Lease, Result, Shared, Token, log};

impl ProcessManager {
    fn close_program(&self, program: Option<Handle>) {
        if let Some(Err(error)) = program.map(|handle| self.needs.stream.close(handle)) {
            log::warn!("a program's file could not be closed: {error:?}");
        }
    }
}

impl ProcessControl for ProcessManager {
    fn identities(&self) -> Result<Shared<Token>> {
        Ok(self.state.lock().identities.shared())
    }

    fn create(&self, creator: Pid, flags: u64, chosen: Pid, space: SpaceId) -> Result<Pid> {
        let mut state = self.state.lock();
        if creator == NONE { state.create_first(space) } else { state.create(creator, flags, chosen, space) }
    }

    fn abandon(&self, process: Pid) -> Result<()> {
        let program = self.state.lock().abandon(process)?;
        self.close_program(program);
        Ok(())
    }

    fn end_thread(&self, thread: Pid, status: u32) -> Result<()> {
        self.state.lock().end_thread(thread, status)
    }

    fn may_exec(&self, thread: Pid, program: Executable) -> Result<()> {
        self.state.lock().may_exec(thread, &program)
    }

    fn exec(&self, thread: Pid, program: Executable, space: SpaceId, influence: bool, name: &[u8]) -> Result<Launch> {
        let outcome = self.state.lock().exec(thread, &program, space, influence, name);
        self.close_program(outcome.map_or(Some(program.handle), |(_, old)| old));
        outcome.map(|(launch, _)| launch)
    }

    fn exit(&self, process: Pid, status: u32, ignored: bool, usage: Usage) -> Result<()> {
        loop {
            let mut state = self.state.lock();
            let (program, terminal) = match state.let_go(process)? {
                (None, None) => return state.exit(process, status, ignored, usage),
                held => held,
            };
            drop(state);
            self.close_program(program);
            if let Some(Err(error)) = terminal.map(|terminal| self.needs.terminals.session_ended(terminal)) {
                log::warn!("a terminal could not be taken from its session: {error:?}");
            }
        }
    }

    fn stop(&self, process: Pid, signal: u32) -> Result<()> {
        self.state.lock().stop(process, signal)
    }

    fn wait(&self, thread: Pid, kind: u32, id: u32, options: u32) -> Result<ChildEvent> {
        self.state.lock().wait(thread, kind, id, options)
    }

    fn sacrifice(&self) -> Result<Pid> {
        self.kill_for_memory()
    }

    fn set_group(&self, caller: Pid, process: Pid, group: Pid) -> Result<()> {
        self.state.lock().set_group(caller, process, group)
    }

    fn create_session(&self, process: Pid) -> Result<Pid> {
        self.state.lock().create_session(process)
    }

    fn trace(&self, tracer: Pid, tracee: Pid) -> Result<Pid> {
        self.state.lock().trace(tracer, tracee)
    }

    fn inherit_tracer(&self, creator: Pid, child: Pid) -> Result<()> {
        self.state.lock().inherit_tracer(creator, child)
    }

    fn report_trap(&self, tracee: Pid, status: u32) -> Result<()> {
        self.state.lock().report_trap(tracee, status)
    }

    fn untrace(&self, tracer: Pid, tracee: Pid) -> Result<()> {
        let mut state = self.state.lock();
        state.namespace.thread(tracee)?.tracer.filter(|own| own.thread == tracer).ok_or(ESRCH)?;
        state.untrace(tracee)
    }

    fn watch(&self, task: Pid, thread: bool) -> Result<Handle> {
        self.state.lock().watch(task, thread)
    }

    fn watched(&self, watch: Handle) -> Result<Pid> {
        self.state.lock().watches.task(watch)
    }

    fn task_of_directory(&self, inode: u64) -> Result<Pid> {
        self.state.lock().task_of_directory(inode)
    }

    fn may_inspect(&self, viewer: Viewer, thread: Pid) -> Result<Inspected> {
        self.state.lock().may_inspect(viewer, Judged::ByRealIds, thread)
    }

    fn credentials_of(&self, thread: Pid) -> Result<Credentials> {
        self.state.lock().credentials_of(thread).copied()
    }

    fn set_ids(&self, thread: Pid, group: bool, change: u32, ids: [u32; 3]) -> Result<Credentials> {
        let rule = if group { privilege::set_group_ids } else { privilege::set_user_ids };
        self.state.lock().change_credentials(thread, |own| rule(own, change, ids))
    }

    fn set_groups(&self, thread: Pid, groups: Lease<'_>) -> Result<Credentials> {
        let mut state = self.state.lock();
        let from = state.namespace.thread(thread)?.credential;
        let new = state.credentials.with_groups(from, groups)?;
        state.assume(thread, &new).map(|()| new)
    }

    fn set_capabilities(&self, thread: Pid, effective: u64, permitted: u64, inheritable: u64) -> Result<Credentials> {
        let sets = [effective, permitted, inheritable];
        self.state.lock().change_credentials(thread, |own| privilege::set_capabilities(own, sets))
    }

    fn adjust_credentials(&self, thread: Pid, option: u32, values: [u64; 2]) -> Result<Credentials> {
        self.state.lock().change_credentials(thread, |own| privilege::adjust(own, option, values))
    }

    fn option(&self, thread: Pid, option: u32) -> Result<u32> {
        self.state.lock().option(thread, option)
    }

    fn set_option(&self, thread: Pid, option: u32, value: u64) -> Result<()> {
        self.state.lock().set_option(thread, option, value)
    }

    fn name(&self, thread: Pid) -> Result<[u8; 16]> {
        Ok(self.state.lock().namespace.thread(thread)?.name.0)
    }

    fn set_name(&self, thread: Pid, name: &[u8]) -> Result<()> {
        self.state.lock().namespace.thread_mut(thread).map(|thread| thread.name = Name::of_process(name))
    }

    fn set_limit(&self, credential: CredentialId, process: Pid, resource: u32, limit: Limit) -> Result<Limit> {
        self.state.lock().set_limit(credential, process, resource, limit)
    }

    fn io_priority(&self, caller: Pid, kind: u32, id: u32) -> Result<u32> {
        self.state.lock().io_priority(caller, kind, id)
    }

    fn set_io_priority(&self, caller: Pid, kind: u32, id: u32, priority: u32) -> Result<()> {
        self.state.lock().set_io_priority(caller, kind, id, priority as u16)
    }

    fn host_name(&self, domain: bool, into: &mut [u8]) -> Result<usize> {
        let (name, room) = (self.host_names.lock()[usize::from(domain)], into.len());
        copy_out(name.text(), into.into()).map(|length| length.min(room))
    }

    fn set_host_name(&self, credential: CredentialId, domain: bool, name: &[u8]) -> Result<()> {
        self.credentials(credential)?.require(CAP_SYS_ADMIN)?;
        let stored = &mut self.host_names.lock()[usize::from(domain)];
        if name.len() > stored.0.len() {
            return Err(EINVAL);
        }
        *stored = Name::new(name);
        Ok(())
    }

    fn load(&self) -> Result<Load> {
        self.measure_load()
    }
}
