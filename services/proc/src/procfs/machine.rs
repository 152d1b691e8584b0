//! The text of the files about the whole machine.

use super::layout::MachineFile;
use super::load;
use crate::ProcessManager;
use core::fmt;
use tessera_api::errno::{EISDIR, ENOENT};
use tessera_api::{Load, PID_LIMIT, RELEASE, Viewer};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::system::{self, Statistics};
use tessera_sdk::{PAGE_SIZE, Result, time};

/// Nanoseconds in the hundredth of a second that `/proc` counts time in.
pub const TICK: u64 = 10_000_000;
/// Kibibytes in a page.
pub const PAGE_KIBIBYTES: u64 = PAGE_SIZE as u64 / 1024;

/// The types that `fs` mounts, none of which needs a device.
const FILE_SYSTEMS: [&str; 5] = ["sysfs", "tmpfs", "proc", "devtmpfs", "devpts"];

struct Hundredths(u64);

impl fmt::Display for Hundredths {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{:02}", self.0 / 100, self.0 % 100)
    }
}

/// What all processes are doing.
struct Activity {
    /// Nanoseconds since boot.
    time: u64,
    /// Nanoseconds that the CPUs were not idle, summed.
    busy: u64,
    /// The part of that spent in user mode.
    user_time: u64,
    running: u64,
    statistics: Statistics,
}

impl ProcessManager {
    pub(super) fn machine_text(&self, viewer: Viewer, file: MachineFile, number: u32) -> Result<Text> {
        let mut text = Text::default();
        match file {
            MachineFile::Root
            | MachineFile::Settings
            | MachineFile::KernelSettings
            | MachineFile::MemorySettings
            | MachineFile::Tessera => Err(EISDIR),
            MachineFile::OwnProcess | MachineFile::OwnThread if viewer.process.0 == 0 => Err(ENOENT),
            MachineFile::OwnProcess => write!(text, "{}", viewer.process.0),
            MachineFile::OwnThread => write!(text, "{0}/task/{0}", viewer.process.0),
            MachineFile::Mounts => write!(text, "self/mounts"),
            MachineFile::Published => {
                text.0.try_extend(&self.procfs.lock().published.get(number as usize).ok_or(ENOENT)?.1)
            }
            MachineFile::BootArguments => writeln!(text, "{}", system::boot_arguments()?),
            MachineFile::Cpus => (0..system::cpu_count()).try_for_each(|cpu| write!(text, "processor\t: {cpu}\n\n")),
            MachineFile::FileSystems => FILE_SYSTEMS.iter().try_for_each(|name| writeln!(text, "nodev\t{name}")),
            MachineFile::Load => self.write_load(&mut text),
            MachineFile::Memory => write_memory(&mut text, &system::statistics()?),
            MachineFile::Statistics => self.write_statistics(&mut text),
            MachineFile::Uptime => {
                let idle = system::statistics()?.idle_nanoseconds;
                writeln!(text, "{} {}", Hundredths(time::monotonic() / TICK), Hundredths(idle / TICK))
            }
            MachineFile::Version => writeln!(text, "Linux version {RELEASE} (Tessera {})", env!("CARGO_PKG_VERSION")),
            MachineFile::HostName | MachineFile::DomainName => {
                text.0.try_extend(self.host_names.lock()[usize::from(file == MachineFile::DomainName)].text())?;
                writeln!(text)
            }
            MachineFile::Release => writeln!(text, "{RELEASE}"),
            MachineFile::SystemName => writeln!(text, "Linux"),
            MachineFile::PidLimit => writeln!(text, "{PID_LIMIT}"),
            MachineFile::Overcommit => writeln!(text, "0"),
            MachineFile::Counters => write_counters(&mut text, &system::statistics()?),
            MachineFile::Domains => return system::domains().map(Text),
        }?;
        Ok(text)
    }

