//! The strings that a new program gets: its file's name, its arguments and its environment, in that order.

use alloc::vec::Vec;
use tessera_api::Landmarks;
use tessera_api::errno::E2BIG;
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Error, Result};

/// The index of the file's name.
pub const NAME: usize = 0;
/// The index of the first argument.
pub const FIRST_ARGUMENT: usize = 1;

/// The strings and their pointers get a quarter of the stack, within these bounds.
const LEAST_ROOM: u64 = 128 << 10;
const MOST_ROOM: u64 = 6 << 20;
const FIRST_BUFFER: usize = 512;
const USUAL_COUNT: usize = 32;

/// Strings that each end with a zero, packed as they will be on the stack.
pub struct Strings {
    /// The strings, and then space for more.
    buffer: Vec<u8>,
    used: usize,
    /// The size of each, with its zero.
    sizes: Vec<u32>,
    argument_count: usize,
    room: usize,
}

impl Strings {
    /// None yet, for a program with this limit on its stack.
    pub fn new(stack_limit: u64) -> Result<Self> {
        let room = (stack_limit / 4).clamp(LEAST_ROOM, MOST_ROOM) as usize;
        let mut strings = Self { buffer: Vec::new(), used: 0, sizes: Vec::new(), argument_count: 0, room };
        strings.buffer.try_resize_with(FIRST_BUFFER, || 0)?;
        strings.sizes.try_make_room(USUAL_COUNT).map(|()| strings)
    }

    /// Appends a string of at most `longest` bytes with its zero. `read` copies it from an offset and returns the
    /// length from there, or fills all that it is given and fails with `TOO_BIG`.
    pub fn receive(&mut self, longest: usize, read: impl Fn(usize, &mut [u8]) -> Result<usize>) -> Result<()> {
        let left = self.room.saturating_sub(self.used + self.sizes.len() * size_of::<u64>());
        let (start, limit) = (self.used, self.used + longest.min(left));
        let mut filled = start;
        let end = loop {
            if filled == limit {
                return Err(E2BIG);
            }
            if filled == self.buffer.len() {
                self.buffer.try_resize_with((2 * filled).min(self.room), || 0)?;
            }
            let stop = self.buffer.len().min(limit);
            match read(filled - start, &mut self.buffer[filled..stop]) {
                Err(Error::TOO_BIG) => filled = stop,
                length => break filled + length?,
            }
        };
        self.buffer[end] = 0;
        self.sizes.try_push((end + 1 - start) as u32)?;
        self.used = end + 1;
        Ok(())
    }

    /// Appends a string.
    pub fn push(&mut self, text: &[u8]) -> Result<()> {
        self.receive(text.len() + 1, |offset, into| {
            let count = into.len().min(text.len() - offset);
            into[..count].copy_from_slice(&text[offset..][..count]);
            if count < into.len() { Ok(count) } else { Err(Error::TOO_BIG) }
        })
    }

    /// Notes that the environment comes next. A program always gets a first argument, if only an empty one.
    pub fn end_arguments(&mut self) -> Result<()> {
        if self.sizes.len() == FIRST_ARGUMENT {
            self.push(b"")?;
        }
        self.argument_count = self.sizes.len() - FIRST_ARGUMENT;
        Ok(())
    }

    /// Puts an argument before the others.
    pub fn insert_argument(&mut self, text: &[u8]) -> Result<()> {
        self.insert(FIRST_ARGUMENT, text).map(|()| self.argument_count += 1)
    }

    /// Changes a string.
    pub fn replace(&mut self, index: usize, text: &[u8]) -> Result<()> {
        let (start, size) = (self.offset(index), self.sizes.remove(index) as usize);
        self.buffer.copy_within(start + size..self.used, start);
        self.used -= size;
        self.insert(index, text)
    }

    fn insert(&mut self, index: usize, text: &[u8]) -> Result<()> {
        let (start, end) = (self.offset(index), self.used);
        self.push(text)?;
        self.buffer.copy_within(start..end, start + text.len() + 1);
        self.buffer[start..][..text.len()].copy_from_slice(text);
        self.buffer[start + text.len()] = 0;
        self.sizes[index..].rotate_right(1);
        Ok(())
    }

    fn offset(&self, index: usize) -> usize {
        self.sizes[..index].iter().sum::<u32>() as usize
    }

    /// A string, without its zero.
    pub fn get(&self, index: usize) -> &[u8] {
        &self.buffer[self.offset(index)..][..self.sizes[index] as usize - 1]
    }

    /// All of them.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.used]
    }

    /// The sizes of the arguments, and those of the variables.
    pub fn sizes(&self) -> (&[u32], &[u32]) {
        self.sizes[FIRST_ARGUMENT..].split_at(self.argument_count)
    }

    /// Where the arguments and the environment are, once the strings are at `base`.
    pub fn landmarks(&self, base: usize) -> Landmarks {
        let offsets = [self.offset(FIRST_ARGUMENT), self.offset(FIRST_ARGUMENT + self.argument_count), self.used];
        let [arguments, environment, end] = offsets.map(|offset| (base + offset) as u64);
        Landmarks { stack: 0, arguments, environment, end }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreter_goes_before_the_arguments() {
        let mut strings = Strings::new(0).unwrap();
        [&b"./script"[..], b"old", b"x"].into_iter().for_each(|text| strings.push(text).unwrap());
        strings.end_arguments().unwrap();
        strings.push(b"A=1").unwrap();
        strings.replace(FIRST_ARGUMENT, b"./script").unwrap();
        strings.insert_argument(b"sh").unwrap();
        assert_eq!(strings.bytes(), b"./script\0sh\0./script\0x\0A=1\0");
        assert_eq!(strings.sizes(), (&[3, 9, 2][..], &[4][..]));
        assert_eq!(strings.landmarks(100), Landmarks { stack: 0, arguments: 109, environment: 123, end: 127 });
    }

    #[test]
    fn strings_of_any_length_arrive_whole_until_the_room_is_used_up() {
        let text: Vec<u8> = (0..LEAST_ROOM).map(|index| (index % 255 + 1) as u8).collect();
        for length in [0, FIRST_BUFFER - 1, FIRST_BUFFER, 5000, text.len() - 1] {
            let mut strings = Strings::new(0).unwrap();
            strings.push(&text[..length]).unwrap();
            assert_eq!(strings.get(0), &text[..length]);
            assert_eq!(strings.push(&text[length..]), Err(E2BIG));
        }
    }
}
