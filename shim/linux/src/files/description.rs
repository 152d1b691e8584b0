//! Open descriptions: what `dup` and `fork` share, and the last close gives back to the services.

use super::attributes::drop_copies_of;
use super::devices::Driver;
use super::epoll::Interests;
use super::locks::Owner;
use super::notify::Notifier;
use super::numbers::{Number, Numbers};
use super::object::Object;
use super::probe::Probe;
use super::readiness::{Slot, SlotTable};
use crate::{Shim, Task};
use alloc::{boxed::Box, vec::Vec};
use core::any::Any;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use linux_raw_sys::general::{
    O_ACCMODE, O_CLOEXEC, O_CREAT, O_EXCL, O_NOCTTY, O_PATH, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY, S_IFIFO, S_IFREG,
};
use tessera_api::{Device, Handle, Opened, Origin, SERVICE_MAJOR, Stream, Transfer, device_parts};
use tessera_core::sync::SpinLock;
use tessera_sdk::fallible::{Arc, try_arc, try_box};
use tessera_sdk::{Provider, Result};

/// What all descriptions share.
pub struct Streams {
    file_readiness: SlotTable,
    terminal_readiness: SlotTable,
    terminal_numbers: Numbers,
    drivers: Vec<Driver>,
    /// How many owners of record locks have been numbered.
    pub(super) lock_owners: AtomicU64,
}

impl Streams {
    /// Fetches the services' tables of readiness.
    pub fn new(
        file_stream: &'static dyn Stream,
        terminal_stream: &'static dyn Stream,
        devices: &'static [Provider<dyn Device>],
    ) -> Result<Self> {
        Ok(Self {
            file_readiness: SlotTable::of(file_stream)?,
            terminal_readiness: SlotTable::of(terminal_stream)?,
            terminal_numbers: Numbers::default(),
            drivers: Driver::all(devices)?,
            lock_owners: AtomicU64::new(0),
        })
    }
}

/// Which way bytes move.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// To the program.
    Read = 1,
    /// From the program.
    Write = 2,
}

/// What is behind a description, as far as the shim must tell things apart.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Backing {
    /// Only a place in the tree: `O_PATH`.
    Path,
    /// Something that `fs` opened by name.
    File,
    /// An end that `pipe` made. Unlike a FIFO's, which reads as ended before its first writer, its slot always says
    /// whether a read would block.
    Pipe,
    /// A terminal, which has a handle in `tty` too.
    Terminal,
    /// Anything else with a handle in a second service, such as a socket.
    Foreign,
}

/// Something that is open in a service other than `fs`.
pub struct Endpoint {
    /// The service.
    pub stream: &'static dyn Stream,
    /// Its handle there.
    pub handle: Handle,
    /// The outcome of finding its slot.
    pub slot: Result<Option<Slot>>,
    /// What keeps the handle from being chosen again, if the shim chose it.
    pub number: Option<Number>,
}

/// What watches a description's slot. Most have nothing.
#[derive(Default)]
pub struct Observers {
    interests: Option<Arc<Interests>>,
    /// For its owner.
    pub notifier: Option<Box<Notifier>>,
}

/// An open description.
pub struct Description {
    shim: &'static Shim,
    /// The service that moves the bytes.
    pub(super) stream: &'static dyn Stream,
    /// Its handle there.
    stream_handle: Handle,
    /// It is given up after the stream has been closed.
    number: Option<Number>,
    /// Its readiness, unless it never blocks.
    slot: Option<Slot>,
    /// The owner of the `F_OFD_*` locks.
    pub(super) lock_owner: Owner,
    /// The `S_IFMT` bits of its mode.
    pub kind: u32,
    handle: Handle,
    flags: AtomicU32,
    /// The [`Direction`]s that it was opened for.
    directions: u8,
    /// Those of them in which transfers go straight to the stream: none if there is an object, and no write to a
    /// regular file, whose size has a limit.
    direct: u8,
    object: Option<Box<dyn Object>>,
    /// They end at the last close, before the slot can become another's.
    pub(super) observers: SpinLock<Observers>,
    backing: Backing,
}

impl Description {
    /// Opens a path with flags that have been checked.
    #[inline]
    pub fn open(shim: &'static Shim, origin: Origin, path: &[u8], flags: u32, mode: u32) -> Result<Arc<Self>> {
        Self::from_opened(shim, origin, shim.files.open(origin, path, flags, mode)?, flags)
    }

