//! Frames that survive being interleaved, at any byte, with the kernel's log.
//!
//! The log is ASCII, and every byte of a frame has its top bit set. In the seven bits that remain, a frame is:
//! a start mark, the kind, the payload's length (low part first), the payload as a stream of bits, and a checksum.

use crate::Message;

/// The most bytes that one frame carries. Encoded, they fit a terminal's 4096-byte input buffer with room to spare
/// for the small messages that need no credit.
pub const MAX_PAYLOAD: usize = 2048;
/// The most bytes that one frame takes on the line.
pub const MAX_FRAME: usize = 1 + HEADER + groups(MAX_PAYLOAD) + 1;

const FRAMED: u8 = 0x80;
/// Not valid in UTF-8, so stray text between frames cannot start one.
const START: u8 = 0xff;
const HEADER: usize = 3;

/// How many seven-bit groups hold `length` bytes.
const fn groups(length: usize) -> usize {
    (length * 8).div_ceil(7)
}

/// Rotating before each addition makes the sum depend on the order of the groups.
fn checksum(sum: u8, group: u8) -> u8 {
    ((sum << 1 | sum >> 6) & !FRAMED).wrapping_add(group) & !FRAMED
}

/// Writes one frame at the start of `line`, and returns it.
pub(crate) fn encode<'a>(kind: u8, head: &[u8], tail: &[u8], line: &'a mut [u8; MAX_FRAME]) -> &'a [u8] {
    let length = head.len() + tail.len();
    assert!(length <= MAX_PAYLOAD);
    line[0] = START;
    let mut end = 1;
    let mut put = |group: u8| {
        line[end] = group | FRAMED;
        end += 1;
    };
    [kind, length as u8, (length >> 7) as u8].into_iter().for_each(&mut put);
    let (mut bits, mut bit_count) = (0u16, 0);
    for &byte in head.iter().chain(tail) {
        bits |= u16::from(byte) << bit_count;
        bit_count += 8;
        while bit_count >= 7 {
            put(bits as u8);
            bits >>= 7;
            bit_count -= 7;
        }
    }
    if bit_count > 0 {
        put(bits as u8);
    }
    line[end] = line[1..end].iter().fold(0, |sum, byte| checksum(sum, byte & !FRAMED)) | FRAMED;
    &line[..=end]
}

/// What a byte from the line turned out to be, or to complete.
#[derive(Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// A byte of the kernel's log.
    Log(u8),
    /// A whole message.
    Message(Message<'a>),
    /// A frame that lost or gained bytes on the way.
    Damaged,
}

/// Separates the bytes of a line into log and messages.
pub struct Decoder {
    frame: Option<Partial>,
    payload: [u8; MAX_PAYLOAD],
}

/// How far the current frame has got.
#[derive(Default)]
struct Partial {
    header: [u8; HEADER],
    groups_seen: usize,
    filled: usize,
    bits: u16,
    bit_count: u32,
    sum: u8,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { frame: None, payload: [0; MAX_PAYLOAD] }
    }
}

impl Decoder {
    /// Takes the next byte from the line.
    pub fn push(&mut self, byte: u8) -> Option<Item<'_>> {
        let frame = match &mut self.frame {
            Some(frame) if byte >= FRAMED => frame,
            None if byte == START => {
                self.frame = Some(Partial::default());
                return None;
            }
            _ => return Some(Item::Log(byte)),
        };
        let group = byte & !FRAMED;
        let [kind, low, high] = frame.header;
        let length = usize::from(low) | usize::from(high) << 7;
        if frame.groups_seen < HEADER {
            frame.header[frame.groups_seen] = group;
        } else if length <= MAX_PAYLOAD && frame.filled < length {
            frame.bits |= u16::from(group) << frame.bit_count;
            frame.bit_count += 7;
            if frame.bit_count >= 8 {
                self.payload[frame.filled] = frame.bits as u8;
                frame.filled += 1;
                frame.bits >>= 8;
                frame.bit_count -= 8;
            }
        } else {
            let intact = frame.filled == length && frame.sum == group;
            self.frame = None;
            let message = intact.then(|| Message::parse(kind, &self.payload[..length])).flatten();
            return Some(message.map_or(Item::Damaged, Item::Message));
        }
        frame.groups_seen += 1;
        frame.sum = checksum(frame.sum, group);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(payload: &[u8]) -> Vec<u8> {
        Message::Input(payload).encode(&mut [0; MAX_FRAME]).to_vec()
    }

    /// The log, the payloads and the number of damaged frames in `line`.
    fn decode(line: &[u8]) -> (Vec<u8>, Vec<Vec<u8>>, usize) {
        let (mut log, mut payloads, mut damaged) = (Vec::new(), Vec::new(), 0);
        let mut decoder = Decoder::default();
        for &byte in line {
            match decoder.push(byte) {
                Some(Item::Log(byte)) => log.push(byte),
                Some(Item::Message(Message::Input(payload))) => payloads.push(payload.to_vec()),
                Some(_) => damaged += 1,
                None => {}
            }
        }
        (log, payloads, damaged)
    }

    #[test]
    fn payloads_of_every_length_arrive_exactly_in_bytes_that_are_not_ascii() {
        let bytes: Vec<u8> = (0..MAX_PAYLOAD).map(|index| (index * 37 + 255) as u8).collect();
        for length in 0..=MAX_PAYLOAD {
            let line = frame(&bytes[..length]);
            assert!(line.iter().all(|byte| !byte.is_ascii()));
            assert_eq!(decode(&line), (vec![], vec![bytes[..length].to_vec()], 0));
        }
    }

    #[test]
    fn the_log_may_interrupt_a_frame_at_every_byte() {
        let line: Vec<u8> = frame(&[0xff; 20]).into_iter().flat_map(|byte| [byte, b'x']).collect();
        assert_eq!(decode(&line), (vec![b'x'; line.len() / 2], vec![vec![0xff; 20]], 0));
    }

    #[test]
    fn text_between_frames_is_log_even_if_it_is_not_ascii() {
        let line = ["4 µs".as_bytes(), &frame(b"data")].concat();
        assert_eq!(decode(&line), ("4 µs".into(), vec![b"data".to_vec()], 0));
    }

    #[test]
    fn a_changed_byte_is_noticed_and_the_next_frame_still_arrives() {
        let mut line = [frame(b"first"), frame(b"second")].concat();
        line[6] ^= 1;
        assert_eq!(decode(&line), (vec![], vec![b"second".to_vec()], 1));
    }

    #[test]
    fn an_impossible_length_is_damage() {
        assert_eq!(decode(&[START, 0x80, 0xff, 0xff, 0x80]), (vec![], vec![], 1));
    }
}
