//! The guest's first process: it prepares the system, runs the user's program, and relays its streams and status.
//!
//! The same binary runs on Tessera and on Linux, and makes only ordinary system calls.

#![cfg_attr(target_os = "none", no_std, no_main)]
#![forbid(unsafe_code)]

mod failure;
mod line;
mod program;
mod relay;
mod samples;
mod system;

use core::fmt::Write;

use tessera_linux::Errno;
use tessera_linux::constants::O_RDONLY;
use tessera_linux::file::{File, StandardError};
use tessera_linux::process::{self, Pid};
use tessera_wire::{Message, REQUEST_PATH, Request};

use crate::failure::{Failure, Result, TryingTo};
use crate::line::Line;
use crate::program::Program;

tessera_linux::entry!(start);

/// Returns only if the line does not work. The kernel then stops, having lost its first process.
fn start() -> u8 {
    let Err(Failure { action, error }) = serve();
    let _ = writeln!(StandardError, "tessera-agent: cannot {action} (error {})", error.0);
    1
}

fn serve() -> Result<core::convert::Infallible> {
    // Anywhere else, the agent would mount over a live system's folders and kill its processes.
    if process::id() != Ok(Pid(1)) {
        return Err(Errno::INVALID).trying_to("run other than as a guest's first process");
    }
    system::mount_devices()?;
    let line = Line::open()?;
    line.send(run(&line).unwrap_or_else(|failure| Message::Failed(failure.error.0 as u8, failure.action)))?;
    // The host cuts the power once it has the last message. Powering off from here could lose the end of it.
    loop {
        line.receive(&mut [0; 64])?;
    }
}

/// Runs the program, and returns the message that says how that went.
fn run(line: &Line) -> Result<Message<'static>> {
    let request = File::open(REQUEST_PATH, O_RDONLY)
        .and_then(|file| Request::parse(file.leak_contents()?).ok_or(Errno::INVALID))
        .trying_to("read the request")?;
    system::prepare(&request.settings)?;
    request.settings.sample.then(samples::start).transpose()?;
    let status = match Program::start(&request)? {
        Ok(program) => relay::run(line, program)?,
        Err(refusal) => return Ok(Message::NotStarted(refusal.0 as u8)),
    };
    request.settings.sample.then(|| samples::send(line)).transpose()?;
    Ok(Message::Exit(status))
}
