//! The `Processes` interface: takes the lock, and makes the calls that must be made without it.

use crate::limits::Limits;
use crate::namespace::NONE;
use crate::process::Name;
use crate::{ProcessManager, privilege};
use linux_raw_sys::general::CAP_SYS_ADMIN;
pub use tessera_api::copy_out;
use tessera_api::errno::EINVAL;
use tessera_api::{
    ChildEvent, CredentialId, Credentials, Executable, Handle, Job, Limit, Load, Pid, Processes, SignalInfo, Usage,
};
use tessera_sdk::{Lease, LeaseMut, Result, Shared, Token, log};
use zerocopy::IntoBytes;

impl ProcessManager {
    fn close_program(&self, program: Option<Handle>) {
        if let Some(Err(error)) = program.map(|handle| self.needs.stream.close(handle)) {
            log::warn!("a program's file could not be closed: {error:?}");
        }
    }
}

impl Processes for ProcessManager {
    fn identities(&self) -> Result<Shared<Token>> {
        Ok(self.state.lock().identities.shared())
    }

    fn create(&self, parent: Pid, credential: CredentialId, flags: u64) -> Result<Pid> {
        let mut state = self.state.lock();
        if parent == NONE { state.create_first(credential) } else { state.create(parent, credential, flags) }
    }

    fn abandon(&self, process: Pid) -> Result<()> {
        let program = self.state.lock().abandon(process)?;
        self.close_program(program);
        Ok(())
    }

    fn create_thread(&self, process: Pid) -> Result<Pid> {
        self.state.lock().create_thread(process)
    }

    fn end_thread(&self, thread: Pid) -> Result<()> {
        self.state.lock().end_thread(thread)
    }

    fn exec(&self, process: Pid, credential: CredentialId, program: Executable, name: &[u8]) -> Result<Credentials> {
        let outcome = self.state.lock().exec(process, credential, program, name);
        self.close_program(outcome.map_or(Some(program.handle), |(_, old)| old));
        outcome.map(|(credentials, _)| credentials)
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

    fn wait(&self, process: Pid, which: i32, options: u32) -> Result<ChildEvent> {
        self.state.lock().wait(process, which, options)
    }

    fn children_usage(&self, process: Pid) -> Result<Usage> {
        Ok(self.state.lock().namespace.process(process)?.children_usage)
    }

    fn kill(&self, sender: Pid, credential: CredentialId, target: i32, signal: SignalInfo) -> Result<()> {
        self.state.lock().kill(sender, credential, target, signal)
    }

    fn may_signal(&self, sender: Pid, credential: CredentialId, target: Pid, signal: u32) -> Result<Pid> {
        self.state.lock().may_signal(sender, credential, target, signal)
    }

    fn signal_group(&self, group: Pid, signal: u32) -> Result<()> {
        self.state.lock().signal_group(group, signal)
    }

    fn set_group(&self, caller: Pid, process: Pid, group: Pid) -> Result<()> {
        self.state.lock().set_group(caller, process, group)
    }

    fn create_session(&self, process: Pid) -> Result<Pid> {
        self.state.lock().create_session(process)
    }

    fn job(&self, process: Pid) -> Result<Job> {
        self.state.lock().job(process)
    }

    fn session_of_group(&self, group: Pid) -> Result<Pid> {
        self.state.lock().session_of_group(group)
    }

    fn set_terminal(&self, session: Pid, terminal: u32, foreground: Pid) -> Result<()> {
        self.state.lock().set_terminal(session, terminal, foreground)
    }

    fn leave_terminal(&self, process: Pid) -> Result<()> {
        self.state.lock().namespace.process_mut(process)?.attachment = 0;
        Ok(())
    }

    fn credentials(&self, id: CredentialId) -> Result<Credentials> {
        self.state.lock().credentials.get(id).copied()
    }

    fn groups(&self, id: CredentialId, into: LeaseMut<'_>) -> Result<usize> {
        let groups = self.state.lock().credentials.groups(id)?;
        let fitting = groups.len().min(into.len() / size_of::<u32>());
        copy_out(groups[..fitting].as_bytes(), into).map(|_| groups.len())
    }

    fn set_ids(
        &self,
        process: Pid,
        from: CredentialId,
        group: bool,
        change: u32,
        ids: [u32; 3],
    ) -> Result<Credentials> {
        let mut state = self.state.lock();
        let rule = if group { privilege::set_group_ids } else { privilege::set_user_ids };
        let credentials = state.credentials.derive(from, |own| rule(own, change, ids))?;
        state.assume(process, credentials)
    }

    fn set_groups(&self, process: Pid, from: CredentialId, groups: Lease<'_>) -> Result<Credentials> {
        let mut state = self.state.lock();
        let credentials = state.credentials.with_groups(from, groups)?;
        state.assume(process, credentials)
    }

    fn limits(&self, credential: CredentialId, process: Pid) -> Result<Limits> {
        self.state.lock().limits(credential, process)
    }

    fn set_limit(&self, credential: CredentialId, process: Pid, resource: u32, limit: Limit) -> Result<Limit> {
        self.state.lock().set_limit(credential, process, resource, limit)
    }

    fn set_name(&self, process: Pid, name: &[u8]) -> Result<()> {
        self.state.lock().namespace.process_mut(process)?.name = Name::of_process(name);
        Ok(())
    }

    fn name(&self, process: Pid) -> Result<[u8; 16]> {
        Ok(self.state.lock().namespace.process(process)?.name.0)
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
