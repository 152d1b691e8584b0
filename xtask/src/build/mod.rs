//! From a profile to a bootable system: a kernel image, and a boot image with the IC1 and IC2 domains.

mod boot;
mod cargo;
mod elf;
mod link;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tessera_abi::boot::{kernel_base, user_base};
use tessera_isolation::Mechanism;

use crate::arch::Arch;
use crate::profile::{Class, Profile};
use crate::{cache, workspace};
use link::LinkCrate;

/// What to build.
pub struct Request<'a> {
    pub arch: Arch,
    /// The name of one of the tree's profiles, or the path of a file.
    pub profile: &'a Path,
}

/// A built system.
pub struct System {
    /// The file for QEMU's `-kernel`.
    pub kernel: PathBuf,
    /// The kernel image as ELF, with symbols and line tables.
    pub kernel_symbols: PathBuf,
    /// The start of the file for QEMU's `-initrd`. The archive follows it.
    pub boot_image: PathBuf,
    /// The domains that have an image of their own.
    pub domains: Vec<DomainImage>,
}

/// The image of an IC1 or IC2 domain.
pub struct DomainImage {
    pub name: String,
    /// Its ELF file, with symbols and line tables.
    pub symbols: PathBuf,
    /// Where it is loaded in IC1, if the profile puts it there.
    pub kernel_base: Option<u64>,
    /// Where it is loaded in IC2, to which an IC1 domain moves if the mechanism is missing.
    pub user_base: u64,
}

/// Reads and checks the profile, and builds nothing.
pub fn check(request: &Request<'_>) -> Result<Profile> {
    let mechanism = match request.arch {
        Arch::X86_64 => Mechanism::Pks,
        Arch::Aarch64 => Mechanism::Watchpoint,
    };
    Profile::load(workspace::root(), request.profile, mechanism)
}

/// Checks the profile, and builds whatever of its system is out of date.
pub fn system(request: &Request<'_>) -> Result<System> {
    let (arch, profile) = (request.arch, check(request)?);
    let kernel = LinkCrate::kernel(arch, &profile)?;
    let embeds = profile.services.iter().flat_map(|service| &service.manifest.embeds);
    let shared = embeds.map(|(_, package)| LinkCrate::shared(arch, package)).collect::<Result<Vec<_>>>()?;
    let mut apart = Vec::new();
    for (index, _) in profile.domains.iter().enumerate().filter(|(_, domain)| domain.class != Class::Ic0) {
        apart.push((index, LinkCrate::domain(arch, &profile, index)?));
    }
    let links: Vec<_> = shared.iter().chain([&kernel]).chain(apart.iter().map(|(_, link)| link)).collect();
    cargo::build(arch, &links)?;

    let (mut files, mut domains, mut slots) = (vec![Vec::new(); profile.domains.len()], Vec::new(), 0..);
    for (index, link) in &apart {
        let domain = &profile.domains[*index];
        files[*index] = fs::read(link.image())?;
        let slot = if domain.class == Class::Ic1 { slots.next() } else { None };
        domains.push(DomainImage {
            name: domain.name.clone(),
            symbols: cargo::executable(arch, link),
            kernel_base: slot.map(|slot| kernel_base(slot) as u64),
            user_base: user_base(*index) as u64,
        });
    }
    // Runs with the same placement write the same bytes, and the others a file of their own.
    let placement = cache::digest((links.iter().map(|link| &link.name).collect::<Vec<_>>(), &profile.domains));
    let boot_image = link::folder().join(format!("{arch}-{placement}.boot"));
    crate::freshness::update(&boot_image, boot::image(&profile, &files))?;
    Ok(System { kernel: kernel.image(), kernel_symbols: cargo::executable(arch, &kernel), boot_image, domains })
}
