//! The `tessera` command: sets up, builds, boots, tests and measures the system.

#![allow(dead_code)]
mod arch;
mod build;
mod cache;
mod command;
mod profile;
mod progress;
mod toolchain;
mod workspace;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use clap::Parser;

#[derive(Parser)]
enum Cli {
    /// Runs a Cargo subcommand for a bare-metal target
    Cargo {
        #[arg(long)]
        arch: arch::Arch,
        subcommand: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> anyhow::Result<()> {
    let Cli::Cargo { arch, subcommand, arguments } = Cli::parse();
    Err(toolchain::cargo(arch, &subcommand)?.args(arguments).exec().into())
}
