//! Linux's nolibc test, with the reference kernel deciding which of its cases must pass.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};

use crate::machine::{Arch, Kernel, Machine};
use crate::process::{Finish, Finished, tessera};
use crate::programs::placed;

/// Fewer cases than this on Linux means that the output was misread.
const FEWEST_ON_LINUX: usize = 150;

pub fn passes_what_linux_passes(machine: Machine) -> Result<()> {
    let required = passed_on_linux(machine.arch)?;
    let finished = run(machine)?;
    let passed = passed(&finished);
    let missing: Vec<_> = required.difference(&passed).collect();
    let stdout = finished.stdout();
    let failures: Vec<_> = stdout.lines().filter(|line| line.contains("[FAIL]")).collect();
    finished.check(missing.is_empty(), format!("these pass only on Linux: {missing:?}\n{}", failures.join("\n")))?;
    Ok(())
}

fn passed_on_linux(arch: Arch) -> Result<&'static BTreeSet<String>> {
    static RESULTS: [OnceLock<Result<BTreeSet<String>>>; Arch::ALL.len()] = [const { OnceLock::new() }; _];
    let result = RESULTS[arch as usize].get_or_init(|| {
        let finished = run(Machine::new(arch, Kernel::Linux, 4))?;
        let passed = passed(&finished);
        finished.check(passed.len() >= FEWEST_ON_LINUX, format!("only {} cases passed on Linux", passed.len()))?;
        Ok(passed)
    });
    result.as_ref().map_err(|error| anyhow!("{error:#}"))
}

fn run(machine: Machine) -> Result<Finished> {
    let path = tessera().args(["suite", "nolibc", "--arch", machine.arch.name()]).finish()?.exits(0)?.stdout();
    let program = placed(Path::new(path.trim_end()), "/nolibc-test");
    let finished = machine.run().args(["--tty", "--add"]).arg(program).args(["--", "/nolibc-test"]).finish()?;
    finished.check(finished.stdout().contains("Total number of errors"), "the test did not reach its end")?;
    Ok(finished)
}

/// Reads `Running test 'GROUP'` headings and `NUMBER NAME ... [OK]` lines into `GROUP/NAME`.
fn passed(finished: &Finished) -> BTreeSet<String> {
    let mut group = "";
    let mut passed = BTreeSet::new();
    let stdout = finished.stdout();
    for line in stdout.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Running", "test", name] => group = name.trim_matches('\''),
            [_, name, .., "[OK]"] => {
                passed.insert(format!("{group}/{name}"));
            }
            _ => {}
        }
    }
    passed
}
