//! Running other programs, with errors that name the program and show what it said.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

/// Ways to run a [`Command`] to its end, where failure is an error.
pub trait Run {
    /// Returns the program's standard output. Its standard error is shown only if it fails.
    fn capture(&mut self) -> Result<String>;

    /// Lets the user see all that the program prints, on standard error.
    fn show(&mut self) -> Result<()>;
}

impl Run for Command {
    fn capture(&mut self) -> Result<String> {
        let output = self.output().with_context(|| cannot_start(self))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{} failed ({}):\n{}", name(self), output.status, complaint.trim_end());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn show(&mut self) -> Result<()> {
        // Standard input and output belong to the guest's program.
        let status = self.stdin(Stdio::null()).stdout(io::stderr()).status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "{} failed ({status})", name(self));
        Ok(())
    }
}

/// The message for a program that did not start.
pub fn cannot_start(command: &Command) -> String {
    format!("cannot start {}; `cargo xtask doctor` lists what is missing", name(command))
}

fn name(command: &Command) -> String {
    format!("`{}`", command.get_program().display())
}

/// Whether `program` is a file in one of the folders of `PATH`.
pub fn is_on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

/// Has the kernel kill the process of `command` when the thread that starts it ends, however that happens.
pub fn bind_to_this_thread(command: &mut Command) -> &mut Command {
    let parent = rustix::process::getpid();
    let bind = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // A parent that died before that call would go unnoticed.
        if rustix::process::getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(bind) }
}

/// The path of this command, which stays good if Cargo replaces the file while it runs.
pub fn this_program() -> Result<PathBuf> {
    static PATH: OnceLock<Option<PathBuf>> = OnceLock::new();
    PATH.get_or_init(|| std::env::current_exe().ok()).clone().context("cannot find this command's own file")
}
