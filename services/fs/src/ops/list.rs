//! Listing a directory as `linux_dirent64` records.

use crate::FileService;
use crate::generated::Generator;
use crate::tree::listing::AFTER_DOTS;
use crate::tree::{EntryId, Tree};
use alloc::vec::Vec;
use linux_raw_sys::general::{IN_ACCESS, NAME_MAX, S_IFDIR, S_IFMT};
use tessera_api::errno::{EINVAL, ENOENT, ENOTDIR};
use tessera_api::{Handle, PackedEntry};
use tessera_sdk::{LeaseMut, Result, fallible::TryGrow};

/// The most that one call returns, which bounds how long it holds the tree.
const BATCH_LIMIT: usize = 16 << 10;
/// The most that one call to a generated tree returns.
const PACKED_LIMIT: usize = 1 << 10;
/// The bytes of a record before its name: inode, next position, length and type.
const HEADER: usize = 19;

/// Records that are gathered here, so that no lease is touched while the tree is locked.
struct Batch {
    bytes: Vec<u8>,
    room: usize,
    /// The position after the last record.
    position: u64,
    full: bool,
}

impl Batch {
    /// Adds a record, unless the batch is or becomes full.
    fn add(&mut self, inode: u64, mode: u32, name: &[u8], next: u64) -> Result<()> {
        let (start, length) = (self.bytes.len(), (HEADER + name.len() + 1).next_multiple_of(8));
        self.full |= start + length > self.room;
        if !self.full {
            self.bytes.try_resize_with(start + length, || 0)?;
            let record = &mut self.bytes[start..];
            record[..8].copy_from_slice(&inode.to_ne_bytes());
            record[8..16].copy_from_slice(&next.to_ne_bytes());
            record[16..18].copy_from_slice(&(length as u16).to_ne_bytes());
            record[18] = ((mode & S_IFMT) >> 12) as u8;
            record[HEADER..][..name.len()].copy_from_slice(name);
            self.position = next;
        }
        Ok(())
    }

    /// Adds the dots and the listed entries of a directory.
    fn add_listed(&mut self, tree: &Tree, directory: EntryId) -> Result<()> {
        if tree.is_removed(directory) {
            return Err(ENOENT);
        }
        for (position, name, entry) in [(0, ".", directory), (1, "..", tree[directory].parent)] {
            if self.position == position {
                self.add(tree[entry].inode.number, S_IFDIR, name.as_bytes(), position + 1)?;
            }
        }
        for (next, entry) in tree[directory].listing().ok_or(ENOTDIR)?.after(self.position) {
            let entry = &tree[entry];
            self.add(entry.inode.number, entry.kind, entry.name.as_name().bytes, next)?;
            if self.full {
                break;
            }
        }
        Ok(())
    }

    fn add_generated(&mut self, Generator { service, viewer, node, .. }: Generator<'_>) -> Result<()> {
        const LONGEST: usize = size_of::<PackedEntry>() + NAME_MAX as usize;
        let mut packed = Vec::new();
        packed.try_resize_with(self.room.clamp(LONGEST, PACKED_LIMIT), || 0)?;
        while !self.full {
            let length = service.entries(viewer, node, self.position - AFTER_DOTS, &mut packed)?;
            let mut rest = &packed[..length];
            while !rest.is_empty() {
                let (entry, name) = PackedEntry::take(&mut rest)?;
                self.add(entry.id, entry.mode, name, entry.next.saturating_add(AFTER_DOTS))?;
            }
            // Any further entry would have fitted.
            if length + LONGEST <= packed.len() {
                break;
            }
        }
        Ok(())
    }

    fn deliver(&self, into: &mut LeaseMut<'_>) -> Result<u64> {
        match self.bytes.is_empty() {
            true if self.full => Err(EINVAL),
            true => Ok(self.position),
            false => into.write(0, &self.bytes).map(|()| self.position),
        }
    }
}

impl FileService {
    pub(crate) fn list_directory(&self, handle: Handle, mut into: LeaseMut<'_>) -> Result<usize> {
        let mut batch = Batch { bytes: Vec::new(), room: into.len().min(BATCH_LIMIT), position: 0, full: false };
        let generated = self.handles.with(handle, |description| {
            if description.inode.kind != S_IFDIR {
                return Err(ENOTDIR);
            }
            batch.position = description.position;
            let tree = self.tree.lock();
            batch.add_listed(&tree, tree.place_of(handle)?.entry)?;
            drop(tree);
            if let Some(directory) = self.generator_of_open(description) {
                return Ok(Some(directory));
            }
            description.position = batch.deliver(&mut into)?;
            description.inode.note_read(description.mount_flags);
            self.notify(handle, &description.inode, IN_ACCESS);
            Ok(None)
        })?;
        if let Some(directory) = generated {
            batch.add_generated(directory)?;
            self.handles
                .with(handle, |description| batch.deliver(&mut into).map(|next| description.position = next))?;
        }
        Ok(batch.bytes.len())
    }
}
