//! What the shim offers to services: a look at the running side of a process, and signals.

use crate::files::View;
use crate::process::{Layout, Member, State, add_usage};
use crate::signal::Info;
use crate::time::to_ticks;
use crate::{Shim, exec};
use linux_raw_sys::general::O_CLOEXEC;
use tessera_api::errno::{ENOENT, ESRCH};
use tessera_api::{
    ContextId, Descriptor, Inspection, Landmarks, Pid, Processor, SignalInfo, SpaceId, TaskSnapshot, Tasks,
    ThreadSnapshot, Usage, copy_out,
};
use tessera_core::memory::AddressSpace;
use tessera_core::{thread, user};
use tessera_sdk::fallible::{Arc, Text};
use tessera_sdk::{Error, Lease, LeaseMut, Result};
use zerocopy::IntoBytes;

/// How much of a space is moved at once. The stack is already deep in calls.
const PIECE: usize = 1024;

/// Has `step` move `length` bytes a piece at a time, until it moves less than it was given room for.
fn in_pieces(length: usize, mut step: impl FnMut(usize, &mut [u8]) -> Result<usize>) -> Result<usize> {
    let mut buffer = [0; PIECE];
    for offset in (0..length).step_by(PIECE) {
        let piece = &mut buffer[..PIECE.min(length - offset)];
        let count = step(offset, piece)?;
        if count < piece.len() {
            return Ok(offset + count);
        }
    }
    Ok(length)
}

impl Shim {
    fn look_at<T>(&self, process: Pid, look: impl FnOnce(&State) -> Option<T>) -> Result<T> {
        let process = self.registry.find(process)?;
        look(&process.state.lock()).ok_or(ESRCH)
    }

    fn look_at_thread<T>(&self, process: Pid, thread: Pid, look: impl FnOnce(&State, &Member) -> T) -> Result<T> {
        self.look_at(process, |state| Some(look(state, state.member_numbered(thread)?)))
    }

    /// Only the tables are taken: to be the last holder of the space would mean calling `mm`.
    fn space_of(&self, process: Pid, id: SpaceId) -> Result<(Arc<AddressSpace>, Arc<Layout>)> {
        self.look_at(process, |state| {
            Some((state.space.as_ref().filter(|space| space.id() == id)?.tables.clone(), state.layout.clone()?))
        })
    }

    /// A thread's files, and whether it is in `exec`. Then `proc` may already judge viewers by the new program, so the
    /// descriptors that only the old one has count as closed.
    fn files_of(&self, process: Pid, thread: Pid) -> Result<(View, bool)> {
        self.look_at_thread(process, thread, |state, member| (member.files.clone(), state.survivor.is_some()))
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

    fn signal_about_child(&self, process: Pid, signal: SignalInfo, times: [u64; 2]) -> Result<()> {
        let mut info = Info::from(signal);
        [info.fields[2], info.fields[3]] = times.map(to_ticks);
        self.registry.signal(process, info)
    }

    fn inspect(&self, process: Pid) -> Result<TaskSnapshot> {
        self.look_at(process, |state| {
            let blocked = state.first_member().map(|member| member.blocked.0);
            Some(TaskSnapshot {
                usage: state.usage_with_memory(),
                service_stacks: state.members.iter().map(|(_, member)| member.thread.usage().service_stacks).sum(),
                pending: state.pending.signals().0,
                blocked: blocked.or(state.exit_status.map(|_| 0))?,
                ignored: state.actions.ignored().0,
                caught: state.actions.caught().0,
                threads: state.member_count,
                running: state.members.iter().filter(|(_, member)| member.thread.is_runnable()).count() as u32,
            })
        })
    }
}

impl Inspection for Shim {
    fn thread(&self, process: Pid, thread: Pid) -> Result<ThreadSnapshot> {
        self.look_at_thread(process, thread, |_, member| ThreadSnapshot {
            usage: add_usage(Usage::default(), &member.thread),
            service_stacks: member.thread.usage().service_stacks,
            pending: member.pending.signals().0,
            blocked: member.blocked.0,
            queued_for_user: self.queued_signals.count(member.credentials.user.real),
            running: member.thread.is_runnable().into(),
            context: member.files.context().unwrap_or(ContextId::NONE),
            descriptor_room: member.files.capacity(),
            policy: member.scheduling.policy,
            priority: member.scheduling.priority,
            nice: member.nice.into(),
            cpu: member.thread.last_cpu() as u32,
            affinity: member.thread.affinity(),
        })
    }

    fn calling_thread(&self, process: Pid) -> Result<Pid> {
        self.look_at(process, |state| Some(state.members.iter().find(|(_, member)| member.thread.is_current())?.1.tid))
    }

    fn descriptor(&self, process: Pid, thread: Pid, from: u32) -> Result<Descriptor> {
        let (files, in_exec) = self.files_of(process, thread)?;
        let mut found = files.descriptor(from)?;
        while in_exec && found.flags & O_CLOEXEC != 0 {
            found = files.descriptor(found.number + 1)?;
        }
        Ok(found)
    }

    fn describe_descriptor(&self, process: Pid, thread: Pid, number: u32, into: LeaseMut<'_>) -> Result<usize> {
        let ((files, in_exec), mut text) = (self.files_of(process, thread)?, Text::default());
        let (description, _) = files.description(number).filter(|&(_, closes)| !(in_exec && closes)).ok_or(ENOENT)?;
        description.any_object().map_or(Ok(()), |object| object.describe(&mut text))?;
        copy_out(&text.0, into)
    }

    fn landmarks(&self, process: Pid, space: SpaceId) -> Result<Landmarks> {
        Ok(self.space_of(process, space)?.1.landmarks)
    }

    fn auxiliary_vector(&self, process: Pid, space: SpaceId, into: LeaseMut<'_>) -> Result<usize> {
        copy_out(self.space_of(process, space)?.1.auxiliary.as_bytes(), into)
    }

    fn read_memory(&self, process: Pid, space: SpaceId, address: u64, mut into: LeaseMut<'_>) -> Result<usize> {
        let (tables, _) = self.space_of(process, space)?;
        in_pieces(into.len(), |offset, piece| {
            let count = tables.read_part((address as usize).saturating_add(offset), piece, true);
            into.write(offset, &piece[..count]).map(|()| count)
        })
    }

    fn write_memory(&self, process: Pid, space: SpaceId, address: u64, from: Lease<'_>) -> Result<usize> {
        let (tables, _) = self.space_of(process, space)?;
        // After `RETRY` the same bytes go to the same places again.
        in_pieces(from.len(), |offset, piece| {
            from.read(offset, piece)?;
            Ok(tables.write_part((address as usize).saturating_add(offset), piece, true))
        })
    }

    fn release_tracee(&self, process: Pid, thread: Pid, unseen: u32) -> Result<()> {
        self.registry.find(process).map(|process| process.release_tracee(thread, unseen))
    }

    fn processor(&self, index: u32) -> Result<Processor> {
        let (capabilities, identity) = (user::hardware_capabilities(), user::processor_identity());
        Ok(Processor { times: thread::cpu_times(index as usize), capabilities, identity })
    }
}
