//! What a thread may change about itself: its credentials, and the options of `prctl`.

use crate::State;
use linux_raw_sys::general::_NSIG;
use linux_raw_sys::prctl::*;
use tessera_api::errno::EINVAL;
use tessera_api::{Credentials, Pid};
use tessera_sdk::Result;

impl State {
    /// A thread's credentials.
    #[inline]
    pub fn credentials_of(&self, thread: Pid) -> Result<&Credentials> {
        self.credentials.get(self.namespace.thread(thread)?.credential)
    }

    /// Gives a thread the credentials that `rule` makes of its own.
    pub fn change_credentials(
        &mut self,
        thread: Pid,
        rule: impl FnOnce(&mut Credentials) -> Result<()>,
    ) -> Result<Credentials> {
        let new = self.credentials.derive(self.namespace.thread(thread)?.credential, rule)?;
        self.assume(thread, &new).map(|()| new)
    }

    /// Gives a thread other credentials. If they act as someone else or have more power, its memory may hold secrets
    /// and its parent has no more claim on it.
    pub fn assume(&mut self, tid: Pid, new: &Credentials) -> Result<()> {
        let (pid, old) = (self.namespace.owner(tid)?, self.credentials_of(tid)?);
        if old.id == new.id {
            return Ok(());
        }
        let acting = |of: &Credentials| [of.user.effective, of.user.files, of.group.effective, of.group.files];
        let estranged = acting(old) != acting(new) || new.capabilities.permitted & !old.capabilities.permitted != 0;
        let (old_id, new_user) = (old.id, old.user.real != new.user.real);
        let over_limit = new.user.real != 0 && self.spare_tasks(self.namespace.process(pid)?, new.id)? < 0;
        *self.credentials.tasks_of_user(old_id)? -= 1;
        *self.credentials.tasks_of_user(new.id)? += 1;
        let thread = self.namespace.thread_mut(tid)?;
        thread.credential = new.id;
        if new_user {
            thread.over_limit = over_limit;
        }
        if estranged {
            thread.death_signal = 0;
            self.namespace.process_mut(pid)?.dumpable = false;
        }
        Ok(())
    }

    /// What a `PR_GET_*` gives.
    pub fn option(&self, thread: Pid, option: u32) -> Result<u32> {
        let process = self.namespace.process(self.namespace.owner(thread)?)?;
        match option {
            PR_GET_PDEATHSIG => Ok(self.namespace.thread(thread)?.death_signal.into()),
            PR_GET_DUMPABLE => Ok(process.dumpable.into()),
            PR_GET_CHILD_SUBREAPER => Ok(process.subreaper.into()),
            _ => Err(EINVAL),
        }
    }

    /// A `PR_SET_*`.
    pub fn set_option(&mut self, thread: Pid, option: u32, value: u64) -> Result<()> {
        let process = self.namespace.process_mut(self.namespace.owner(thread)?)?;
        match option {
            PR_SET_PDEATHSIG if value <= _NSIG.into() => self.namespace.thread_mut(thread)?.death_signal = value as u8,
            PR_SET_DUMPABLE if value <= 1 => process.dumpable = value != 0,
            PR_SET_CHILD_SUBREAPER => process.subreaper = value != 0,
            _ => return Err(EINVAL),
        }
        Ok(())
    }
}
