//! `tessera doctor`: what is present, what is missing and how to get it. It fetches and changes nothing.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::fs::Access;

use crate::arch::Arch;
use crate::cache::{self, Entry};
use crate::command::{self, Run};
use crate::run::debian;
use crate::setup::{apt, busybox, compiler, go, linux, lmbench, python, qemu};
use crate::toolchain::{self, Toolchain};

/// The glibc of the Debian release that host programs are fetched from.
const OLDEST_GLIBC: [u32; 2] = [2, 36];

/// Prints the findings, and returns the command's exit status: 1 if something needs the user.
pub fn run() -> Result<u8> {
    let mut healthy = true;
    let mut require = |subject: &str, finding: Result<String>| match finding {
        Ok(detail) => show("ok", subject, &detail),
        Err(problem) => {
            healthy = false;
            show("MISSING", subject, &format!("{problem:#}"));
        }
    };
    println!("Needed on the host");
    require("Rust", Toolchain::find().map(|toolchain| toolchain.version));
    require("rust-src", library_source());
    for (subcommand, component) in [("clippy", "clippy"), ("fmt", "rustfmt")] {
        let version = toolchain::host_cargo().args([subcommand, "--version"]).capture().ok();
        require(component, version.with_context(|| format!("run `rustup component add {component}`")));
    }
    for (program, package) in
        [("apt-get", "apt"), ("dpkg-deb", "dpkg"), ("tar", "tar"), ("gzip", "gzip"), ("xz", "xz-utils")]
    {
        let found = command::is_on_path(program).then(|| "on PATH".to_owned());
        require(program, found.with_context(|| format!("install the package {package}")));
    }
    require("glibc", c_library());
    require("mirror", apt::mirror());
    require("keyring", apt::keyring().map(|keyring| keyring.display().to_string()));
    require("cache", cache_folder());

    for arch in Arch::ALL {
        println!("\nFetched on first use, for {arch}");
        match qemu::usable_on_host(arch) {
            Some(version) => show("ok", "run", &format!("the host's QEMU {version}")),
            None => show_entry("run", &qemu::entry(arch)),
        }
        show_entry("run", &busybox::entry(arch));
        show_entry("--linux", &linux::entry(arch));
        show_entry("--with", &debian::entry(arch, &[]));
        show_entry("test, bench", &compiler::entry(arch));
        show_entry("bench", &lmbench::entry(arch));
    }
    println!("\nFetched on first use, for either");
    show_entry("--with", &python::entry());
    show_entry("test", &go::entry());
    Ok(u8::from(!healthy))
}

fn show(state: &str, subject: &str, detail: &str) {
    println!("  {state:<9}{subject:<13}{}", detail.trim_end());
}

fn show_entry(needed_by: &str, entry: &Entry) {
    show(if matches!(entry.find(), Ok(Some(_))) { "ok" } else { "not yet" }, needed_by, &entry.description);
}

fn library_source() -> Result<String> {
    if let Some(sysroot) = Toolchain::find()?.sysroot_with_source()? {
        return Ok(sysroot.display().to_string());
    }
    let fetcher = ["micromamba", "rustup"].into_iter().find(|program| command::is_on_path(program));
    let fetcher = fetcher.context("add rust-src to your toolchain, or install rustup")?;
    Ok(format!("{fetcher} will fetch it on first use"))
}

fn c_library() -> Result<String> {
    let [major, minor] = OLDEST_GLIBC;
    let advice = format!("the fetched QEMU and GCC need glibc {major}.{minor} or later, as in Debian 12");
    let name = Command::new("getconf").arg("GNU_LIBC_VERSION").capture().context(advice.clone())?;
    let version = name.trim().trim_start_matches("glibc ");
    ensure!(version.split('.').filter_map(|number| number.parse::<u32>().ok()).ge(OLDEST_GLIBC), advice);
    Ok(version.to_owned())
}

fn cache_folder() -> Result<String> {
    let folder = cache::root()?;
    let existing = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&folder);
    ensure!(
        existing.is_dir() && rustix::fs::access(existing, Access::WRITE_OK).is_ok(),
        "{} is not a writable folder; set TESSERA_CACHE to one",
        existing.display()
    );
    Ok(folder.display().to_string())
}