    /// Takes over a handle of `fs`, which is closed on failure, and opens the device that it may stand for.
    #[inline(always)]
    pub fn from_opened(shim: &'static Shim, origin: Origin, opened: Opened, flags: u32) -> Result<Arc<Self>> {
        let backing = if flags & O_PATH == 0 { Backing::File } else { Backing::Path };
        let mut description = Self::adopt(shim, opened, flags, backing)?;
        if opened.is_cut != 0 {
            drop_copies_of(shim, opened.handle)?;
        }
        if opened.device != 0 && backing == Backing::File {
            description.open_device(opened.device, origin, flags)?;
        }
        try_arc(description)
    }

    /// Takes over an end of a new pipe.
    pub fn pipe_end(shim: &'static Shim, opened: Opened, flags: u32) -> Result<Arc<Self>> {
        try_arc(Self::adopt(shim, opened, flags, Backing::Pipe)?)
    }

    /// Makes one for an object, with a node whose path reads as `label`. The object keeps the slot's publisher alive.
    pub fn of_object(
        task: &Task,
        label: &[u8],
        flags: u32,
        slot: impl Into<Option<Slot>>,
        object: impl Object,
    ) -> Result<Arc<Self>> {
        let node = task.shim.files.open_anonymous(task.credential(), 0o600, label)?;
        let mut description = Self::adopt(task.shim, node, flags, Backing::File)?;
        description.slot = slot.into();
        description.with_object(object)
    }

    /// Takes over another service's stream, and the outcome of opening a node for it. Both are closed on failure.
    pub fn of_stream(
        shim: &'static Shim,
        node: Result<Opened>,
        flags: u32,
        endpoint: Endpoint,
        object: impl Object,
    ) -> Result<Arc<Self>> {
        let adopted = node.and_then(|node| Self::adopt(shim, node, flags, Backing::File));
        let mut description = adopted.inspect_err(|_| _ = endpoint.stream.close(endpoint.handle))?;
        description.connect(endpoint, Backing::Foreign)?;
        description.with_object(object)
    }

    #[inline(never)]
    fn open_device(&mut self, device: u32, origin: Origin, flags: u32) -> Result<()> {
        let shim = self.shim;
        if device_parts(device).0 == SERVICE_MAJOR {
            return self.connect(Driver::open(&shim.streams.drivers, device, origin, flags)?, Backing::Foreign);
        }
        let number = shim.streams.terminal_numbers.choose()?;
        let (handle, Origin { process, credential, .. }) = (number.handle(), origin);
        shim.terminals.open(Transfer { handle, flags, process, credential }, device, self.handle)?;
        let (stream, slot) = (shim.terminal_stream, shim.streams.terminal_readiness.slot(handle.0));
        self.connect(Endpoint { stream, handle, slot, number: Some(number) }, Backing::Terminal)
    }

    fn connect(&mut self, endpoint: Endpoint, backing: Backing) -> Result<()> {
        (self.backing, self.stream, self.stream_handle) = (backing, endpoint.stream, endpoint.handle);
        self.number = endpoint.number;
        endpoint.slot.map(|slot| self.slot = slot)
    }

    #[inline(always)]
    fn is_foreign(&self) -> bool {
        matches!(self.backing, Backing::Terminal | Backing::Foreign)
    }

    fn with_object(mut self, object: impl Object) -> Result<Arc<Self>> {
        self.object = Some(try_box(object)?);
        self.direct = 0;
        try_arc(self)
    }

    #[inline(always)]
    fn adopt(shim: &'static Shim, opened: Opened, flags: u32, backing: Backing) -> Result<Self> {
        let directions = match flags & (O_ACCMODE | O_PATH) {
            O_RDONLY => Direction::Read as u8,
            O_WRONLY => Direction::Write as u8,
            O_RDWR => Direction::Read as u8 | Direction::Write as u8,
            _ => 0,
        };
        let mut description = Self {
            shim,
            stream: shim.file_stream,
            stream_handle: opened.handle,
            number: None,
            slot: None,
            lock_owner: Owner::default(),
            kind: opened.kind.into(),
            handle: opened.handle,
            flags: AtomicU32::new(flags & !(O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC)),
            directions,
            direct: if u32::from(opened.kind) == S_IFREG { directions & Direction::Read as u8 } else { directions },
            object: None,
            observers: SpinLock::default(),
            backing,
        };
        description.slot = shim.streams.file_readiness.slot(opened.readiness)?;
        Ok(description)
    }

