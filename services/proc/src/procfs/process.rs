//! The text and the links of the files about one process.

use super::gone;
use super::layout::ProcessFile;
use super::machine::{PAGE_KIBIBYTES, TICK};
use crate::limits::{Limits, UNLIMITED};
use crate::namespace::Control;
use crate::process::{Life, Process};
use crate::service::copy_out;
use crate::{ProcessManager, State};
use linux_raw_sys::general::RLIMIT_RSS;
use tessera_api::errno::{EINVAL, EISDIR, ENOENT, ESRCH};
use tessera_api::{ContextId, Handle, LIMIT_COUNT, LinkTarget, Origin, Pid, SpaceUsage, TaskSnapshot, Usage, Viewer};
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

/// A process, with what the shim and `mm` said of it a moment ago.
struct Portrait<'a> {
    state: &'a State,
    /// The number that it was asked for by.
    task: Pid,
    pid: Pid,
    process: &'a Process,
    /// All zeros once its threads have gone.
    threads: TaskSnapshot,
    space: SpaceUsage,
}

impl ProcessManager {
    pub(super) fn process_contents(
        &self,
        viewer: Viewer,
        task: Pid,
        file: ProcessFile,
        number: u32,
        into: LeaseMut<'_>,
    ) -> Result<usize> {
        let pid = match file {
            ProcessFile::Environment | ProcessFile::Mappings => self.state.lock().open_to(viewer, task)?,
            _ => self.state.lock().namespace.owner(task)?,
        };
        let (tasks, mut text) = (self.needs.tasks, Text::default());
        match file {
            ProcessFile::Directory | ProcessFile::Descriptors | ProcessFile::Threads => Err(EISDIR),
            ProcessFile::Arguments | ProcessFile::Environment => {
                return match tasks.arguments(pid, file == ProcessFile::Environment, into) {
                    Err(ESRCH) => Ok(0),
                    length => length,
                };
            }
            ProcessFile::Mappings => {
                return tasks.inspect(pid).map_or(Ok(0), |threads| self.needs.memory.describe(threads.space, into));
            }
            ProcessFile::Descriptor | ProcessFile::Program | ProcessFile::WorkingDirectory | ProcessFile::Root => {
                self.write_path(&mut text, viewer, self.link_target(viewer, task, file, number)?)
            }
            ProcessFile::Mounts => self.write_mounts(&mut text),
            ProcessFile::Name => {
                text.0.try_extend(self.state.lock().namespace.process(pid)?.name.text())?;
                writeln!(text)
            }
            ProcessFile::Limits => write_limits(&mut text, &self.state.lock().namespace.process(pid)?.limits),
            ProcessFile::Statistics => self.portray(task, pid, |portrait| portrait.write_statistics(&mut text)),
            ProcessFile::Status => self.portray(task, pid, |portrait| portrait.write_status(&mut text)),
            ProcessFile::Memory => self.portray(task, pid, |Portrait { space, .. }| {
                writeln!(text, "{} {} 0 0 0 0 0", space.virtual_pages, space.resident_pages)
            }),
        }?;
        copy_out(&text.0, into)
    }

    pub(super) fn link_target(&self, viewer: Viewer, task: Pid, file: ProcessFile, number: u32) -> Result<LinkTarget> {
        let pid = self.state.lock().open_to(viewer, task)?;
        let handle = match file {
            ProcessFile::Descriptor => self.descriptor(pid, number)?.handle,
            ProcessFile::Program => {
                let state = self.state.lock();
                state.programs.handle(state.namespace.process(pid).map_err(gone)?.program).ok_or(ENOENT)?
            }
            ProcessFile::WorkingDirectory | ProcessFile::Root => {
                let handle = if file == ProcessFile::Root { Handle::NONE } else { Handle::WORKING_DIRECTORY };
                let context = self.needs.tasks.inspect(pid).map_err(gone)?.context;
                return if context == ContextId::NONE { Err(ENOENT) } else { Ok(LinkTarget { handle, context }) };
            }
            _ => return Err(EINVAL),
        };
        // A descriptor that is no file of `fs` must not be taken for the root.
        if handle == Handle::NONE { Err(ENOENT) } else { Ok(LinkTarget { handle, context: ContextId::INITIAL }) }
    }

    fn write_path(&self, text: &mut Text, viewer: Viewer, target: LinkTarget) -> Result<()> {
        let context = match target.handle {
            Handle::NONE => return write!(text, "/"),
            Handle::WORKING_DIRECTORY => target.context,
            _ => self.needs.tasks.inspect(viewer.process).map_or(target.context, |own| own.context),
        };
        let origin = Origin { context, at: target.handle, process: viewer.process, credential: viewer.credential };
        text.0.try_resize_with(MAX_BYTES, || 0)?;
        let length = self.needs.files.path_of(origin, &mut text.0)?;
        text.0.truncate(length);
        Ok(())
    }

    /// `fs` cuts the table to fit, so a full buffer may be too small.
    fn write_mounts(&self, text: &mut Text) -> Result<()> {
        let mut length = 0;
        while length >= text.0.len() {
            text.0.try_resize_with(length.saturating_mul(2).max(PAGE_SIZE), || 0)?;
            length = self.needs.files.mount_table(text.0.as_mut_slice().into())?;
        }
        text.0.truncate(length);
        Ok(())
    }

