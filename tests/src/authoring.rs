//! Writing a service: `new-service` makes one that runs in any class, and a mistake in it is explained.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use libtest_mimic::Trial;

use crate::machine::{Arch, trial};
use crate::process::{Finish, Finished, tessera};

pub fn trials(arch: Arch) -> Vec<Trial> {
    let name = |test: &str| format!("{}/authoring/{test}", arch.name());
    let mut trials = vec![trial(name("a_new_service_answers"), move || a_new_service_answers(arch))];
    if arch == Arch::X86_64 {
        trials.push(trial(name("mistakes_are_explained"), move || mistakes_are_explained(arch)));
    }
    trials
}

/// Makes a service outside the tree. The place is always the same, so that little is built again.
fn create(place: &str) -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(place).join("key-store");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    tessera().arg("new-service").arg(&folder).finish()?.exits(0)?;
    tessera().arg("new-service").arg(&folder).finish()?.exits(125)?.complains("exists already")?;
    Ok(folder)
}

fn run(arch: Arch, folder: &Path, script: &str) -> Result<Finished> {
    let mut command = tessera();
    command.args(["run", "--timeout", "240", "--arch", arch.name(), "--profile"]).arg(folder.join("profile.toml"));
    command.args(["--", "sh", "-c", script]).finish()
}

/// Replaces the last `old` in a file, and returns what the file held.
fn edit(file: &Path, old: &str, new: &str) -> Result<String> {
    let text = fs::read_to_string(file)?;
    let (before, after) = text.rsplit_once(old).unwrap_or_default();
    ensure!(!before.is_empty(), "{} has no {old:?}", file.display());
    fs::write(file, [before, new, after].concat())?;
    Ok(text)
}

fn a_new_service_answers(arch: Arch) -> Result<()> {
    let script = "svc call key-store ping; grep ^key-store /proc/tessera/domains | cut -d ' ' -f 2";
    let folder = create(arch.name())?;
    run(arch, &folder, script)?.exits(0)?.prints("pong\nic2\n")?;
    edit(&folder.join("profile.toml"), "ic2", "ic1")?;
    run(arch, &folder, script)?.exits(0)?.prints("pong\nic1\n")?;
    Ok(())
}

fn mistakes_are_explained(arch: Arch) -> Result<()> {
    let folder = create("mistakes")?;
    let method = "    /// Answers";
    for (file, old, new, advice) in [
        ("src/lib.rs", method, "fn a(&self, _: (u8, u32)) -> Result<()> { Ok(()) } //", "use plain data"),
        ("src/lib.rs", method, "fn a(&self) -> Result<Option<u8>> { Ok(None) } //", "is not plain data"),
        ("src/lib.rs", method, "fn a(&self, _: [u64; 36]) -> Result<()> { Ok(()) } //", "at most 35 words"),
        ("src/lib.rs", method, "fn a(&self) -> u8 { 0 } //", "return a `Result`"),
        ("src/lib.rs", "#[service]", "pub struct Needs {}", "put `#[service]` on"),
        (
            "Cargo.toml",
            "needs = {}",
            r#"needs = { files = "fs.Files" }"#,
            "match `needs` in the Cargo.toml of key-store",
        ),
        ("Cargo.toml", "needs = {}", r#"after = ["key-store"]"#, "start-up cycle: key-store after key-store"),
    ] {
        let right = edit(&folder.join(file), old, new)?;
        run(arch, &folder, "true")?.exits(125)?.complains(advice)?;
        fs::write(folder.join(file), right)?;
    }
    let undeclared = "pub struct Needs { pub files: &'static dyn tessera_api::Files }
        impl tessera_sdk::Service for KeyStoreService {
            type Needs = Needs;
            fn new(_: Needs) -> Result<Self> { Ok(Self {}) }
        }";
    edit(&folder.join("src/lib.rs"), "#[service]", undeclared)?;
    run(arch, &folder, "true")?.exits(125)?.complains("missing field `files`")?.complains("match `needs` in the")?;
    Ok(())
}
