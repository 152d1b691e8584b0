//! Debian's static BusyBox, which gives every guest its shell and commands.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::apt::Apt;
use crate::arch::Arch;
use crate::cache::Entry;
use crate::command::Run;

/// BusyBox for one architecture.
pub struct BusyBox {
    /// The program.
    pub program: PathBuf,
    /// Where each of its commands belongs, one to a line, as in `usr/bin/env`.
    pub applets: String,
}

/// The cached BusyBox for `arch`.
pub fn entry(arch: Arch) -> Entry {
    Entry::new(format!("busybox-{arch}"), format!("BusyBox for {arch} (Debian's busybox-static)"))
}

/// BusyBox for `arch`.
pub fn get(arch: Arch) -> Result<BusyBox> {
    let tree = entry(arch).get(|tree| {
        Apt::open()?.download(&format!("busybox-static:{}", arch.debian()))?.unpack(tree, &[])?;
        // Only the host's build can be asked here. Debian gives every architecture the same commands.
        let applets = match Arch::host()? {
            host if host == arch => Command::new(tree.join("bin/busybox")).arg("--list-full").capture()?,
            host => get(host)?.applets,
        };
        Ok(fs::write(tree.join("applets"), applets)?)
    })?;
    Ok(BusyBox { program: tree.join("bin/busybox"), applets: fs::read_to_string(tree.join("applets"))? })
}

/// The same, with its applet `svc` renamed `svd`. This build's shell runs an applet in preference to anything on
/// `PATH`, so it would hide Tessera's `svc`. The new name keeps the applet's place in the sorted list.
pub fn for_guest(arch: Arch) -> Result<BusyBox> {
    const NAME: &[u8] = b"\0svc\0svok\0";
    let BusyBox { program, applets } = get(arch)?;
    let folder =
        Entry::new(format!("busybox-{arch}-svd"), format!("the guest's BusyBox for {arch}")).get(|folder| {
            let mut bytes = fs::read(&program)?;
            let place = bytes.windows(NAME.len()).position(|name| name == NAME).context("it has no applet `svc`")?;
            bytes[place + 3] = b'd';
            fs::copy(&program, folder.join("busybox"))?;
            Ok(fs::write(folder.join("busybox"), bytes)?)
        })?;
    Ok(BusyBox { program: folder.join("busybox"), applets: applets.replace("/svc\n", "/svd\n") })
}
