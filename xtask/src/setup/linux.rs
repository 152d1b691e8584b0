//! The reference kernel: Debian's cloud build of Linux 6.12.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::apt::Apt;
use crate::arch::Arch;
use crate::cache::Entry;

/// The series that is both the reference kernel and the source of test suites.
pub const SERIES: &str = "6.12";

/// The cached kernel for `arch`.
pub fn entry(arch: Arch) -> Entry {
    Entry::new(format!("linux-{SERIES}-{arch}"), format!("Linux {SERIES} for {arch} (Debian's cloud kernel)"))
}

/// The file for QEMU's `-kernel`.
pub fn kernel(arch: Arch) -> Result<PathBuf> {
    let folder = entry(arch).get(|folder| {
        let apt = Apt::open()?;
        let packages = apt.search(&format!("^linux-image-{SERIES}[.].*-cloud-{}$", arch.debian()))?;
        let package = newest(&packages).with_context(|| format!("the mirror has no cloud kernel {SERIES}"))?;
        let tree = folder.join("package");
        apt.download(&format!("{package}:{}", arch.debian()))?.unpack(&tree, &[])?;
        fs::rename(tree.join("boot").join(package.replace("linux-image", "vmlinuz")), folder.join("kernel"))?;
        Ok(fs::remove_dir_all(tree)?)
    })?;
    Ok(folder.join("kernel"))
}

fn newest(packages: &[String]) -> Option<&String> {
    let numbers = |name: &str| -> Vec<u32> {
        name.split(|character: char| !character.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
    };
    packages.iter().max_by_key(|name| numbers(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_are_compared_as_numbers() {
        let packages =
            ["6.12.95", "6.12.122", "6.12.9"].map(|release| format!("linux-image-{release}+deb12-cloud-arm64"));
        assert_eq!(newest(&packages), Some(&packages[1]));
    }
}
