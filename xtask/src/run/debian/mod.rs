//! The roots of `--with`: a minimal Debian system with some packages installed, each set cached as one archive.
//!
//! The host unpacks the packages, which is quick, and dpkg configures them in a guest, which needs no rights on the
//! host. Every set starts from the base system, so that is configured only once.

mod bytecode;
mod configure;
mod unpack;

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::tree::Tree;
use crate::arch::Arch;
use crate::cache::{self, Entry};
use crate::setup::apt::Apt;

/// Raise this when a change to the code alters what a root holds.
const REVISION: u32 = 1;
/// What packages may use without saying so (apt only counts itself in), the smaller of each choice that those leave,
/// and `/etc/services`.
const BASE: [&str; 4] = ["?and(?essential,?not(?exact-name(apt)))", "mawk", "usr-is-merged", "netbase"];
const ARCHIVE: &str = "root.cpio";

/// The cached system with `packages`, or the base system if there are none.
pub fn entry(arch: Arch, packages: &[&str]) -> Entry {
    let mut packages = packages.to_vec();
    packages.sort_unstable();
    packages.dedup();
    let recipe = cache::digest((REVISION, BASE, configure::SCRIPT, &packages));
    match packages.first() {
        Some(first) => {
            Entry::new(format!("debian-{arch}-{first}-{recipe}"), format!("{} for {arch}", packages.join(", ")))
        }
        None => Entry::new(format!("debian-{arch}-{recipe}"), format!("Debian's essential packages for {arch}")),
    }
}

/// The archive of the system with `packages`, for [`Tree::read`].
pub fn archive(arch: Arch, packages: &[&str]) -> Result<PathBuf> {
    let entry = entry(arch, packages);
    if !packages.is_empty() && entry.find()?.is_none() {
        Apt::open()?.check_names(arch, packages)?;
    }
    let folder = entry.get(|folder| {
        let (mut tree, packages) = match packages {
            [] => (unpack::empty_system(arch)?, &BASE[..]),
            _ => (Tree::read(&archive(arch, &[])?)?, packages),
        };
        let added = unpack::add_packages(&mut tree, arch, packages, folder)?;
        if !added.is_empty() {
            configure::configure(&mut tree, arch, &added, folder)?;
        }
        let scratch = tempfile::tempdir_in(folder)?;
        bytecode::compile(&mut tree, scratch.path())?;
        save(&tree, &folder.join(ARCHIVE))
    })?;
    Ok(folder.join(ARCHIVE))
}

fn save(tree: &Tree, path: &Path) -> Result<()> {
    tree.write(BufWriter::with_capacity(1 << 16, File::create(path)?))
}
