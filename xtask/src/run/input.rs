//! Standard input on its way to the program, one message at a time.

use std::collections::VecDeque;

use tessera_wire::Message;

/// Ctrl-] three times in a row.
const ESCAPE: [u8; 3] = [0x1d; 3];
/// Ctrl-D.
const END_OF_FILE: u8 = 4;

/// Input that has been read from the host but not yet sent.
#[derive(Default)]
pub struct InputQueue {
    bytes: VecDeque<u8>,
    /// The last bytes read, or zeros.
    recent: [u8; ESCAPE.len()],
    /// Whether the end of input is still to be sent.
    end_is_due: bool,
    /// Whether the agent has yet to take the last message.
    in_flight: bool,
}

impl InputQueue {
    /// Adds bytes that were read.
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        for &byte in &bytes[bytes.len().saturating_sub(ESCAPE.len())..] {
            self.recent = [self.recent[1], self.recent[2], byte];
        }
    }

    /// Whether the last keys were those that get the user out of a raw terminal whose guest is stuck.
    pub fn ends_with_escape(&self) -> bool {
        self.recent == ESCAPE
    }

    /// Adds the end of input.
    pub fn finish(&mut self, to_terminal: bool) {
        if to_terminal {
            // Ctrl-D ends the input only at the start of a line. Elsewhere it ends the line.
            let in_a_line = !b"\0\n\r".contains(&self.recent[2]);
            self.push(&[END_OF_FILE; 2][..1 + usize::from(in_a_line)]);
        } else {
            self.end_is_due = true;
        }
    }

    /// Notes that the agent has taken the last message.
    pub fn acknowledge(&mut self) {
        self.in_flight = false;
    }

    /// Passes the next message to `send`, if there is one and the agent has room.
    pub fn send_next(&mut self, send: impl FnOnce(Message<'_>)) {
        if self.in_flight {
            return;
        }
        if !self.bytes.is_empty() {
            let bytes: Vec<u8> = self.bytes.drain(..self.bytes.len().min(Message::MAX_DATA)).collect();
            self.in_flight = true;
            send(Message::Input(&bytes));
        } else if std::mem::take(&mut self.end_is_due) {
            send(Message::EndOfInput);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(queue: &mut InputQueue) -> Option<String> {
        let mut sent = None;
        queue.send_next(|message| sent = Some(format!("{message:?}")));
        sent
    }

    #[test]
    fn nothing_more_is_sent_until_the_last_message_is_taken_and_the_end_comes_last() {
        let mut queue = InputQueue::default();
        queue.push(&[1]);
        assert_eq!(next(&mut queue).unwrap(), "Input([1])");
        queue.push(&[2]);
        queue.finish(false);
        assert_eq!(next(&mut queue), None);
        for expected in [Some("Input([2])"), Some("EndOfInput"), None] {
            queue.acknowledge();
            assert_eq!(next(&mut queue).as_deref(), expected);
        }
    }

    #[test]
    fn a_terminal_gets_a_second_end_of_file_after_an_unfinished_line() {
        for (input, expected) in [(&b""[..], "Input([4])"), (b"\n", "Input([10, 4])"), (b"a", "Input([97, 4, 4])")] {
            let mut queue = InputQueue::default();
            queue.push(input);
            queue.finish(true);
            assert_eq!(next(&mut queue).unwrap(), expected);
        }
    }

    #[test]
    fn the_escape_is_three_keys_in_a_row() {
        let mut queue = InputQueue::default();
        queue.push(b"\x1da\x1d\x1d");
        assert!(!queue.ends_with_escape());
        queue.push(b"\x1d");
        assert!(queue.ends_with_escape());
    }
}
