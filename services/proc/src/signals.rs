//! Who may signal whom, and whom a signal reaches.

use crate::State;
use crate::namespace::{Chain, INIT, NONE};
use crate::process::{Life, Process};
use linux_raw_sys::general::{_NSIG, CAP_KILL, SI_KERNEL, SIGCONT};
use tessera_api::errno::{EINVAL, EPERM, ESRCH};
use tessera_api::{Addressee, CredentialId, Pid, SignalInfo};
use tessera_sdk::{Error, Result};

impl State {
    /// Checks that `sender` may signal a thread or process, and returns the process.
    pub fn may_signal(&self, sender: Pid, credential: CredentialId, target: Pid, signal: u32) -> Result<Pid> {
        let pid = self.namespace.owner(target)?;
        if signal > _NSIG {
            return Err(EINVAL);
        }
        let (process, own) = (self.namespace.process(pid)?, self.credentials.get(credential)?);
        let theirs = self.credentials_of(target)?.user;
        let allowed = pid == sender
            || own.can(CAP_KILL)
            || [own.user.real, own.user.effective].iter().any(|&id| id == theirs.real || id == theirs.saved)
            || signal == SIGCONT && self.namespace.process(sender)?.session == process.session;
        if allowed { Ok(pid) } else { Err(EPERM) }
    }

    /// `kill`.
    pub fn kill(&self, sender: Pid, credential: CredentialId, target: i32, signal: SignalInfo) -> Result<()> {
        let send = |target: Pid| {
            let pid = self.may_signal(sender, credential, target, signal.signal)?;
            self.deliver(pid, self.namespace.process(pid)?, signal)
        };
        let group = match target {
            1.. => return send(Pid(target.unsigned_abs())),
            0 => self.namespace.process(sender)?.group,
            // Linux does not count a refusal as a failure of this form.
            -1 => {
                let others = self.namespace.processes(INIT.0 + 1).filter(|&(pid, _)| pid != sender);
                return any_success(others.map(|(pid, _)| send(pid).or_else(ignore(EPERM))));
            }
            _ => Pid(target.unsigned_abs()),
        };
        any_success(self.namespace.walk(Chain::Members, group).map(|(pid, _)| send(pid)))
    }

    /// Signals a process that asked for it, unless its number has passed on.
    pub fn signal_addressee(&self, addressee: Addressee, signal: SignalInfo) -> Result<()> {
        if self.namespace.number(addressee.process)?.generation != addressee.generation {
            return Err(ESRCH);
        }
        let pid = self.may_signal(NONE, addressee.credential, addressee.process, signal.signal)?;
        self.deliver(pid, self.namespace.process(pid)?, signal)
    }

    /// Signals a group on the system's authority.
    pub fn signal_group(&self, group: Pid, signal: u32) -> Result<()> {
        let signal = SignalInfo { signal, code: SI_KERNEL as i32, ..SignalInfo::default() };
        any_success(self.namespace.walk(Chain::Members, group).map(|(pid, process)| self.deliver(pid, process, signal)))
    }

    /// A process that is ending or has ended takes any signal, to no effect.
    pub fn deliver(&self, pid: Pid, process: &Process, signal: SignalInfo) -> Result<()> {
        if signal.signal == 0 || process.life == Life::Zombie {
            return Ok(());
        }
        self.tasks.signal(pid, signal).or_else(ignore(ESRCH))
    }
}

fn ignore(harmless: Error) -> impl Fn(Error) -> Result<()> {
    move |error| if error == harmless { Ok(()) } else { Err(error) }
}

/// Runs every attempt, and fails with the last error only if all do.
fn any_success(attempts: impl Iterator<Item = Result<()>>) -> Result<()> {
    let mut outcome = Err(ESRCH);
    for attempt in attempts {
        outcome = outcome.or(attempt);
    }
    outcome
}
