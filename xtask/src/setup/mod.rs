//! Getting the outside programs that Tessera needs: on first use, into the cache, without root rights.
//!
//! Each module has an `entry` that names its place in the cache, and a function that returns the thing ready for use.

pub mod apt;
pub mod busybox;
pub mod compiler;
pub mod go;
pub mod linux;
pub mod lmbench;
pub mod python;
pub mod qemu;

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use crate::arch::Arch;

/// The C library is left out of every tree of host programs: it must match the host's dynamic loader.
const HOST_C_LIBRARY: &str = "libc6";

/// The `LD_LIBRARY_PATH` for the host programs unpacked in `tree`.
fn library_path(tree: &Path) -> Result<OsString> {
    let triple = Arch::host()?.gnu_triple();
    Ok(std::env::join_paths(["usr/lib", "lib"].map(|folder| tree.join(folder).join(&triple)))?)
}
