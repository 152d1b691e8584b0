//! The files about the whole machine that this service supplies itself.

use super::{load, processors};
use crate::ProcessManager;
use crate::limits::MOST_DESCRIPTORS;
use crate::namespace::FIRST_REUSED;
use crate::process::Name;
use core::fmt;
use linux_raw_sys::general::{CAP_LAST_CAP, NGROUPS_MAX};
use tessera_api::{Load, PID_LIMIT, RELEASE, Report, Reports, VERSION, Viewer, parse_tunable};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::system::{self, Statistics};
use tessera_sdk::{PAGE_SIZE, Result, time};

/// Nanoseconds in the hundredth of a second that `/proc` counts time in.
pub const TICK: u64 = 10_000_000;
/// Kibibytes in a page.
pub const PAGE_KIBIBYTES: u64 = PAGE_SIZE as u64 / 1024;

/// The fewest tasks, and descriptors, that Linux lets the limits be set to.
const FEWEST_TASKS: u32 = 1;
const FEWEST_DESCRIPTORS: u32 = 64;

struct Hundredths(u64);

impl fmt::Display for Hundredths {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{:02}", self.0 / 100, self.0 % 100)
    }
}

impl Reports for ProcessManager {
    const REPORTS: &[Report<Self>] = &[
        Report::new("cmdline", |_, _, text| writeln!(text, "{}", system::boot_arguments()?)),
        Report::new("cpuinfo", |service, _, text| processors::describe(text, service.needs.inspection)),
        Report::new("loadavg", Self::write_load),
        Report::new("meminfo", |service, _, text| {
            write_memory(text, &system::statistics()?, service.needs.memory.commitment()?)
        }),
        Report::new("stat", Self::write_statistics),
        Report::new("uptime", |_, _, text| {
            let idle = system::statistics()?.idle_nanoseconds;
            writeln!(text, "{} {}", Hundredths(time::monotonic() / TICK), Hundredths(idle / TICK))
        }),
        Report::new("version", |_, _, text| {
            writeln!(text, "Linux version {RELEASE} (Tessera {}) {VERSION}", env!("CARGO_PKG_VERSION"))
        }),
        Report::new("vmstat", |_, _, text| write_paging(text, &system::statistics()?)),
        Report::new("tessera/counters", |_, _, text| write_counters(text, &system::statistics()?)),
        Report::new("tessera/domains", |_, _, text| system::domains().map(|lines| text.0 = lines)),
        Report::new("sys/kernel/cap_last_cap", |_, _, text| writeln!(text, "{CAP_LAST_CAP}")),
        Report::new("sys/kernel/dmesg_restrict", |_, _, text| writeln!(text, "1")),
        Report::new("sys/kernel/ngroups_max", |_, _, text| writeln!(text, "{NGROUPS_MAX}")),
        Report::new("sys/kernel/osrelease", |_, _, text| writeln!(text, "{RELEASE}")),
        Report::new("sys/kernel/ostype", |_, _, text| writeln!(text, "Linux")),
        Report::new("sys/kernel/version", |_, _, text| writeln!(text, "{VERSION}")),
        Report::new("sys/fs/suid_dumpable", |_, _, text| writeln!(text, "0")),
        Report::tunable("sys/kernel/hostname", Self::write_host_name::<0>, Self::tune_host_name::<0>),
        Report::tunable("sys/kernel/domainname", Self::write_host_name::<1>, Self::tune_host_name::<1>),
        Report::tunable(
            "sys/kernel/pid_max",
            |service, _, text| writeln!(text, "{}", service.state.lock().namespace.limit),
            |service, text| {
                parse_tunable(text, FIRST_REUSED + 1..=PID_LIMIT)
                    .map(|limit| service.state.lock().namespace.limit = limit)
            },
        ),
        Report::tunable(
            "sys/kernel/threads-max",
            |service, _, text| writeln!(text, "{}", service.state.lock().most_tasks),
            |service, text| {
                parse_tunable(text, FEWEST_TASKS..1 << 30).map(|most| service.state.lock().most_tasks = most)
            },
        ),
        Report::tunable(
            "sys/fs/nr_open",
            |service, _, text| writeln!(text, "{}", service.state.lock().most_descriptors),
            |service, text| {
                let most = parse_tunable(text, FEWEST_DESCRIPTORS..=MOST_DESCRIPTORS);
                most.map(|most| service.state.lock().most_descriptors = most)
            },
        ),
    ];
}

