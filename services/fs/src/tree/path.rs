//! The way back from a place to its path.

use super::{Place, Tree};
use crate::file_system::Type;
use tessera_api::errno::{ENAMETOOLONG, ENOENT, ERANGE};
use tessera_api::{ContextId, Handle};
use tessera_sdk::{Result, fallible::Text};

/// Text that is written from its end to its start.
struct Backwards<'a> {
    buffer: &'a mut [u8],
    start: usize,
}

impl<'a> Backwards<'a> {
    fn new(buffer: &'a mut [u8]) -> Self {
        Self { start: buffer.len(), buffer }
    }

    fn prepend(&mut self, bytes: &[u8]) -> Result<()> {
        self.start = self.start.checked_sub(bytes.len()).ok_or(ENAMETOOLONG)?;
        self.buffer[self.start..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    /// Moves the text to the front of the buffer, and returns its length.
    fn finish(self) -> usize {
        self.buffer.copy_within(self.start.., 0);
        self.buffer.len() - self.start
    }
}

impl Tree {
    /// Writes a place's path, and says whether the place is below `root`.
    fn trace(&self, mut place: Place, root: Place, path: &mut Backwards<'_>) -> Result<bool> {
        let end = path.start;
        while let Some(named) = self.named_by(place, root) {
            path.prepend(self[named.entry].name.as_name().bytes)?;
            path.prepend(b"/")?;
            place = self.parent_of(named);
        }
        if path.start == end {
            path.prepend(b"/")?;
        }
        Ok(core::iter::successors(Some(place), |place| self[place.mount].point).any(|place| place == root))
    }

    /// A place's path as `/proc` shows it.
    pub fn path_of(&self, place: Place, root: Place, into: &mut [u8]) -> Result<usize> {
        let (mut path, inode) = (Backwards::new(into), &self[place.entry].inode);
        match inode.file_system.kind {
            kind @ (Type::Pipes | Type::Sockets) => {
                let mut text = Text::default();
                write!(text, "{}:[{}]", if kind == Type::Pipes { "pipe" } else { "socket" }, inode.number)?;
                path.prepend(&text.0)?;
            }
            Type::Anonymous => path.prepend(self[place.entry].name.as_name().bytes)?,
            _ => {
                if self.is_removed(place.entry) {
                    path.prepend(b" (deleted)")?;
                }
                self.trace(place, root, &mut path)?;
            }
        }
        Ok(path.finish())
    }

    /// The path of a handle, or with [`Handle::WORKING_DIRECTORY`] what `getcwd` gives.
    pub fn path_of_start(&self, context: ContextId, at: Handle, into: &mut [u8]) -> Result<usize> {
        let (place, root) = (self.start(context, at)?, self.context(context)?.root);
        if at != Handle::WORKING_DIRECTORY {
            return self.path_of(place, root, into);
        }
        if self.is_removed(place.entry) {
            return Err(ENOENT);
        }
        let mut path = Backwards::new(into);
        if !self.trace(place, root, &mut path).map_err(|_| ERANGE)? {
            path.prepend(b"(unreachable)").map_err(|_| ERANGE)?;
        }
        Ok(path.finish())
    }
}
