//! Either kernel, ready to boot.

use std::path::PathBuf;

use anyhow::Result;

use super::machine::Machine;
use super::options::Options;
use crate::mechanism::Mechanism;
use crate::{build, setup};

/// The name of the kernel's image in backtraces.
pub const KERNEL: &str = "kernel";

/// What QEMU loads, and what explains it.
pub struct Kernel {
    pub image: PathBuf,
    /// What comes before the root in the initial RAM disk.
    pub boot_image: Option<PathBuf>,
    /// The words of the command line.
    pub arguments: Vec<String>,
    /// The kernel's symbols, then each domain's.
    pub symbols: Vec<Symbols>,
}

/// The debugging information of one image.
#[derive(Clone)]
pub struct Symbols {
    /// A domain's name, or [`KERNEL`].
    pub name: String,
    pub elf: PathBuf,
    /// What is added to an address in the file to give the address at run time.
    pub base: u64,
}

impl Kernel {
    /// Refuses a wrong profile, without fetching or building anything. Returns its own program, if it has one.
    pub fn check(machine: &Machine, options: &Options) -> Result<Option<String>> {
        if options.linux { Ok(None) } else { Ok(build::check(&request(machine, options))?.program) }
    }

    /// Builds Tessera, or fetches Linux.
    pub fn prepare(machine: &Machine, options: &Options) -> Result<Self> {
        let mut kernel = if options.linux { Self::linux(machine)? } else { Self::tessera(machine, options)? };
        kernel.arguments.extend_from_slice(&options.boot_arg);
        Ok(kernel)
    }

    fn linux(machine: &Machine) -> Result<Self> {
        let image = setup::linux::kernel(machine.arch)?;
        Ok(Self { image, boot_image: None, arguments: machine.linux_arguments(), symbols: Vec::new() })
    }

    fn tessera(machine: &Machine, options: &Options) -> Result<Self> {
        let system = build::system(&request(machine, options))?;
        let mut arguments = vec![format!("clock={}", machine.date()?)];
        arguments.extend(options.strace.then(|| "strace".to_owned()));
        if options.mechanism != Mechanism::Auto {
            arguments.push(format!("mechanism={}", options.mechanism.name()));
        }
        let mut symbols = vec![Symbols { name: KERNEL.to_owned(), elf: system.kernel_symbols, base: 0 }];
        // Every machine that QEMU is asked for has its mechanism, so an IC1 domain is where the profile puts it.
        symbols.extend(system.domains.into_iter().map(|domain| Symbols {
            name: domain.name,
            elf: domain.symbols,
            base: domain.kernel_base.unwrap_or(domain.user_base),
        }));
        Ok(Self { image: system.kernel, boot_image: Some(system.boot_image), arguments, symbols })
    }
}

fn request<'a>(machine: &Machine, options: &'a Options) -> build::Request<'a> {
    build::Request { arch: machine.arch, profile: &options.profile }
}
