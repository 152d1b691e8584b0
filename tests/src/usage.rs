//! What programs use: the charges for services.

use anyhow::Result;
use libtest_mimic::Trial;

use crate::machine::{Arch, Kernel, Machine};
use crate::process::Finish;
use crate::programs::compile;

pub fn trials(arch: Arch) -> Vec<Trial> {
    let balanced = Machine::new(arch, Kernel::Tessera("balanced"), 4);
    vec![balanced.trial("usage/services_are_charged_to_the_caller", services_are_charged_to_the_caller)]
}

fn services_are_charged_to_the_caller(machine: Machine) -> Result<()> {
    machine.run().arg("--").arg(compile(machine.arch, "programs/charges.c")?).finish()?.exits(0)?;
    Ok(())
}
