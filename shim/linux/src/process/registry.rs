//! Finding a running process by its number.

use super::Process;
use crate::signal::Info;
use alloc::vec::Vec;
use tessera_api::Pid;
use tessera_api::errno::ESRCH;
use tessera_core::sync::SpinLock;
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, HashMap, TryGrow, TryPut};

/// Every process from just before it starts until just after `proc` has learnt of its end.
pub struct Registry(SpinLock<Entries>);

#[derive(Default)]
struct Entries {
    processes: HashMap<u32, Arc<Process>>,
    /// How many processes `proc` may know of that are not entered yet.
    births: u32,
    /// Signals for those, such as a Ctrl-C that came in the middle of a `fork`.
    early: Vec<(Pid, Info)>,
}

/// Lasts from before `proc` numbers a process until it is entered or abandoned.
pub struct Birth<'a>(&'a Registry);

impl Registry {
    /// An empty one.
    pub fn new() -> Self {
        Self(SpinLock::new(Entries::default()))
    }

    /// The process with this number.
    pub fn find(&self, pid: Pid) -> Result<Arc<Process>> {
        self.0.lock().processes.get(&pid.0).cloned().ok_or(ESRCH)
    }

    /// Every process of this moment.
    pub fn all(&self) -> Result<Vec<Arc<Process>>> {
        let mut all = Vec::new();
        self.0.lock().processes.values().try_for_each(|process| all.try_push(process.clone()))?;
        Ok(all)
    }

    /// Sends a signal to a process, even one that is still being made.
    pub fn signal(&self, pid: Pid, info: Info) -> Result<()> {
        let mut entries = self.0.lock();
        match entries.processes.get(&pid.0).cloned() {
            Some(process) => {
                drop(entries);
                process.signal(&info)
            }
            None if entries.births > 0 => entries.early.try_push((pid, info)),
            None => Err(ESRCH),
        }
    }

    /// Announces that a process is about to be numbered.
    pub fn begin_birth(&self) -> Birth<'_> {
        self.0.lock().births += 1;
        Birth(self)
    }

    /// Forgets a process that has ended, whose number may already be another's. The caller still holds the process.
    pub fn remove(&self, process: &Arc<Process>) {
        let mut entries = self.0.lock();
        if entries.processes.get(&process.pid.0).is_some_and(|entry| Arc::ptr_eq(entry, process)) {
            entries.processes.remove(&process.pid.0);
        }
    }
}

impl Birth<'_> {
    /// Enters the process, and gives it the signals that came early.
    pub fn complete(self, process: &Arc<Process>) -> Result<()> {
        let mut entries = self.0.0.lock();
        let _ended = entries.processes.try_put(process.pid.0, process.clone())?;
        while let Some(index) = entries.early.iter().position(|(pid, _)| *pid == process.pid) {
            let (_, info) = entries.early.remove(index);
            drop(entries);
            // Only a full queue refuses a signal, and its sender can no longer be told.
            let _ = process.signal(&info);
            entries = self.0.0.lock();
        }
        drop(entries);
        Ok(())
    }
}

impl Drop for Birth<'_> {
    fn drop(&mut self) {
        let mut entries = self.0.0.lock();
        entries.births -= 1;
        if entries.births == 0 {
            entries.early.clear();
        }
    }
}
