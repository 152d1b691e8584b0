//! GCC and glibc, for building guest programs in C.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::apt::Apt;
use crate::arch::Arch;
use crate::cache::Entry;

/// The cached compiler and C library for `arch`.
pub fn entry(arch: Arch) -> Entry {
    Entry::new(format!("gcc-{arch}"), format!("a C compiler for {arch} (Debian's GCC 12 and glibc)"))
}

/// GCC for `arch`. It uses none of the host's headers or libraries, so every host builds the same program.
pub fn command(arch: Arch) -> Result<Command> {
    let mut sysroot = OsString::from("--sysroot=");
    sysroot.push(install(arch)?.join("sysroot"));
    let mut gcc = tool(arch, "gcc-12")?;
    gcc.arg(sysroot);
    Ok(gcc)
}

/// One of the programs that come with GCC for `arch`, such as `ar`.
pub fn tool(arch: Arch, name: &str) -> Result<Command> {
    let tree = install(arch)?.join("host");
    let programs = tree.join("usr/bin");
    let mut tool = Command::new(programs.join(format!("{}-{name}", arch.gnu_triple())));
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    tool.env("PATH", std::env::join_paths([programs].into_iter().chain(std::env::split_paths(&inherited)))?)
        .env("LD_LIBRARY_PATH", super::library_path(&tree)?);
    Ok(tool)
}

fn install(arch: Arch) -> Result<PathBuf> {
    entry(arch).get(|folder| {
        let cross = format!("gcc-12-{}", arch.gnu_triple().replace('_', "-"));
        let compiler = if arch == Arch::host()? { "gcc-12" } else { &cross };
        Apt::open()?
            .download_with_dependencies(compiler, None)?
            .unpack(&folder.join("host"), &[super::HOST_C_LIBRARY])?;
        let library = format!("libc6-dev:{}", arch.debian());
        Apt::open()?.download_with_dependencies(&library, None)?.unpack(&folder.join("sysroot"), &[])
    })
}
