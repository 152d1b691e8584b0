//! One boot, from the start of QEMU to the last byte of output: the host's side of the agent's protocol.

use std::io;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rustix::io::Errno;
use signal_hook::consts::{SIGINT, SIGUSR1, SIGUSR2, SIGWINCH};
use tessera_wire::{Decoder, Item, Message, OUTPUT_WINDOW};

use super::emulator::Emulator;
use super::input::InputQueue;
use super::kernel::Symbols;
use super::pumps::{self, Event, Output};
use super::terminal::{self, RawMode, Streams};

/// How long the agent has to confirm a signal before the guest is taken to be stuck.
const SIGNAL_PATIENCE: Duration = Duration::from_secs(5);
/// A second request to end cuts the power, unless it comes so soon that it is the same one: `timeout` sends two.
const SIGNAL_ECHO: Duration = Duration::from_secs(1);

/// How a session ended, when neither the tool nor the kernel failed.
pub enum Outcome {
    /// The program ended with this status. These are the samples, if any were asked for.
    Exited(u8, Vec<u8>),
    /// The kernel would not run the program.
    Refused(io::Error),
    /// The time ran out.
    TimedOut,
    /// The power was cut because of this signal.
    Interrupted(i32),
}

/// Boots `qemu`, and connects the program in it to the command's streams until it ends.
pub fn run(qemu: Command, streams: Streams, symbols: Vec<Symbols>, timeout: Option<Duration>) -> Result<Outcome> {
    let (sender, events) = mpsc::channel();
    pumps::catch_signals(sender.clone())?;
    let (emulator, line) = Emulator::start(qemu)?;
    pumps::read_line(line, sender.clone());
    let session = Session {
        emulator,
        streams,
        input_permits: pumps::read_input(sender.clone()),
        writer: Some(pumps::write_output(streams, symbols, sender)),
        raw_mode: None,
        started: false,
        log_line: Vec::new(),
        samples: Vec::new(),
        input: InputQueue::default(),
        credit_owed: 0,
        deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
        unconfirmed_signal: None,
        asked_to_end: None,
        ending: None,
    };
    session.run(&events)
}

struct Session {
    emulator: Emulator,
    streams: Streams,
    input_permits: Sender<()>,
    /// Dropped when the line closes, so that the writer finishes.
    writer: Option<Sender<Output>>,
    raw_mode: Option<RawMode>,
    /// Whether the agent is listening.
    started: bool,
    log_line: Vec<u8>,
    samples: Vec<u8>,
    input: InputQueue,
    credit_owed: usize,
    deadline: Option<Instant>,
    /// A signal that was sent to the agent, and when to give up on it.
    unconfirmed_signal: Option<(Instant, i32)>,
    /// When the first signal came that asks the program to end.
    asked_to_end: Option<Instant>,
    /// Set when the power is cut. The session goes on until the output has been written.
    ending: Option<Result<Outcome>>,
}

impl Session {
    fn run(mut self, events: &Receiver<Event>) -> Result<Outcome> {
        let mut decoder = Decoder::default();
        loop {
            let event = match self.check_deadlines() {
                Some(time_left) => events.recv_timeout(time_left).ok(),
                None => Some(events.recv()?),
            };
            match event {
                None => {}
                Some(Event::Line(bytes)) => {
                    for byte in bytes {
                        match decoder.push(byte) {
                            Some(Item::Log(byte)) => self.log(byte),
                            Some(Item::Message(message)) => self.receive(message)?,
                            Some(Item::Damaged) => self.end(Err(anyhow!("the guest's serial line garbled the output"))),
                            None => {}
                        }
                    }
                }
                Some(Event::LineClosed) => {
                    self.log(b'\n');
                    let status = self.emulator.wait()?;
                    self.end(Err(anyhow!("the machine stopped before the program ended (QEMU's {status})")));
                    self.writer = None;
                }
                Some(Event::Input(bytes)) => self.queue_input(&bytes),
                Some(Event::Written(count)) => self.return_credit(count),
                // The program learns of a reader that has gone as it would on the host.
                Some(Event::WriteFailed(stream, Errno::PIPE)) => self.emulator.send(Message::Close(stream)),
                Some(Event::WriteFailed(_, error)) => {
                    return Err(anyhow!(io::Error::from(error)).context("cannot write the program's output"));
                }
                Some(Event::Signal(SIGWINCH)) => self.send_window_size(),
                // Only a reader that has stalled keeps a session going once it has its ending.
                Some(Event::Signal(signal)) if self.ending.is_some() => return Ok(Outcome::Interrupted(signal)),
                Some(Event::Signal(signal)) => self.forward_signal(signal),
                Some(Event::Flushed) => return self.ending.expect("the line has closed, which sets an ending"),
            }
        }
    }

