//! An interactive BusyBox session on a terminal: each step types, then waits for the output that proves its effect.

use std::fs;
use std::io::{Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};

use crate::machine::Machine;
use crate::process::tail;

const PROMPT: &str = "ready> ";

/// What to type and what must then appear. No awaited text can come from the echo of its own input.
const STEPS: &[(&str, &str)] = &[
    ("", "# "),
    ("PS1=rea''dy'> '; cd /tmp\r", PROMPT),
    ("echo wrong\x7f\x7f\x7f\x7f\x7f$((6 * 7)) | tr 4 x\r", "\nx2\r\n"),
    ("", PROMPT),
    // Ctrl-C ends a job that is known to be running.
    ("awk 'BEGIN { print 6 * 7 } { print \"pong\", $2 }'\r", "42\r\n"),
    ("ping one\r", "pong one"),
    ("\x03", PROMPT),
    ("echo status=$?\r", "status=130"),
    ("", PROMPT),
    // Ctrl-Z stops a job, `fg` gives it the terminal again, and Ctrl-D ends its input.
    ("awk 'BEGIN { print 6 * 7 } { print \"pong\", $2 }'\r", "42\r\n"),
    ("ping two\r", "pong two\r\n"),
    ("\x1a", "Stopped"),
    ("", PROMPT),
    ("jobs\r", "Stopped"),
    ("", PROMPT),
    ("fg\r", "awk"),
    ("ping three\r", "pong three"),
    ("\x04", PROMPT),
    ("echo status=$?\r", "status=0"),
    ("", PROMPT),
    // vi deletes a line, changes a character and saves. Its status line shows the position in the file.
    ("printf 'first\\nsecond\\n' >note; vi note\r", "note 1/2"),
    ("ddrS", "Modified"),
    ("othird", "I note"),
    ("\x1b", "- note"),
    (":wq\r", PROMPT),
    ("echo \"<$(xargs <note)>\"\r", "<Second third>"),
    ("", PROMPT),
    ("exit 7\r", "\n"),
];

pub fn interactive_session(machine: Machine) -> Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    let mut command = machine.run();
    command.args(["--tty", "--", "/bin/sh"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.reopen()?);
    let mut session = Session::new(command.spawn()?)?;
    session.play().map_err(|error| {
        let (screen, log) = (tail(&session.screen), tail(&fs::read(log.path()).unwrap_or_default()));
        anyhow::anyhow!("{error:#}\ncommand: {command:?}\n--- terminal\n{screen}\n--- stderr\n{log}")
    })
}

struct Session {
    child: Child,
    keyboard: ChildStdin,
    output: ChildStdout,
    screen: Vec<u8>,
}

impl Session {
    fn new(mut child: Child) -> Result<Self> {
        let keyboard = child.stdin.take().context("standard input is not a pipe")?;
        let output = child.stdout.take().context("standard output is not a pipe")?;
        Ok(Self { child, keyboard, output, screen: Vec::new() })
    }

    fn play(&mut self) -> Result<()> {
        for (keys, expected) in STEPS {
            self.step(keys, expected).with_context(|| format!("typed {keys:?} and waited for {expected:?}"))?;
        }
        self.output.read_to_end(&mut self.screen)?;
        let status = self.child.wait()?;
        ensure!(status.code() == Some(7), "expected exit status 7, got {status}");
        Ok(())
    }

    /// Reads no further than the awaited text. If that never comes, the machine's timeout ends the output.
    fn step(&mut self, keys: &str, expected: &str) -> Result<()> {
        self.keyboard.write_all(keys.as_bytes())?;
        let start = self.screen.len();
        while !self.screen[start..].ends_with(expected.as_bytes()) {
            let mut byte = [0];
            self.output.read_exact(&mut byte).context("the output ended")?;
            self.screen.extend(byte);
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Either fails only if the command is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
