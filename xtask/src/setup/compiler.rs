//! GCC and glibc, for building guest programs in C.

use std::ffi::OsString;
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
    let triple = arch.gnu_triple();
    let folder = entry(arch).get(|folder| {
        let package =
            if arch == Arch::host()? { "gcc-12".to_owned() } else { format!("gcc-12-{}", triple.replace('_', "-")) };
        Apt::open()?
            .download_with_dependencies(&package, None)?
            .unpack(&folder.join("host"), &[super::HOST_C_LIBRARY])?;
        let library = format!("libc6-dev:{}", arch.debian());
        Apt::open()?.download_with_dependencies(&library, None)?.unpack(&folder.join("sysroot"), &[])
    })?;
    let programs = folder.join("host/usr/bin");
    let mut gcc = Command::new(programs.join(format!("{triple}-gcc-12")));
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let mut sysroot = OsString::from("--sysroot=");
    sysroot.push(folder.join("sysroot"));
    gcc.arg(sysroot)
        .env("PATH", std::env::join_paths([programs].into_iter().chain(std::env::split_paths(&inherited)))?)
        .env("LD_LIBRARY_PATH", super::library_path(&folder.join("host"))?);
    Ok(gcc)
}