    /// Cuts the power. The first reason given is the one that counts.
    fn end(&mut self, ending: Result<Outcome>) {
        let cut = self.emulator.cut_power();
        self.ending.get_or_insert(cut.map_err(Into::into).and(ending));
    }

    /// Acts on a deadline that has passed, or returns the time until the next.
    fn check_deadlines(&mut self) -> Option<Duration> {
        let timeout = self.deadline.map(|deadline| (deadline, Outcome::TimedOut));
        let signal = self.unconfirmed_signal.map(|(deadline, signal)| (deadline, Outcome::Interrupted(signal)));
        let (deadline, outcome) = timeout.into_iter().chain(signal).min_by_key(|(deadline, _)| *deadline)?;
        let time_left = deadline.checked_duration_since(Instant::now());
        if time_left.is_none() {
            self.end(Ok(outcome));
        }
        time_left
    }

    fn write(&self, output: Output) {
        if let Some(writer) = &self.writer {
            // The writer lives as long as its sender.
            let _ = writer.send(output);
        }
    }

    /// Collects a line of the log. Control characters and empty lines are all that firmware sends, and are dropped.
    fn log(&mut self, byte: u8) {
        if byte == b'\n' && !self.log_line.is_empty() {
            self.write(Output::Log(String::from_utf8_lossy(&self.log_line).into_owned()));
            self.log_line.clear();
        } else if byte == b'\t' || !byte.is_ascii_control() {
            self.log_line.push(byte);
        }
    }

    fn receive(&mut self, message: Message<'_>) -> Result<()> {
        let os_error = |number: u8| io::Error::from_raw_os_error(number.into());
        match message {
            Message::Started => {
                self.started = true;
                if self.streams.has_keyboard() {
                    self.raw_mode = Some(RawMode::enter(self.streams)?);
                    // The window may have changed while the guest booted.
                    self.send_window_size();
                }
                self.ask_for_input();
            }
            Message::InputTaken => {
                self.input.acknowledge();
                self.input.send_next(|message| self.emulator.send(message));
                if self.raw_mode.is_none() {
                    self.ask_for_input();
                }
            }
            Message::Signalled => self.unconfirmed_signal = None,
            Message::Output(stream, bytes) => self.write(Output::Program(stream, bytes.to_vec())),
            Message::Samples(bytes) => self.samples.extend_from_slice(bytes),
            Message::Exit(status) => {
                let samples = std::mem::take(&mut self.samples);
                self.end(Ok(Outcome::Exited(status, samples)));
            }
            Message::NotStarted(error) => self.end(Ok(Outcome::Refused(os_error(error)))),
            Message::Failed(error, action) => self.end(Err(anyhow!("the guest cannot {action}: {}", os_error(error)))),
            other => self.end(Err(anyhow!("the guest sent a message that only the host may send: {other:?}"))),
        }
        Ok(())
    }

    fn ask_for_input(&self) {
        if !self.streams.no_input {
            // The reader lives as long as its sender.
            let _ = self.input_permits.send(());
        }
    }

    fn queue_input(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            self.streams.no_input = true;
            self.input.finish(self.streams.on_terminal[0]);
        }
        self.input.push(bytes);
        self.input.send_next(|message| self.emulator.send(message));
        // A keyboard is read even while the guest takes nothing, or the escape from a stuck one would not be seen.
        if self.raw_mode.is_some() {
            self.ask_for_input();
            if self.input.ends_with_escape() {
                self.end(Ok(Outcome::Interrupted(SIGINT)));
            }
        }
    }

    fn return_credit(&mut self, count: usize) {
        self.credit_owed += count;
        // A native program need not listen, and the guest's terminal would echo what it was sent.
        if self.started && self.credit_owed >= OUTPUT_WINDOW as usize / 2 {
            self.emulator.send(Message::Credit(std::mem::take(&mut self.credit_owed) as u32));
        }
    }

    fn send_window_size(&mut self) {
        if self.started && self.streams.on_terminal.contains(&true) {
            self.emulator.send(Message::Resize(terminal::window_size()));
        }
    }

    fn forward_signal(&mut self, signal: i32) {
        let now = Instant::now();
        let asks_to_end = ![SIGUSR1, SIGUSR2].contains(&signal);
        if !self.started || (asks_to_end && now - *self.asked_to_end.get_or_insert(now) > SIGNAL_ECHO) {
            return self.end(Ok(Outcome::Interrupted(signal)));
        }
        self.unconfirmed_signal.get_or_insert((now + SIGNAL_PATIENCE, signal));
        self.emulator.send(Message::Signal(signal as u8));
    }
}
