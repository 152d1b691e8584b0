//! What programs use: the charges for services, running out of memory, and flame graphs.

use std::fs;

use anyhow::{Context, Result};
use libtest_mimic::Trial;

use crate::machine::{Arch, Kernel, Machine};
use crate::process::Finish;
use crate::programs::compile;

pub fn trials(arch: Arch) -> Vec<Trial> {
    let [balanced, strict] = ["balanced", "strict"].map(|profile| Machine::new(arch, Kernel::Tessera(profile), 4));
    vec![
        balanced.trial("usage/services_are_charged_to_the_caller", services_are_charged_to_the_caller),
        balanced.with_memory("64M").trial("usage/the_largest_process_is_killed", the_largest_process_is_killed),
        balanced.trial("usage/samples_cross_domains", samples_cross_domains),
        strict.trial("usage/samples_cross_domains", samples_cross_domains),
        balanced.trial("usage/a_flame_graph_is_drawn_or_refused", a_flame_graph_is_drawn_or_refused),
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
traced: hoarder dies
offered: hoarder lives, needer dies
exempt: hoarder lives, needer dies
all exempt: hoarder lives, needer dies
";
    let finished = machine.run().arg("--").arg(compile(machine.arch, "programs/exhaust_memory.c")?).finish()?;
    let log = finished.exits(0)?.prints(FATES)?.stderr();
    let counts = ["out of memory: killed", "(hoarder)", "(needer)"].map(|part| log.matches(part).count());
    finished.check(counts == [11, 8, 2], "expected a line for each process that was killed")?;
    Ok(())
}

/// The images that a folded stack passes through.
fn images(stack: &str) -> Vec<&str> {
    let mut images: Vec<_> =
        stack.split(';').filter_map(|frame| Some(frame.strip_prefix('[')?.split_once(']')?.0)).collect();
    images.dedup();
    images
}

fn samples_cross_domains(machine: Machine) -> Result<()> {
    let (folder, program) = (tempfile::tempdir()?, compile(machine.arch, "programs/charges.c")?);
    let path = folder.path().join("stacks.folded");
    let finished = machine.run().arg("--flamegraph").arg(&path).arg("--").arg(program).arg("spent").finish()?;
    finished.exits(3)?.prints("spent\n")?;
    let folded = fs::read_to_string(path)?;
    let stacks =
        folded.lines().map(|line| line.rsplit_once(' ').and_then(|(stack, count)| Some((stack, count.parse().ok()?))));
    let stacks: Vec<(&str, u64)> = stacks.collect::<Option<_>>().context("a line has no count")?;
    let count = |chosen: &dyn Fn(&str) -> bool| stacks.iter().filter(|it| chosen(it.0)).map(|it| it.1).sum::<u64>();

    let files = if machine.kernel == Kernel::Tessera("strict") { "fs" } else { "memory" };
    let is_nested = |stack: &str| {
        let in_order = ["tessera_shim", "] _start;", "tessera_fs::", "tessera_core::", "tessera_proc::"];
        images(stack).starts_with(&["kernel", files, "kernel", "proc"])
            && in_order.iter().try_fold(stack, |rest, name| Some(rest.split_once(name)?.1)).is_some()
    };
    let (all, nested) = (count(&|_| true), count(&is_nested));
    let (program, cut) = (count(&|stack| stack == "[program]"), count(&|stack| stack.starts_with("[cut]")));
    let holds = all >= 100 && nested >= 10 && program > 0 && cut * 10 <= all;
    finished.check(holds, format!("of {all} samples, {nested} are nested, {program} the program's and {cut} cut"))?;
    Ok(())
}

fn a_flame_graph_is_drawn_or_refused(machine: Machine) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("graph.svg");
    let run = |machine: Machine, path| {
        let script = "until grep -q 'ServiceTime:.*[0-9][0-9]' /proc/$$/status; do :; done";
        machine.run().arg("--flamegraph").arg(path).args(["--", "sh", "-c", script]).finish()
    };
    run(Machine::new(machine.arch, Kernel::Linux, 1), &path)?.exits(125)?.complains("leave out --linux")?;
    let nowhere = path.join("graph.svg");
    run(machine, &nowhere)?.exits(125)?.complains("folder does not exist")?;
    let finished = run(machine, &path)?;
    finished.exits(0)?.prints("")?;
    let picture = fs::read_to_string(&path)?;
    finished
        .check(picture.ends_with("</svg>") && picture.contains("<title>[kernel] "), "expected the kernel's frames")?;
    Ok(())
}