    fn activity(&self) -> Result<Activity> {
        let state = self.state.lock();
        let (mut user_time, mut running) = (state.ended_user_time, 0);
        for snapshot in state.namespace.processes(0).filter_map(|(pid, _)| state.tasks.inspect(pid).ok()) {
            user_time = user_time.wrapping_add(snapshot.usage.user_time);
            running += u64::from(snapshot.running);
        }
        let (statistics, time) = (system::statistics()?, time::monotonic());
        let busy = time.saturating_mul(system::cpu_count() as u64).saturating_sub(statistics.idle_nanoseconds);
        Ok(Activity { time, busy, user_time, running, statistics })
    }

    pub(crate) fn measure_load(&self) -> Result<Load> {
        let Activity { time, busy, running, .. } = self.activity()?;
        // The thread that asks is running only because it asks.
        let queued = running.saturating_sub(system::cpu_count() as u64 + 1);
        let averages = self.procfs.lock().load.update(time, busy, queued);
        Ok(Load { averages, threads: self.state.lock().namespace.population, running: running as u32 })
    }

    fn write_load(&self, text: &mut Text) -> Result<()> {
        let Load { averages, threads, running } = self.measure_load()?;
        let [one, five, fifteen] = averages.map(load::hundredths).map(Hundredths);
        writeln!(text, "{one} {five} {fifteen} {running}/{threads} {}", self.state.lock().namespace.last.0)
    }

    fn write_statistics(&self, text: &mut Text) -> Result<()> {
        let Activity { time, busy, user_time, running, statistics } = self.activity()?;
        let [user, system] = {
            let reported = &mut self.procfs.lock().busy;
            let user = reported[0].max(user_time);
            *reported = [user, reported[1].max(busy.saturating_sub(user))];
            reported.map(|nanoseconds| nanoseconds / TICK)
        };
        writeln!(text, "cpu  {user} 0 {system} {} 0 0 0 0 0 0", statistics.idle_nanoseconds / TICK)?;
        writeln!(text, "ctxt {}", statistics.context_switches)?;
        writeln!(text, "btime {}", time::wall().saturating_sub(time) / (100 * TICK))?;
        writeln!(text, "processes {}", self.state.lock().namespace.created)?;
        writeln!(text, "procs_running {running}\nprocs_blocked 0")
    }
}

/// Every file lives in memory and there is no swap, so nothing but what is free is available.
fn write_memory(text: &mut Text, statistics: &Statistics) -> Result<()> {
    let lines = [
        ("MemTotal:", statistics.total_frames),
        ("MemFree:", statistics.free_frames),
        ("MemAvailable:", statistics.free_frames),
        ("Buffers:", 0),
        ("Cached:", statistics.object_frames),
        ("SwapCached:", 0),
        ("SwapTotal:", 0),
        ("SwapFree:", 0),
        ("Shmem:", statistics.object_frames),
        ("SReclaimable:", 0),
    ];
    lines.iter().try_for_each(|(label, frames)| writeln!(text, "{label:<16}{:>8} kB", frames * PAGE_KIBIBYTES))
}

fn write_counters(text: &mut Text, statistics: &Statistics) -> Result<()> {
    let lines = [
        ("rpc_calls", statistics.rpc_calls),
        ("core_calls", statistics.core_calls),
        ("space_switches", statistics.space_switches),
        ("context_switches", statistics.context_switches),
        ("page_faults", statistics.page_faults),
        ("pager_calls", statistics.pager_calls),
        ("pcache_refills", statistics.pcache_refills),
    ];
    lines.iter().try_for_each(|(name, value)| writeln!(text, "{name} {value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_given_in_kibibytes_in_linux_columns() {
        let mut text = Text::default();
        write_memory(&mut text, &Statistics { total_frames: 131_072, free_frames: 3, ..Statistics::default() })
            .unwrap();
        assert!(text.0.starts_with(b"MemTotal:         524288 kB\nMemFree:              12 kB\n"));
    }
}
