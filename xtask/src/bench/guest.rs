//! Booting a guest for a measurement, through the same `run` that users have.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::command;
use crate::run::INSTRUCTION_SHIFT;

/// The guest's time for one instruction.
pub const NANOSECONDS_PER_INSTRUCTION: f64 = (1 << INSTRUCTION_SHIFT) as f64;

/// One of the two kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kernel {
    Tessera,
    Linux,
}

/// A guest to measure in.
pub struct Guest<'a> {
    pub arch: Arch,
    pub kernel: Kernel,
    pub profile: &'a Path,
    /// Whether time is the host's, rather than a count of instructions.
    pub wall: bool,
    pub timeout_seconds: u32,
}

impl Guest<'_> {
    /// Boots with more `arguments` for `run`, and gives each line of the program's output to `on_line` as it comes.
    pub fn run(&self, arguments: &[&str], mut on_line: impl FnMut(&str)) -> Result<ExitStatus> {
        let mut run = Command::new(command::this_program()?);
        run.args(["run", "--arch", self.arch.name(), "--cpus", "1", "--mem", "512M"])
            .args(["--timeout", &self.timeout_seconds.to_string()])
            .arg(if self.wall { "--measure-wall" } else { "--icount" });
        match self.kernel {
            Kernel::Tessera => run.arg("--profile").arg(self.profile),
            Kernel::Linux => run.arg("--linux"),
        };
        // The guest is the same whether or not this command is on a terminal.
        run.arg("--no-tty").args(arguments).stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = command::bind_to_this_thread(&mut run).spawn().with_context(|| command::cannot_start(&run))?;
        for line in BufReader::new(child.stdout.take().context("the run has no output")?).split(b'\n') {
            on_line(&String::from_utf8_lossy(&line?));
        }
        Ok(child.wait()?)
    }
}
