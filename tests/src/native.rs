//! The `native` profile, which has no Linux: its own program runs, and any other is refused.

use anyhow::Result;
use libtest_mimic::Trial;

use crate::machine::{Arch, Kernel, Machine};
use crate::process::Finish;
use crate::programs::{placed, source};

pub fn trials(arch: Arch) -> [Trial; 3] {
    let machine = Machine::new(arch, Kernel::Tessera("native"), 2);
    [
        machine.trial("its_program_uses_fs_and_proc", its_program_uses_fs_and_proc),
        machine.trial("a_failure_gives_its_status", a_failure_gives_its_status),
        machine.trial("a_linux_program_is_refused", a_linux_program_is_refused),
    ]
}

fn its_program_uses_fs_and_proc(machine: Machine) -> Result<()> {
    let mut expected = "pid 1\n/home/greeting: Hello from a native program\n/: proc home dev\n".to_owned();
    let domains = ["mm", "fs", "proc", "tty", "net", "ipc", "init", "uart", "hello"];
    expected.extend(domains.map(|name| format!("{name} ic2 address-space {name}\n")));
    let finished = machine.run().finish()?;
    // A user may have added domains.
    finished.exits(0)?.check(finished.stdout().starts_with(&expected), format!("expected first:\n{expected}"))?;
    Ok(())
}

fn a_failure_gives_its_status(machine: Machine) -> Result<()> {
    let obstacle = placed(&source("shell/session.sh"), "/home");
    machine.run().arg("--add").arg(obstacle).finish()?.exits(1)?.prints("pid 1\n")?.complains("hello: EEXIST")?;
    Ok(())
}

fn a_linux_program_is_refused(machine: Machine) -> Result<()> {
    let finished = machine.run().args(["--", "/bin/true"]).finish()?;
    finished.exits(125)?.prints("")?.complains("cannot run /bin/true: the profile native has no Linux shim")?;
    Ok(())
}
