//! The name space: every directory entry of every file system, and what refers to them.
//!
//! Entries and mounts name each other by index. An index is valid while the tree is locked, or while it is counted as
//! a reference; so indexing with one cannot fail.

pub mod context;
pub mod listing;
pub mod mount;
pub mod name;
mod path;
pub mod walk;
mod watches;

use crate::data::events::Event;
use crate::inode::{ENTRY_SIZE, Inode, now};
use alloc::boxed::Box;
use context::{Context, OpenPlace};
use core::ops::{Index, IndexMut};
use hashbrown::HashTable;
use linux_raw_sys::general::{IN_ATTRIB, IN_CREATE, IN_DELETE, S_IFDIR};
use listing::Listing;
use mount::{Mount, MountId, Namespace};
use name::{Name, StoredName};
use tessera_api::{Timestamp, device_number, errno::ENOTDIR};
use tessera_sdk::fallible::{Arc, Slab, try_box};
use tessera_sdk::{Error, Result};
use watches::Watches;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct EntryId(u32);

/// Where a path leads: an entry, as seen through one mount.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct Place {
    pub entry: EntryId,
    pub mount: MountId,
}

/// One name of a file. It outlives its removal from the directory while anything refers to it.
pub struct Entry {
    pub inode: Arc<Inode>,
    pub name: StoredName,
    /// The entry itself, at the top of a file system.
    pub parent: EntryId,
    /// The inode's kind, which a walk needs at each step.
    pub kind: u32,
    /// Its index in its parent's listing, while it is there.
    listed_at: Option<u32>,
    /// Its listing, the entries whose parent it is, and pins each count one.
    references: u32,
    hash: u32,
    /// The first of the mounts on it.
    covered_by: Option<MountId>,
    /// Present in a directory.
    listing: Option<Box<Listing>>,
}

impl Entry {
    #[inline]
    pub fn is_directory(&self) -> bool {
        self.kind == S_IFDIR
    }

    pub fn is_mount_point(&self) -> bool {
        self.covered_by.is_some()
    }

    pub fn listing(&self) -> Option<&Listing> {
        self.listing.as_deref()
    }

    pub fn newest_child(&self) -> Option<EntryId> {
        self.listing()?.newest()
    }
}

pub struct Tree {
    entries: Slab<Entry>,
    /// The listed entries by parent and name. Each has its hash with it, so that growing reads no entry.
    by_name: HashTable<(u32, EntryId)>,
    hash_key: u64,
    mounts: Slab<Mount>,
    namespaces: Slab<Namespace>,
    contexts: Slab<Context>,
    /// By handle.
    open: Slab<OpenPlace>,
    pub watches: Watches,
    file_systems_made: u32,
    mounts_made: u64,
}

