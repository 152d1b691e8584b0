//! inotify: who watches which files, and which watches an event reaches.
//!
//! Watches are under the tree's lock, so the events of changes to names come in the order of the changes.

use super::{EntryId, Tree};
use crate::data::events::{Event, EventQueue};
use crate::inode::Inode;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::Handle;
use tessera_api::errno::{EEXIST, EINVAL, EMFILE, ENOSPC};
use tessera_sdk::fallible::{Arc, HashMap, TryGrow, TryPut};
use tessera_sdk::{Error, Result};

/// The events after which no watch of the file is left.
const FINAL: u32 = IN_DELETE_SELF | IN_UNMOUNT;

/// A file's device and inode numbers, which are never reused and last longer than a generated file's inode.
type Key = (u32, u64);

fn key_of(inode: &Inode) -> Key {
    (inode.file_system.device, inode.number)
}

struct Watch {
    watcher: Handle,
    number: u32,
    /// `IN_*`.
    mask: u32,
}

/// A file that has watches. Its file system counts it.
struct Watched {
    inode: Arc<Inode>,
    watches: Vec<Watch>,
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.inode.file_system.watched.fetch_sub(1, Relaxed);
    }
}

impl Watched {
    /// Queues an event for the watches that want it, and says whether any are left. `unlinked` says that it came by a
    /// name that is gone.
    fn deliver(&mut self, watchers: &mut HashMap<Handle, Watcher>, event: Event<'_>, unlinked: bool) -> bool {
        self.watches.retain(|&Watch { watcher, number, mask }| {
            let Some(watcher) = watchers.get_mut(&watcher) else { return false };
            let wanted =
                event.mask & (mask & IN_ALL_EVENTS | IN_UNMOUNT) != 0 && !(unlinked && mask & IN_EXCL_UNLINK != 0);
            if wanted {
                watcher.queue.push(number, event);
            }
            let ends = event.mask & FINAL != 0 || wanted && mask & IN_ONESHOT != 0;
            if ends {
                watcher.end(number);
            }
            !ends
        });
        !self.watches.is_empty()
    }
}

/// An inotify instance.
struct Watcher {
    queue: Arc<EventQueue>,
    /// Whose limits it counts against.
    user: u32,
    /// By the number of the watch.
    files: HashMap<u32, Key>,
    last_number: u32,
}

impl Watcher {
    fn end(&mut self, number: u32) -> Option<Key> {
        let key = self.files.remove(&number)?;
        self.queue.push(number, Event { mask: IN_IGNORED, ..Event::default() });
        Some(key)
    }

    fn next_number(&mut self) -> u32 {
        loop {
            self.last_number = self.last_number % i32::MAX as u32 + 1;
            if !self.files.contains_key(&self.last_number) {
                return self.last_number;
            }
        }
    }
}

#[derive(Default)]
pub struct Watches {
    files: HashMap<Key, Watched>,
    watchers: HashMap<Handle, Watcher>,
    last_cookie: u32,
}

impl Watches {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    fn of_user(&self, user: u32) -> impl Iterator<Item = &Watcher> {
        self.watchers.values().filter(move |watcher| watcher.user == user)
    }

    /// Adds an instance, of which a user may have `limit`.
    pub fn add_watcher(&mut self, handle: Handle, queue: Arc<EventQueue>, user: u32, limit: usize) -> Result<()> {
        if self.of_user(user).count() >= limit {
            return Err(EMFILE);
        }
        self.watchers.try_put(handle, Watcher { queue, user, files: HashMap::new(), last_number: 0 }).map(drop)
    }

    #[cold]
    pub fn remove_watcher(&mut self, handle: Handle) {
        for key in self.watchers.remove(&handle).into_iter().flat_map(|watcher| watcher.files.into_values()) {
            self.forget(key, handle);
        }
    }

    pub fn require_watcher(&self, handle: Handle) -> Result<()> {
        if self.watchers.contains_key(&handle) { Ok(()) } else { Err(EINVAL) }
    }

    /// Adds or changes a watch, of which a user may have `limit`, and returns its number.
    pub fn add(&mut self, handle: Handle, inode: &Arc<Inode>, mask: u32, limit: usize) -> Result<u32> {
        let key = key_of(inode);
        let mut existing = self.files.get_mut(&key).into_iter().flat_map(|file| &mut file.watches);
        if let Some(watch) = existing.find(|watch| watch.watcher == handle) {
            if mask & IN_MASK_CREATE != 0 {
                return Err(EEXIST);
            }
            watch.mask = mask | if mask & IN_MASK_ADD == 0 { 0 } else { watch.mask };
            return Ok(watch.number);
        }
        let user = self.watchers.get(&handle).ok_or(EINVAL)?.user;
        if self.of_user(user).map(|watcher| watcher.files.len()).sum::<usize>() >= limit {
            return Err(ENOSPC);
        }
        let watcher = self.watchers.get_mut(&handle).ok_or(EINVAL)?;
        watcher.files.try_reserve(1).and_then(|()| self.files.try_reserve(1)).map_err(|_| Error::NO_MEMORY)?;
        let file = self.files.entry(key).or_insert_with(|| {
            inode.file_system.watched.fetch_add(1, Relaxed);
            Watched { inode: inode.clone(), watches: Vec::new() }
        });
        let number = watcher.next_number();
        let added = file.watches.try_push(Watch { watcher: handle, number, mask });
        added
            .and_then(|()| watcher.files.try_put(number, key))
            .map(|_| number)
            .inspect_err(|_| self.forget(key, handle))
    }

