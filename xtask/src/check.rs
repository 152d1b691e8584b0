//! `tessera test`: the lints, the host tests and the guest tests, with one count for them all.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::arch::Arch;
use crate::command::{self, Run};
use crate::{progress, toolchain, workspace};

/// The folders whose packages run on bare metal.
const BARE_METAL: [&str; 9] = [
    "kernel",
    "isolation",
    "services",
    "shim",
    "bench/services",
    "docs/examples",
    "tests/services",
    "xtask/agent",
    "xtask/wire",
];
const DENY_WARNINGS: [&str; 3] = ["--", "-D", "warnings"];

/// Which checks to run.
#[derive(clap::Args)]
pub struct Options {
    /// Add the long outside suites
    #[arg(long)]
    full: bool,
    /// Run only the checks whose names contain this; the lints are lint/rustfmt and lint/clippy/{host,ARCH}
    filter: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
struct Counts {
    passed: usize,
    failed: usize,
}

/// Runs every check, even after one has failed, and returns the command's exit status.
pub fn run(options: &Options) -> Result<u8> {
    let tessera = command::this_program()?;
    let mut counts = Counts::default();
    let mut lint = |name: &str, command: &dyn Fn() -> Result<Command>| -> Result<()> {
        if options.filter.as_ref().is_none_or(|filter| name.contains(filter)) {
            progress::say("Checking", name);
            let passed = command()?.show().is_ok();
            println!("test {name} ... {}", if passed { "ok" } else { "FAILED" });
            *(if passed { &mut counts.passed } else { &mut counts.failed }) += 1;
        }
        Ok(())
    };
    lint("lint/rustfmt", &|| Ok(host_cargo(&["fmt", "--all", "--check"])))?;
    lint("lint/clippy/host", &|| {
        Ok(host_cargo(&[&["clippy", "--workspace", "--all-targets", "--keep-going"][..], &DENY_WARNINGS].concat()))
    })?;
    for arch in Arch::ALL {
        lint(&format!("lint/clippy/{arch}"), &|| bare_metal_clippy(arch))?;
    }

    progress::say("Testing", "on the host");
    run_tests(host_cargo(&["test", "--workspace", "--no-fail-fast", "--"]).args(&options.filter), &mut counts)?;

    progress::say("Testing", "in guests");
    let mut guest_tests = host_cargo(&["test", "--package", "tessera-tests", "--test", "guest", "--"]);
    guest_tests.args(&options.filter).env("TESSERA", tessera).envs(options.full.then_some(("TESSERA_FULL", "1")));
    run_tests(&mut guest_tests, &mut counts)?;

    if counts == Counts::default() {
        eprintln!("tessera: no check has that in its name");
    }
    println!("{} passed, {} failed", counts.passed, counts.failed);
    Ok(u8::from(counts.failed > 0 || counts.passed == 0))
}

fn host_cargo(arguments: &[&str]) -> Command {
    let mut cargo = toolchain::host_cargo();
    cargo.args(arguments);
    cargo
}

fn bare_metal_clippy(arch: Arch) -> Result<Command> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    #[derive(Deserialize)]
    struct Package {
        name: String,
        manifest_path: PathBuf,
        targets: Vec<Target>,
    }
    #[derive(Deserialize)]
    struct Target {
        kind: Vec<String>,
    }

    let metadata = host_cargo(&["metadata", "--no-deps", "--format-version=1"]).capture()?;
    let mut clippy = toolchain::cargo(arch, "clippy")?;
    for Package { name, manifest_path, targets } in serde_json::from_str::<Metadata>(&metadata)?.packages {
        let is_macro = targets.iter().flat_map(|target| &target.kind).any(|kind| kind == "proc-macro");
        if !is_macro && BARE_METAL.iter().any(|folder| manifest_path.starts_with(workspace::root().join(folder))) {
            clippy.args(["--package", &name]);
        }
    }
    clippy.arg("--keep-going").args(DENY_WARNINGS);
    Ok(clippy)
}

/// Runs `cargo test`, passes its output on, and adds up the summaries in it.
fn run_tests(cargo: &mut Command, counts: &mut Counts) -> Result<()> {
    let failed_before = counts.failed;
    cargo.stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = cargo.spawn().with_context(|| command::cannot_start(cargo))?;
    for line in BufReader::new(child.stdout.take().context("Cargo has no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        writeln!(std::io::stdout(), "{line}")?;
        if let Some(Counts { passed, failed }) = parse_summary(&line) {
            counts.passed += passed;
            counts.failed += failed;
        }
    }
    // Tests that did not build, or that crashed, leave no summary.
    if !child.wait()?.success() && counts.failed == failed_before {
        counts.failed += 1;
    }
    Ok(())
}

/// The counts in a line such as `test result: ok. 3 passed; 0 failed; ...`.
fn parse_summary(line: &str) -> Option<Counts> {
    let words: Vec<_> = line.strip_prefix("test result: ")?.split(' ').collect();
    let [_verdict, passed, "passed;", failed, "failed;", ..] = words[..] else { return None };
    Some(Counts { passed: passed.parse().ok()?, failed: failed.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_summaries_are_counted() {
        let summary = "test result: FAILED. 12 passed; 3 failed; 0 ignored; 0 measured; 1 filtered out";
        assert_eq!(parse_summary(summary), Some(Counts { passed: 12, failed: 3 }));
        assert_eq!(parse_summary("test shell::prints_12 passed; ... ok"), None);
    }
}
