//! Open descriptions, in a table whose slots never move, so that a transfer finds its own without a shared lock.

use crate::FileService;
use crate::data::{devices::Device, events::EventQueue};
use crate::generated::GeneratedFile;
use crate::inode::{Body, Claim, Inode};
use crate::tree::{Tree, context::OpenPlace};
use alloc::boxed::Box;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use linux_raw_sys::general::{IN_CLOSE_NOWRITE, IN_CLOSE_WRITE};
use tessera_api::errno::{EBADF, EINVAL, ENFILE};
use tessera_api::{CURRENT_POSITION, Handle};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Stable};
use tessera_sdk::sync::{Mutex, MutexGuard};

/// The most files that can be open. It gives each a slot in the table of readiness.
pub const HANDLE_LIMIT: usize = 1 << 18;

/// Where a description's transfers go.
pub enum Target {
    /// Nowhere: it was opened with `O_PATH`.
    Path,
    File,
    Directory,
    /// The end of a pipe or, if `named`, of a FIFO.
    Pipe {
        named: bool,
    },
    Device(Device),
    /// To `tty`, or to whoever keeps the object that an anonymous node stands for.
    Elsewhere,
    Generated(Box<GeneratedFile>),
    /// An inotify instance.
    Watcher(Arc<EventQueue>),
}

/// An open file. Its place is kept in the tree.
pub struct Description {
    pub inode: Arc<Inode>,
    pub target: Target,
    pub position: u64,
    /// Its opener, and each mapping.
    pub references: u32,
    /// The `MS_*` flags of the mount when it was opened, with `MS_NOATIME` if reads leave no trace.
    pub mount_flags: u32,
    pub claim: Option<Claim>,
    pub readable: bool,
    pub writable: bool,
    /// Whether it ever took a `flock` lock or a lease.
    pub has_locked: bool,
}

impl Description {
    /// One that can do nothing yet.
    #[inline]
    pub fn new(inode: Arc<Inode>, mount_flags: u32) -> Self {
        Self {
            inode,
            target: Target::Path,
            position: 0,
            references: 1,
            mount_flags,
            claim: None,
            readable: false,
            writable: false,
            has_locked: false,
        }
    }

    /// Where a transfer of `length` bytes at `offset` starts, if it ends within the range of offsets.
    #[inline]
    pub fn start_of(&self, offset: u64, length: usize) -> Result<u64> {
        let start = if offset == CURRENT_POSITION { self.position } else { offset };
        if start.saturating_add(length as u64) > i64::MAX as u64 { Err(EINVAL) } else { Ok(start) }
    }
}

impl Drop for Description {
    #[inline]
    fn drop(&mut self) {
        if let Some(claim) = self.claim {
            self.inode.drop_claim(claim);
        }
    }
}

/// The targets that a small transfer reaches by a short way.
pub mod shortcut {
    pub const NONE: u8 = 0;
    pub const NULL: u8 = 1;
    pub const ZERO: u8 = 2;
    pub const PIPE: u8 = 3;
}

/// A handle's place in the table.
#[derive(Default)]
pub struct Slot {
    shortcut: AtomicU8,
    pub description: Mutex<Option<Description>>,
}

impl Slot {
    /// One of [`shortcut`], which needs no lock to read.
    #[inline(always)]
    pub fn shortcut(&self) -> u8 {
        self.shortcut.load(Relaxed)
    }

    #[inline(always)]
    pub fn fill(&self, description: Description) {
        let shortcut = match description.target {
            Target::Device(Device::Null) => shortcut::NULL,
            Target::Device(Device::Zero) => shortcut::ZERO,
            Target::Pipe { named: false } => shortcut::PIPE,
            _ => shortcut::NONE,
        };
        self.shortcut.store(shortcut, Relaxed);
        *self.description.lock() = Some(description);
    }
}

/// The slots of all handles. The tree numbers them.
pub struct HandleTable(Stable<Slot>);

impl HandleTable {
    pub fn new() -> Result<Self> {
        Stable::new(HANDLE_LIMIT).map(Self)
    }

    /// Numbers a handle for a place. Fill its slot, or remove it from the tree again.
    #[inline(always)]
    pub fn allocate(&self, tree: &mut Tree, open: OpenPlace) -> Result<(Handle, &Slot)> {
        let slot = self.0.reach(tree.next_handle().0).map_err(|_| ENFILE)?;
        Ok((tree.add_handle(open)?, slot))
    }

    #[inline(always)]
    pub fn slot(&self, handle: Handle) -> Result<&Slot> {
        self.0.get(handle.0).ok_or(EBADF)
    }

    #[inline(always)]
    pub fn lock(&self, handle: Handle) -> Result<MutexGuard<'_, Option<Description>>> {
        Ok(self.slot(handle)?.description.lock())
    }

    /// Runs `action` on a description, locked. `EBADF` if it was opened with `O_PATH`.
    #[inline(always)]
    pub fn with<T>(&self, handle: Handle, action: impl FnOnce(&mut Description) -> Result<T>) -> Result<T> {
        match &mut *self.lock(handle)? {
            Some(description) if !matches!(description.target, Target::Path) => action(description),
            _ => Err(EBADF),
        }
    }
}

impl FileService {
    /// Gives up one reference to a description, and closes it with the last.
    pub(crate) fn let_go(&self, handle: Handle) -> Result<()> {
        let slot = self.handles.slot(handle)?;
        let mut guard = slot.description.lock();
        let description = guard.as_mut().ok_or(EBADF)?;
        description.references -= 1;
        if description.references != 0 {
            return Ok(());
        }
        match (&description.target, &description.inode.body) {
            (Target::Pipe { .. }, Body::Pipe(pipe)) => pipe.leave(&self.readiness, handle),
            (Target::Watcher(_), _) => self.tree.lock().watches.remove_watcher(handle),
            _ => {}
        }
        if description.has_locked {
            description.inode.locks.unlock_whole(handle);
            description.inode.locks.end_lease(handle);
        }
        if description.inode.may_be_watched() && !matches!(description.target, Target::Path) {
            self.tell_watchers(handle, if description.writable { IN_CLOSE_WRITE } else { IN_CLOSE_NOWRITE });
        }
        slot.shortcut.store(shortcut::NONE, Relaxed);
        *guard = None;
        drop(guard);
        self.free_handle(handle);
        Ok(())
    }

    /// Tells of what was done through a handle, if anyone may be watching its file.
    #[inline(always)]
    pub(crate) fn notify(&self, handle: Handle, inode: &Inode, mask: u32) {
        if inode.may_be_watched() {
            self.tell_watchers(handle, mask);
        }
    }

    #[cold]
    fn tell_watchers(&self, handle: Handle, mask: u32) {
        let mut tree = self.tree.lock();
        if let Ok(place) = tree.place_of(handle) {
            tree.tell_watchers(place.entry, mask, true);
        }
    }

    /// Frees the number of a handle whose slot is empty.
    #[inline]
    pub(crate) fn free_handle(&self, handle: Handle) {
        let last_hold = self.tree.lock().remove_handle(handle);
        drop(last_hold);
    }
}
