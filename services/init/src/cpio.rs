//! Reads cpio archives in the `newc` format, one after another with zeros between, through a window.

use crate::failure::{Context, Failure, Outcome};
use alloc::vec::Vec;
use core::ops::Range;
use linux_raw_sys::general::{PATH_MAX, S_IFMT};
use tessera_api::device_number;
use tessera_sdk::fallible::{TryGrow, try_to_vec};
use tessera_sdk::{MemoryObject, Result};

const WINDOW_BYTES: usize = 256 * 1024;
const MAGIC: &[u8] = b"070701";
const FIELD_DIGITS: usize = 8;
const FIELDS: usize = 13;
const HEADER_BYTES: u64 = (MAGIC.len() + FIELDS * FIELD_DIGITS) as u64;
/// Headers and contents start at multiples of this.
const ALIGNMENT: u64 = 4;

#[derive(Debug)]
pub struct Entry {
    pub name: Vec<u8>,
    /// Equal for the names of one file: which archive it is in, its device's two numbers, and its inode.
    pub identity: [u32; 4],
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub links: u32,
    pub modified: u32,
    /// The device that a special file stands for.
    pub special: u32,
    /// Where the contents are, for [`Reader::chunk`].
    pub contents: Range<u64>,
}

impl Entry {
    pub fn kind(&self) -> u32 {
        self.mode & S_IFMT
    }
}

pub struct Reader {
    object: MemoryObject,
    length: u64,
    /// Where the next header or padding is.
    position: u64,
    archives_ended: u32,
    /// Whether entries have been read since the last trailer.
    is_inside: bool,
    window: Vec<u8>,
    /// The bytes of the object that the window holds.
    held: Range<u64>,
}

impl Reader {
    pub fn new(object: MemoryObject, length: u64) -> Outcome<Self> {
        let mut window = Vec::new();
        window.try_resize_with(WINDOW_BYTES, || 0).context("cannot read the archive")?;
        Ok(Self { object, length, position: 0, archives_ended: 0, is_inside: false, window, held: 0..0 })
    }

    /// The bytes of a range of the archive, or of its start if it is longer than the window.
    pub fn chunk(&mut self, range: Range<u64>) -> Result<&[u8]> {
        let end = range.end.min(range.start + WINDOW_BYTES as u64);
        if range.start < self.held.start || self.held.end < end {
            let held = range.start..self.length.clamp(end, range.start + WINDOW_BYTES as u64);
            self.held = 0..0;
            self.object.read(held.start, (&mut self.window[..(held.end - held.start) as usize]).into())?;
            self.held = held;
        }
        Ok(&self.window[(range.start - self.held.start) as usize..(end - self.held.start) as usize])
    }

    /// The next entry, whose contents are all there.
    pub fn next_entry(&mut self) -> Outcome<Option<Entry>> {
        loop {
            while !self.is_inside && self.position < self.length && self.take(self.position, 1)? == [0] {
                self.position += 1;
            }
            if !self.is_inside && self.position >= self.length {
                return Ok(None);
            }
            let entry = self.read_entry()?;
            self.position = entry.contents.end.next_multiple_of(ALIGNMENT);
            self.is_inside = entry.name != b"TRAILER!!!";
            if self.is_inside {
                return Ok(Some(entry));
            }
            self.archives_ended += 1;
        }
    }

    fn read_entry(&mut self) -> Outcome<Entry> {
        let start = self.position;
        let damaged = |cause| Failure::new(format_args!("the archive is damaged at byte {start}: {cause}"));
        let header = self.take(start, HEADER_BYTES)?.strip_prefix(MAGIC).filter(|_| start.is_multiple_of(ALIGNMENT));
        let digits = header.ok_or_else(|| damaged("no header; it must be an uncompressed cpio in the newc format"))?;
        let [
            inode,
            mode,
            user,
            group,
            links,
            modified,
            size,
            major,
            minor,
            special_major,
            special_minor,
            name_bytes,
            _,
        ] = parse_fields(digits).ok_or_else(|| damaged("a number is not hexadecimal"))?;
        if !(2..=PATH_MAX).contains(&name_bytes) {
            return Err(damaged("a name is empty or too long"));
        }
        let name = self.take(start + HEADER_BYTES, name_bytes.into())?;
        let name_end = name.iter().position(|&byte| byte == 0).ok_or_else(|| damaged("a name does not end"))?;
        let name = try_to_vec(&name[..name_end]).context("cannot read the archive")?;

        let contents_start = (start + HEADER_BYTES + u64::from(name_bytes)).next_multiple_of(ALIGNMENT);
        let contents = contents_start..contents_start + u64::from(size);
        if size > 0 && contents.end > self.length {
            return Err(Failure::new(format_args!("the archive is cut short in {}", name.escape_ascii())));
        }
        let identity = [self.archives_ended, major, minor, inode];
        let special = device_number(special_major, special_minor);
        Ok(Entry { name, identity, mode, user, group, links, modified, special, contents })
    }

