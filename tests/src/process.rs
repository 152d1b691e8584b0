//! Running the `tessera` command to its end, and checking what came of it.

use std::io::{Seek, Write};
use std::process::{Command, Output};

use anyhow::{Context, Result, anyhow};

/// How many of a stream's last bytes a failure shows.
const SHOWN_BYTES: usize = 8000;

pub fn tessera() -> Command {
    Command::new(std::env::var_os("TESSERA").expect("TESSERA must name the command: use `cargo xtask test`"))
}

/// A command that has ended.
pub struct Finished {
    command: String,
    pub output: Output,
}

pub trait Finish {
    fn finish_with_input(&mut self, input: &[u8]) -> Result<Finished>;

    fn finish(&mut self) -> Result<Finished> {
        self.finish_with_input(&[])
    }
}

impl Finish for Command {
    fn finish_with_input(&mut self, input: &[u8]) -> Result<Finished> {
        let mut file = tempfile::tempfile()?;
        file.write_all(input)?;
        file.rewind()?;
        let command = format!("{self:?}");
        let output = self.stdin(file).output().with_context(|| format!("cannot start {command}"))?;
        Ok(Finished { command, output })
    }
}

impl Finished {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.output.stdout).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.output.stderr).into_owned()
    }

    /// Unless `holds`, fails with the problem, the command and both streams. The kernel's log is in standard error.
    pub fn check(&self, holds: bool, problem: impl AsRef<str>) -> Result<&Self> {
        if holds { Ok(self) } else { Err(self.failure(problem.as_ref())) }
    }

    pub fn failure(&self, problem: &str) -> anyhow::Error {
        let Output { status, stdout, stderr } = &self.output;
        let (command, stdout, stderr) = (&self.command, tail(stdout), tail(stderr));
        anyhow!("{problem}\ncommand: {command}\n{status}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }

    pub fn exits(&self, status: i32) -> Result<&Self> {
        self.check(self.output.status.code() == Some(status), format!("expected exit status {status}"))
    }

    pub fn prints(&self, expected: impl AsRef<[u8]>) -> Result<&Self> {
        let (got, expected) = (&self.output.stdout, expected.as_ref());
        let same = got.iter().zip(expected).take_while(|(got, expected)| got == expected).count();
        let rest = expected[same..expected.len().min(same + 400)].escape_ascii();
        self.check(got == expected, format!("stdout differs from byte {same} on: expected \"{rest}\""))
    }

    pub fn complains(&self, part: &str) -> Result<&Self> {
        self.check(self.stderr().contains(part), format!("expected {part:?} in stderr"))
    }
}

/// The end of a stream, in a form that is safe to print on a terminal.
pub fn tail(bytes: &[u8]) -> String {
    let lines = bytes[bytes.len().saturating_sub(SHOWN_BYTES)..].split(|&byte| byte == b'\n');
    let printable = |line| String::from_utf8_lossy(line).replace(char::is_control, "\u{fffd}");
    lines.map(printable).collect::<Vec<_>>().join("\n")
}
