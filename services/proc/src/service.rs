//! The `Processes` interface, which any service may use.

use crate::ProcessManager;
use crate::limits::Limits;
use tessera_api::{Addressee, CredentialId, Credentials, Job, Pid, Processes, SignalInfo, Usage, copy_out};
use tessera_sdk::{LeaseMut, Result};
use zerocopy::IntoBytes;

impl Processes for ProcessManager {
    fn kill(&self, sender: Pid, credential: CredentialId, target: i32, signal: SignalInfo) -> Result<()> {
        self.state.lock().kill(sender, credential, target, signal)
    }

    fn addressee(&self, process: Pid, credential: CredentialId) -> Result<Addressee> {
        Ok(Addressee { process, generation: self.state.lock().namespace.number(process)?.generation, credential })
    }

    fn signal_addressee(&self, addressee: Addressee, signal: SignalInfo) -> Result<()> {
        self.state.lock().signal_addressee(addressee, signal)
    }

    fn may_signal(&self, sender: Pid, credential: CredentialId, target: Pid, signal: u32) -> Result<Pid> {
        self.state.lock().may_signal(sender, credential, target, signal)
    }

    fn signal_group(&self, group: Pid, signal: u32) -> Result<()> {
        self.state.lock().signal_group(group, signal)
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

    fn hang_up_all(&self) -> Result<()> {
        self.state.lock().hang_up_all()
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

    fn limits(&self, credential: CredentialId, process: Pid) -> Result<Limits> {
        self.state.lock().limits(credential, process)
    }

    fn children_usage(&self, process: Pid) -> Result<Usage> {
        Ok(self.state.lock().namespace.process(process)?.children_usage)
    }
}
