//! The messages, and the rules of credit that keep either end from overrunning the other.
//!
//! The host sends nothing before [`Message::Started`], since until then the guest's terminal would echo and edit it.
//! It then has at most one [`Message::Input`] in flight. The agent has at most [`OUTPUT_WINDOW`] bytes of output that
//! the host has not written out. So both ends can always read the line, and signals get through stalled streams.

use crate::frame::{self, MAX_FRAME};

/// The credit for output that the agent starts with. A run that prints less than half of this and has no input never
/// hears from the host, which keeps instruction counts repeatable.
pub const OUTPUT_WINDOW: u32 = 128 * 1024;

/// One of the program's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output, when it is a pipe.
    Output,
    /// Standard error, when it is a pipe.
    Error,
    /// The pseudo-terminal.
    Terminal,
}

impl Stream {
    /// Every stream, in the order of their numbers.
    pub const ALL: [Self; 3] = [Self::Output, Self::Error, Self::Terminal];
}

/// The size of a terminal, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowSize {
    /// The height.
    pub rows: u16,
    /// The width.
    pub columns: u16,
}

impl WindowSize {
    pub(crate) fn to_bytes(self) -> [u8; 4] {
        (u32::from(self.rows) | u32::from(self.columns) << 16).to_le_bytes()
    }

    pub(crate) fn from_bytes([a, b, c, d]: [u8; 4]) -> Self {
        Self { rows: u16::from_le_bytes([a, b]), columns: u16::from_le_bytes([c, d]) }
    }
}

/// One message. Each says which end sends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// Host: bytes for the program's standard input.
    Input(&'a [u8]),
    /// Host: there is no more input.
    EndOfInput,
    /// Host: this many more bytes of output may be sent.
    Credit(u32),
    /// Host: nothing reads this stream any more.
    Close(Stream),
    /// Host: the terminal has a new size.
    Resize(WindowSize),
    /// Host: send this signal to the program's process group.
    Signal(u8),
    /// Agent: the program is running, and the host may send.
    Started,
    /// Agent: the last input has been passed on, and the host may send more.
    InputTaken,
    /// Agent: the last signal has been sent.
    Signalled,
    /// Agent: bytes that the program wrote.
    Output(Stream, &'a [u8]),
    /// Agent: the program has ended with this status (128+N for signal N), and all its output has been sent.
    Exit(u8),
    /// Agent: `execve` refused the program with this error number.
    NotStarted(u8),
    /// Agent: it got this error number while trying to do what the text says, and has given up.
    Failed(u8, &'a str),
    /// Agent: a piece of what `svc sample stop` gives. It needs no credit, and all come before [`Message::Exit`].
    Samples(&'a [u8]),
}

impl<'a> Message<'a> {
    /// The most bytes that one [`Message::Input`] or [`Message::Output`] carries.
    pub const MAX_DATA: usize = frame::MAX_PAYLOAD - 1;

    /// Writes the message's frame at the start of `line`, and returns it.
    pub fn encode(self, line: &mut [u8; MAX_FRAME]) -> &[u8] {
        let (kind, head, tail): (u8, &[u8], &[u8]) = match self {
            Self::Input(bytes) => (0, &[], bytes),
            Self::EndOfInput => (1, &[], &[]),
            Self::Credit(amount) => (2, &amount.to_le_bytes(), &[]),
            Self::Close(stream) => (3, &[stream as u8], &[]),
            Self::Resize(size) => (4, &size.to_bytes(), &[]),
            Self::Signal(number) => (5, &[number], &[]),
            Self::Started => (6, &[], &[]),
            Self::InputTaken => (7, &[], &[]),
            Self::Signalled => (8, &[], &[]),
            Self::Output(stream, bytes) => (9, &[stream as u8], bytes),
            Self::Exit(status) => (10, &[status], &[]),
            Self::NotStarted(error) => (11, &[error], &[]),
            Self::Failed(error, action) => (12, &[error], action.as_bytes()),
            Self::Samples(bytes) => (13, &[], bytes),
        };
        frame::encode(kind, head, tail, line)
    }

    pub(crate) fn parse(kind: u8, payload: &'a [u8]) -> Option<Self> {
        let stream = |number: u8| Stream::ALL.get(usize::from(number)).copied();
        Some(match (kind, payload) {
            (0, bytes) => Self::Input(bytes),
            (1, []) => Self::EndOfInput,
            (2, amount) => Self::Credit(u32::from_le_bytes(amount.try_into().ok()?)),
            (3, &[number]) => Self::Close(stream(number)?),
            (4, size) => Self::Resize(WindowSize::from_bytes(size.try_into().ok()?)),
            (5, &[number]) => Self::Signal(number),
            (6, []) => Self::Started,
            (7, []) => Self::InputTaken,
            (8, []) => Self::Signalled,
            (9, [number, bytes @ ..]) => Self::Output(stream(*number)?, bytes),
            (10, &[status]) => Self::Exit(status),
            (11, &[error]) => Self::NotStarted(error),
            (12, [error, action @ ..]) => Self::Failed(*error, str::from_utf8(action).ok()?),
            (13, bytes) => Self::Samples(bytes),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Decoder, Item};

    #[test]
    fn every_message_is_received_as_it_was_sent() {
        let mut decoder = Decoder::default();
        for message in [
            Message::Input(b"in"),
            Message::EndOfInput,
            Message::Credit(OUTPUT_WINDOW),
            Message::Close(Stream::Error),
            Message::Resize(WindowSize { rows: 50, columns: 300 }),
            Message::Signal(15),
            Message::Started,
            Message::InputTaken,
            Message::Signalled,
            Message::Output(Stream::Terminal, &[7; Message::MAX_DATA]),
            Message::Exit(255),
            Message::NotStarted(8),
            Message::Failed(19, "mount /proc"),
            Message::Samples(b"3 program\n"),
        ] {
            let mut line = [0; MAX_FRAME];
            let (last, rest) = message.encode(&mut line).split_last().unwrap();
            assert!(rest.iter().all(|&byte| decoder.push(byte).is_none()));
            assert_eq!(decoder.push(*last), Some(Item::Message(message)));
        }
    }
}
