//! Writing archives in cpio's "newc" format, from which both kernels unpack their root.

use std::io::{self, Read, Write};

/// What the archive records about one file. Every file belongs to root.
#[derive(Clone, Copy)]
pub struct Header {
    /// Names that share this number, and have `links` above one, are one file.
    pub inode: u32,
    /// The type and the permissions, as in `st_mode`.
    pub mode: u32,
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
        let Header { inode, mode, links, modified, size } = header;
        let fields = [inode, mode, 0, 0, links, modified, size, 0, 0, 0, 0, name.len() as u32 + 1, 0];
        let mut start = b"070701".to_vec();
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
        self.add(b"TRAILER!!!", Header { inode: 0, mode: 0, links: 1, modified: 0, size: 0 }, io::empty())?;
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: Header = Header { inode: 7, mode: 0o100644, links: 1, modified: 0x10, size: 5 };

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
