//! Services that die: `guest/supervision` has the cases that a program can judge, and the rest are here.

use anyhow::Result;
use libtest_mimic::Trial;

use crate::batch::every_case_passes;
use crate::isolation::PROFILE;
use crate::machine::{Arch, Kernel, Machine, trial};
use crate::process::Finish;
use crate::programs::{compile_with, placed};

pub fn trials(arch: Arch) -> Vec<Trial> {
    let name = |test: &str| format!("{}/supervision/{test}", arch.name());
    let groups = [
        ("services", PROFILE, &["commands/", "refusals/", "deaths/"][..]),
        ("load", PROFILE, &["load/"]),
        ("balanced", "balanced", &["system/"]),
        ("strict", "strict", &["system/"]),
    ];
    let group = |(test, profile, prefixes)| trial(name(test), move || cases_pass(arch, profile, prefixes));
    let mut trials = Vec::from(groups.map(group));
    trials.push(trial(name("a_vital_death_stops_the_system"), move || a_vital_death_stops_the_system(arch)));
    trials
}

fn cases_pass(arch: Arch, profile: &'static str, prefixes: &[&str]) -> Result<()> {
    let program = compile_with(arch, "supervision", &["abi/abi.h", "abi/check.c", "abi/main.c", "abi/support.c"])?;
    let kills = if std::env::var_os("TESSERA_FULL").is_some() { "KILLS=1000" } else { "KILLS=150" };
    let mut command = Machine::new(arch, Kernel::Tessera(profile), 4).with_timeout(900).run();
    command.arg("--add").arg(placed(&program, "/cases")).args(["--", "env", "WATCHDOG=400", kills, "/cases"]);
    match std::env::var("TESSERA_CASES") {
        Ok(chosen) => every_case_passes(command.args(chosen.split_whitespace())),
        Err(_) => every_case_passes(command.args(prefixes)),
    }
}

fn a_vital_death_stops_the_system(arch: Arch) -> Result<()> {
    let finished = Machine::new(arch, Kernel::Tessera("balanced"), 2).shell("svc kill fs; echo alive").finish()?;
    finished.exits(125)?.prints("")?.complains("domain memory died")?.complains("domain memory cannot restart")?;
    Ok(())
}
