//! Short text that is plain data.

use crate::{Error, Plain, Result};
use core::fmt::{self, Display, Write};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// Text of up to [`Label::CAPACITY`] bytes, which can be a method's result or a field of plain data.
#[derive(Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Label {
    bytes: [u8; Self::CAPACITY],
    length: u8,
}

impl Plain for Label {}

impl Label {
    /// The most bytes in one.
    pub const CAPACITY: usize = 247;

    /// Takes a string, or anything else that can be shown, such as `format_args!`. `TOO_BIG` if it does not fit.
    pub fn new(text: impl Display) -> Result<Self> {
        let mut label = Self::default();
        write!(Appender(&mut label), "{text}").map(|()| label).map_err(|_| Error::TOO_BIG)
    }

    /// The text, as far as it is valid: it may have come from any domain.
    pub fn as_str(&self) -> &str {
        let bytes = &self.bytes[..usize::from(self.length).min(Self::CAPACITY)];
        bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

struct Appender<'a>(&'a mut Label);

impl Write for Appender<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.0.bytes[usize::from(self.0.length)..].get_mut(..text.len()).ok_or(fmt::Error)?;
        room.copy_from_slice(text.as_bytes());
        self.0.length += text.len() as u8;
        Ok(())
    }
}

impl Default for Label {
    fn default() -> Self {
        Self::new_zeroed()
    }
}

impl Display for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), formatter)
    }
}

impl PartialEq<&str> for Label {
    fn eq(&self, text: &&str) -> bool {
        self.as_str() == *text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_does_not_fit_is_refused_whole() {
        assert_eq!(Label::new(format_args!("{}-é", 12)).unwrap(), "12-é");
        assert_eq!(Label::new(format_args!("{:247}", "")).unwrap().as_str().len(), Label::CAPACITY);
        assert_eq!(Label::new(format_args!("{:248}", "")), Err(Error::TOO_BIG));
    }

    #[test]
    fn any_bytes_are_a_label() {
        let mut bytes = [0xff; size_of::<Label>()];
        bytes[0] = b'a';
        assert_eq!(Label::read_from_bytes(&bytes).unwrap(), "a");
    }
}
