//! The [`FileMapping`] interface. A mapping holds the description that it was made from, so its pin is that handle.

use crate::FileService;
use crate::data::contents::{SIZE_LIMIT, Share};
use crate::{data::devices::Device, handles::Target};
use linux_raw_sys::general::{FS_APPEND_FL, IN_MODIFY, MS_NOEXEC, PROT_EXEC, PROT_READ, PROT_WRITE};
use tessera_api::errno::{EACCES, ENODEV};
use tessera_api::{FileMapping, FilePages, Handle, WRITE_SEALED};
use tessera_sdk::{Error, Result, Shared};

impl FileMapping for FileService {
    fn acquire(&self, handle: Handle, shared: bool) -> Result<FilePages> {
        self.handles.with(handle, |description| {
            let (inode, stores) = (&description.inode, shared && description.writable);
            let references = description.references.checked_add(1).ok_or(Error::NO_MEMORY)?;
            let Share { object, size, sealed } = match description.target {
                _ if !description.readable || stores && inode.has(FS_APPEND_FL) => return Err(EACCES),
                Target::File => inode.share(stores, !shared)?,
                Target::Device(Device::Zero) => Share { object: Shared::default(), size: 0, sealed: false },
                _ => return Err(ENODEV),
            };
            description.references = references;
            if matches!(description.target, Target::File) {
                inode.note_read(description.mount_flags);
            }
            let write = match sealed {
                true => WRITE_SEALED,
                false if stores || !shared => PROT_WRITE.into(),
                false => 0,
            };
            let execute = if description.mount_flags & MS_NOEXEC == 0 { PROT_EXEC } else { 0 };
            let allowed = u64::from(PROT_READ | execute) | write;
            Ok(FilePages { object, size, inode: inode.number, pin: handle, device: inode.file_system.device, allowed })
        })
    }

    fn release_pages(&self, pin: Handle, stores: bool) -> Result<()> {
        if stores {
            self.handles.lock(pin)?.iter().for_each(|description| description.inode.end_stores());
        }
        self.let_go(pin)
    }

    fn punch(&self, pin: Handle, offset: u64, length: u64) -> Result<()> {
        self.handles.with(pin, |description| {
            description.inode.punch(offset.min(SIZE_LIMIT)..offset.saturating_add(length).min(SIZE_LIMIT))?;
            self.notify(pin, &description.inode, IN_MODIFY);
            Ok(())
        })
    }
}
