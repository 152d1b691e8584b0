//! QEMU: the host's if it is new enough, else Debian's backport.

use std::process::Command;

use anyhow::Result;

use super::apt::{Apt, BACKPORTS};
use crate::arch::Arch;
use crate::cache::Entry;
use crate::command::Run;

const OLDEST_MAJOR_VERSION: u32 = 9;

/// The cached QEMU for guests of `arch`.
pub fn entry(arch: Arch) -> Entry {
    Entry::new(format!("qemu-{arch}"), format!("QEMU for {arch} guests (Debian's {})", package(arch)))
}

fn package(arch: Arch) -> &'static str {
    match arch {
        Arch::X86_64 => "qemu-system-x86",
        Arch::Aarch64 => "qemu-system-arm",
    }
}

fn program(arch: Arch) -> String {
    format!("qemu-system-{arch}")
}

/// The version of the host's QEMU, if it has one that will do.
pub fn usable_on_host(arch: Arch) -> Option<String> {
    let banner = Command::new(program(arch)).arg("--version").capture().ok()?;
    let version = banner.strip_prefix("QEMU emulator version ")?.split_whitespace().next()?;
    let major: u32 = version.split('.').next()?.parse().ok()?;
    (major >= OLDEST_MAJOR_VERSION).then(|| version.to_owned())
}

/// QEMU for guests of `arch`, ready for a machine's arguments.
pub fn command(arch: Arch) -> Result<Command> {
    if usable_on_host(arch).is_some() {
        return Ok(Command::new(program(arch)));
    }
    let tree = entry(arch).get(|tree| {
        Apt::open()?.download_with_dependencies(package(arch), Some(BACKPORTS))?.unpack(tree, &[super::HOST_C_LIBRARY])
    })?;
    let mut qemu = Command::new(tree.join("usr/bin").join(program(arch)));
    qemu.env("LD_LIBRARY_PATH", super::library_path(&tree)?);
    for firmware in ["usr/share/qemu", "usr/share/seabios"] {
        qemu.arg("-L").arg(tree.join(firmware));
    }
    Ok(qemu)
}
