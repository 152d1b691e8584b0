//! The [`Stream`] interface: from a handle to the file, pipe or device that moves the bytes.

use crate::FileService;
use crate::data::pipe::Pipe;
use crate::handles::{Description, Slot, Target, shortcut};
use crate::inode::Body;
use linux_raw_sys::general::*;
use tessera_api::errno::{EBADF, EINVAL, EISDIR, ESPIPE};
use tessera_api::{CURRENT_POSITION, DISCARD, Handle, OVERFILL, PEEK, Stream, Transfer};
use tessera_sdk::{Error, Lease, LeaseMut, Result, Shared, Token};

impl Description {
    /// The pipe, for a transfer at `offset`.
    #[inline(always)]
    fn pipe(&self, offset: u64) -> Result<&Pipe> {
        match &self.inode.body {
            Body::Pipe(pipe) if offset == CURRENT_POSITION => Ok(pipe),
            _ => Err(ESPIPE),
        }
    }

    /// `lseek`.
    pub fn seek(&mut self, offset: i64, whence: u32) -> Result<u64> {
        let from = |base: u64| (base as i64).checked_add(offset).and_then(|sum| sum.try_into().ok()).ok_or(EINVAL);
        self.position = match (&self.target, whence) {
            _ if whence > SEEK_MAX => return Err(EINVAL),
            (Target::Elsewhere | Target::Watcher(_), _) if self.inode.kind == 0 => 0,
            (Target::Pipe { .. } | Target::Elsewhere, _) => return Err(ESPIPE),
            (Target::Device(_), _) => 0,
            (_, SEEK_SET) => from(0)?,
            (_, SEEK_CUR) => from(self.position)?,
            (Target::File, SEEK_END) => from(self.inode.attributes.lock().size)?,
            (Target::Generated(_), SEEK_END) if self.inode.file_system.kind.is_served() => {
                from(self.inode.attributes.lock().size)?
            }
            (Target::File, SEEK_DATA | SEEK_HOLE) => self.inode.find_extent(offset as u64, whence == SEEK_DATA)?,
            _ => return Err(EINVAL),
        };
        Ok(self.position)
    }
}

impl FileService {
    /// Tells the watchers of a transfer, unless it moved nothing, and returns its count.
    #[inline(always)]
    fn moved(&self, handle: Handle, description: &Description, count: usize, event: u32) -> usize {
        if count != 0 {
            self.notify(handle, &description.inode, event);
        }
        count
    }
}

/// The short ways for small transfers. They are out of line, so that the shortest need no stack frame.
impl FileService {
    #[inline(never)]
    fn read_small_of_pipe(&self, slot: &Slot, offset: u64, into: &mut [u8]) -> Result<usize> {
        slot.description.lock().as_ref().ok_or(EBADF)?.pipe(offset)?.read(&self.readiness, into.into())
    }

    #[inline(never)]
    fn write_small_to_pipe(&self, slot: &Slot, offset: u64, from: &[u8]) -> Result<usize> {
        slot.description.lock().as_ref().ok_or(EBADF)?.pipe(offset)?.write(&self.readiness, from.into())
    }

    #[inline(never)]
    fn read_small_of_any(&self, handle: Handle, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.read(Transfer { handle, ..Transfer::default() }, offset, into.into())
    }

    #[inline(never)]
    fn write_small_to_any(&self, transfer: Transfer, offset: u64, from: &[u8]) -> Result<usize> {
        self.write(transfer, offset, from.into())
    }
}

impl Stream for FileService {
    fn readiness(&self) -> Result<Shared<Token>> {
        Ok(self.readiness.shared())
    }

