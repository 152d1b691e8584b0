//! Building link crates with Cargo.
//!
//! One generated workspace holds the crates of the system in hand. All systems share its target folder and the flags
//! of dependencies, so each dependency is compiled once for an architecture.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use toml::{Table, Value};

use super::elf;
use super::link::{self, Kind, LinkCrate, text};
use crate::arch::Arch;
use crate::command::Run;
use crate::freshness::{Stamp, update};
use crate::{cache, toolchain, workspace};

const SETTINGS: &str = r#"
cargo-features = ["profile-rustflags"]

[workspace]
resolver = "3"

[profile.link]
inherits = "release"
opt-level = 3
lto = "fat"
codegen-units = 1
panic = "abort"
overflow-checks = false
incremental = false
debug = "limited"

[profile.quick]
inherits = "link"
opt-level = 2
lto = "off"
codegen-units = 32
incremental = true
"#;

/// `TESSERA_QUICK` trades the system's speed for that of an edit and a run. A shared object must lose all the
/// library code that it does not use, so it is always built in full.
fn cargo_profile(shared: bool) -> &'static str {
    if !shared && std::env::var_os("TESSERA_QUICK").is_some() { "quick" } else { "link" }
}

/// The linked file, with symbols and line tables.
pub fn executable(arch: Arch, link: &LinkCrate) -> PathBuf {
    toolchain::target_dir().join(arch.rust_target()).join(cargo_profile(link.kind == Kind::Shared)).join(&link.name)
}

/// Brings the image of each crate up to date.
pub fn build(arch: Arch, links: &[&LinkCrate]) -> Result<()> {
    let flags = common_flags(arch)?;
    let recipe = cache::digest((SETTINGS, cargo_profile(false), &flags));
    if links.iter().all(|link| stamp(link).is_fresh(&recipe)) {
        return Ok(());
    }
    let _lock = cache::lock(&link::folder().join("lock"), "a system")?;
    write_workspace(links)?;
    // Shared objects come first, since the others embed them.
    for shared in [true, false] {
        let stale = links.iter().filter(|link| (link.kind == Kind::Shared) == shared && !stamp(link).is_fresh(&recipe));
        let stale: Vec<_> = stale.collect();
        if stale.is_empty() {
            continue;
        }
        let started = SystemTime::now();
        toolchain::cargo(arch, "build")?
            .args(["--profile", cargo_profile(shared), "--manifest-path"])
            .arg(link::folder().join("Cargo.toml"))
            // Features, and so dependencies' products, must not depend on which crates happen to be stale.
            .args(["-Zfeature-unification", "--config", "resolver.feature-unification='workspace'"])
            // The standard library has such reports when it is built for soft floats, and no user can act on them.
            .args(["--config", "future-incompat-report.frequency='never'"])
            .args(stale.iter().flat_map(|link| ["--package", &link.name]))
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .show()
            .context("cannot build the system")?;
        for link in stale {
            let linked = fs::read(executable(arch, link))?;
            let is_flat = link.kind == Kind::Kernel && arch == Arch::Aarch64;
            let image = if is_flat { elf::flatten(&linked) } else { elf::strip(&linked) };
            update(&link.image(), image.with_context(|| format!("cannot make an image of {}", link.name))?)?;
            stamp(link).record(&executable(arch, link), &recipe, started)?;
        }
    }
    Ok(())
}

/// Flags for every crate. Dependencies keep their target's relocation model, which suits every kind of link crate.
fn common_flags(arch: Arch) -> Result<Vec<String>> {
    let own: &[&str] = match arch {
        // No image imports anything, so nothing need go through a table of addresses.
        Arch::X86_64 => &["-Zplt=yes", "-Zdirect-access-external-data=yes"],
        // Rust code runs with the MMU on, where unaligned access works. rustc warns of this feature for every crate,
        // and not by a lint that could be named; `cargo xtask test` is what reports warnings.
        Arch::Aarch64 => &["-Ctarget-feature=-strict-align", "-Awarnings"],
    };
    // Panic messages name files from the top of the tree. Line tables keep whole paths, for debuggers.
    let remap = format!("--remap-path-prefix={}/=", text(workspace::root())?);
    let all = ["-Zunstable-options", "-Cforce-frame-pointers=non-leaf", &remap, "--remap-path-scope=macro"];
    // This target's code is not position-independent unless link-time optimisation generates it again.
    let unoptimised = (arch == Arch::Aarch64 && cargo_profile(false) == "quick").then_some(&"-Crelocation-model=pie");
    Ok(all.iter().chain(own).chain(unoptimised).map(|flag| flag.to_string()).collect())
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn write_workspace(links: &[&LinkCrate]) -> Result<()> {
    let mut flags = Table::new();
    for link in links {
        let mut dependencies = Table::new();
        for package in &link.dependencies {
            dependencies.insert(package.name.clone(), table([("path", text(&package.folder)?.into())]).into());
        }
        let package = table([("name", link.name.clone().into()), ("edition", "2024".into())]);
        let manifest = table([("package", package.into()), ("dependencies", dependencies.into())]);
        update(&link.folder().join("Cargo.toml"), manifest.to_string())?;
        update(&link.folder().join("src/main.rs"), &link.source)?;
        flags.insert(link.name.clone(), table([("rustflags", link.flags.clone().into())]).into());
    }
    let mut manifest: Table = SETTINGS.parse()?;
    let insert = |parent: &mut Value, key: &str, value| parent.as_table_mut()?.insert(key.to_owned(), value);
    insert(&mut manifest["workspace"], "members", flags.keys().cloned().collect::<Vec<_>>().into());
    insert(&mut manifest["profile"]["link"], "package", flags.into());
    update(&link::folder().join("Cargo.toml"), manifest.to_string())?;
    // Cargo keeps these versions, and asks a registry only about packages that the tree's lock file lacks.
    update(&link::folder().join("Cargo.lock"), fs::read(workspace::root().join("Cargo.lock"))?)
}

fn stamp(link: &LinkCrate) -> Stamp {
    Stamp(link.folder().join("inputs"))
}
