//! Listing a directory as `linux_dirent64` records.

use crate::FileService;
use crate::handles::Target;
use crate::tree::listing::AFTER_DOTS;
use crate::tree::{EntryId, Tree};
use alloc::vec::Vec;
use linux_raw_sys::general::{IN_ACCESS, S_IFDIR, S_IFMT};
use tessera_api::errno::{EINVAL, ENOENT, ENOTDIR};
use tessera_api::{GeneratedEntry, Handle, Viewer};
use tessera_sdk::{LeaseMut, Result, fallible::TryGrow};

/// The most that one call returns, which bounds how long it holds the tree.
const BATCH_LIMIT: usize = 16 << 10;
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
            if let Target::Generated(directory) = &description.target {
                return Ok(Some((directory.viewer, directory.node)));
            }
            description.position = batch.deliver(&mut into)?;
            description.inode.note_read(description.mount_flags);
            self.notify(handle, &description.inode, IN_ACCESS);
            Ok(None)
        })?;
        if let Some((viewer, node)) = generated {
            self.add_generated(&mut batch, viewer, node)?;
            self.handles
                .with(handle, |description| batch.deliver(&mut into).map(|next| description.position = next))?;
        }
        Ok(batch.bytes.len())
    }

    fn add_generated(&self, batch: &mut Batch, viewer: Viewer, directory: u64) -> Result<()> {
        while !batch.full {
            let GeneratedEntry { node, next, name } =
                match self.needs.generated.entry(viewer, directory, batch.position - AFTER_DOTS) {
                    Err(ENOENT) => break,
                    entry => entry?,
                };
            let length = name.iter().position(|&byte| byte == 0).unwrap_or(name.len());
            batch.add(node.id, node.mode, &name[..length], next.saturating_add(AFTER_DOTS))?;
        }
        Ok(())
    }
}