    fn read(&self, transfer: Transfer, offset: u64, into: LeaseMut<'_>) -> Result<usize> {
        let mut slot = self.handles.lock(transfer.handle)?;
        let description = slot.as_mut().ok_or(EBADF)?;
        match description.target {
            Target::File => {
                let count = description.inode.read(description.start_of(offset, into.len())?, into)?;
                if offset == CURRENT_POSITION {
                    description.position += count as u64;
                }
                description.inode.note_read(description.mount_flags);
                Ok(self.moved(transfer.handle, description, count, IN_ACCESS))
            }
            Target::Pipe { .. } => {
                let count = match transfer.flags & (PEEK | DISCARD) {
                    0 => description.pipe(offset)?.read(&self.readiness, into),
                    PEEK => return description.pipe(offset)?.peek(into),
                    _ => Ok(description.pipe(offset)?.discard(&self.readiness, into.len())),
                }?;
                Ok(self.moved(transfer.handle, description, count, IN_ACCESS))
            }
            Target::Watcher(ref queue) if offset == CURRENT_POSITION => queue.read(into),
            Target::Watcher(_) => Err(ESPIPE),
            Target::Device(device) => {
                drop(slot);
                self.devices.read(device, into)
            }
            Target::Path | Target::Elsewhere => Err(EBADF),
            Target::Generated(_) if description.inode.kind != S_IFDIR => {
                drop(slot);
                self.read_generated(transfer.handle, offset, into)
            }
            Target::Directory | Target::Generated(_) => Err(EISDIR),
        }
    }

    fn write(&self, transfer: Transfer, offset: u64, from: Lease<'_>) -> Result<usize> {
        let limit = self.size_limit(transfer.flags, transfer.process, transfer.credential)?;
        let mut slot = self.handles.lock(transfer.handle)?;
        let description = slot.as_mut().ok_or(EBADF)?;
        match description.target {
            Target::File if description.writable => {
                let start = description.start_of(offset, from.len())?;
                if from.is_empty() {
                    return Ok(0);
                }
                let inode = &description.inode;
                let written = inode.write((transfer.flags & O_APPEND == 0).then_some(start), from, limit);
                let taints = match &written {
                    Ok(written) => {
                        if offset == CURRENT_POSITION {
                            description.position = written.bytes.end;
                        }
                        self.notify(transfer.handle, inode, IN_MODIFY);
                        written.privileged
                    }
                    // The pages before the one that failed have changed.
                    Err(Error::RETRY | Error::NO_MEMORY) => inode.is_privileged(&inode.metadata()),
                    Err(_) => false,
                };
                if taints {
                    // No one can run the file before its bits are gone, since it is open for writing.
                    let inode = inode.clone();
                    drop(slot);
                    self.credentials.caller(transfer.credential)?.taint(&inode);
                }
                written.map(|written| (written.bytes.end - written.bytes.start) as usize)
            }
            Target::Pipe { named } => {
                let count = match transfer.flags & (O_DIRECT | OVERFILL) {
                    0 => description.pipe(offset)?.write(&self.readiness, from),
                    O_DIRECT => description.pipe(offset)?.write_packet(&self.readiness, from),
                    _ => description.pipe(offset)?.overfill(&self.readiness, from),
                }?;
                if named && count != 0 {
                    description.inode.note_modified();
                }
                Ok(self.moved(transfer.handle, description, count, IN_MODIFY))
            }
            Target::Generated(_) if description.writable => {
                drop(slot);
                self.write_generated(transfer, offset, from)
            }
            Target::Device(device) => {
                drop(slot);
                self.devices.write(device, from)
            }
            _ => Err(EBADF),
        }
    }

    #[inline]
    fn read_small(&self, transfer: Transfer, offset: u64, into: &mut [u8]) -> Result<usize> {
        let slot = self.handles.slot(transfer.handle)?;
        match (slot.shortcut(), into) {
            (shortcut::ZERO, [byte]) => {
                *byte = 0;
                Ok(1)
            }
            (shortcut::ZERO, into) => {
                into.fill(0);
                Ok(into.len())
            }
            (shortcut::PIPE, into) => self.read_small_of_pipe(slot, offset, into),
            (_, into) => self.read_small_of_any(transfer.handle, offset, into),
        }
    }

    #[inline]
    fn write_small(&self, transfer: Transfer, offset: u64, from: &[u8]) -> Result<usize> {
        let slot = self.handles.slot(transfer.handle)?;
        match slot.shortcut() {
            shortcut::NULL => Ok(from.len()),
            shortcut::PIPE if transfer.flags & O_DIRECT == 0 => self.write_small_to_pipe(slot, offset, from),
            _ => self.write_small_to_any(transfer, offset, from),
        }
    }

    fn control(&self, transfer: Transfer, request: u32, _: u64, from: Lease<'_>, into: LeaseMut<'_>) -> Result<u64> {
        self.serve_request(transfer, request, from, into).map(|()| 0)
    }

    #[inline]
    fn close(&self, handle: Handle) -> Result<()> {
        self.let_go(handle)
    }
}
