//! The text and the links of the files about one process or thread.

use super::gone;
use super::layout::{File, Subject};
use super::memory::empty_if_gone;
use crate::limits::{Limits, UNLIMITED};
use crate::namespace::Chain;
use crate::process::Name;
use crate::{ProcessManager, State};
use linux_raw_sys::general::CAP_SYS_RESOURCE;
use tessera_api::errno::{EACCES, EINVAL, EISDIR, ENOENT};
use tessera_api::{ContextId, Handle, Inspected, LIMIT_COUNT, LinkTarget, Origin, Viewer, copy_out, parse_tunable};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::{LeaseMut, MAX_BYTES, PAGE_SIZE, Result};

/// The name and unit of each limit.
const LIMIT_LABELS: [(&str, &str); LIMIT_COUNT] = [
    ("cpu time", "seconds"),
    ("file size", "bytes"),
    ("data size", "bytes"),
    ("stack size", "bytes"),
    ("core file size", "bytes"),
    ("resident set", "bytes"),
    ("processes", "processes"),
    ("open files", "files"),
    ("locked memory", "bytes"),
    ("address space", "bytes"),
    ("file locks", "locks"),
    ("pending signals", "signals"),
    ("msgqueue size", "bytes"),
    ("nice priority", ""),
    ("realtime priority", ""),
    ("realtime timeout", "us"),
];

