//! `tessera bench`: Tessera beside Linux, on the same machine with the same programs.

mod guest;
mod lmbench;
mod report;
mod rpc;
mod suite;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use self::guest::Kernel;
use crate::arch::Arch;

/// What to measure.
#[derive(clap::Args)]
pub struct Options {
    /// The suite [default: each one that the other options allow]
    suite: Option<Suite>,
    /// The guest's architecture [default: the host's]
    #[arg(long)]
    arch: Option<Arch>,
    /// Where Tessera's services run [default: balanced, or the rpc suite's own]
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<PathBuf>,
    /// Measure only these rows of lmbench
    #[arg(long, value_name = "ROW[,ROW...]", value_delimiter = ',')]
    rows: Vec<String>,
    /// Measure only this kernel
    #[arg(long, value_name = "KERNEL")]
    only: Option<Kernel>,
    /// Measure lmbench in wall time under emulation, not in instructions
    #[arg(long)]
    wall: bool,
    /// Give up on a boot after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Suite {
    /// LMBench's rows that need no socket
    Lmbench,
    /// The round trip of an empty call between each pair of isolation classes
    Rpc,
}

/// Runs the suites, and returns the command's exit status: 1 if a row failed.
pub fn run(options: &Options) -> Result<u8> {
    let arch = options.arch.map_or_else(Arch::host, Ok)?;
    let suits_rpc = !options.wall && options.rows.is_empty() && options.only != Some(Kernel::Linux);
    let (with_lmbench, with_rpc) = match options.suite {
        Some(suite) => (suite == Suite::Lmbench, suite == Suite::Rpc),
        None => (true, suits_rpc && options.profile.is_none()),
    };
    ensure!(suits_rpc || !with_rpc, "the rpc suite counts Tessera's instructions; leave out --wall, --rows and --only");
    // A path that cannot be written is better found before the measurements than after them.
    let cannot_write = |path: &PathBuf| format!("cannot write {}", path.display());
    if let Some(path) = &options.json {
        fs::File::options().append(true).create(true).open(path).with_context(|| cannot_write(path))?;
    }

    let mut results = Map::from_iter([("arch".to_owned(), arch.name().into())]);
    let mut save = |suite: &str, result: Value| -> Result<()> {
        results.insert(suite.to_owned(), result);
        let Some(path) = &options.json else { return Ok(()) };
        fs::write(path, serde_json::to_string_pretty(&results)? + "\n").with_context(|| cannot_write(path))
    };
    let mut failed = false;
    if with_lmbench {
        let report = lmbench::measure(arch, options)?;
        println!("LMBench on {arch}, under QEMU\n{report}");
        failed = report.has_failures();
        save("lmbench", serde_json::to_value(report)?)?;
    }
    if with_rpc {
        let round_trips = rpc::measure(arch, options)?;
        println!("An empty call on {arch}, under QEMU\n\n{}", rpc::table(&round_trips));
        save("rpc", serde_json::to_value(round_trips)?)?;
    }
    Ok(failed.into())
}
