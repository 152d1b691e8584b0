//! Running LMBench on each kernel.

use std::path::Path;
use std::thread;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;

use super::Options;
use super::guest::{Guest, Kernel, NANOSECONDS_PER_INSTRUCTION};
use super::report::{Report, Row};
use super::suite::{END_MARK, Figure, Suite, Unit};
use crate::arch::Arch;
use crate::progress;

/// How many times each kernel is measured in wall time, which varies. Counts of instructions do not.
const WALL_ROUNDS: usize = 3;

/// Measures the rows and kernels that `options` ask for.
pub fn measure(arch: Arch, options: &Options) -> Result<Report> {
    let suite = Suite::select(&options.rows)?;
    let profile = options.profile.as_deref().unwrap_or(Path::new("balanced"));
    let kernels = options.only.map_or(vec![Kernel::Tessera, Kernel::Linux], |kernel| vec![kernel]);
    let guest = |kernel| Guest { arch, kernel, profile, wall: options.wall, timeout_seconds: options.timeout };
    // Fetching and building are done first, so that they disturb no measurement and their failures end the run.
    for &kernel in &kernels {
        let status = guest(kernel).run(&["--with", "lmbench", "--prepare-only"], |_| {})?;
        ensure!(status.success(), "cannot prepare {kernel:?} for measuring");
    }

    let boots = kernels.repeat(if options.wall { WALL_ROUNDS } else { 1 });
    progress::say("Measuring", format_args!("LMBench on {arch}"));
    let bar = progress::bar("Measuring", (boots.len() * suite.benchmarks.len()) as u64);
    let boot = |&kernel: &Kernel| boot(&guest(kernel), &suite, &bar);
    let results: Vec<Vec<Figure>> = if options.wall {
        // The kernels take turns, so that a change in the host's load falls on both.
        boots.iter().map(boot).collect::<Result<_>>()?
    } else {
        thread::scope(|scope| {
            let threads: Vec<_> = boots.iter().map(|kernel| scope.spawn(|| boot(kernel))).collect();
            threads.into_iter().map(|thread| thread.join().expect("a boot does not panic")).collect::<Result<_>>()
        })?
    };

    let scale = if options.wall { 1.0 } else { NANOSECONDS_PER_INSTRUCTION };
    let figure = |kernel, index: usize| {
        let rounds = boots.iter().zip(&results).filter(|(booted, _)| **booted == kernel);
        median(rounds.map(|(_, figures)| figures[index].clone().map(|nanoseconds| nanoseconds / scale)).collect())
    };
    let (mut latency, mut bandwidth) = (Vec::new(), Vec::new());
    let rows = suite.benchmarks.iter().flat_map(|benchmark| benchmark.rows().map(move |name| (benchmark, name)));
    for (index, (benchmark, name)) in rows.enumerate() {
        if options.rows.is_empty() || options.rows.iter().any(|row| row == name) {
            let table = if benchmark.unit == Unit::MegabytesPerSecond { &mut bandwidth } else { &mut latency };
            table.push(Row::new(name, figure(Kernel::Tessera, index), figure(Kernel::Linux, index)));
        }
    }
    let unit = if options.wall { "nanoseconds" } else { "instructions" };
    Ok(Report::new(profile.display().to_string(), unit, latency, bandwidth))
}

/// The figures of one boot. If the guest stops early, the rows that it did not reach fail.
fn boot(guest: &Guest<'_>, suite: &Suite, bar: &ProgressBar) -> Result<Vec<Figure>> {
    let mut lines = Vec::new();
    let status = guest.run(&["--with", "lmbench", "--", "sh", "-c", &suite.script()], |line| {
        bar.inc(line.starts_with(END_MARK).into());
        lines.push(line.to_owned());
    })?;
    let figures = suite.read(&lines);
    ensure!(status.success() || figures.iter().any(Figure::is_err), "{:?} failed after measuring", guest.kernel);
    Ok(figures)
}

/// The middle figure, or the first failure. There is none for a kernel that was not measured.
fn median(rounds: Vec<Figure>) -> Option<Figure> {
    let sorted = rounds.into_iter().collect::<Result<Vec<_>, _>>().map(|mut figures| {
        figures.sort_by(f64::total_cmp);
        figures.get(figures.len() / 2).copied()
    });
    sorted.transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ignores_an_outlier_but_not_a_failure() {
        assert_eq!(median(vec![Ok(90.0), Ok(1.0), Ok(2.0)]), Some(Ok(2.0)));
        assert_eq!(median(vec![Ok(1.0), Err("zero".into()), Ok(2.0)]), Some(Err("zero".into())));
        assert_eq!(median(vec![]), None);
    }
}
