//! Guest programs that run many cases in one boot, and print a line for each and then a total.

use std::process::Command;

use anyhow::Result;

use crate::machine::Machine;
use crate::process::Finish;
use crate::programs::{compile, placed, source};

/// Runs the cases of `guest/abi`: all, or those that start with one of the words in `TESSERA_CASES`.
pub fn abi(machine: Machine) -> Result<()> {
    let program = placed(&compile(machine.arch, "abi")?, "/abi");
    let prefixes = std::env::var("TESSERA_CASES").unwrap_or_default();
    every_case_passes(machine.run().arg("--add").arg(program).args(["--", "/abi"]).args(prefixes.split_whitespace()))
}

pub fn shell(machine: Machine) -> Result<()> {
    let script = placed(&source("shell/session.sh"), "/session.sh");
    every_case_passes(machine.run().arg("--add").arg(script).args(["--", "/bin/sh", "/session.sh"]))
}

fn every_case_passes(command: &mut Command) -> Result<()> {
    let mut finished = command.finish()?;
    let stdout = finished.stdout();
    let (passed, others): (Vec<_>, Vec<_>) = stdout.lines().partition(|line| line.ends_with(" ok"));
    // A failure shows only the lines that matter.
    finished.output.stdout = others.join("\n").into_bytes();
    let complete = !passed.is_empty() && others == [format!("{} passed, 0 failed", passed.len())];
    finished.check(complete, format!("{} cases passed; the rest failed or did not finish", passed.len()))?.exits(0)?;
    Ok(())
}
