//! Building the guest's own programs: the agent, which is its first process, and `svc`.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;

use crate::arch::Arch;
use crate::command::Run;
use crate::freshness::Stamp;
use crate::{cache, progress, toolchain, workspace};

const PACKAGE: &str = "tessera-agent";

/// The agent and `svc` for `arch`, built if they are out of date.
pub fn build(arch: Arch) -> Result<[PathBuf; 2]> {
    // A folder of its own lets a run on Linux go ahead while a kernel is being built.
    let folder = workspace::target().join("agent");
    let programs = [PACKAGE, "svc"].map(|name| folder.join(arch.rust_target()).join("release").join(name));
    let _lock = cache::lock(&folder.join(format!("{arch}.lock")), "the guest agent")?;
    let stamp = |program: &PathBuf| Stamp(program.with_extension("inputs"));
    // A stamp that was copied from another checkout lists that one's sources.
    let recipe = cache::digest(workspace::root());
    if !programs.iter().all(|program| stamp(program).is_fresh(&recipe)) {
        let mut cargo = toolchain::cargo(arch, "build")?;
        progress::say("Building", format_args!("the guest agent for {arch}"));
        let started = SystemTime::now();
        cargo
            .args(["--quiet", "--release", "--package", PACKAGE])
            .env("CARGO_TARGET_DIR", folder)
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "s")
            .env("CARGO_PROFILE_RELEASE_LTO", "true")
            .env("CARGO_PROFILE_RELEASE_DEBUG", "false")
            .env("CARGO_PROFILE_RELEASE_STRIP", "true")
            .show()?;
        programs.iter().try_for_each(|program| stamp(program).record(program, &recipe, started))?;
    }
    Ok(programs)
}
