//! The components of a path. A name of up to eight bytes is one word, so it is hashed, compared and kept as one.

use alloc::vec::Vec;
use tessera_sdk::{Result, fallible::try_to_vec};

const WORD: usize = size_of::<u64>();

/// A component, borrowed from a path.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub bytes: &'a [u8],
    /// The last eight bytes, as a big-endian number.
    tail: u64,
}

impl<'a> Name<'a> {
    /// The component that `path` starts with, and what follows it.
    #[inline(always)]
    pub fn split(path: &'a [u8]) -> (Self, &'a [u8]) {
        let (mut length, mut tail) = (0, 0);
        while length < path.len() && path[length] != b'/' {
            tail = tail << 8 | u64::from(path[length]);
            length += 1;
        }
        let (bytes, rest) = path.split_at(length);
        (Self { bytes, tail }, rest)
    }

    /// The name made of these bytes.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, tail: bytes.iter().fold(0, |tail, &byte| tail << 8 | u64::from(byte)) }
    }

    /// Whether it can name an entry: it is not `.`, `..` or the empty name that the path `/` ends in.
    #[inline(always)]
    pub fn is_ordinary(self) -> bool {
        self.tail > 0x2e2e || !matches!(self.bytes, [] | b"." | b"..")
    }

    /// A hash of the name in a directory. The secret `key` keeps programs from choosing names that collide.
    #[inline(always)]
    pub fn hash(self, directory: u32, key: u64) -> u32 {
        let fold = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * u128::from(0x9e37_79b9_7f4a_7c15 ^ u64::from(directory));
            product as u64 ^ (product >> 64) as u64
        };
        let mut hash = fold(key, self.tail);
        if self.bytes.len() > WORD {
            hash = self.bytes.as_chunks().0.iter().fold(hash, |hash, &word| fold(hash, u64::from_ne_bytes(word)));
        }
        (hash ^ hash >> 32) as u32
    }

    #[inline]
    pub fn to_stored(self) -> Result<StoredName> {
        let long = if self.bytes.len() > WORD { try_to_vec(self.bytes)? } else { Vec::new() };
        Ok(StoredName { tail: self.tail.to_be_bytes(), length: self.bytes.len(), long })
    }
}

/// A component that owns its bytes.
#[derive(Default)]
pub struct StoredName {
    tail: [u8; WORD],
    length: usize,
    /// Empty unless the name is longer than its tail.
    long: Vec<u8>,
}

impl StoredName {
    #[inline]
    pub fn as_name(&self) -> Name<'_> {
        let bytes = if self.length > WORD { &self.long } else { &self.tail[WORD - self.length..] };
        Name { bytes, tail: u64::from_be_bytes(self.tail) }
    }

    #[inline(always)]
    pub fn is(&self, name: Name<'_>) -> bool {
        u64::from_be_bytes(self.tail) == name.tail
            && self.length == name.bytes.len()
            && (self.length <= WORD || self.long == name.bytes)
    }
}

/// The path without its leading slashes.
#[inline(always)]
pub fn skip_slashes(mut path: &[u8]) -> &[u8] {
    while let [b'/', rest @ ..] = path {
        path = rest;
    }
    path
}
