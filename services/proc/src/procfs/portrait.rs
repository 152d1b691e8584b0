//! `stat`, `statm` and `status`, which gather what `proc`, the shim and `mm` know of a process or thread.

use super::layout::{File, Subject};
use super::machine::{PAGE_KIBIBYTES, TICK};
use crate::namespace::Control;
use crate::process::{Life, Process, Thread};
use crate::{ProcessManager, State};
use linux_raw_sys::general::{RLIMIT_RSS, RLIMIT_SIGPENDING};
use tessera_api::{Capabilities, Landmarks, Pid, SpaceUsage, TaskSnapshot, ThreadSnapshot, Usage, Viewer};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::time::MILLISECOND;
use tessera_sdk::{PAGE_SIZE, Result, system};

/// The flag in `stat` of a process that has run no program of its own.
const FORKED_WITHOUT_EXEC: u32 = 0x40;

/// A subject, with what others said of it a moment ago. One that is beginning or ending has no thread or no space.
struct Portrait<'a> {
    state: &'a State,
    subject: Subject,
    pid: Pid,
    process: &'a Process,
    record: &'a Thread,
    threads: TaskSnapshot,
    thread: Option<ThreadSnapshot>,
    space: Option<(SpaceUsage, Landmarks)>,
}

fn write_numbers(text: &mut Text, numbers: &[u64]) -> Result<()> {
    numbers.iter().try_for_each(|number| write!(text, " {number}"))
}

impl ProcessManager {
    pub(super) fn portray(&self, text: &mut Text, viewer: Viewer, subject: Subject, file: File) -> Result<()> {
        let state = self.state.lock();
        let pid = state.process_of(subject)?;
        let space_id = state.namespace.process(pid)?.space;
        drop(state);
        let landmarks = self.needs.inspection.landmarks(pid, space_id);
        let space = landmarks.and_then(|landmarks| Ok((self.needs.memory.usage(space_id)?, landmarks))).ok();
        let (threads, thread) = (self.needs.tasks.inspect(pid), self.needs.inspection.thread(pid, subject.task).ok());
        let mask =
            thread.filter(|_| file == File::Status).and_then(|thread| self.needs.files.umask(thread.context).ok());
        let state = &*self.state.lock();
        let (process, record) =
            (state.namespace.process(state.process_of(subject)?)?, state.namespace.thread(subject.task)?);
        let portrait =
            Portrait { state, subject, pid, process, record, threads: threads.unwrap_or_default(), thread, space };
        match file {
            File::Status => portrait.write_status(text, mask),
            File::MemoryUsage => portrait.write_sizes(text),
            _ => {
                portrait.write_statistics(text, state.open_to(viewer, subject).is_ok_and(|open| open.space == space_id))
            }
        }
    }
}