    pub fn remove(&mut self, handle: Handle, number: u32) -> Result<()> {
        let key = self.watchers.get_mut(&handle).and_then(|watcher| watcher.end(number)).ok_or(EINVAL)?;
        self.forget(key, handle);
        Ok(())
    }

    fn forget(&mut self, key: Key, handle: Handle) {
        let Some(file) = self.files.get_mut(&key) else { return };
        file.watches.retain(|watch| watch.watcher != handle);
        if file.watches.is_empty() {
            self.files.remove(&key);
        }
    }

    fn deliver(&mut self, inode: &Inode, event: Event<'_>, unlinked: bool) {
        let key = key_of(inode);
        if self.files.get_mut(&key).is_some_and(|file| !file.deliver(&mut self.watchers, event, unlinked)) {
            self.files.remove(&key);
        }
    }

    /// Tells the watchers of a file, and not those of its directory.
    #[cold]
    pub fn tell(&mut self, inode: &Inode, mask: u32) {
        let kind = if mask & (IN_MOVE_SELF | IN_DELETE_SELF) == 0 { directory_bit(inode) } else { 0 };
        self.deliver(inode, Event { mask: mask | kind, ..Event::default() }, false);
    }

    /// Follows the end of an entry, which is the end of its file if that has no name left.
    #[cold]
    pub(super) fn note_freed(&mut self, inode: &Inode) {
        if inode.metadata().links == 0 {
            self.tell(inode, IN_DELETE_SELF);
        }
    }

    /// Ends the watches on a file system that is going.
    pub(super) fn note_unmounted(&mut self, device: u32) {
        self.files.retain(|key, file| {
            let event = Event { mask: IN_UNMOUNT | directory_bit(&file.inode), ..Event::default() };
            key.0 != device || file.deliver(&mut self.watchers, event, false)
        });
    }
}

/// `IN_ISDIR` for a directory.
fn directory_bit(inode: &Inode) -> u32 {
    if inode.kind == S_IFDIR { IN_ISDIR } else { 0 }
}

impl Tree {
    /// Tells the watchers of a file's directory, and then its own. `is_open` says that it happened through an open
    /// description, which `IN_EXCL_UNLINK` hides once the name is gone.
    #[cold]
    pub fn tell_watchers(&mut self, id: EntryId, mask: u32, is_open: bool) {
        let unlinked = is_open && self.is_removed(id);
        let Some(entry) = self.entries.get(id.0) else { return };
        let event = Event { mask: mask | directory_bit(&entry.inode), ..Event::default() };
        if let Some(parent) = self.entries.get(entry.parent.0).filter(|_| entry.parent != id) {
            self.watches.deliver(&parent.inode, Event { name: entry.name.as_name().bytes, ..event }, unlinked);
        }
        self.watches.deliver(&entry.inode, event, unlinked);
    }

    /// [`tell_watchers`](Self::tell_watchers) of a change of attributes, if there are any.
    #[inline]
    pub fn tell_of_change(&mut self, id: EntryId, mask: u32) {
        if !self.watches.is_empty() {
            self.tell_watchers(id, mask, false);
        }
    }

    /// Tells the watchers of a directory what became of a name in it.
    #[cold]
    pub fn tell_of_name(&mut self, directory: EntryId, event: Event<'_>, is_directory: bool) {
        if let Some(directory) = self.entries.get(directory.0) {
            let mask = event.mask | if is_directory { IN_ISDIR } else { 0 };
            self.watches.deliver(&directory.inode, Event { mask, ..event }, false);
        }
    }

    /// Tells of a move that is about to happen, between two names in their directories.
    #[cold]
    pub fn tell_of_move(&mut self, moved: EntryId, ends: [(EntryId, &[u8]); 2], replaced: Option<EntryId>) {
        self.watches.last_cookie = self.watches.last_cookie % u32::MAX + 1;
        let (cookie, is_directory) = (self.watches.last_cookie, self[moved].is_directory());
        for ((directory, name), mask) in ends.into_iter().zip([IN_MOVED_FROM, IN_MOVED_TO]) {
            self.tell_of_name(directory, Event { mask, cookie, name }, is_directory);
        }
        for (id, mask) in replaced.map(|id| (id, IN_ATTRIB)).into_iter().chain([(moved, IN_MOVE_SELF)]) {
            let inode = self[id].inode.clone();
            self.watches.tell(&inode, mask);
        }
    }
}
