//! Makes the entries of an archive in `fs`, as root. As on Linux, an entry replaces an earlier one of the same name.

use crate::cpio::{Entry, Reader};
use crate::failure::{Context, Outcome};
use alloc::vec::Vec;
use linux_raw_sys::general::{
    AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, O_CREAT, O_EXCL, O_TRUNC, O_WRONLY, PATH_MAX, S_IFDIR, S_IFLNK, S_IFMT, S_IFREG,
    S_ISGID, S_ISUID,
};
use tessera_api::errno::{EEXIST, ENAMETOOLONG, ENOSPC};
use tessera_api::{ContextId, CredentialId, Files, Handle, Origin, Pid, Stream, Timestamp, Transfer};
use tessera_sdk::Result;
use tessera_sdk::fallible::{HashMap, TryGrow, TryPut, try_to_vec};

/// Unpacks every entry.
pub fn unpack(reader: Reader, files: &dyn Files, stream: &dyn Stream) -> Outcome<()> {
    const PREPARING: &str = "cannot prepare to unpack the archive";
    let context = files.copy_context(ContextId::INITIAL).context(PREPARING)?;
    files.set_umask(context, 0).context(PREPARING)?;
    let origin = Origin { context, at: Handle::WORKING_DIRECTORY, process: Pid(0), credential: CredentialId::ROOT };
    let (first_names, directories) = Default::default();
    let mut unpacker = Unpacker { reader, files, stream, origin, first_names, directories, may_inherit: false };
    while let Some(entry) = unpacker.reader.next_entry()? {
        unpacker.add(&entry).context(format_args!("cannot unpack {}", entry.name.escape_ascii()))?;
    }
    for (name, modified) in &unpacker.directories {
        unpacker.set_time(name, *modified).context(format_args!("cannot set the time of {}", name.escape_ascii()))?;
    }
    files.drop_context(context).context("cannot finish unpacking the archive")
}

struct Unpacker<'a> {
    reader: Reader,
    files: &'a dyn Files,
    stream: &'a dyn Stream,
    origin: Origin,
    /// For each file that has several names, the one that was made first.
    first_names: HashMap<[u32; 4], Vec<u8>>,
    /// Names and times, which are set last because each entry in a directory changes its time.
    directories: Vec<(Vec<u8>, u32)>,
    /// Whether there is a set-group-id directory, from which a new file may take its group and mode.
    may_inherit: bool,
}

impl Unpacker<'_> {
    fn add(&mut self, entry: &Entry) -> Result<()> {
        let was_there = match self.create(entry) {
            Err(EEXIST) => self.keep_or_replace(entry).map(|()| true),
            outcome => outcome.map(|()| false),
        }?;
        // A new file is root's and has its mode, so most entries need neither call.
        let is_unsure = was_there || self.may_inherit;
        if is_unsure || (entry.user, entry.group) != (0, 0) {
            self.files.set_owner(self.origin, &entry.name, AT_SYMLINK_NOFOLLOW, entry.user, entry.group)?;
        }
        if entry.kind() != S_IFLNK && (is_unsure || entry.mode & (S_ISUID | S_ISGID) != 0) {
            self.files.set_mode(self.origin, &entry.name, 0, entry.mode & !S_IFMT)?;
        }
        if entry.kind() != S_IFDIR {
            return self.set_time(&entry.name, entry.modified);
        }
        self.may_inherit |= entry.mode & S_ISGID != 0;
        self.directories.try_push((try_to_vec(&entry.name)?, entry.modified))
    }

    /// Fails with `EEXIST`, having done nothing, if the name is taken.
    fn create(&mut self, entry: &Entry) -> Result<()> {
        let is_linked = entry.links > 1 && !matches!(entry.kind(), S_IFDIR | S_IFLNK);
        if is_linked && let Some(first) = self.first_names.get(&entry.identity) {
            self.files.link(self.origin, first, self.origin.at, &entry.name, 0)?;
            // The contents may come with any of the names.
            let has_contents = entry.kind() == S_IFREG && !entry.contents.is_empty();
            return if has_contents { self.write_file(entry, O_TRUNC) } else { Ok(()) };
        }
        match entry.kind() {
            S_IFREG => self.write_file(entry, O_CREAT | O_EXCL),
            S_IFLNK if entry.contents.end - entry.contents.start >= PATH_MAX.into() => Err(ENAMETOOLONG),
            S_IFLNK => {
                let target = self.reader.chunk(entry.contents.clone())?;
                self.files.make_symlink(self.origin, &entry.name, target.strip_suffix(&[0]).unwrap_or(target))
            }
            _ => self.files.make_node(self.origin, &entry.name, entry.mode, entry.special),
        }?;
        if is_linked {
            self.first_names.try_put(entry.identity, try_to_vec(&entry.name)?)?;
        }
        Ok(())
    }

    /// Keeps a directory or special file that is already what the entry says, and replaces anything else.
    fn keep_or_replace(&mut self, entry: &Entry) -> Result<()> {
        let old = self.files.status(self.origin, &entry.name, AT_SYMLINK_NOFOLLOW)?;
        let kind = old.mode & S_IFMT;
        if kind == entry.kind()
            && !matches!(kind, S_IFREG | S_IFLNK)
            && (kind == S_IFDIR || old.special == entry.special)
        {
            return Ok(());
        }
        self.files.remove(self.origin, &entry.name, if kind == S_IFDIR { AT_REMOVEDIR } else { 0 })?;
        self.create(entry)
    }

    fn write_file(&mut self, entry: &Entry, flags: u32) -> Result<()> {
        let handle = self.files.open(self.origin, &entry.name, O_WRONLY | flags, entry.mode & !S_IFMT)?.handle;
        let outcome = self.copy_contents(entry, handle);
        outcome.and(self.stream.close(handle))
    }

    fn copy_contents(&mut self, entry: &Entry, handle: Handle) -> Result<()> {
        let transfer = Transfer { handle, flags: 0, process: self.origin.process, credential: self.origin.credential };
        let mut rest = entry.contents.clone();
        while !rest.is_empty() {
            let offset = rest.start - entry.contents.start;
            match self.stream.write(transfer, offset, self.reader.chunk(rest.clone())?.into())? {
                0 => return Err(ENOSPC),
                written => rest.start += written as u64,
            }
        }
        Ok(())
    }

    fn set_time(&self, name: &[u8], seconds: u32) -> Result<()> {
        let time = Timestamp { seconds: seconds.into(), nanoseconds: 0 };
        self.files.set_times(self.origin, name, AT_SYMLINK_NOFOLLOW, [time; 2])
    }
}
