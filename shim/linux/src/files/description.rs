//! Open descriptions: what `dup` and `fork` share, and the last close gives back to the services.

use super::locks::Owner;
use crate::Shim;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use linux_raw_sys::general::{
    O_ACCMODE, O_CLOEXEC, O_CREAT, O_EXCL, O_NOCTTY, O_PATH, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY, S_IFIFO,
};
use tessera_api::errno::EIO;
use tessera_api::readiness::{ALWAYS_READY, WAITER};
use tessera_api::{Handle, Opened, Origin, Stream};
use tessera_core::token::Token;
use tessera_core::wait::{self, Key};
use tessera_sdk::fallible::{Arc, try_arc};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, Result};

/// What all descriptions share.
pub struct Streams {
    file_readiness: &'static Token,
    terminal_readiness: &'static Token,
    /// How many owners of record locks have been numbered.
    pub(super) lock_owners: AtomicU64,
}

impl Streams {
    /// Fetches the services' tables of readiness.
    pub fn new(file_stream: &'static dyn Stream, terminal_stream: &'static dyn Stream) -> Result<Self> {
        let readiness = |stream: &dyn Stream| Token::from_handle(stream.readiness()?.handle());
        Ok(Self {
            file_readiness: readiness(file_stream)?,
            terminal_readiness: readiness(terminal_stream)?,
            lock_owners: AtomicU64::new(0),
        })
    }
}

/// A [readiness](tessera_api::readiness) word. Polling needs no more than this, whoever publishes it.
pub struct Slot {
    word: &'static AtomicU32,
    key: Key,
}

impl Slot {
    #[inline]
    fn find(token: &'static Token, index: u32) -> Result<Option<Self>> {
        if index == ALWAYS_READY {
            return Ok(None);
        }
        let word = token.slot::<AtomicU32>(index).ok_or(EIO)?;
        Ok(Some(Self { word, key: token.key(word) }))
    }

    /// The word now.
    #[inline(always)]
    pub fn load(&self) -> u32 {
        self.word.load(Ordering::Acquire)
    }

    /// Asks for a wake-up at the next change, and returns what the word holds until then.
    pub fn watch(&self) -> u32 {
        self.word.fetch_or(WAITER, Ordering::AcqRel) | WAITER
    }

    /// Where that wake-up comes.
    pub fn key(&self) -> Key {
        self.key
    }

    /// Sleeps, interruptibly, unless the word has changed since it held `seen`.
    #[inline]
    pub fn wait(&self, seen: u32) -> Result<()> {
        let watched = seen | WAITER;
        // Another sleeper may have set the bit first.
        if self
            .word
            .compare_exchange(seen, watched, Ordering::AcqRel, Ordering::Acquire)
            .is_err_and(|now| now != watched)
        {
            return Ok(());
        }
        match wait::wait(self.key, wait::ANY, || Ok(self.load() == watched), FOREVER, true) {
            Err(Error::CHANGED) => Ok(()),
            outcome => outcome,
        }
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
    /// A terminal, whose transfers go to `tty`.
    Terminal,
}

/// An open description.
pub struct Description {
    shim: &'static Shim,
    /// The service that moves the bytes.
    pub(super) stream: &'static dyn Stream,
    /// Its handle there.
    pub(super) stream_handle: Handle,
    /// Its readiness, unless it never blocks.
    pub(super) slot: Option<Slot>,
    /// The owner of the `F_OFD_*` locks.
    pub(super) lock_owner: Owner,
    /// The `S_IFMT` bits of its mode.
    pub(super) kind: u32,
    handle: Handle,
    flags: AtomicU32,
    /// The [`Direction`]s that it was opened for.
    directions: u8,
    backing: Backing,
}

impl Description {
    /// Opens a path with flags that have been checked.
    #[inline]
    pub fn open(shim: &'static Shim, origin: Origin, path: &[u8], flags: u32, mode: u32) -> Result<Arc<Self>> {
        let opened = shim.files.open(origin, path, flags, mode)?;
        let backing = if flags & O_PATH == 0 { Backing::File } else { Backing::Path };
        let mut description = Self::adopt(shim, opened, flags, backing)?;
        if opened.terminal != 0 && backing == Backing::File {
            let terminal = shim.terminals.open(opened.terminal, flags, origin.process, origin.credential)?;
            description.backing = Backing::Terminal;
            (description.stream, description.stream_handle) = (shim.terminal_stream, terminal.handle);
            description.slot = Slot::find(shim.streams.terminal_readiness, terminal.readiness)?;
        }
        try_arc(description)
    }

    /// Takes over an end of a new pipe.
    pub fn pipe_end(shim: &'static Shim, opened: Opened, flags: u32) -> Result<Arc<Self>> {
        try_arc(Self::adopt(shim, opened, flags, Backing::Pipe)?)
    }

    /// Takes over a handle of `fs`, which is closed on failure.
    #[inline(always)]
    fn adopt(shim: &'static Shim, opened: Opened, flags: u32, backing: Backing) -> Result<Self> {
        let mut description = Self {
            shim,
            stream: shim.file_stream,
            stream_handle: opened.handle,
            slot: None,
            lock_owner: Owner::default(),
            kind: opened.kind,
            handle: opened.handle,
            flags: AtomicU32::new(flags & !(O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC)),
            directions: match flags & (O_ACCMODE | O_PATH) {
                O_RDONLY => Direction::Read as u8,
                O_WRONLY => Direction::Write as u8,
                O_RDWR => Direction::Read as u8 | Direction::Write as u8,
                _ => 0,
            },
            backing,
        };
        description.slot = Slot::find(shim.streams.file_readiness, opened.readiness)?;
        Ok(description)
    }

    /// Its handle in `fs`.
    #[inline(always)]
    pub fn handle(&self) -> Handle {
        self.handle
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
        !self.is_path() && (self.kind == S_IFIFO || self.backing == Backing::Terminal)
    }

    /// Whether it always polls as readable and writable.
    #[inline]
    pub fn is_always_ready(&self) -> bool {
        self.slot.is_none() && !self.is_path()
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
        self.drop_locks_of(&self.lock_owner);
        // A descriptor is gone after `close` whatever happens, and no service has an error to report this late.
        if self.backing == Backing::Terminal {
            let _ = self.stream.close(self.stream_handle);
        }
        let _ = self.shim.file_stream.close(self.handle);
    }
}