/// The table takes its tags from the top of a hash, and its buckets from the bottom.
#[inline(always)]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Tree {
    pub fn new(hash_key: u64) -> Self {
        Self {
            entries: Slab::new(),
            by_name: HashTable::new(),
            hash_key,
            mounts: Slab::new(),
            namespaces: Slab::new(),
            contexts: Slab::new(),
            open: Slab::new(),
            watches: Watches::default(),
            file_systems_made: 0,
            mounts_made: 0,
        }
    }

    /// A device number for a file system that has no device.
    pub fn anonymous_device(&mut self) -> u32 {
        self.file_systems_made = self.file_systems_made % 0xf_ffff + 1;
        device_number(0, self.file_systems_made)
    }

    /// The listed entry of a directory with this name.
    #[inline(always)]
    pub fn child(&self, directory: EntryId, name: Name<'_>) -> Option<EntryId> {
        let matches = |&(_, id): &(u32, EntryId)| self[id].parent == directory && self[id].name.is(name);
        self.by_name.find(widen(name.hash(directory.0, self.hash_key)), matches).map(|&(_, id)| id)
    }

    /// Makes an entry that is not listed, with one reference for the caller.
    #[inline]
    pub fn make_entry(&mut self, parent: Option<EntryId>, name: StoredName, inode: Arc<Inode>) -> Result<EntryId> {
        let (id, kind) = (EntryId(self.entries.next_index()), inode.kind);
        let listing = if kind == S_IFDIR { Some(try_box(Listing::default())?) } else { None };
        self.entries.try_insert(Entry {
            inode,
            name,
            parent: parent.unwrap_or(id),
            kind,
            listed_at: None,
            references: 1,
            hash: 0,
            covered_by: None,
            listing,
        })?;
        if let Some(parent) = parent {
            self[parent].references += 1;
        }
        Ok(id)
    }

    /// Makes sure that listing this many more entries in a directory cannot fail.
    #[inline]
    pub fn make_room(&mut self, directory: EntryId, entries: usize) -> Result<()> {
        self.by_name.try_reserve(entries, |&(hash, _)| widen(hash)).map_err(|_| Error::NO_MEMORY)?;
        self[directory].listing.as_mut().ok_or(ENOTDIR)?.make_room(entries)
    }

    /// Makes and lists an entry, whose name the directory does not have yet.
    pub fn add(&mut self, directory: EntryId, name: Name<'_>, inode: Arc<Inode>, now: Timestamp) -> Result<EntryId> {
        self.make_room(directory, 1)?;
        let id = self.make_entry(Some(directory), name.to_stored()?, inode)?;
        self.list(id, now)?;
        if !self.watches.is_empty() {
            let event = Event { mask: IN_CREATE, cookie: 0, name: name.bytes };
            self.tell_of_name(directory, event, self[id].is_directory());
        }
        Ok(id)
    }

    /// Lists an entry in its parent, which has [room](Self::make_room) and takes over the caller's reference.
    #[inline]
    pub fn list(&mut self, id: EntryId, now: Timestamp) -> Result<()> {
        let (parent, is_directory) = (self[id].parent, self[id].is_directory());
        let hash = self[id].name.as_name().hash(parent.0, self.hash_key);
        let directory = &mut self[parent];
        let index = directory.listing.as_mut().ok_or(ENOTDIR)?.add(id)?;
        let mut attributes = directory.inode.attributes.lock();
        attributes.size += ENTRY_SIZE;
        attributes.links += u32::from(is_directory);
        (attributes.modified, attributes.changed) = (now, now);
        drop(attributes);
        let entry = &mut self[id];
        (entry.listed_at, entry.hash) = (Some(index), hash);
        self.by_name.insert_unique(widen(hash), (hash, id), |&(hash, _)| widen(hash));
        Ok(())
    }

    /// Takes a listed entry out of its parent, whose reference passes to the caller.
    pub fn unlist(&mut self, id: EntryId, now: Timestamp) {
        let entry = &mut self[id];
        let (parent, hash, is_directory) = (entry.parent, entry.hash, entry.is_directory());
        let Some(index) = entry.listed_at.take() else { return };
        if let Ok(found) = self.by_name.find_entry(widen(hash), |&(_, other)| other == id) {
            found.remove();
        }
        let directory = &mut self[parent];
        let mut attributes = directory.inode.attributes.lock();
        attributes.size -= ENTRY_SIZE;
        attributes.links -= u32::from(is_directory);
        (attributes.modified, attributes.changed) = (now, now);
        drop(attributes);
        if let Some(mut listing) = directory.listing.take_if(|listing| listing.remove(index)) {
            listing.compact(|moved, index| self[moved].listed_at = Some(index));
            self[parent].listing = Some(listing);
        }
    }

    /// Moves an entry that is not listed. Its old parent must have some other reference.
    pub fn relocate(&mut self, id: EntryId, parent: EntryId, name: StoredName) {
        let old_parent = core::mem::replace(&mut self[id].parent, parent);
        self[id].name = name;
        self[parent].references += 1;
        self[old_parent].references -= 1;
    }

    /// Removes a name. Drop the result after unlocking the tree: it may be the last hold on a large file.
    #[inline]
    pub fn unlink(&mut self, id: EntryId, now: Timestamp) -> Option<Arc<Inode>> {
        self[id].inode.note_unlinked(now);
        self.unlist(id, now);
        self.release(id)
    }

    /// [`unlink`](Self::unlink)s the entry with this name, and tells the watchers.
    #[inline]
    pub fn delete(&mut self, id: EntryId, name: Name<'_>) -> Option<Arc<Inode>> {
        if self.watches.is_empty() {
            return self.unlink(id, now());
        }
        let (inode, directory) = (self[id].inode.clone(), self[id].parent);
        if inode.kind != S_IFDIR {
            self.watches.tell(&inode, IN_ATTRIB);
        }
        self.unlink(id, now());
        self.tell_of_name(directory, Event { mask: IN_DELETE, cookie: 0, name: name.bytes }, inode.kind == S_IFDIR);
        Some(inode)
    }

    /// Gives up a reference, and returns the entry's inode if it was the last.
    #[inline]
    pub fn release(&mut self, id: EntryId) -> Option<Arc<Inode>> {
        let entry = &mut self[id];
        entry.references -= 1;
        if entry.references == 0 { self.free(id) } else { None }
    }

    fn free(&mut self, mut id: EntryId) -> Option<Arc<Inode>> {
        let (inode, mut parent) = self.remove_entry(id)?;
        while parent != id {
            self[parent].references -= 1;
            if self[parent].references != 0 {
                break;
            }
            (id, parent) = (parent, self.remove_entry(parent)?.1);
        }
        Some(inode)
    }

    /// Takes an entry out of the table, and returns its inode and its parent.
    #[inline(always)]
    fn remove_entry(&mut self, id: EntryId) -> Option<(Arc<Inode>, EntryId)> {
        let Entry { inode, parent, .. } = self.entries.remove(id.0)?;
        if !self.watches.is_empty() {
            self.watches.note_freed(&inode);
        }
        Some((inode, parent))
    }

    /// Whether the entry has no name in any directory, and is not the top of a file system either.
    #[inline]
    pub fn is_removed(&self, id: EntryId) -> bool {
        let entry = &self[id];
        entry.listed_at.is_none() && entry.parent != id && !entry.inode.is_generated()
    }

    /// Whether `id` is `ancestor` or is below it.
    pub fn is_within(&self, id: EntryId, ancestor: EntryId) -> bool {
        core::iter::successors(Some(id), |&id| Some(self[id].parent).filter(|&parent| parent != id))
            .any(|id| id == ancestor)
    }

    /// Removes everything below a directory.
    fn clear(&mut self, top: EntryId) {
        let (mut id, now) = (top, now());
        loop {
            while let Some(child) = self[id].newest_child() {
                id = child;
            }
            if id == top {
                return;
            }
            let parent = self[id].parent;
            self.unlink(id, now);
            id = parent;
        }
    }
}

macro_rules! index_by {
    ($id:ty, $table:ident, $item:ty) => {
        impl Index<$id> for Tree {
            type Output = $item;

            #[inline(always)]
            fn index(&self, id: $id) -> &$item {
                self.$table.get(id.0).expect("an index outlived its reference")
            }
        }

        impl IndexMut<$id> for Tree {
            #[inline(always)]
            fn index_mut(&mut self, id: $id) -> &mut $item {
                self.$table.get_mut(id.0).expect("an index outlived its reference")
            }
        }
    };
}

index_by!(EntryId, entries, Entry);
index_by!(MountId, mounts, Mount);
index_by!(mount::NamespaceId, namespaces, Namespace);
