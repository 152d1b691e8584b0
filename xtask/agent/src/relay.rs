//! Moving bytes between the line and the program until the program ends.
//!
//! The agent sleeps in one `ppoll` with no deadline, so it costs a quiet program nothing.

use core::ops::Range;

use tessera_linux::constants::{POLLIN, POLLOUT, SIGKILL};
use tessera_linux::file::{self, Watch};
use tessera_linux::process::{self, Ending};
use tessera_linux::signal::{self, Recipients};
use tessera_linux::{Errno, terminal};
use tessera_wire::{Decoder, Item, MAX_PAYLOAD, Message, OUTPUT_WINDOW, Stream};

use crate::failure::{Result, TryingTo, allow};
use crate::line::Line;
use crate::program::{BLOCKED_WHILE_WAITING, Program};

/// Relays the streams of `program`, and returns its status once all its output has been sent.
pub fn run(line: &Line, program: Program) -> Result<u8> {
    let mut relay = Relay { line, program, credit: OUTPUT_WINDOW as usize, input: [0; MAX_PAYLOAD], unwritten: 0..0 };
    let mut decoder = Decoder::default();
    line.send(Message::Started)?;
    let status = loop {
        if let Some(status) = relay.reap()? {
            break status;
        }
        relay.wait_and_serve(&mut decoder)?;
    };
    // What the program left running could otherwise keep the streams full for ever.
    allow(Errno::NO_SUCH_PROCESS, signal::send(Recipients::Everyone, SIGKILL)).trying_to("end other processes")?;
    for stream in Stream::ALL {
        while relay.forward_output(stream)? {
            while relay.credit == 0 {
                relay.receive(&mut decoder)?;
            }
        }
    }
    Ok(status)
}

struct Relay<'a> {
    line: &'a Line,
    program: Program,
    /// How many bytes of output the host has room for.
    credit: usize,
    /// The last input from the host, and the part of it that the program has not been given.
    input: [u8; MAX_PAYLOAD],
    unwritten: Range<usize>,
}

impl Relay<'_> {
    /// Collects every child that has ended, orphans too, and returns the program's status if it is one of them.
    fn reap(&self) -> Result<Option<u8>> {
        while let Some((child, ending)) = process::reap().trying_to("wait for children")? {
            if child == self.program.id {
                return Ok(Some(match ending {
                    Ending::Exited(status) => status,
                    Ending::Killed(signal) => 128 + signal,
                }));
            }
        }
        Ok(None)
    }

    fn wait_and_serve(&mut self, decoder: &mut Decoder) -> Result<()> {
        let output =
            |index: usize| Watch::new(self.program.outputs[index].as_ref().filter(|_| self.credit > 0), POLLIN);
        let input = Watch::new(self.program.input.as_ref().filter(|_| !self.unwritten.is_empty()), POLLOUT);
        let mut watches = [Watch::new(Some(&self.line.0), POLLIN), input, output(0), output(1), output(2)];
        file::poll(&mut watches, BLOCKED_WHILE_WAITING).trying_to("wait for the streams")?;
        let [line_ready, input_ready, outputs_ready @ ..] = watches.map(|watch| watch.is_ready());
        if input_ready {
            self.forward_input()?;
        }
        if line_ready {
            self.receive(decoder)?;
        }
        for (stream, ready) in Stream::ALL.into_iter().zip(outputs_ready) {
            if ready {
                self.forward_output(stream)?;
            }
        }
        Ok(())
    }

    fn receive(&mut self, decoder: &mut Decoder) -> Result<()> {
        for &byte in self.line.receive(&mut [0; MAX_PAYLOAD])? {
            match decoder.push(byte) {
                Some(Item::Message(message)) => self.obey(message)?,
                Some(Item::Damaged) => return Err(Errno::INPUT_OUTPUT).trying_to("decode a frame from the host"),
                Some(Item::Log(_)) | None => {}
            }
        }
        Ok(())
    }

    fn obey(&mut self, message: Message<'_>) -> Result<()> {
        match message {
            Message::Input(bytes) => {
                self.unwritten = 0..bytes.len();
                self.input[..bytes.len()].copy_from_slice(bytes);
            }
            Message::EndOfInput => self.program.input = None,
            Message::Credit(amount) => self.credit += amount as usize,
            Message::Close(stream) => {
                self.program.outputs[stream as usize] = None;
                // A terminal hangs up only when every copy of its master end is closed.
                if stream == Stream::Terminal {
                    (self.program.input, self.program.terminal) = (None, None);
                }
            }
            Message::Resize(size) => {
                if let Some(terminal) = &self.program.terminal {
                    terminal::resize(terminal, size.rows, size.columns).trying_to("resize the terminal")?;
                }
            }
            Message::Signal(number) => {
                allow(Errno::NO_SUCH_PROCESS, signal::send(Recipients::Group(self.program.id), number.into()))
                    .trying_to("signal the program")?;
                self.line.send(Message::Signalled)?;
            }
            _ => return Err(Errno::INVALID).trying_to("understand a message from the host"),
        }
        Ok(())
    }

    fn forward_input(&mut self) -> Result<()> {
        let Some(input) = &self.program.input else { return Ok(()) };
        match input.write(&self.input[self.unwritten.clone()]) {
            Ok(count) => self.unwritten.start += count,
            Err(Errno::WOULD_BLOCK) => {}
            // The host is never told that this input was taken, so it reads no more.
            Err(Errno::BROKEN_PIPE) => self.program.input = None,
            Err(error) => return Err(error).trying_to("pass input to the program"),
        }
        if self.unwritten.is_empty() { self.line.send(Message::InputTaken) } else { Ok(()) }
    }

    /// Sends one piece of `stream`, credit permitting, and returns whether there may be more to send at once.
    fn forward_output(&mut self, stream: Stream) -> Result<bool> {
        let slot = &mut self.program.outputs[stream as usize];
        let Some(output) = slot else { return Ok(false) };
        if self.credit == 0 {
            return Ok(true);
        }
        let mut buffer = [0; Message::MAX_DATA];
        match output.read(&mut buffer[..self.credit.min(Message::MAX_DATA)]) {
            Err(Errno::WOULD_BLOCK) => return Ok(false),
            Ok(0) | Err(Errno::INPUT_OUTPUT) => *slot = None,
            other => {
                let count = other.trying_to("read the program's output")?;
                self.credit -= count;
                self.line.send(Message::Output(stream, &buffer[..count]))?;
            }
        }
        Ok(slot.is_some())
    }
}
