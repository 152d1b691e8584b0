//! Building link crates with Cargo, and knowing without Cargo when there is nothing to build.
//!
//! One generated workspace holds the crates of the system in hand. All systems share its target folder and the flags
//! of dependencies, so each dependency is compiled once for an architecture.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use toml::{Table, Value};

use super::elf;
use super::link::{self, Kind, LinkCrate, text};
use crate::arch::Arch;
use crate::command::Run;
use crate::{cache, toolchain, workspace};

const CARGO_PROFILE: &str = "link";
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
"#;

/// The linked file, with symbols and line tables.
pub fn executable(arch: Arch, link: &LinkCrate) -> PathBuf {
    toolchain::target_dir().join(arch.rust_target()).join(CARGO_PROFILE).join(&link.name)
}

/// Brings the image of each crate up to date.
pub fn build(arch: Arch, links: &[&LinkCrate]) -> Result<()> {
    let flags = common_flags(arch)?;
    let recipe = cache::digest((SETTINGS, &flags));
    if links.iter().all(|link| is_fresh(link, &recipe)) {
        return Ok(());
    }
    let _lock = cache::lock(&link::folder().join("lock"), "a system")?;
    write_workspace(links)?;
    // Shared objects come first, since the others embed them.
    for shared in [true, false] {
        let stale = links.iter().filter(|link| (link.kind == Kind::Shared) == shared && !is_fresh(link, &recipe));
        let stale: Vec<_> = stale.collect();
        if stale.is_empty() {
            continue;
        }
        let started = SystemTime::now();
        toolchain::cargo(arch, "build")?
            .args(["--profile", CARGO_PROFILE, "--manifest-path"])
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
            write_stamp(arch, link, &recipe, started)?;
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
    Ok(all.iter().chain(own).map(|flag| flag.to_string()).collect())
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
    insert(&mut manifest["profile"][CARGO_PROFILE], "package", flags.into());
    update(&link::folder().join("Cargo.toml"), manifest.to_string())?;
    // Cargo keeps these versions, and asks a registry only about packages that the tree's lock file lacks.
    update(&link::folder().join("Cargo.lock"), fs::read(workspace::root().join("Cargo.lock"))?)
}

/// A file dated when the last build began, with a line for the recipe, for the linked file, and for each input.
fn stamp(link: &LinkCrate) -> PathBuf {
    link.folder().join("inputs")
}

fn is_fresh(link: &LinkCrate, recipe: &str) -> bool {
    let modified = |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    let (Some(built), Ok(text)) = (modified(&stamp(link)), fs::read_to_string(stamp(link))) else {
        return false;
    };
    let is_older = |input: &str| modified(input.as_ref()).is_some_and(|changed| changed <= built);
    let mut lines = text.lines();
    lines.next() == Some(recipe)
        && lines.next().is_some_and(|product| Path::new(product).exists())
        && lines.all(is_older)
}

fn write_stamp(arch: Arch, link: &LinkCrate, recipe: &str, started: SystemTime) -> Result<()> {
    let product = executable(arch, link);
    let sources = prerequisites(&fs::read_to_string(product.with_extension("d"))?);
    let manifest_of = |source: &PathBuf| source.ancestors().map(|it| it.join("Cargo.toml")).find(|it| it.is_file());
    let mut inputs: BTreeSet<_> = sources.iter().filter_map(manifest_of).collect();
    inputs.extend(["Cargo.toml", "Cargo.lock", "rust-toolchain.toml"].map(|file| workspace::root().join(file)));
    inputs.extend(sources);
    let mut lines = vec![recipe, text(&product)?];
    for input in &inputs {
        lines.push(text(input)?);
    }
    replace(&stamp(link), lines.join("\n").as_bytes(), started)
}

/// The files that the rule of a dep-info file depends on.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let rule = rule.lines().next().unwrap_or_default().replace("\\ ", "\0");
    rule.split(' ').skip(1).map(|path| path.replace('\0', " ").into()).collect()
}

/// Writes a file unless it already has these contents, so that its date tells when they last changed.
pub fn update(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(());
    }
    replace(path, contents.as_ref(), SystemTime::now())
}

/// Replaces a file in one step, since other runs read without the lock.
fn replace(path: &Path, contents: &[u8], date: SystemTime) -> Result<()> {
    let write = || -> Result<File> {
        let folder = path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let scratch = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        fs::write(&scratch, contents)?;
        scratch.as_file().set_modified(date)?;
        Ok(scratch.persist(path)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dep_info_paths_may_hold_spaces() {
        let expected = ["/my tree/a.rs", "/b.rs"].map(PathBuf::from);
        assert_eq!(prerequisites("/my\\ tree/out: /my\\ tree/a.rs /b.rs\n"), expected);
    }

    #[test]
    fn a_file_keeps_its_date_until_its_contents_change() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/file");
        let date = || fs::metadata(&path).unwrap().modified().unwrap();
        replace(&path, b"one", SystemTime::UNIX_EPOCH).unwrap();
        update(&path, "one").unwrap();
        assert_eq!(date(), SystemTime::UNIX_EPOCH);
        update(&path, "two").unwrap();
        assert!(date() > SystemTime::UNIX_EPOCH && fs::read(&path).unwrap() == b"two");
    }
}
