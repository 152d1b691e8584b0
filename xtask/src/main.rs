//! The `tessera` command: sets up, builds, boots, tests and measures the system.

mod arch;
mod bench;
mod build;
mod cache;
mod check;
mod command;
mod doctor;
mod freshness;
mod mechanism;
mod new_service;
mod profile;
mod progress;
mod run;
mod setup;
mod suites;
mod toolchain;
mod workspace;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;

use crate::arch::Arch;

/// The status for a failure of the tool or the kernel, as opposed to the guest's program.
const TOOL_FAILED: u8 = 125;

/// Builds, boots, tests and measures the Tessera operating system.
#[derive(Parser)]
#[command(name = "tessera", version)]
enum Subcommand {
    /// Set up, build and boot; then run a program, or an interactive shell
    Run(run::Options),
    /// Run the lints, the host tests and the guest tests
    Test(check::Options),
    /// Measure Tessera beside Linux
    Bench(bench::Options),
    /// Create a working service with its test, and add it to the profiles
    NewService(new_service::Options),
    /// Say what is present, what is missing and how to get it
    Doctor,
    /// Run a Cargo subcommand for a bare-metal target
    #[command(hide = true)]
    Cargo {
        #[arg(long)]
        arch: Arch,
        subcommand: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run the C compiler for guest programs
    #[command(hide = true)]
    Cc {
        #[arg(long)]
        arch: Arch,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run the Go compiler for guest programs
    #[command(hide = true)]
    Go {
        #[arg(long)]
        arch: Arch,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Check a profile without building it, and print its domains
    #[command(hide = true)]
    CheckProfile {
        profile: std::path::PathBuf,
        #[arg(long)]
        arch: Arch,
    },
    /// Build an outside test suite, and print where it is
    #[command(hide = true)]
    Suite(suites::Options),
}

fn main() -> ExitCode {
    let status = match Subcommand::try_parse() {
        Ok(subcommand) => dispatch(subcommand).unwrap_or_else(|error| {
            eprintln!("tessera: {error:#}");
            TOOL_FAILED
        }),
        // Clap's own status for bad usage, 2, could be taken for the program's.
        Err(usage) if usage.print().is_err() || usage.use_stderr() => TOOL_FAILED,
        Err(_help) => 0,
    };
    status.into()
}

fn dispatch(subcommand: Subcommand) -> Result<u8> {
    match subcommand {
        Subcommand::Run(options) => run::run(&options),
        Subcommand::Test(options) => check::run(&options),
        Subcommand::Bench(options) => bench::run(&options),
        Subcommand::NewService(options) => new_service::run(&options).map(|()| 0),
        Subcommand::Doctor => doctor::run(),
        Subcommand::Cargo { arch, subcommand, arguments } => {
            hand_over(toolchain::cargo(arch, &subcommand)?.args(arguments))
        }
        Subcommand::Cc { arch, arguments } => hand_over(setup::compiler::command(arch)?.args(arguments)),
        Subcommand::Go { arch, arguments } => hand_over(setup::go::command(arch)?.args(arguments)),
        Subcommand::CheckProfile { profile, arch } => {
            for domain in build::check(&build::Request { arch, profile: &profile })?.domains {
                println!("{} {} {}", domain.name, domain.class.name(), domain.services.join(","));
            }
            Ok(0)
        }
        Subcommand::Suite(options) => suites::run(&options),
    }
}

/// Replaces this process with `command`.
fn hand_over(command: &mut Command) -> Result<u8> {
    Err(command.exec()).with_context(|| command::cannot_start(command))
}
