//! Opening, reading and writing the files of a [`Generated`] tree.

use crate::FileService;
use crate::handles::{Description, Target};
use crate::inode::{Body, Inode, Template};
use alloc::vec::Vec;
use linux_raw_sys::general::{O_APPEND, O_TRUNC, S_IFREG};
use tessera_api::errno::{EBADF, EINVAL, EOPNOTSUPP};
use tessera_api::{
    CURRENT_POSITION, END_OF_FILE, Generated, GeneratedNode, Handle, NodeId, OpenGenerated, Transfer, Viewer,
};
use tessera_sdk::fallible::{TryGrow, try_box};
use tessera_sdk::{Lease, LeaseMut, PAGE_SIZE, Result};

/// A generated file or directory that is open.
pub struct GeneratedFile {
    node: NodeId,
    /// The opener, so that handing the file to a more privileged reader reveals nothing more.
    viewer: Viewer,
    /// Made by the first read, so that all reads see one state.
    text: Option<Vec<u8>>,
    /// Whether it has no text, so that each read goes to the service.
    unbuffered: bool,
}

/// All that a call about a generated file takes. Make the call with no lock held.
#[derive(Clone, Copy)]
pub struct Generator<'a> {
    /// `proc`, or the checks that stand before any other service.
    pub service: &'a dyn Generated,
    pub viewer: Viewer,
    pub node: NodeId,
    pub is_served: bool,
}

impl Generator<'_> {
    /// The same, but a root is tied to its service's present life, which the files that are found in it inherit.
    #[inline]
    pub fn dated(mut self) -> Result<Self> {
        if self.is_served && self.node.life == NodeId::ANY_LIFE {
            self.node.life = self.service.life()?;
        }
        Ok(self)
    }

    /// A file's contents or a link's text, which is asked for again if it needs more than `room`.
    pub fn text(self, mut room: usize) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            text.try_resize_with(room, || 0)?;
            let length = self.service.contents(self.viewer, self.node, text.as_mut_slice().into())?;
            if length <= room {
                text.truncate(length);
                return Ok(text);
            }
            room = length.saturating_add(length / 4);
        }
    }

    /// Sets the size of the file that `inode` stands for. A file of `proc` stays as it is.
    pub fn resize(self, inode: &Inode, size: u64) -> Result<()> {
        if self.is_served {
            self.service.resize(self.viewer, self.node, size)?;
            inode.attributes.lock().size = size;
        }
        Ok(())
    }
}

/// An inode's attributes for a generated file.
pub fn template_of(node: GeneratedNode, special: u32) -> Template {
    Template { mode: node.mode, user: node.user, group: node.group, special, ..Template::default() }
}

impl FileService {
    /// The way to ask about a file, if it is generated.
    #[inline]
    pub(crate) fn generator(&self, inode: &Inode, viewer: Viewer) -> Option<Generator<'_>> {
        let Body::Generated { node, .. } = inode.body else { return None };
        let served = self.served(inode.file_system.kind);
        let service = served.map_or(self.needs.generated, |served| served);
        Some(Generator { service, viewer, node, is_served: served.is_some() })
    }

    /// The same for a file that is open.
    #[inline]
    pub(crate) fn generator_of_open(&self, description: &Description) -> Option<Generator<'_>> {
        let Target::Generated(file) = &description.target else { return None };
        Some(Generator { node: file.node, ..self.generator(&description.inode, file.viewer)? })
    }

    pub(crate) fn open_generated(&self, inode: &Inode, viewer: Viewer, flags: u32) -> Result<Target> {
        let mut file = self.generator(inode, viewer).ok_or(EINVAL)?;
        let OpenGenerated { node, unbuffered } = match inode.kind {
            S_IFREG => file.service.open(viewer, file.node, flags)?,
            _ => OpenGenerated { node: file.node.id, unbuffered: 0 },
        };
        file.node.id = node;
        let opened = try_box(GeneratedFile { node: file.node, viewer, text: None, unbuffered: unbuffered != 0 })?;
        if flags & O_TRUNC != 0 {
            file.resize(inode, 0).or_else(|error| if error == EOPNOTSUPP { Ok(()) } else { Err(error) })?;
        }
        Ok(Target::Generated(opened))
    }

    /// Reads a generated file. Its text is made anew for a read at offset zero.
    pub(crate) fn read_generated(&self, handle: Handle, offset: u64, mut into: LeaseMut<'_>) -> Result<usize> {
        let mut made = None;
        loop {
            let mut slot = self.handles.lock(handle)?;
            let description = slot.as_mut().ok_or(EBADF)?;
            let start = description.start_of(offset, into.len())?;
            let Target::Generated(file) = &mut description.target else { return Err(EINVAL) };
            if made.is_some() || start == 0 {
                file.text = made.take();
            }
            if let Some(text) = &file.text {
                let rest = text.get(start as usize..).unwrap_or_default();
                let count = rest.len().min(into.len());
                into.write(0, &rest[..count])?;
                return Ok(description.advance(offset, start, count));
            }
            let (unbuffered, file) = (file.unbuffered, self.generator_of_open(description).ok_or(EINVAL)?);
            drop(slot);
            if unbuffered {
                let count = file.service.read(file.viewer, file.node, start, into)?;
                return self.handles.with(handle, |description| Ok(description.advance(offset, start, count)));
            }
            made = Some(file.text(PAGE_SIZE)?);
        }
    }

    pub(crate) fn write_generated(&self, transfer: Transfer, offset: u64, from: Lease<'_>) -> Result<usize> {
        let (file, start) = self.handles.with(transfer.handle, |description| {
            Ok((self.generator_of_open(description).ok_or(EBADF)?, description.start_of(offset, from.len())?))
        })?;
        let appends = file.is_served && transfer.flags & O_APPEND != 0;
        let count = file.service.write(file.viewer, file.node, if appends { END_OF_FILE } else { start }, from)?;
        self.handles.with(transfer.handle, |description| {
            if !file.is_served || count == 0 {
                return Ok(description.advance(offset, start, count));
            }
            description.forget_text();
            let mut attributes = description.inode.attributes.lock();
            let start = if appends { attributes.size.min(i64::MAX as u64 - count as u64) } else { start };
            attributes.size = attributes.size.max(start + count as u64);
            drop(attributes);
            Ok(description.advance(offset, start, count))
        })
    }

    /// `ftruncate`.
    pub(crate) fn resize_generated(&self, handle: Handle, size: u64) -> Result<()> {
        let (file, inode) = self.handles.with(handle, |description| {
            description.forget_text();
            Ok((self.generator_of_open(description).ok_or(EINVAL)?, description.inode.clone()))
        })?;
        file.resize(&inode, size)
    }
}

impl Description {
    /// Moves the position past a transfer from `start`, if it was at the position, and returns its count.
    fn advance(&mut self, offset: u64, start: u64, count: usize) -> usize {
        if offset == CURRENT_POSITION {
            self.position = start.saturating_add(count as u64);
        }
        count
    }

    /// Lets the next read see what was changed through this description.
    fn forget_text(&mut self) {
        if let Target::Generated(file) = &mut self.target {
            file.text = None;
        }
    }
}
