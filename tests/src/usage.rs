//! What programs use: the charges for services, and running out of memory.

use anyhow::Result;
use libtest_mimic::Trial;

use crate::machine::{Arch, Kernel, Machine};
use crate::process::Finish;
use crate::programs::compile;

pub fn trials(arch: Arch) -> Vec<Trial> {
    let balanced = Machine::new(arch, Kernel::Tessera("balanced"), 4);
    vec![
        balanced.trial("usage/services_are_charged_to_the_caller", services_are_charged_to_the_caller),
        balanced.with_memory("64M").trial("usage/the_largest_process_is_killed", the_largest_process_is_killed),
    ]
}

fn services_are_charged_to_the_caller(machine: Machine) -> Result<()> {
    machine.run().arg("--").arg(compile(machine.arch, "programs/charges.c")?).finish()?.exits(0)?;
    Ok(())
}

fn the_largest_process_is_killed(machine: Machine) -> Result<()> {
    const FATES: &str = "\
store: hoarder dies, needer lives
lease: hoarder dies, needer lives
copy: hoarder dies, needer lives
populate: hoarder dies, needer lives
signal: hoarder dies, needer lives
fork: hoarder dies, needer lives
exec: hoarder dies, needer lives
idle frames: hoarder lives, needer lives
offered: hoarder lives, needer dies
exempt: hoarder lives, needer dies
all exempt: hoarder lives, needer dies
";
    let finished = machine.run().arg("--").arg(compile(machine.arch, "programs/exhaust_memory.c")?).finish()?;
    let log = finished.exits(0)?.prints(FATES)?.stderr();
    let counts = ["out of memory: killed", "(hoarder)", "(needer)"].map(|part| log.matches(part).count());
    finished.check(counts == [10, 7, 2], "expected a line for each process that was killed")?;
    Ok(())
}
