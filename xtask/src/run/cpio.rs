//! Archives in cpio's "newc" format, from which both kernels unpack their root.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

const MAGIC: &str = "070701";
const FIELD_DIGITS: usize = 8;
const HEADER_BYTES: usize = MAGIC.len() + 13 * FIELD_DIGITS;
const TRAILER: &[u8] = b"TRAILER!!!";

/// What the archive records about one file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Header {
    /// Names that share this number, and have `links` above one, are one file.
    pub inode: u32,
    /// The type and the permissions, as in `st_mode`.
    pub mode: u32,
    /// The user and the group.
    pub owner: [u32; 2],
    pub links: u32,
    /// Seconds since 1970.
    pub modified: u32,
    pub size: u32,
}

/// An archive that is being written. A folder must come before what is in it.
pub struct Writer<W>(pub W);

impl<W: Write> Writer<W> {
    /// Adds a file, whose content must be as long as the header says.
    pub fn add(&mut self, name: &[u8], header: Header, content: impl Read) -> io::Result<()> {
        let Header { inode, mode, owner: [user, group], links, modified, size } = header;
        let fields = [inode, mode, user, group, links, modified, size, 0, 0, 0, 0, name.len() as u32 + 1, 0];
        let mut start = Vec::from(MAGIC);
        for field in fields {
            write!(start, "{field:08X}")?;
        }
        start.extend(name);
        start.resize((start.len() + 1).next_multiple_of(4), 0);
        self.0.write_all(&start)?;
        if io::copy(&mut content.take(size.into()), &mut self.0)? != u64::from(size) {
            return Err(io::Error::other("the file shrank while it was being read"));
        }
        self.0.write_all(&[0; 3][..size.wrapping_neg() as usize % 4])
    }

    /// Ends the archive.
    pub fn finish(mut self) -> io::Result<()> {
        self.add(TRAILER, Header { links: 1, ..Header::default() }, io::empty())?;
        self.0.flush()
    }
}

/// The name, the header and the position of the content of each file in an archive that [`Writer`] made.
pub fn list(archive: &File) -> io::Result<Vec<(Vec<u8>, Header, u64)>> {
    let (mut files, mut position) = (Vec::new(), 0);
    loop {
        let mut start = [0; HEADER_BYTES];
        archive.read_exact_at(&mut start, position)?;
        let digits = str::from_utf8(&start).ok().and_then(|start| start.strip_prefix(MAGIC));
        let field = |index: usize| {
            let digits = digits.and_then(|digits| digits.get(index * FIELD_DIGITS..(index + 1) * FIELD_DIGITS));
            digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()).ok_or(io::ErrorKind::InvalidData)
        };
        let (inode, mode, owner) = (field(0)?, field(1)?, [field(2)?, field(3)?]);
        let header = Header { inode, mode, owner, links: field(4)?, modified: field(5)?, size: field(6)? };
        let mut name = vec![0; field(11)? as usize];
        archive.read_exact_at(&mut name, position + HEADER_BYTES as u64)?;
        let content = (position + (HEADER_BYTES + name.len()) as u64).next_multiple_of(4);
        name.pop();
        if name == TRAILER {
            return Ok(files);
        }
        position = (content + u64::from(header.size)).next_multiple_of(4);
        files.push((name, header, content));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: Header = Header { inode: 7, mode: 0o100644, owner: [0, 0], links: 1, modified: 0x10, size: 5 };

    #[test]
    fn name_and_content_are_each_padded_to_four_bytes() {
        let mut archive = Vec::new();
        let mut writer = Writer(&mut archive);
        writer.add(b"ab", HEADER, &b"hello"[..]).unwrap();
        writer.finish().unwrap();
        let expected = "070701 00000007 000081A4 00000000 00000000 00000001 00000010 00000005 00000000 00000000 \
                        00000000 00000000 00000003 00000000 ab\0\0\0\0 hello\0\0\0 070701";
        assert!(archive.starts_with(expected.replace(' ', "").as_bytes()));
        assert!(archive.ends_with(b"TRAILER!!!\0\0\0\0"));
    }

    #[test]
    fn content_that_is_shorter_than_promised_is_an_error() {
        assert!(Writer(Vec::new()).add(b"a", HEADER, &b"hell"[..]).is_err());
    }
}