    /// Bytes that fit the window, and must be in the archive.
    fn take(&mut self, start: u64, length: u64) -> Outcome<&[u8]> {
        if start + length > self.length {
            return Err(Failure::new(format_args!("the archive is cut short at byte {}", self.length)));
        }
        self.chunk(start..start + length).context("cannot read the archive")
    }
}

fn parse_fields(digits: &[u8]) -> Option<[u32; FIELDS]> {
    let mut fields = [0; FIELDS];
    for (field, digits) in fields.iter_mut().zip(digits.chunks(FIELD_DIGITS)) {
        *field = digits.iter().try_fold(0, |value, &digit| Some(value << 4 | char::from(digit).to_digit(16)?))?;
    }
    Some(fields)
}

#[cfg(test)]
#[allow(clippy::disallowed_methods, reason = "a test may panic")]
mod tests {
    use super::*;
    use alloc::{format, string::String, string::ToString};

    fn archive(entries: &[(&str, &[u8])]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (name, contents) in entries.iter().chain(&[("TRAILER!!!", &[][..])]) {
            let fields = [7, 0o100_640, 1000, 100, 2, 0xabcdef, contents.len(), 8, 1, 5, 300, name.len() + 1, 0];
            bytes.extend(format!("070701{}{name}\0", fields.map(|field| format!("{field:08X}")).concat()).bytes());
            bytes.resize(bytes.len().next_multiple_of(4), 0);
            bytes.extend(*contents);
            bytes.resize(bytes.len().next_multiple_of(4), 0);
        }
        bytes
    }

    fn read(bytes: &[u8]) -> core::result::Result<Vec<(Entry, Vec<u8>)>, String> {
        let object = MemoryObject::new(0).unwrap();
        object.write(0, bytes.into()).unwrap();
        let (mut reader, mut entries) = (Reader::new(object, bytes.len() as u64).unwrap(), Vec::new());
        while let Some(entry) = reader.next_entry().map_err(|failure| failure.to_string())? {
            let (mut contents, Range { start, end }) = (Vec::new(), entry.contents.clone());
            while start + (contents.len() as u64) < end {
                contents.extend(reader.chunk(start + contents.len() as u64..end).unwrap());
            }
            entries.push((entry, contents));
        }
        Ok(entries)
    }

    #[test]
    fn an_entry_has_its_attributes() {
        let (entry, contents) = read(&archive(&[("etc/motd", b"hello")])).unwrap().remove(0);
        assert_eq!((&entry.name[..], &contents[..], entry.identity), (&b"etc/motd"[..], &b"hello"[..], [0, 8, 1, 7]));
        assert_eq!([entry.mode, entry.user, entry.group, entry.links], [0o100_640, 1000, 100, 2]);
        assert_eq!([entry.modified, entry.special], [0xabcdef, device_number(5, 300)]);
    }

    #[test]
    fn archives_follow_each_other_after_padding_and_share_no_files() {
        let bytes = [archive(&[("a", b"1"), ("bc", b"")]), [0; 512].into(), archive(&[("def", b"22")]), [0; 3].into()];
        let entries = read(&bytes.concat()).unwrap();
        let seen: Vec<_> = entries.iter().map(|(entry, _)| (&entry.name[..], entry.identity[0])).collect();
        assert_eq!(seen, [(&b"a"[..], 0), (b"bc", 0), (b"def", 1)]);
        assert!(read(&[]).unwrap().is_empty());
    }

    #[test]
    fn headers_and_contents_may_cross_the_window() {
        let large: Vec<_> = (0..2 * WINDOW_BYTES + 5).map(|index| (index % 251) as u8).collect();
        let files = [("a", &large[..WINDOW_BYTES - 150]), ("b", &large[..]), ("c", b"end")];
        let entries = read(&archive(&files)).unwrap();
        assert!(entries.iter().map(|(_, contents)| &contents[..]).eq(files.map(|(_, contents)| contents)));
    }

    #[test]
    fn an_archive_that_is_cut_anywhere_is_refused() {
        let bytes = archive(&[("name", b"contents")]);
        // Only padding follows the trailer's name.
        for length in 1..bytes.len() - 3 {
            assert!(read(&bytes[..length]).unwrap_err().contains("cut short"), "at {length}");
        }
        assert_eq!(read(&bytes[..120]).unwrap_err(), "the archive is cut short in name");
    }

    #[test]
    fn damage_is_named() {
        for (position, byte, cause) in
            [(5, b'7', "newc"), (9, b'+', "hexadecimal"), (95, b'F', "too long"), (114, b'x', "does not end")]
        {
            let mut bytes = archive(&[("name", b"contents")]);
            bytes[position] = byte;
            assert!(read(&bytes).unwrap_err().contains(cause), "{cause}");
        }
    }
}
