//! One boot of `guest/suites/runner.c`, which gets through as many jobs as it can.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tessera_tests::verdicts::transcript::{Decoder, Transcript};

use crate::machine::{Kernel, Machine};
use crate::process::tail;
use crate::programs::{compile, placed};

pub const RUNNER: &str = "suites/runner.c";
/// How long the host waits for the runner on Tessera. It is heard from in each second of the guest's time.
const PATIENCE: Duration = Duration::from_secs(300);
const TIME_FOR_BACKTRACE: Duration = Duration::from_secs(5);

enum Event {
    Output(Vec<u8>),
    Log(String),
}

impl Event {
    fn log_line(self) -> Option<String> {
        if let Self::Log(line) = self { Some(line + "\n") } else { None }
    }
}

/// The `tessera` command. Dropping this cuts the power, since QEMU never outlives it.
struct Guest(Child);

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs shell commands on a machine with further `options`, and gives `ended` each one's transcript and kernel log.
///
/// It gets through the first at least, and goes no further than one that hangs or stops the system.
pub fn boot(
    machine: Machine,
    options: &[OsString],
    watchdog_seconds: u32,
    commands: &[&str],
    mut ended: impl FnMut(Transcript, String) -> Result<()>,
) -> Result<()> {
    let runner = compile(machine.arch, RUNNER)?;
    let mut jobs = tempfile::NamedTempFile::new()?;
    writeln!(jobs, "{}", commands.join("\n"))?;
    let mut run = machine.run();
    run.args(options).arg("--add").arg(placed(jobs.path(), "/jobs")).arg("--add").arg(placed(&runner, "/runner"));
    run.args(["--", "/runner", "/jobs", &watchdog_seconds.to_string()]);
    let mut guest = Guest(run.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?);
    let events = listen(&mut guest.0)?;

    let (mut decoder, mut log, mut left) = (Decoder::default(), String::new(), commands.len());
    let reason = loop {
        // Only the command's own timeout limits building and booting, and Linux, whose silence is the host's fault.
        let may_freeze = decoder.is_ready && machine.kernel != Kernel::Linux;
        match events.recv_timeout(if may_freeze { PATIENCE } else { Duration::MAX }) {
            Ok(Event::Log(line)) => {
                log.extend([&line, "\n"]);
                // The system outlives a service, but the cases to come would fail for want of it.
                if line.contains("domain ") && line.contains(" died: ") {
                    thread::sleep(TIME_FOR_BACKTRACE);
                    log.extend(events.try_iter().filter_map(Event::log_line));
                    break "a service died";
                }
            }
            Ok(Event::Output(bytes)) => {
                for transcript in bytes.into_iter().filter_map(|byte| decoder.push(byte)) {
                    left -= 1;
                    let is_last = left == 0 || transcript.ending.verdict(&[]).is_fatal();
                    ended(transcript, std::mem::take(&mut log))?;
                    if is_last {
                        return Ok(());
                    }
                }
            }
            Err(RecvTimeoutError::Timeout) => break "the guest fell silent",
            Err(RecvTimeoutError::Disconnected) => break "the machine or the runner stopped",
        }
    };
    ensure!(decoder.is_ready, "the guest did not start\ncommand: {run:?}\n{}", tail(log.as_bytes()));
    ended(decoder.stopped(reason), log)
}

fn listen(child: &mut Child) -> Result<Receiver<Event>> {
    let (mut output, log) = child.stdout.take().zip(child.stderr.take()).context("the command has no streams")?;
    let (output_sender, events) = mpsc::channel();
    let log_sender = output_sender.clone();
    thread::spawn(move || {
        let mut bytes = [0; 4096];
        while let Ok(count @ 1..) = output.read(&mut bytes) {
            output_sender.send(Event::Output(bytes[..count].to_vec())).ok()?;
        }
        Some(())
    });
    thread::spawn(move || {
        let mut lines = BufReader::new(log).split(b'\n').map_while(Result::ok);
        lines.try_for_each(|line| log_sender.send(Event::Log(String::from_utf8_lossy(&line).into_owned())).ok())
    });
    Ok(events)
}
