//! The files about the whole machine: a tree made from the paths that this service and others supply.

use super::FileName;
use super::layout::{LINK, OPEN_DIRECTORY, OPEN_FILE};
use crate::ProcessManager;
use alloc::vec::Vec;
use tessera_api::errno::{EEXIST, EINVAL, EISDIR, ENOENT};
use tessera_api::{Supplier, Viewer, copy_out};
use tessera_sdk::fallible::{Text, TryGrow, try_to_vec};
use tessera_sdk::sync::MutexGuard;
use tessera_sdk::{LeaseMut, Result, log};

// The entries that there are from the start.
pub const ROOT: u32 = 0;
/// What each process shows as its `net`. It is in no directory itself.
pub const NETWORK: u32 = 1;
const TESSERA: u32 = 2;

/// The most files of one supplier. One that never said that it has no more would look like a hang of this service.
const MOST_SUPPLIED: u32 = 1024;

/// Where an entry's contents come from.
enum Source {
    Directory,
    Link(&'static str),
    OwnProcess,
    OwnThread,
    /// The indices of a supplier and of its file.
    Supplied(usize, u32),
    Published(Vec<u8>),
}

struct Entry {
    parent: Option<u32>,
    name: FileName,
    mode: u32,
    source: Source,
}

/// Entries are only added, so an index is good for ever.
pub struct Catalog {
    entries: Vec<Entry>,
    /// Whether the suppliers have answered. That waits for the first need, since they may start after this service.
    complete: bool,
}

impl Catalog {
    pub fn new() -> Result<Self> {
        let mut catalog = Self { entries: Vec::new(), complete: false };
        for (parent, name, mode, source) in [
            (None, "", OPEN_DIRECTORY, Source::Directory),
            (None, "", OPEN_DIRECTORY, Source::Directory),
            (Some(ROOT), "tessera", OPEN_DIRECTORY, Source::Directory),
            (Some(ROOT), "self", LINK, Source::OwnProcess),
            (Some(ROOT), "thread-self", LINK, Source::OwnThread),
            (Some(ROOT), "mounts", LINK, Source::Link("self/mounts")),
            (Some(ROOT), "net", LINK, Source::Link("self/net")),
        ] {
            catalog.entries.try_push(Entry { parent, name: FileName::new(name.as_bytes()), mode, source })?;
        }
        Ok(catalog)
    }

    fn entry(&self, index: u32) -> Result<&Entry> {
        self.entries.get(index as usize).ok_or(ENOENT)
    }

    pub fn mode(&self, index: u32) -> Result<u32> {
        self.entry(index).map(|entry| entry.mode)
    }

    /// A directory's entries from an index on.
    pub fn children(&self, directory: u32, from: u32) -> impl Iterator<Item = (u32, &FileName)> {
        let entries = (0..).zip(&self.entries).skip(from as usize);
        entries.filter(move |(_, entry)| entry.parent == Some(directory)).map(|(index, entry)| (index, &entry.name))
    }

    fn find(&self, directory: u32, name: &[u8]) -> Option<u32> {
        self.children(directory, 0).find(|(_, known)| known.text() == name).map(|(index, _)| index)
    }

    fn add(&mut self, directory: u32, name: &[u8], mode: u32, source: Source) -> Result<u32> {
        let stored = FileName::new(name);
        if stored.text() != name || name.contains(&b'/') || matches!(name, b"" | b"." | b"..") {
            return Err(EINVAL);
        }
        if self.find(directory, name).is_some() {
            return Err(EEXIST);
        }
        self.entries.try_push(Entry { parent: Some(directory), name: stored, mode, source })?;
        Ok(self.entries.len() as u32 - 1)
    }

    /// Adds a file, and the directories on the way to it.
    fn add_path(&mut self, path: &[u8], mode: u32, source: Source) -> Result<u32> {
        let (mut directory, path) = path.strip_prefix(b"net/").map_or((ROOT, path), |rest| (NETWORK, rest));
        let mut names = path.split(|&byte| byte == b'/');
        let last = names.next_back().unwrap_or_default();
        for name in names {
            let known = self.find(directory, name);
            directory = known.map_or_else(|| self.add(directory, name, OPEN_DIRECTORY, Source::Directory), Ok)?;
        }
        self.add(directory, last, mode, source)
    }
}

impl ProcessManager {
    /// This service, or one of the others. Of two with the same file, the first keeps it.
    fn supplier(&self, index: usize) -> &dyn Supplier {
        index.checked_sub(1).map_or(self, |other| self.needs.suppliers[other].peer)
    }

    /// The catalog, with every supplier's files in it.
    pub(super) fn whole_catalog(&self) -> Result<MutexGuard<'_, Catalog>> {
        let catalog = self.catalog.lock();
        if catalog.complete {
            return Ok(catalog);
        }
        drop(catalog);
        let mut complete = true;
        for index in 0..=self.needs.suppliers.len() {
            for number in 0..MOST_SUPPLIED {
                // A service that is not running is asked again next time.
                let file = self.supplier(index).supplied_file(number).inspect_err(|&error| complete &= error == ENOENT);
                let Ok(file) = file else { break };
                let path = file.path.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default();
                match self.catalog.lock().add_path(path, file.mode, Source::Supplied(index, number)) {
                    // Another thread is doing the same.
                    Ok(_) | Err(EEXIST) => {}
                    Err(EINVAL) => log::warn!("/proc/{} cannot be a file", path.escape_ascii()),
                    Err(error) => return Err(error),
                }
            }
        }
        let mut catalog = self.catalog.lock();
        catalog.complete |= complete;
        Ok(catalog)
    }

    pub(super) fn find_in_catalog(&self, directory: u32, name: &[u8]) -> Result<u32> {
        let known = self.catalog.lock().find(directory, name);
        known.map_or_else(|| self.whole_catalog()?.find(directory, name).ok_or(ENOENT), Ok)
    }

    pub(super) fn machine_contents(&self, viewer: Viewer, index: u32, into: LeaseMut<'_>) -> Result<usize> {
        let (catalog, mut text, pid) = (self.catalog.lock(), Text::default(), viewer.process);
        match catalog.entry(index)?.source {
            Source::Directory => Err(EISDIR),
            Source::Link(target) => write!(text, "{target}"),
            Source::OwnProcess | Source::OwnThread if pid.0 == 0 => Err(ENOENT),
            Source::OwnProcess => write!(text, "{}", pid.0),
            Source::OwnThread => write!(text, "{}/task/{}", pid.0, self.needs.inspection.calling_thread(pid)?.0),
            Source::Published(ref bytes) => text.0.try_extend(bytes),
            Source::Supplied(supplier, file) => {
                drop(catalog);
                return self.supplier(supplier).supply(viewer, file, into);
            }
        }?;
        copy_out(&text.0, into)
    }

    pub(super) fn tune_machine(&self, index: u32, text: &[u8]) -> Result<()> {
        let Source::Supplied(supplier, file) = self.catalog.lock().entry(index)?.source else { return Err(EINVAL) };
        self.supplier(supplier).tune(file, text)
    }

    pub(super) fn add_published(&self, name: &[u8], text: &[u8]) -> Result<()> {
        self.whole_catalog()?.add(TESSERA, name, OPEN_FILE, Source::Published(try_to_vec(text)?)).map(drop)
    }
}
