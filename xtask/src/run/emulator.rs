//! A running QEMU, which never outlives the command.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use tessera_wire::{MAX_FRAME, Message};

use crate::command;

/// QEMU's process. Dropping this cuts the power.
pub struct Emulator(Child);

impl Emulator {
    /// Starts QEMU, and returns it with the bytes that the guest sends on its serial line.
    pub fn start(mut qemu: Command) -> Result<(Self, ChildStdout)> {
        // In a group of its own, QEMU does not get the signals that a terminal sends to the command.
        qemu.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child =
            command::bind_to_this_thread(&mut qemu).spawn().with_context(|| command::cannot_start(&qemu))?;
        let line = child.stdout.take().context("QEMU has no output")?;
        Ok((Self(child), line))
    }

    /// Sends a message to the agent. The rules of credit keep the pipe from filling.
    pub fn send(&mut self, message: Message<'_>) {
        if let Some(line) = &mut self.0.stdin {
            // This fails only once QEMU has ended, which the reader of the line reports.
            let _ = line.write_all(message.encode(&mut [0; MAX_FRAME]));
        }
    }

    /// Ends QEMU, if it has not ended already.
    pub fn cut_power(&mut self) -> std::io::Result<()> {
        self.0.kill()?;
        self.wait().map(drop)
    }

    /// Waits for QEMU to end, as it does once it has closed the line.
    pub fn wait(&mut self) -> std::io::Result<ExitStatus> {
        self.0.wait()
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        let _ = self.cut_power();
    }
}