    /// Its handle in `fs`.
    #[inline(always)]
    pub fn handle(&self) -> Handle {
        self.handle
    }

    /// Its handle in the service that moves the bytes.
    #[inline(always)]
    pub fn stream_handle(&self) -> Handle {
        self.stream_handle
    }

    /// Its handle in `tty`, if it is a terminal.
    pub fn terminal_handle(&self) -> Option<Handle> {
        (self.backing == Backing::Terminal).then_some(self.stream_handle)
    }

    /// Its readiness, unless it never blocks.
    #[inline(always)]
    pub fn slot(&self) -> Option<Slot> {
        self.slot
    }

    /// How to poll it, unless it is always ready.
    pub(super) fn probe(&self, task: &Task) -> Result<Option<Probe>> {
        match (self.slot, &self.object) {
            (None, Some(object)) => object.probe(task),
            (slot, _) => Ok(slot.map(Probe::Slot)),
        }
    }

    /// The `epoll` items that watch it.
    pub(super) fn interests(&self) -> Result<Arc<Interests>> {
        match &mut self.observers.lock().interests {
            Some(interests) => Ok(interests.clone()),
            none => Ok(none.insert(try_arc(Interests::default())?).clone()),
        }
    }

    /// Its object, if it has one.
    #[inline(always)]
    pub fn any_object(&self) -> Option<&dyn Object> {
        self.object.as_deref()
    }

    /// Its object, if that is a `T`.
    #[inline]
    pub fn object<T: Object>(&self) -> Option<&T> {
        (self.any_object()? as &dyn Any).downcast_ref()
    }

    /// The access mode and the status flags.
    #[inline(always)]
    pub fn flags(&self) -> u32 {
        self.flags.load(Ordering::Relaxed)
    }

    /// Sets the status flags that are in `mask`.
    pub fn set_flags(&self, mask: u32, flags: u32) {
        // The closure never declines.
        let _ = self.flags.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |old| Some(old & !mask | flags & mask));
    }

    /// Whether it was opened for this.
    #[inline(always)]
    pub fn allows(&self, direction: Direction) -> bool {
        self.directions & direction as u8 != 0
    }

    /// Whether such a transfer needs no further check.
    #[inline(always)]
    pub fn is_direct(&self, direction: Direction) -> bool {
        self.direct & direction as u8 != 0
    }

    /// Whether it is a regular file that is open for writing.
    #[inline(always)]
    pub fn can_grow(&self) -> bool {
        self.kind == S_IFREG && self.allows(Direction::Write) && self.object.is_none()
    }

    /// Whether it was opened with `O_PATH`.
    #[inline(always)]
    pub fn is_path(&self) -> bool {
        self.backing == Backing::Path
    }

    /// Whether a read is sure to give `EAGAIN` while the slot shows nothing for a reader.
    #[inline(always)]
    pub fn slot_predicts_reads(&self) -> bool {
        self.backing == Backing::Pipe
    }

    /// Whether it is a stream that has no position.
    #[inline]
    pub fn is_sequential(&self) -> bool {
        !self.is_path() && (self.kind == S_IFIFO || self.is_foreign() || self.object.is_some())
    }

    /// Whether it is sure to always poll as readable and writable.
    #[inline]
    pub fn is_always_ready(&self) -> bool {
        self.slot.is_none() && self.object.is_none() && !self.is_path()
    }

    /// Drops an owner's record locks on the file, if the owner has ever taken one.
    #[inline]
    pub fn drop_locks_of(&self, owner: &Owner) {
        if let Some(number) = owner.number()
            && !self.is_path()
        {
            // It fails only if `fs` is dead, and its locks with it.
            let _ = self.shim.files.unlock_all(self.handle, number);
        }
    }
}

impl Drop for Description {
    fn drop(&mut self) {
        if !self.is_always_ready() {
            let observers = core::mem::take(&mut *self.observers.lock());
            observers.interests.inspect(|interests| interests.withdraw());
        }
        self.drop_locks_of(&self.lock_owner);
        // A descriptor is gone after `close` whatever happens, and no service has an error to report this late.
        if self.is_foreign() {
            let _ = self.stream.close(self.stream_handle);
        }
        let _ = self.shim.file_stream.close(self.handle);
    }
}
