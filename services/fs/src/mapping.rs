//! The [`FileMapping`] interface. A mapping holds the description that it was made from, so its pin is that handle.

use crate::FileService;
use crate::{data::devices::Device, handles::Target};
use linux_raw_sys::general::{MS_NOEXEC, PROT_EXEC, PROT_READ, PROT_WRITE};
use tessera_api::errno::{EACCES, ENODEV};
use tessera_api::{FileMapping, FilePages, Handle};
use tessera_sdk::{Error, Result, Shared};

impl FileMapping for FileService {
    fn acquire(&self, handle: Handle, shared: bool) -> Result<FilePages> {
        self.handles.with(handle, |description| {
            let (inode, stores) = (&description.inode, shared && description.writable);
            let (object, size) = match description.target {
                _ if !description.readable => return Err(EACCES),
                Target::File => inode.share(stores)?,
                Target::Device(Device::Zero) => (Shared::default(), 0),
                _ => return Err(ENODEV),
            };
            description.references = description.references.checked_add(1).ok_or(Error::NO_MEMORY)?;
            description.mapped_for_writing |= stores;
            let write = if stores || !shared { PROT_WRITE } else { 0 };
            let execute = if description.mount_flags & MS_NOEXEC == 0 { PROT_EXEC } else { 0 };
            let allowed = (PROT_READ | write | execute).into();
            Ok(FilePages { object, size, inode: inode.number, pin: handle, device: inode.file_system.device, allowed })
        })
    }

    fn release(&self, pin: Handle) -> Result<()> {
        self.let_go(pin)
    }
}
