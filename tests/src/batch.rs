//! Guest programs that run many cases in one boot, and print a line for each and then a total.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Result, ensure};
use tessera_tests::calls::{self, Support};

use crate::machine::{Arch, Machine};
use crate::process::Finish;
use crate::programs::{compile, placed, source};

/// Runs the cases of `guest/abi`: all, or those that start with one of the words in `TESSERA_CASES`.
pub fn abi(machine: Machine) -> Result<()> {
    let program = placed(&compile(machine.arch, "abi")?, "/abi");
    let prefixes = std::env::var("TESSERA_CASES").unwrap_or_default();
    every_case_passes(machine.run().arg("--add").arg(program).args(["--", "/abi"]).args(prefixes.split_whitespace()))
}

/// Each call that `docs/linux-abi.md` lists as full or partial succeeds in some case of `guest/abi`, and no other does.
pub fn every_call_succeeds(machine: Machine) -> Result<()> {
    const FEWEST_ON_X86_64: usize = 260;
    let program = placed(&compile(machine.arch, "abi")?, "/abi");
    let finished = machine.run().args(["--boot-arg", "census", "--add"]).arg(program).args(["--", "/abi"]).finish()?;
    finished.check(finished.stdout().ends_with(" failed\n"), "the cases did not reach their end")?;
    let log = finished.stderr();
    let succeeded: BTreeSet<_> = log.lines().filter_map(|line| Some(line.split_once("first success of ")?.1)).collect();

    let mut calls = calls::of(machine.arch.name())?;
    calls.retain(|_, support| *support != Support::Absent);
    let implemented: BTreeSet<_> = calls.keys().map(String::as_str).collect();
    let [untested, unlisted] = [&implemented - &succeeded, &succeeded - &implemented];
    ensure!(untested.is_empty(), "these calls succeed in no case of tests/guest/abi: {untested:?}");
    ensure!(unlisted.is_empty(), "these calls succeed, but were not found in a `calls!` table: {unlisted:?}");
    let count = succeeded.len();
    ensure!(
        machine.arch != Arch::X86_64 || count >= FEWEST_ON_X86_64,
        "only {count} calls work, of {FEWEST_ON_X86_64}"
    );
    finished.exits(0)?;
    Ok(())
}

pub fn shell(machine: Machine) -> Result<()> {
    let script = placed(&source("shell/session.sh"), "/session.sh");
    every_case_passes(machine.run().arg("--add").arg(script).args(["--", "/bin/sh", "/session.sh"]))
}

pub fn every_case_passes(command: &mut Command) -> Result<()> {
    let mut finished = command.finish()?;
    let stdout = finished.stdout();
    let (passed, others): (Vec<_>, Vec<_>) = stdout.lines().partition(|line| line.ends_with(" ok"));
    // A failure shows only the lines that matter.
    finished.output.stdout = others.join("\n").into_bytes();
    let complete = !passed.is_empty() && others == [format!("{} passed, 0 failed", passed.len())];
    finished.check(complete, format!("{} cases passed; the rest failed or did not finish", passed.len()))?.exits(0)?;
    Ok(())
}