impl Portrait<'_> {
    fn condition(&self) -> (char, &'static str) {
        match self.process.life {
            _ if self.process.first_ended && self.subject.task == self.pid => ('Z', "zombie"),
            _ if self.record.tracer.is_some_and(|tracer| tracer.holds) => ('t', "tracing stop"),
            Life::Stopped => ('T', "stopped"),
            _ if self.thread.is_some_and(|thread| thread.running == 0) => ('S', "sleeping"),
            _ => ('R', "running"),
        }
    }

    fn usage(&self, of_thread: bool) -> Usage {
        match self.process.life {
            Life::Zombie => self.process.usage,
            _ if of_thread => self.thread.unwrap_or_default().usage,
            _ => self.threads.usage,
        }
    }

    fn write_sizes(&self, text: &mut Text) -> Result<()> {
        let (space, _) = self.space.unwrap_or_default();
        write!(text, "{}", space.virtual_pages)?;
        let (shared, data) = (space.file_pages + space.shared_pages, space.data_pages + space.stack_pages);
        write_numbers(text, &[space.resident_pages, shared, space.program_pages, 0, data, 0])?;
        writeln!(text)
    }

    /// The 52 fields of `stat`. Addresses and the exit status are only for a viewer to whom the process is `open`.
    fn write_statistics(&self, text: &mut Text, open: bool) -> Result<()> {
        let (Self { process, threads, subject, .. }, thread) = (self, self.thread.unwrap_or_default());
        write!(text, "{} (", subject.task.0)?;
        text.0.try_extend(self.record.name.text())?;
        write!(text, ") {} {} {} {}", self.condition().0, process.parent.0, process.group.0, process.session.0)?;
        match self.state.control_of(process) {
            Some(Control { terminal, foreground, .. }) => write!(text, " {terminal} {}", foreground.0),
            None => write!(text, " 0 -1"),
        }?;
        let (own, children) = (self.usage(subject.as_thread), process.children_usage);
        let flags = if process.execs == 0 { FORKED_WITHOUT_EXEC } else { 0 };
        write_numbers(text, &[flags.into(), own.faults, children.faults, 0, 0])?;
        write_numbers(
            text,
            &[own.user_time, own.system_time, children.user_time, children.system_time].map(|time| time / TICK),
        )?;
        let priority = if thread.priority == 0 { i64::from(thread.nice) + 20 } else { -1 - i64::from(thread.priority) };
        write!(text, " {priority} {} {} 0 {}", thread.nice, process.threads.len() + 1, self.record.started / TICK)?;

        let (sizes, _) = self.space.unwrap_or_default();
        let bytes = sizes.virtual_pages.saturating_mul(PAGE_SIZE as u64);
        write_numbers(text, &[bytes, sizes.resident_pages, process.limits[RLIMIT_RSS as usize].soft])?;
        let (places, Landmarks { stack, arguments, environment, end }) =
            self.space.filter(|_| open).unwrap_or_default();
        let code = if open { places.code } else { [self.space.is_some().into(); 2] };
        write_numbers(text, &[code[0], code[1], stack, 0, 0])?;
        write_numbers(
            text,
            &[thread.pending, thread.blocked, threads.ignored, threads.caught].map(|set| set & 0x7fff_ffff),
        )?;
        let exit_signal = if subject.task == self.pid { process.exit_signal.into() } else { -1i64 };
        write!(text, " 0 0 0 {exit_signal} {} {} {} 0 0 0", thread.cpu, thread.priority, thread.policy)?;
        write_numbers(
            text,
            &[places.data[0], places.data[1], places.heap_start, arguments, environment, environment, end],
        )?;
        writeln!(text, " {}", process.event.filter(|_| open && process.life == Life::Zombie).unwrap_or(0))
    }

    fn write_status(&self, text: &mut Text, mask: Option<u32>) -> Result<()> {
        let (Self { process, threads, subject, .. }, thread) = (self, self.thread.unwrap_or_default());
        write!(text, "Name:\t")?;
        for byte in self.record.name.text() {
            text.0.try_extend(match byte {
                b'\n' => b"\\n",
                b'\\' => b"\\\\",
                _ => core::slice::from_ref(byte),
            })?;
        }
        mask.map_or(Ok(()), |mask| write!(text, "\nUmask:\t{mask:04o}"))?;
        let (letter, word) = self.condition();
        writeln!(text, "\nState:\t{letter} ({word})\nTgid:\t{}\nNgid:\t0", self.pid.0)?;
        let tracer = self.record.tracer.map_or(0, |tracer| tracer.thread.0);
        writeln!(text, "Pid:\t{}\nPPid:\t{}\nTracerPid:\t{tracer}", subject.task.0, process.parent.0)?;
        let credentials = self.state.credentials.get(self.record.credential)?;
        for (label, ids) in [("Uid", credentials.user), ("Gid", credentials.group)] {
            writeln!(text, "{label}:\t{}\t{}\t{}\t{}", ids.real, ids.effective, ids.saved, ids.files)?;
        }
        write!(text, "FDSize:\t{}\nGroups:\t", thread.descriptor_room)?;
        let groups = self.state.credentials.groups(credentials.id)?;
        groups.iter().try_for_each(|group| write!(text, "{group} "))?;
        writeln!(text, "{}", if groups.is_empty() { " " } else { "" })?;
        for (label, pid) in
            [("tgid", self.pid), ("pid", subject.task), ("pgid", process.group), ("sid", process.session)]
        {
            writeln!(text, "NS{label}:\t{}", pid.0)?;
        }
        writeln!(text, "Kthread:\t0")?;
        self.space.as_ref().map_or(Ok(()), |(space, _)| write_memory(text, space))?;
        writeln!(text, "Threads:\t{}", process.threads.len() + 1)?;
        writeln!(text, "SigQ:\t{}/{}", thread.queued_for_user, process.limits[RLIMIT_SIGPENDING as usize].soft)?;
        let Capabilities { effective, permitted, inheritable, bounding, ambient } = credentials.capabilities;
        for (label, set) in [
            ("SigPnd", thread.pending),
            ("ShdPnd", threads.pending),
            ("SigBlk", thread.blocked),
            ("SigIgn", threads.ignored),
            ("SigCgt", threads.caught),
            ("CapInh", inheritable),
            ("CapPrm", permitted),
            ("CapEff", effective),
            ("CapBnd", bounding),
            ("CapAmb", ambient),
        ] {
            writeln!(text, "{label}:\t{set:016x}")?;
        }
        writeln!(text, "NoNewPrivs:\t{}", credentials.no_new_privileges)?;
        write!(text, "Cpus_allowed:\t{:01$x}\nCpus_allowed_list:\t", thread.affinity, system::cpu_count().div_ceil(4))?;
        write_ranges(text, thread.affinity.into())?;
        let usage = self.usage(true);
        writeln!(text, "\nvoluntary_ctxt_switches:\t{}", usage.voluntary_switches)?;
        writeln!(text, "nonvoluntary_ctxt_switches:\t{}", usage.involuntary_switches)?;
        self.write_charges(text)
    }

    /// What it has cost in services. A process also answers for the children that it has waited for.
    fn write_charges(&self, text: &mut Text) -> Result<()> {
        let (usage, stacks) = match self.subject.as_thread {
            true => (self.usage(true), self.thread.unwrap_or_default().service_stacks),
            false => (self.usage(false).and(self.process.children_usage), self.threads.service_stacks),
        };
        writeln!(text, "ServiceTime:\t{:8} ms", usage.service_time / MILLISECOND)?;
        writeln!(text, "ServiceHeap:\t{:8} kB\nServiceStacks:\t{:8} kB", usage.service_growth >> 10, stacks >> 10)
    }
}

