//! The options of a tmpfs: reading them, applying them and showing them.

use crate::file_system::{FileSystem, Quota};
use crate::inode::{Inode, Template};
use linux_raw_sys::general::{S_IFDIR, S_ISVTX};
use tessera_api::errno::EINVAL;
use tessera_sdk::{PAGE_SIZE, Result, fallible::Text};

const DEFAULT_MODE: u32 = S_IFDIR | S_ISVTX | 0o777;

pub struct Options {
    pages: Option<u64>,
    files: Option<u64>,
    /// The top directory of a new file system.
    pub top: Template,
}

/// A number with an optional binary suffix, such as `64m`.
fn quantity(text: &str) -> Option<u64> {
    let (digits, suffix) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|unit| unit.eq_ignore_ascii_case(suffix))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

impl Options {
    /// Reads a list with commas between. `EINVAL` for an unknown option or a bad value.
    pub fn parse(text: &[u8], memory_pages: u64) -> Result<Self> {
        let mut options =
            Self { pages: None, files: None, top: Template { mode: DEFAULT_MODE, ..Template::default() } };
        let list = str::from_utf8(text).map_err(|_| EINVAL)?;
        list.split_terminator(',').try_for_each(|option| options.take(option, memory_pages)).ok_or(EINVAL)?;
        Ok(options)
    }

    fn take(&mut self, option: &str, memory_pages: u64) -> Option<()> {
        let (name, value) = option.split_once('=')?;
        match (name, value.strip_suffix('%')) {
            ("size", Some(share)) => self.pages = Some(quantity(share)?.checked_mul(memory_pages)?.div_ceil(100)),
            ("size", None) => self.pages = Some(quantity(value)?.div_ceil(PAGE_SIZE as u64)),
            ("nr_blocks", _) => self.pages = Some(quantity(value)?),
            ("nr_inodes", _) => self.files = Some(quantity(value)?),
            ("mode", _) => self.top.mode = S_IFDIR | u32::from_str_radix(value, 8).ok()? & 0o7777,
            ("uid", _) => self.top.user = value.parse().ok()?,
            ("gid", _) => self.top.group = value.parse().ok()?,
            _ => return None,
        }
        Some(())
    }

    /// Sets the limits that were given, of which zero means none. `EINVAL` if more is in use already.
    pub fn apply(&self, file_system: &FileSystem) -> Result<()> {
        let limits = [(&file_system.pages, self.pages), (&file_system.files, self.files)];
        let given = limits.iter().filter_map(|&(quota, limit)| Some((quota, limit?)));
        let given = given.map(|(quota, limit)| (quota, if limit == 0 { Quota::UNLIMITED } else { limit }));
        if given.clone().any(|(quota, limit)| limit < quota.used()) {
            return Err(EINVAL);
        }
        given.for_each(|(quota, limit)| quota.set_limit(limit));
        Ok(())
    }

    /// Appends the options in force for the file system with this top, each after a comma.
    pub fn show(top: &Inode, text: &mut Text) -> Result<()> {
        let (FileSystem { pages, files, .. }, mode) = (&*top.file_system, top.metadata().mode);
        let kibibytes = pages.limit().unwrap_or(0).saturating_mul(PAGE_SIZE as u64 / 1024);
        write!(text, ",size={kibibytes}k,nr_inodes={}", files.limit().unwrap_or(0))?;
        if mode == DEFAULT_MODE { Ok(()) } else { write!(text, ",mode={:03o}", mode & 0o7777) }
    }
}
