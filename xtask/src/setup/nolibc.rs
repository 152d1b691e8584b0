//! Linux's own test of its minimal C library, which doubles as a test of system calls.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::apt::Apt;
use super::compiler;
use super::linux::SERIES;
use crate::arch::Arch;
use crate::cache::Entry;
use crate::command::Run;

const LIBRARY: &str = "tools/include/nolibc";
const TEST: &str = "tools/testing/selftests/nolibc";
const FLAGS: &str = "-Os -std=c89 -static -nostdlib -fno-ident -fno-asynchronous-unwind-tables \
                     -mstack-protector-guard=global -fstack-protector-all";

/// The cached test for `arch`.
pub fn entry(arch: Arch) -> Entry {
    Entry::new(
        format!("nolibc-test-{SERIES}-{arch}"),
        format!("the nolibc test for {arch} (built from Linux's source)"),
    )
}

/// The static test program for `arch`.
pub fn program(arch: Arch) -> Result<PathBuf> {
    let folder = entry(arch).get(|folder| {
        let source = source()?;
        // The library's headers come before glibc's, which leaves only the kernel's own to be taken from there.
        compiler::command(arch)?
            .current_dir(source.join(TEST))
            .args(FLAGS.split(' '))
            .arg("-I")
            .arg(source.join(LIBRARY))
            .args(["nolibc-test.c", "nolibc-test-linkage.c", "-lgcc", "-o"])
            .arg(folder.join("nolibc-test"))
            .show()
    })?;
    Ok(folder.join("nolibc-test"))
}

fn source() -> Result<PathBuf> {
    let package = format!("linux-source-{SERIES}");
    let entry = Entry::new(format!("nolibc-source-{SERIES}"), format!("nolibc's source (from Debian's {package})"));
    entry.get(|folder| {
        let tree = folder.join("package");
        Apt::open()?.download(&package)?.unpack(&tree, &[])?;
        Command::new("tar")
            .current_dir(folder)
            .args(["--strip-components=1", "-xf"])
            .arg(tree.join(format!("usr/src/{package}.tar.xz")))
            .args([LIBRARY, TEST].map(|part| format!("{package}/{part}")))
            .capture()?;
        Ok(fs::remove_dir_all(tree)?)
    })
}