impl ProcessManager {
    fn write_host_name<const INDEX: usize>(&self, _: Viewer, text: &mut Text) -> Result<()> {
        text.0.try_extend(self.host_names.lock()[INDEX].text()).and_then(|()| writeln!(text))
    }

    fn tune_host_name<const INDEX: usize>(&self, text: &[u8]) -> Result<()> {
        self.host_names.lock()[INDEX] = Name::new(text.split(|&byte| byte == b'\n').next().unwrap_or_default());
        Ok(())
    }

    /// How many threads could run now.
    fn count_running(&self) -> u32 {
        let state = self.state.lock();
        state.namespace.processes(0).filter_map(|(pid, _)| state.tasks.inspect(pid).ok()).map(|task| task.running).sum()
    }

    pub(crate) fn measure_load(&self) -> Result<Load> {
        let (running, cpus, time) = (self.count_running(), system::cpu_count() as u64, time::monotonic());
        let busy = time.saturating_mul(cpus).saturating_sub(system::statistics()?.idle_nanoseconds);
        // The thread that asks is running only because it asks.
        let averages = self.load.lock().update(time, busy, u64::from(running).saturating_sub(cpus + 1));
        Ok(Load { averages, threads: self.state.lock().namespace.population, running })
    }

    fn write_load(&self, _: Viewer, text: &mut Text) -> Result<()> {
        let Load { averages, threads, running } = self.measure_load()?;
        let [one, five, fifteen] = averages.map(load::hundredths).map(Hundredths);
        writeln!(text, "{one} {five} {fifteen} {running}/{threads} {}", self.state.lock().namespace.last.0)
    }

    fn write_statistics(&self, _: Viewer, text: &mut Text) -> Result<()> {
        processors::write_times(text, self.needs.inspection)?;
        writeln!(text, "ctxt {}", system::statistics()?.context_switches)?;
        writeln!(text, "btime {}", time::wall().saturating_sub(time::monotonic()) / (100 * TICK))?;
        writeln!(text, "processes {}", self.state.lock().namespace.created)?;
        writeln!(text, "procs_running {}\nprocs_blocked 0", self.count_running())
    }
}

/// Every file lives in memory and there is no swap, so nothing but what is free is available.
fn write_memory(text: &mut Text, statistics: &Statistics, commitment: [u64; 2]) -> Result<()> {
    let [committed, limit] = commitment.map(|bytes| bytes / PAGE_SIZE as u64);
    let lines = [
        ("MemTotal:", statistics.total_frames),
        ("MemFree:", statistics.free_frames),
        ("MemAvailable:", statistics.free_frames),
        ("Buffers:", 0),
        ("Cached:", statistics.object_frames),
        ("SwapCached:", 0),
        ("SwapTotal:", 0),
        ("SwapFree:", 0),
        ("Dirty:", 0),
        ("Writeback:", 0),
        ("Shmem:", statistics.object_frames),
        ("SReclaimable:", 0),
        ("CommitLimit:", limit),
        ("Committed_AS:", committed),
    ];
    lines.iter().try_for_each(|(label, frames)| writeln!(text, "{label:<16}{:>8} kB", frames * PAGE_KIBIBYTES))
}

/// Nothing is paged in or out.
fn write_paging(text: &mut Text, statistics: &Statistics) -> Result<()> {
    writeln!(text, "nr_free_pages {}", statistics.free_frames)?;
    writeln!(text, "nr_file_pages {0}\nnr_shmem {0}", statistics.object_frames)?;
    writeln!(text, "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\npgfault {}\npgmajfault 0", statistics.page_faults)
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
        write_memory(&mut text, &Statistics { total_frames: 131_072, free_frames: 3, ..Statistics::default() }, [0; 2])
            .unwrap();
        assert!(text.0.starts_with(b"MemTotal:         524288 kB\nMemFree:              12 kB\n"));
    }
}
