//! Cargo for the bare-metal targets, on a stable toolchain that need not have them installed.
//!
//! `core` and `alloc` are built from source. Cargo looks for that source in the compiler's sysroot, so a toolchain
//! without it is replaced by a sysroot of links: to the real one, and to a copy of the source in the cache.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::cache::{self, Entry};
use crate::command::{self, Run};
use crate::{progress, workspace};

const LIBRARY_SOURCE: &str = "lib/rustlib/src";
/// A compiler that uses the sysroot that it is in. Flags in the environment would not reach Cargo's question about it.
const WRAPPER: &str = "wrapper/rustc";
const WRAPPER_SCRIPT: &str = r#"#!/bin/sh
sysroot=${0%/*/*}
exec "$sysroot/bin/rustc" --sysroot "$sysroot" "$@"
"#;

/// Cargo for the host, started at the top of the source tree.
pub fn host_cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace::root());
    cargo
}

/// `cargo SUBCOMMAND` for the bare-metal target of `arch`, ready for more arguments.
///
/// Products go under [`target_dir`], unless the caller sets `CARGO_TARGET_DIR` on the command.
pub fn cargo(arch: Arch, subcommand: &str) -> Result<Command> {
    let mut cargo = host_cargo();
    cargo
        .args([subcommand, "--target", arch.rust_target()])
        .args(["-Zbuild-std=core,alloc", "-Zbuild-std-features=compiler-builtins-mem"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_TARGET_DIR", target_dir())
        // The user's flags are meant for the host, as in `-Ctarget-cpu=native`.
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS");
    if let Some(sysroot) = Toolchain::find()?.provide_source()? {
        // Clippy takes the compiler's place, and its sysroot from the environment.
        cargo.env("RUSTC", sysroot.join(WRAPPER)).env("SYSROOT", sysroot);
    }
    Ok(cargo)
}

/// Where bare-metal products go: apart from the host's, so that neither build invalidates or locks the other.
pub fn target_dir() -> PathBuf {
    workspace::target().join("bare")
}

/// The Rust toolchain that the source tree pins.
pub struct Toolchain {
    sysroot: PathBuf,
    /// The release, such as `1.95.0`.
    pub version: String,
}

impl Toolchain {
    /// Asks the compiler about itself.
    pub fn find() -> Result<Self> {
        let ask = |question| Command::new("rustc").current_dir(workspace::root()).arg(question).capture();
        let version = ask("--version")?.split(' ').nth(1).context("rustc did not name its version")?.to_owned();
        Ok(Self { sysroot: ask("--print=sysroot")?.trim_end().into(), version })
    }

    /// The sysroot that has the standard library's source, if there is one yet.
    pub fn sysroot_with_source(&self) -> Result<Option<PathBuf>> {
        if self.has_source() { Ok(Some(self.sysroot.clone())) } else { self.linked_sysroot().find() }
    }

    fn has_source(&self) -> bool {
        self.sysroot.join(LIBRARY_SOURCE).join("rust/library").is_dir()
    }

    fn linked_sysroot(&self) -> Entry {
        let name = format!("rust-{}-{}", self.version, cache::digest(&self.sysroot));
        Entry::new(name, format!("the source of Rust {}'s standard library (conda-forge)", self.version))
    }

    /// Makes the library's source available, and returns the sysroot to use if it is not the toolchain's own.
    fn provide_source(&self) -> Result<Option<PathBuf>> {
        if self.has_source() {
            return Ok(None);
        }
        let entry = self.linked_sysroot();
        if entry.find()?.is_some() || command::is_on_path("micromamba") {
            return entry.get(|folder| self.link_sysroot(folder)).map(Some);
        }
        let _lock = cache::lock(&cache::root()?.join("locks/rustup"), "rust-src")?;
        progress::say("Installing", "the rust-src component with rustup");
        Command::new("rustup")
            .current_dir(workspace::root())
            .args(["component", "add", "rust-src"])
            .show()
            .context("cannot get the source of Rust's standard library; add rust-src to your toolchain")?;
        Ok(None)
    }

    fn link_sysroot(&self, folder: &Path) -> Result<()> {
        let scratch = folder.join("scratch");
        Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--no-deps", "--always-copy", "--channel", "conda-forge"])
            .arg(format!("rust-src={}", self.version))
            .arg("--prefix")
            .arg(scratch.join("prefix"))
            .env("MAMBA_ROOT_PREFIX", &scratch)
            // micromamba records each environment that it creates under the home folder.
            .env("MAMBA_REGISTER_ENVS", "false")
            .capture()?;
        for part in ["bin", "lib/rustlib", "wrapper"] {
            fs::create_dir_all(folder.join(part))?;
        }
        fs::write(folder.join(WRAPPER), WRAPPER_SCRIPT)?;
        fs::set_permissions(folder.join(WRAPPER), fs::Permissions::from_mode(0o755))?;
        fs::rename(scratch.join("prefix").join(LIBRARY_SOURCE), folder.join(LIBRARY_SOURCE))?;
        fs::remove_dir_all(scratch)?;
        for part in ["bin", "lib", "lib/rustlib"] {
            for original in fs::read_dir(self.sysroot.join(part))? {
                let original = original?;
                let link = folder.join(part).join(original.file_name());
                if !link.exists() {
                    symlink(original.path(), link)?;
                }
            }
        }
        Ok(())
    }
}
