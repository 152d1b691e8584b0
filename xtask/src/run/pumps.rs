//! The threads that do a session's blocking reads and writes, so that the session itself is always free to act.

use std::io::Read;
use std::os::fd::BorrowedFd;
use std::process::ChildStdout;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;
use tessera_wire::{Message, Stream};

use super::backtrace::Symbolizer;
use super::kernel::Symbols;
use super::terminal::{self, Streams};

/// QEMU writes the line a byte at a time. Pausing between reads spares the host a wake-up for each.
const LINE_PAUSE: Duration = Duration::from_millis(1);

/// What a thread has to tell the session.
pub enum Event {
    /// Bytes from the serial line.
    Line(Vec<u8>),
    /// QEMU has ended, and all that it sent has been passed on.
    LineClosed,
    /// Bytes from standard input, or none at its end.
    Input(Vec<u8>),
    /// This many bytes of the program's output have been dealt with.
    Written(usize),
    /// A write of this stream failed, and no more will be tried.
    WriteFailed(Stream, Errno),
    /// The writer has finished, its sender having been dropped.
    Flushed,
    /// The command got a signal.
    Signal(i32),
}

/// Something for the writer to write.
pub enum Output {
    Program(Stream, Vec<u8>),
    /// A line of the kernel's log, without its ending.
    Log(String),
}

// A failed `send` below means that the session is over, and with it the need for the thread.

/// Reports what QEMU sends.
pub fn read_line(mut line: ChildStdout, events: Sender<Event>) {
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(count @ 1..) = line.read(&mut buffer) {
            let _ = events.send(Event::Line(buffer[..count].to_vec()));
            thread::sleep(LINE_PAUSE);
        }
        let _ = events.send(Event::LineClosed);
    });
}

/// Reports one piece of standard input for each `()` that is sent to the result.
pub fn read_input(events: Sender<Event>) -> Sender<()> {
    let (permit, permits) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; Message::MAX_DATA];
        for () in permits {
            // Input that cannot be read, as from a terminal that has hung up, is at its end.
            let count = when_ready(stdin(), PollFlags::IN, || rustix::io::read(stdin(), &mut buffer)).unwrap_or(0);
            let _ = events.send(Event::Input(buffer[..count].to_vec()));
        }
    });
    permit
}

/// Catches and reports the signals that concern the program.
pub fn catch_signals(events: Sender<Event>) -> Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH])?;
    thread::spawn(move || signals.forever().try_for_each(|signal| events.send(Event::Signal(signal)).ok()));
    Ok(())
}

/// Writes, in order, what is sent to the result.
pub fn write_output(streams: Streams, symbols: Vec<Symbols>, events: Sender<Event>) -> Sender<Output> {
    let (sender, outputs) = mpsc::channel();
    thread::spawn(move || {
        let mut symbolizer = Symbolizer::new(symbols);
        let mut failed = Vec::new();
        for output in outputs {
            match output {
                Output::Program(stream, bytes) => {
                    if !failed.contains(&stream)
                        && let Err(error) = write_all(streams.destination(stream), &bytes)
                    {
                        failed.push(stream);
                        let _ = events.send(Event::WriteFailed(stream, error));
                    }
                    let _ = events.send(Event::Written(bytes.len()));
                }
                Output::Log(line) => {
                    for line in symbolizer.explain(&line) {
                        // The program's run does not depend on anyone reading the log.
                        let _ = write_all(stderr(), (line + terminal::error_newline()).as_bytes());
                    }
                }
            }
        }
        let _ = events.send(Event::Flushed);
    });
    sender
}

fn write_all(stream: BorrowedFd<'_>, mut bytes: &[u8]) -> rustix::io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[when_ready(stream, PollFlags::OUT, || rustix::io::write(stream, bytes))?..];
    }
    Ok(())
}

/// Makes a blocking call of `transfer`, even if the command inherited `stream` in non-blocking mode.
fn when_ready(
    stream: BorrowedFd<'_>,
    direction: PollFlags,
    mut transfer: impl FnMut() -> rustix::io::Result<usize>,
) -> rustix::io::Result<usize> {
    loop {
        match transfer() {
            Err(Errno::AGAIN) => {
                rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&stream, direction)], None))?;
            }
            Err(Errno::INTR) => {}
            result => return result,
        }
    }
}
