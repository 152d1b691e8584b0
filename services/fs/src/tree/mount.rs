//! Mounts: how file systems are joined into a namespace, and how a walk passes from one to another.

use super::{EntryId, Place, Tree};
use crate::{file_system::Type, inode::Inode};
use alloc::vec::Vec;
use linux_raw_sys::general::MS_RDONLY;
use tessera_api::errno::EROFS;
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, TryGrow, try_to_vec};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MountId(pub(super) u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NamespaceId(pub(super) u32);

impl NamespaceId {
    /// The first that is made.
    pub const INITIAL: Self = Self(0);
}

/// The mounts that some contexts see.
pub struct Namespace {
    /// Each comes after the one that it is mounted on.
    pub mounts: Vec<MountId>,
}

/// A view of a file system.
pub struct Mount {
    /// What programs know it by. It is never reused.
    pub number: u64,
    /// The top of the file system. A tmpfs is mounted once and goes with its mount; the others last for good.
    pub top: EntryId,
    /// `MS_*`.
    pub flags: u32,
    pub source: Vec<u8>,
    /// The place that it covers, which it pins.
    pub point: Option<Place>,
    /// The next mount on the same entry, which was reached through another mount.
    next_on_entry: Option<MountId>,
    /// Its pins, and one for its namespace.
    references: u32,
}

impl Mount {
    /// Whether anything but its namespace refers to it.
    pub fn is_busy(&self) -> bool {
        self.references > 1
    }

    #[inline]
    pub fn require_writable(&self) -> Result<()> {
        if self.flags & MS_RDONLY == 0 { Ok(()) } else { Err(EROFS) }
    }
}

impl Tree {
    /// A mount that covers nothing, with one reference for the caller. It takes a reference to `top`.
    pub fn make_mount(&mut self, top: EntryId, source: &[u8], flags: u32) -> Result<Place> {
        self.mounts_made += 1;
        let (number, source) = (self.mounts_made, try_to_vec(source)?);
        let mount = Mount { number, top, flags, source, point: None, next_on_entry: None, references: 1 };
        let mount = MountId(self.mounts.try_insert(mount)?);
        self[top].references += 1;
        Ok(Place { mount, entry: top })
    }

    /// A namespace, which takes over the caller's reference to its root.
    pub fn make_namespace(&mut self, root: MountId) -> Result<NamespaceId> {
        self.namespaces.try_insert(Namespace { mounts: try_to_vec(&[root])? }).map(NamespaceId)
    }

    /// Puts a new mount on a place that nothing covers. The namespace takes over the caller's reference, or drops it.
    pub fn attach(&mut self, namespace: NamespaceId, mount: MountId, point: Place) -> Result<()> {
        self[namespace].mounts.try_push(mount).inspect_err(|_| self.release_mount(mount))?;
        self.pin(point);
        self[mount].point = Some(point);
        self[mount].next_on_entry = self[point.entry].covered_by.replace(mount);
        Ok(())
    }

    /// Takes a mount, and all that are mounted below it, out of a namespace whose root it is not.
    pub fn detach(&mut self, namespace: NamespaceId, target: MountId) {
        let mut mounts = core::mem::take(&mut self[namespace].mounts);
        let root = mounts[0];
        mounts.retain(|&mount| {
            let Some(point) = self[mount].point else { return true };
            let stays = mount != target && (point.mount == root || self[point.mount].point.is_some());
            if !stays {
                self.uncover(mount, point);
            }
            stays
        });
        self[namespace].mounts = mounts;
    }

    fn uncover(&mut self, mount: MountId, point: Place) {
        let next = self[mount].next_on_entry;
        let previous = self.mounts_on(point.entry).find(|&other| self[other].next_on_entry == Some(mount));
        match previous {
            Some(previous) => self[previous].next_on_entry = next,
            None => self[point.entry].covered_by = next,
        }
        self[mount].point = None;
        self.unpin(point);
        self.release_mount(mount);
    }

    fn mounts_on(&self, entry: EntryId) -> impl Iterator<Item = MountId> {
        core::iter::successors(self[entry].covered_by, |&mount| self[mount].next_on_entry)
    }

    /// Keeps a place valid while the tree is unlocked.
    #[inline(always)]
    pub fn pin(&mut self, place: Place) {
        self[place.entry].references += 1;
        self[place.mount].references += 1;
    }

    /// Undoes [`pin`](Self::pin), with the result of [`release`](Self::release).
    #[inline]
    pub fn unpin(&mut self, place: Place) -> Option<Arc<Inode>> {
        let inode = self.release(place.entry);
        self.release_mount(place.mount);
        inode
    }

    #[inline]
    fn release_mount(&mut self, mount: MountId) {
        self[mount].references -= 1;
        if self[mount].references == 0 {
            self.free_mount(mount);
        }
    }

    #[cold]
    fn free_mount(&mut self, mount: MountId) {
        let Some(Mount { top, .. }) = self.mounts.remove(mount.0) else { return };
        if self[top].inode.file_system.kind == Type::Temporary {
            let device = self[top].inode.file_system.device;
            self.watches.note_unmounted(device);
            self.clear(top);
        }
        self.release(top);
    }

    /// What is seen at a place: the top of the last mount on it, or the place itself.
    #[inline(always)]
    pub fn visible(&self, mut place: Place) -> Place {
        let mut candidate = self[place.entry].covered_by;
        while let Some(id) = candidate {
            let mount = &self[id];
            candidate = mount.next_on_entry;
            if mount.point.is_some_and(|point| point.mount == place.mount) {
                place = Place { mount: id, entry: mount.top };
                candidate = self[place.entry].covered_by;
            }
        }
        place
    }

    /// The place whose name this one goes by: itself, or what its mount covers. None at `root`, or with nothing above.
    pub fn named_by(&self, mut place: Place, root: Place) -> Option<Place> {
        while place != root {
            if self[place.entry].parent != place.entry {
                return Some(place);
            }
            place = self[place.mount].point?;
        }
        None
    }

    /// The directory that holds a place's entry.
    pub fn parent_of(&self, place: Place) -> Place {
        Place { entry: self[place.entry].parent, ..place }
    }
}
