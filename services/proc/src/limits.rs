//! Resource limits.

use crate::State;
use crate::credentials::is_wholly;
use linux_raw_sys::general::{
    CAP_SYS_RESOURCE, RLIMIT_CORE, RLIMIT_MEMLOCK, RLIMIT_MSGQUEUE, RLIMIT_NICE, RLIMIT_NOFILE, RLIMIT_NPROC,
    RLIMIT_RTPRIO, RLIMIT_SIGPENDING, RLIMIT_STACK,
};
use tessera_api::errno::{EINVAL, EPERM};
use tessera_api::{CredentialId, LIMIT_COUNT, Limit, Pid, USUAL_STACK};
use tessera_sdk::Result;
use tessera_sdk::fallible::try_arc;

/// A limit for each `RLIMIT_*`.
pub type Limits = [Limit; LIMIT_COUNT];

/// No limit.
pub const UNLIMITED: u64 = u64::MAX;
/// The most descriptors that a table can hold.
pub const MOST_DESCRIPTORS: u32 = 1 << 20;
const MEBIBYTE: u64 = 1 << 20;

/// The limits that Linux gives its first process where a user may have this many tasks.
pub fn defaults(tasks: u64) -> Limits {
    core::array::from_fn(|resource| {
        let (soft, hard) = match resource as u32 {
            RLIMIT_STACK => (USUAL_STACK, UNLIMITED),
            RLIMIT_CORE => (0, UNLIMITED),
            RLIMIT_NPROC | RLIMIT_SIGPENDING => (tasks, tasks),
            RLIMIT_NOFILE => (1024, 4096),
            RLIMIT_MEMLOCK => (8 * MEBIBYTE, 8 * MEBIBYTE),
            RLIMIT_MSGQUEUE => (819_200, 819_200),
            RLIMIT_NICE | RLIMIT_RTPRIO => (0, 0),
            _ => (UNLIMITED, UNLIMITED),
        };
        Limit { soft, hard }
    })
}

impl State {
    /// The limits of a process, or of a thread's, if the credentials may see and change them.
    pub fn limits(&self, credential: CredentialId, task: Pid) -> Result<Limits> {
        let process = self.namespace.process(self.namespace.owner(task)?)?;
        let (caller, target) = (self.credentials.get(credential)?, self.credentials_of(task)?);
        let allowed = process.all_threads().any(|thread| thread.credential == credential)
            || caller.can(CAP_SYS_RESOURCE)
            || is_wholly(target, caller.user.real, caller.group.real);
        if allowed { Ok(*process.limits) } else { Err(EPERM) }
    }

    /// Sets a limit, and returns the old one.
    pub fn set_limit(&mut self, credential: CredentialId, task: Pid, resource: u32, new: Limit) -> Result<Limit> {
        let mut limits = self.limits(credential, task)?;
        let old = core::mem::replace(limits.get_mut(resource as usize).ok_or(EINVAL)?, new);
        if new.soft > new.hard {
            return Err(EINVAL);
        }
        if resource == RLIMIT_NOFILE && new.hard > self.most_descriptors.into()
            || new.hard > old.hard && !self.credentials.get(credential)?.can(CAP_SYS_RESOURCE)
        {
            return Err(EPERM);
        }
        let pid = self.namespace.owner(task)?;
        self.namespace.process_mut(pid)?.limits = try_arc(limits)?;
        Ok(old)
    }
}
