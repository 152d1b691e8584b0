//! Open descriptions, in a table whose slots never move, so that a transfer finds its own without a shared lock.

use crate::FileService;
use crate::data::devices::Device;
use crate::generated::GeneratedFile;
use crate::inode::{Body, Claim, Inode};
use crate::tree::{Place, Tree};
use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use spin::Once;
use tessera_api::errno::{EBADF, EINVAL, ENFILE};
use tessera_api::{CURRENT_POSITION, Handle};
use tessera_sdk::fallible::{Arc, TryGrow};
use tessera_sdk::sync::{Mutex, MutexGuard};
use tessera_sdk::{Error, Result};

const CHUNK: usize = 256;
/// This gives each handle a slot in the table of readiness.
const CHUNKS: usize = 1024;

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
    /// Whether `flock` was ever used on it.
    pub locked_whole: bool,
    /// Whether it was ever mapped so that stores reach the file.
    pub mapped_for_writing: bool,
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
            locked_whole: false,
            mapped_for_writing: false,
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

/// An array of default values that is built on the heap.
fn boxed_array<T: Default, const N: usize>() -> Result<Box<[T; N]>> {
    let mut items = Vec::new();
    // Exactly, so that boxing the vector need not move it.
    items.try_reserve_exact(N).map_err(|_| Error::NO_MEMORY)?;
    items.try_resize_with(N, T::default)?;
    items.try_into().map_err(|_| Error::NO_MEMORY)
}

type Chunk = Once<Box<[Slot; CHUNK]>>;

/// The slots of all handles. The tree numbers them.
pub struct HandleTable(Box<[Chunk; CHUNKS]>);

impl HandleTable {
    pub fn new() -> Result<Self> {
        boxed_array().map(Self)
    }

    /// Numbers a handle for a place. Fill its slot, or remove it from the tree again.
    #[inline(always)]
    pub fn allocate(&self, tree: &mut Tree, place: Place, writes: bool) -> Result<(Handle, &Slot)> {
        // The tree's lock keeps two threads from making a chunk at once, so neither spins.
        let index = tree.next_handle().0 as usize;
        let chunk = self.0.get(index / CHUNK).ok_or(ENFILE)?.try_call_once(boxed_array)?;
        Ok((tree.add_handle(place, writes)?, &chunk[index % CHUNK]))
    }

    #[inline(always)]
    pub fn slot(&self, handle: Handle) -> Result<&Slot> {
        let index = handle.0 as usize;
        Ok(&self.0.get(index / CHUNK).and_then(Once::get).ok_or(EBADF)?[index % CHUNK])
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
        if description.mapped_for_writing {
            description.inode.recount_pages();
        }
        description.references -= 1;
        if description.references != 0 {
            return Ok(());
        }
        if let (Target::Pipe { .. }, Body::Pipe(pipe)) = (&description.target, &description.inode.body) {
            pipe.leave(&self.readiness, handle);
        }
        if description.locked_whole {
            description.inode.locks.unlock_whole(handle);
        }
        slot.shortcut.store(shortcut::NONE, Relaxed);
        *guard = None;
        drop(guard);
        self.free_handle(handle);
        Ok(())
    }

    /// Frees the number of a handle whose slot is empty.
    #[inline]
    pub(crate) fn free_handle(&self, handle: Handle) {
        let last_hold = self.tree.lock().remove_handle(handle);
        drop(last_hold);
    }
}
