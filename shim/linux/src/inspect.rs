//! What the shim offers to services: a look at the running side of a process, and signals.

use crate::process::State;
use crate::{Shim, exec};
use tessera_api::errno::ESRCH;
use tessera_api::{ContextId, Descriptor, Pid, SignalInfo, TaskSnapshot, Tasks};
use tessera_sdk::{Error, LeaseMut, Result};

impl Shim {
    fn look_at<T>(&self, process: Pid, look: impl FnOnce(&State) -> Option<T>) -> Result<T> {
        let process = self.registry.find(process)?;
        look(&process.state.lock()).ok_or(ESRCH)
    }
}

impl Tasks for Shim {
    fn start_first(&self, path: &[u8]) -> Result<()> {
        let shim = *self.started.lock();
        exec::start_first(shim.ok_or(Error::DEAD)?, path)
    }

    fn signal(&self, process: Pid, signal: SignalInfo) -> Result<()> {
        self.registry.signal(process, signal.into())
    }

    fn inspect(&self, process: Pid) -> Result<TaskSnapshot> {
        self.look_at(process, |state| {
            let first = state.first_member()?;
            Some(TaskSnapshot {
                usage: state.usage(),
                space: state.space.as_ref()?.id(),
                pending: state.pending.signals().0,
                blocked: first.blocked.0,
                ignored: state.actions.ignored().0,
                caught: state.actions.caught().0,
                threads: state.member_count,
                running: state.members.iter().filter(|(_, member)| member.thread.is_runnable()).count() as u32,
                context: state.members.iter().find_map(|(_, member)| member.files.context()).unwrap_or(ContextId::NONE),
                nice: first.nice.into(),
            })
        })
    }

    fn descriptor(&self, process: Pid, from: u32) -> Result<Descriptor> {
        self.look_at(process, |state| Some(state.first_member()?.files.clone()))?.descriptor(from)
    }

    fn arguments(&self, process: Pid, environment: bool, mut into: LeaseMut<'_>) -> Result<usize> {
        // Only the tables are taken: to be the last holder of the space would mean calling `mm`.
        let (tables, range) = self.look_at(process, |state| {
            let space = state.space.as_ref()?;
            let range = if environment { &space.landmarks.environment } else { &space.landmarks.arguments };
            Some((space.tables.clone(), range.clone()))
        })?;
        let mut buffer = [0; 256];
        let wanted = range.len().min(into.len());
        for offset in (0..wanted).step_by(buffer.len()) {
            let piece = &mut buffer[..(wanted - offset).min(256)];
            if tables.read(range.start + offset, piece).is_err() {
                return Ok(offset);
            }
            into.write(offset, piece)?;
        }
        Ok(range.len())
    }
}