    fn portray(&self, task: Pid, pid: Pid, write: impl FnOnce(&Portrait<'_>) -> Result<()>) -> Result<()> {
        // A process that is beginning or ending has no threads or no address space.
        let threads = self.needs.tasks.inspect(pid);
        let space = threads.and_then(|threads| self.needs.memory.usage(threads.space)).unwrap_or_default();
        let state = &*self.state.lock();
        let process = state.namespace.process(pid)?;
        write(&Portrait { state, task, pid, process, threads: threads.unwrap_or_default(), space })
    }
}

impl Portrait<'_> {
    fn condition(&self) -> (char, &'static str) {
        match self.process.life {
            Life::Zombie => ('Z', "zombie"),
            Life::Stopped => ('T', "stopped"),
            Life::Alive if self.threads.running == 0 && self.threads.threads != 0 => ('S', "sleeping"),
            Life::Alive => ('R', "running"),
        }
    }

    fn usage(&self) -> Usage {
        if self.process.life == Life::Zombie { self.process.usage } else { self.threads.usage }
    }

    /// The 52 fields of `stat`. Addresses are zero, as Linux shows them to a stranger.
    fn write_statistics(&self, text: &mut Text) -> Result<()> {
        let Self { process, threads, space, .. } = self;
        write!(text, "{} (", self.task.0)?;
        text.0.try_extend(process.name.text())?;
        write!(text, ") {} {} {} {}", self.condition().0, process.parent.0, process.group.0, process.session.0)?;
        match self.state.control_of(process) {
            Some(Control { terminal, foreground, .. }) => write!(text, " {terminal} {}", foreground.0),
            None => write!(text, " 0 -1"),
        }?;
        let (own, children) = (self.usage(), process.children_usage);
        write!(text, " 0 {} {} 0 0", own.faults.wrapping_add(space.faults), children.faults)?;
        for time in [own.user_time, own.system_time, children.user_time, children.system_time] {
            write!(text, " {}", time / TICK)?;
        }
        let priority = threads.nice.saturating_add(20);
        write!(text, " {priority} {} {} 0 {}", threads.nice, threads.threads.max(1), process.started / TICK)?;
        let (bytes, most) = (space.virtual_pages.saturating_mul(PAGE_SIZE as u64), process.limits[RLIMIT_RSS as usize]);
        write!(text, " {bytes} {} {} 0 0 0 0 0", space.resident_pages, most.soft)?;
        for signals in [threads.pending, threads.blocked, threads.ignored, threads.caught] {
            write!(text, " {}", signals & 0x7fff_ffff)?;
        }
        let status = process.event.filter(|_| process.life == Life::Zombie).unwrap_or(0);
        writeln!(text, " 0 0 0 {} 0 0 0 0 0 0 0 0 0 0 0 0 0 {status}", process.exit_signal)
    }

    fn write_status(&self, text: &mut Text) -> Result<()> {
        let Self { process, threads, space, .. } = self;
        write!(text, "Name:\t")?;
        for byte in process.name.text() {
            text.0.try_extend(match byte {
                b'\n' => b"\\n",
                b'\\' => b"\\\\",
                _ => core::slice::from_ref(byte),
            })?;
        }
        let (letter, word) = self.condition();
        writeln!(text, "\nState:\t{letter} ({word})\nTgid:\t{}\nNgid:\t0", self.pid.0)?;
        writeln!(text, "Pid:\t{}\nPPid:\t{}\nTracerPid:\t0", self.task.0, process.parent.0)?;
        let credentials = self.state.credentials.get(process.credential)?;
        for (label, ids) in [("Uid", credentials.user), ("Gid", credentials.group)] {
            writeln!(text, "{label}:\t{}\t{}\t{}\t{}", ids.real, ids.effective, ids.saved, ids.files)?;
        }
        write!(text, "Groups:\t")?;
        let groups = self.state.credentials.groups(process.credential)?;
        groups.iter().try_for_each(|group| write!(text, "{group} "))?;
        writeln!(text, "{}", if groups.is_empty() { " " } else { "" })?;
        for (label, pid) in [("tgid", self.pid), ("pid", self.task), ("pgid", process.group), ("sid", process.session)]
        {
            writeln!(text, "NS{label}:\t{}", pid.0)?;
        }
        if process.life != Life::Zombie {
            for (label, pages) in [("VmSize", space.virtual_pages), ("VmRSS", space.resident_pages)] {
                writeln!(text, "{label}:\t{:8} kB", pages.saturating_mul(PAGE_KIBIBYTES))?;
            }
        }
        writeln!(text, "Threads:\t{}", threads.threads.max(1))?;
        let TaskSnapshot { pending, blocked, ignored, caught, .. } = threads;
        for (label, signals) in [("ShdPnd", pending), ("SigBlk", blocked), ("SigIgn", ignored), ("SigCgt", caught)] {
            writeln!(text, "{label}:\t{signals:016x}")?;
        }
        writeln!(text, "voluntary_ctxt_switches:\t{}", self.usage().voluntary_switches)?;
        writeln!(text, "nonvoluntary_ctxt_switches:\t{}", self.usage().involuntary_switches)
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
