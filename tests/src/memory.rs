//! Tests of Tessera's paging: large machines, and faults that the core resolves alone.

use anyhow::Result;

use crate::machine::Machine;
use crate::process::Finish;
use crate::programs::compile;

pub fn above_4_gib_is_usable(machine: Machine) -> Result<()> {
    let program = compile(machine.arch, "programs/touch_memory.c")?;
    machine.run().arg("--").arg(program).finish()?.exits(0)?.prints("verified 4608 MiB\n")?;
    Ok(())
}

pub fn anonymous_faults_make_no_rpc(machine: Machine) -> Result<()> {
    const PAGES: u64 = 4000;
    let program = compile(machine.arch, "programs/count_faults.c")?;
    let finished = machine.run().arg("--").arg(program).arg(PAGES.to_string()).finish()?;
    let stdout = finished.exits(0)?.stdout();
    let rise = |name: &str| {
        let values = stdout.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        match values.collect::<Vec<u64>>()[..] {
            [before, after] if before <= after => Ok(after - before),
            _ => Err(finished.failure(&format!("expected two rising values of {name}"))),
        }
    };
    let (faults, pager_calls, refills) = (rise("page_faults")?, rise("pager_calls")?, rise("pcache_refills")?);
    let calls = rise("rpc_calls")?;
    finished
        .check((PAGES..PAGES + PAGES / 20).contains(&faults), format!("{PAGES} pages took {faults} faults"))?
        .check(pager_calls == refills, format!("{pager_calls} pager calls, but {refills} found the PCache empty"))?
        .check(refills <= PAGES / 16, format!("{faults} faults took {refills} refills"))?
        .check(calls <= PAGES / 8, format!("{faults} faults took {calls} calls"))?;
    Ok(())
}
