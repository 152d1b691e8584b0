//! The choice of hardware that protects IC1 domains.

use anyhow::{Result, bail};

use crate::arch::Arch;

/// What `--mechanism` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Mechanism {
    /// The best that the CPU has
    Auto,
    /// Supervisor protection keys (x86_64)
    Pks,
    /// User protection keys (x86_64)
    Mpk,
    /// Debug watchpoints (aarch64)
    Watchpoint,
    /// Memory tags (aarch64)
    Mte,
}

impl Mechanism {
    /// The name on this command's line and on the kernel's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Pks => "pks",
            Self::Mpk => "mpk",
            Self::Watchpoint => "watchpoint",
            Self::Mte => "mte",
        }
    }

    /// Refuses a mechanism that Tessera cannot use on `arch`.
    pub fn check(self, arch: Arch) -> Result<()> {
        let name = self.name();
        let home = match self {
            Self::Auto => arch,
            Self::Pks => Arch::X86_64,
            Self::Watchpoint => Arch::Aarch64,
            Self::Mpk | Self::Mte => bail!("the mechanism {name} is not supported yet; use auto, pks or watchpoint"),
        };
        if home != arch {
            bail!("{arch} does not have the mechanism {name}; add `--arch {home}`, or use `--mechanism auto`");
        }
        Ok(())
    }
}
