//! Who may look into whom: the one check behind `/proc`, `process_vm_readv`, `pidfd_getfd` and `kcmp`.

use crate::State;
use crate::credentials::is_wholly;
use crate::process::Life;
use linux_raw_sys::general::CAP_SYS_PTRACE;
use tessera_api::errno::EPERM;
use tessera_api::{Inspected, Pid, Viewer};
use tessera_sdk::Result;

/// Which of the viewer's credentials count.
#[derive(Clone, Copy)]
pub enum Judged {
    /// For a system call.
    ByRealIds,
    /// For a file.
    ByFileIds,
}

impl State {
    /// `EPERM` unless the viewer could do all that the thread can, and the thread has no secrets from its user.
    pub fn may_inspect(&self, viewer: Viewer, judged: Judged, thread: Pid) -> Result<Inspected> {
        let pid = self.namespace.owner(thread)?;
        let (process, theirs) = (self.namespace.process(pid)?, self.credentials_of(thread)?);
        let own = self.credentials.get(viewer.credential)?;
        let (user, group, capabilities) = match judged {
            Judged::ByRealIds => (own.user.real, own.group.real, own.capabilities.permitted),
            Judged::ByFileIds => (own.user.files, own.group.files, own.capabilities.effective),
        };
        // An open file outlasts its opener, whose number may by now be another user's or a set-id program's.
        let is_opener = || {
            let same_user =
                theirs.user.real == own.user.real || process.all_threads().any(|thread| thread.credential == own.id);
            same_user && self.inspection.calling_thread(pid).is_ok()
        };
        let itself = pid == viewer.process && (matches!(judged, Judged::ByRealIds) || is_opener());
        let equal = is_wholly(theirs, user, group)
            && theirs.capabilities.permitted & !capabilities == 0
            && (process.dumpable || process.life == Life::Zombie);
        if itself || equal || own.can(CAP_SYS_PTRACE) {
            Ok(Inspected { space: process.space, process: pid, thread })
        } else {
            Err(EPERM)
        }
    }
}
