//! Isolation: the hardware stops a service that strays, and RPC carries all that it should between any two classes.
//!
//! The services in `tests/services` do the work at start-up. A shell then prints their report, which shows that the
//! system has carried on.

use anyhow::Result;
use libtest_mimic::Trial;

use crate::machine::{Arch, Kernel, Machine, trial};
use crate::process::{Finish, Finished};

pub const PROFILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/profiles/isolation.toml");
const STOPPED: &str = "call=DEAD again=DEAD secret=intact";
const READ: &str = "call=read-the-secret again=alive secret=intact";
const WRITTEN: &str = "call=wrote again=alive secret=changed";

pub fn trials(arch: Arch) -> Vec<Trial> {
    let name = |test: &str| format!("{}/isolation/{test}", arch.name());
    let mut trials = vec![trial(name("rpc_works_between_all_classes"), move || rpc_works_between_all_classes(arch))];
    for kind in ["read-core", "write-core", "read-domain", "write-domain", "read-caller", "panic", "overflow"] {
        trials.push(trial(name(&format!("{kind}_ends_only_the_domain")), move || ends_only_the_domain(arch, kind)));
    }
    for (kind, outcome) in
        [("read-core", READ), ("write-core", WRITTEN), ("read-domain", READ), ("write-domain", WRITTEN)]
    {
        let test = move || succeeds_without_the_mechanism(arch, kind, outcome);
        trials.push(trial(name(&format!("{kind}_succeeds_without_the_mechanism")), test));
    }
    trials
}

fn boot(arch: Arch, arguments: &[&str], report: &str) -> Result<Finished> {
    let mut command = Machine::new(arch, Kernel::Tessera(PROFILE), 2).run();
    command.args(arguments.iter().flat_map(|argument| ["--boot-arg", argument]));
    command.args(["--", "/bin/sh", "-c", &format!("cat /proc/tessera/{report} | cat")]).finish()
}

fn ends_only_the_domain(arch: Arch, kind: &str) -> Result<()> {
    let finished = boot(arch, &[&format!("probe={kind}")], "probe /proc/tessera/domains")?;
    let stdout = finished.exits(0)?.stdout();
    let expected = format!("ic1 {STOPPED}\nic2 {STOPPED}\n");
    finished
        .check(stdout.starts_with(&expected), format!("expected the report to start with:\n{expected}"))?
        // A domain that had moved to IC2 would be stopped too, but not by the IC1 mechanism.
        .check(stdout.contains("\nvictim-ic1 ic1 "), "expected the IC1 mechanism to be in force")?;
    Ok(())
}

/// IC2 has no switch, so its probe's counterpart is the same service in IC0.
fn succeeds_without_the_mechanism(arch: Arch, kind: &str, outcome: &str) -> Result<()> {
    let finished = boot(arch, &["isolation=off", &format!("probe={kind}"), "probe-in=ic0,ic1,ic2"], "probe")?;
    finished.exits(0)?.prints(format!("ic0 {outcome}\nic1 {outcome}\nic2 {STOPPED}\n"))?;
    Ok(())
}

fn rpc_works_between_all_classes(arch: Arch) -> Result<()> {
    const CALLS: &str = "words=ok bytes=ok too-big=ok output=ok lease=ok relent=ok reentry=ok";
    const GRANTS: &str = "objects=DENIED archive=DENIED entropy=DENIED clock=DENIED power=DENIED";
    const CAPABILITY: &str = "shared=ok passed-on=DENIED dropped=BAD_HANDLE";
    let mut expected = format!("ic0 ic1 {CALLS}\nic0 ic2 {CALLS}\n");
    for from in ["ic1", "ic2"] {
        expected.extend(["ic0", "ic1", "ic2"].map(|to| format!("{from} {to} {CALLS}\n")));
        expected += &format!("{from} grants {GRANTS}\n{from} capability {CAPABILITY}\n");
    }
    boot(arch, &[], "rpc")?.exits(0)?.prints(expected)?;
    Ok(())
}
