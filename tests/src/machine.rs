//! A configuration to boot, and the `tessera run` command that boots it.

use std::fmt;
use std::process::Command;

use anyhow::Result;
use libtest_mimic::Trial;

use crate::process::tessera;

/// Ends a guest that hangs. No test comes near it.
const TIMEOUT_SECONDS: u32 = 240;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kernel {
    /// The reference kernel.
    Linux,
    /// Tessera, in the profile with this name or path.
    Tessera(&'static str),
}

impl Kernel {
    pub fn name(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::Tessera(profile) => profile,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Machine {
    pub arch: Arch,
    pub kernel: Kernel,
    cpus: u32,
    memory: Option<&'static str>,
    timeout_seconds: u32,
    variant: Option<(&'static str, &'static [&'static str])>,
}

impl Machine {
    pub fn new(arch: Arch, kernel: Kernel, cpus: u32) -> Self {
        Self { arch, kernel, cpus, memory: None, timeout_seconds: TIMEOUT_SECONDS, variant: None }
    }

    /// The same machine with more options, and a label for them in test names.
    pub fn variant(self, label: &'static str, options: &'static [&'static str]) -> Self {
        Self { variant: Some((label, options)), ..self }
    }

    pub fn with_memory(self, memory: &'static str) -> Self {
        Self { memory: Some(memory), ..self }
    }

    pub fn with_timeout(self, timeout_seconds: u32) -> Self {
        Self { timeout_seconds, ..self }
    }

    /// `tessera run` with this machine's options. The caller adds its own, then `--` and the program.
    pub fn run(self) -> Command {
        let mut command = tessera();
        command
            .args(["run", "--arch", self.arch.name()])
            .args(self.memory.into_iter().flat_map(|size| ["--mem", size]));
        command.args(["--cpus", &self.cpus.to_string(), "--timeout", &self.timeout_seconds.to_string()]);
        match self.kernel {
            Kernel::Linux => command.arg("--linux"),
            Kernel::Tessera(profile) => command.args(["--profile", profile]),
        };
        if let Some((_, options)) = self.variant {
            command.args(options);
        }
        command
    }

    /// The command that runs `script` in the guest's shell.
    pub fn shell(self, script: &str) -> Command {
        let mut command = self.run();
        command.args(["--", "/bin/sh", "-c", script]);
        command
    }

    /// A test on this machine, named so that a filter can pick the configuration.
    pub fn trial(self, name: &str, test: fn(Self) -> Result<()>) -> Trial {
        trial(format!("{self}/{name}"), move || test(self))
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}/{}cpu", self.arch.name(), self.kernel.name(), self.cpus)?;
        self.variant.map_or(Ok(()), |(label, _)| write!(formatter, "/{label}"))
    }
}

/// A test whose failure shows the whole chain of causes.
pub fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, move || test().map_err(|error| format!("{error:#}").into()))
}