fn write_memory(text: &mut Text, space: &SpaceUsage) -> Result<()> {
    let lines = [
        ("VmPeak", space.peak_virtual_pages),
        ("VmSize", space.virtual_pages),
        ("VmLck", space.locked_pages),
        ("VmHWM", space.peak_resident_pages),
        ("VmRSS", space.resident_pages),
        ("RssAnon", space.anonymous_pages),
        ("RssFile", space.file_pages),
        ("RssShmem", space.shared_pages),
        ("VmData", space.data_pages),
        ("VmStk", space.stack_pages),
        ("VmExe", space.program_pages),
        ("VmLib", space.library_pages),
        ("VmPTE", space.table_pages),
        ("VmSwap", 0),
    ];
    lines
        .iter()
        .try_for_each(|(label, pages)| writeln!(text, "{label}:\t{:8} kB", pages.saturating_mul(PAGE_KIBIBYTES)))
}

/// The numbers of the bits that are set, as in `0-2,5`. The highest bit is clear.
fn write_ranges(text: &mut Text, mut bits: u64) -> Result<()> {
    while bits != 0 {
        let first = bits.trailing_zeros();
        let end = first + (bits >> first).trailing_ones();
        if end == first + 1 { write!(text, "{first}") } else { write!(text, "{first}-{}", end - 1) }?;
        bits &= u64::MAX << end;
        write!(text, "{}", if bits == 0 { "" } else { "," })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_cpus_are_listed_as_a_range() {
        for (bits, expected) in [(0, ""), (1, "0"), (0b1011_0111, "0-2,4-5,7"), (u32::MAX, "0-31")] {
            let mut text = Text::default();
            write_ranges(&mut text, bits.into()).unwrap();
            assert_eq!(text.0, expected.as_bytes());
        }
    }
}