/// Appends what a peer supplies. It may cut that to fit, so a full buffer may be too small.
fn append(text: &mut Text, supply: impl Fn(LeaseMut<'_>) -> Result<usize>) -> Result<()> {
    let (start, mut room) = (text.0.len(), PAGE_SIZE);
    loop {
        text.0.try_resize_with(start.saturating_add(room), || 0)?;
        let length = supply((&mut text.0[start..]).into())?;
        if length < room {
            text.0.truncate(start + length);
            return Ok(());
        }
        room = length.saturating_mul(2);
    }
}

impl ProcessManager {
    pub(super) fn process_contents(
        &self,
        viewer: Viewer,
        subject: Subject,
        file: File,
        number: u32,
        into: LeaseMut<'_>,
    ) -> Result<usize> {
        let (files, mut text) = (self.needs.files, Text::default());
        match file {
            File::Arguments => {
                let state = self.state.lock();
                let process = state.process_of(subject)?;
                let target =
                    Inspected { space: state.namespace.process(process)?.space, process, thread: subject.task };
                drop(state);
                return empty_if_gone(self.arguments(target, into));
            }
            File::Descriptor | File::Program | File::WorkingDirectory | File::Root => {
                self.write_path(&mut text, viewer, self.link_target(viewer, subject, file, number).map_err(gone)?)
            }
            File::Description => self.write_description(&mut text, viewer, subject, number),
            File::OomScore => {
                let pid = self.state.lock().process_of(subject)?;
                writeln!(text, "{}", self.oom_score(pid)?)
            }
            File::Mounts => append(&mut text, |room| files.mount_table(room)),
            File::MountInformation => append(&mut text, |room| files.mount_information(room)),
            File::Statistics | File::Status | File::MemoryUsage => self.portray(&mut text, viewer, subject, file),
            _ => self.state.lock().write_record(&mut text, subject, file),
        }?;
        copy_out(&text.0, into)
    }

    /// Runs `look` on a subject that is open to the viewer. An `exec` meanwhile may have closed it, so that is checked
    /// again before anything is shown.
    fn while_open<T>(&self, viewer: Viewer, subject: Subject, look: impl FnOnce(Inspected) -> Result<T>) -> Result<T> {
        let target = self.state.lock().open_to(viewer, subject)?;
        let seen = look(target)?;
        self.state.lock().open_to(viewer, subject).map(|_| seen)
    }

    pub(super) fn link_target(&self, viewer: Viewer, subject: Subject, file: File, number: u32) -> Result<LinkTarget> {
        self.while_open(viewer, subject, |Inspected { process, thread, .. }| {
            let handle = match file {
                File::Descriptor => self.descriptor(subject, number)?.handle,
                File::Program => {
                    let state = self.state.lock();
                    state.programs.handle(state.namespace.process(process)?.program).ok_or(ENOENT)?
                }
                File::WorkingDirectory | File::Root => {
                    let handle = if file == File::Root { Handle::NONE } else { Handle::WORKING_DIRECTORY };
                    let context = self.needs.inspection.thread(process, thread)?.context;
                    return if context == ContextId::NONE { Err(ENOENT) } else { Ok(LinkTarget { handle, context }) };
                }
                _ => return Err(EINVAL),
            };
            Ok(LinkTarget { handle, context: ContextId::INITIAL })
        })
    }

    fn write_path(&self, text: &mut Text, viewer: Viewer, target: LinkTarget) -> Result<()> {
        let (inspection, process) = (self.needs.inspection, viewer.process);
        let own = || inspection.thread(process, inspection.calling_thread(process)?);
        let context = match target.handle {
            Handle::NONE => return write!(text, "/"),
            Handle::WORKING_DIRECTORY => target.context,
            _ => own().map_or(target.context, |own| own.context),
        };
        let origin = Origin { context, at: target.handle, process, credential: viewer.credential };
        text.0.try_resize_with(MAX_BYTES, || 0)?;
        let length = self.needs.files.path_of(origin, &mut text.0)?;
        text.0.truncate(length);
        Ok(())
    }

    fn write_description(&self, text: &mut Text, viewer: Viewer, subject: Subject, number: u32) -> Result<()> {
        self.while_open(viewer, subject, |Inspected { process, thread, .. }| {
            let descriptor = self.descriptor(subject, number)?;
            let [position, mount, inode] = self.needs.files.describe(descriptor.handle).map_err(|_| ENOENT)?;
            writeln!(text, "pos:\t{position}\nflags:\t0{:o}\nmnt_id:\t{mount}\nino:\t{inode}", descriptor.flags)?;
            append(text, |room| self.needs.inspection.describe_descriptor(process, thread, number, room))
        })
    }
}

impl State {
    /// The text of a file that needs no other service.
    fn write_record(&self, text: &mut Text, subject: Subject, file: File) -> Result<()> {
        let pid = self.process_of(subject)?;
        let process = self.namespace.process(pid)?;
        match file {
            File::Name => {
                text.0.try_extend(self.namespace.thread(subject.task)?.name.text()).and_then(|()| writeln!(text))
            }
            File::Limits => write_limits(text, &process.limits),
            File::OomAdjustment => writeln!(text, "{}", process.oom_adjustment[0]),
            File::Children => {
                let mut own =
                    self.namespace.walk(Chain::Children, pid).filter(|(_, child)| child.creator == subject.task);
                own.try_for_each(|(child, _)| write!(text, "{} ", child.0))
            }
            _ => Err(EISDIR),
        }
    }

    /// A write to such a file.
    pub(super) fn write_setting(&mut self, viewer: Viewer, subject: Subject, file: File, text: &[u8]) -> Result<()> {
        let (pid, privileged) =
            (self.process_of(subject)?, self.credentials.get(viewer.credential)?.can(CAP_SYS_RESOURCE));
        match file {
            File::Name if pid == viewer.process => {
                self.namespace.thread_mut(subject.task)?.name = Name::of_process(text)
            }
            File::OomAdjustment => {
                let (new, known) =
                    (parse_tunable(text, -1000..=1000)?, &mut self.namespace.process_mut(pid)?.oom_adjustment);
                let least = if privileged { new } else { known[1] };
                *known = if new >= least { [new, least] } else { return Err(EACCES) };
            }
            _ => return Err(EINVAL),
        }
        Ok(())
    }
}

fn write_limits(text: &mut Text, limits: &Limits) -> Result<()> {
    writeln!(text, "{:<25} {:<20} {:<20} {:<10}", "Limit", "Soft Limit", "Hard Limit", "Units")?;
    for (limit, (name, unit)) in limits.iter().zip(LIMIT_LABELS) {
        write!(text, "Max {name:<21} ")?;
        for value in [limit.soft, limit.hard] {
            if value == UNLIMITED { write!(text, "{:<20} ", "unlimited") } else { write!(text, "{value:<20} ") }?;
        }
        if unit.is_empty() { writeln!(text) } else { writeln!(text, "{unit:<10}") }?;
    }
    Ok(())
}
