//! The `ioctl` requests of files, pipes and devices.

use crate::data::devices::Device;
use crate::handles::{Description, Target};
use crate::inode::{Body, mark};
use crate::{FileService, caller::Caller};
use linux_raw_sys::general::{CAP_LINUX_IMMUTABLE, CAP_SYS_ADMIN, MS_RDONLY, S_IFDIR, S_IFREG};
use linux_raw_sys::ioctl::*;
use tessera_api::Transfer;
use tessera_api::errno::{EINVAL, ENOTTY, EOPNOTSUPP, EPERM, EROFS};
use tessera_sdk::{Lease, LeaseMut, PAGE_SIZE, Plain, Result};

/// The bits of entropy that the generator has, which nothing uses up.
pub const ENTROPY: u32 = 256;

fn fetch<T: Plain>(from: Lease<'_>) -> Result<T> {
    let mut value = T::new_zeroed();
    from.read(0, value.as_mut_bytes()).map(|()| value)
}

fn reply(mut into: LeaseMut<'_>, value: impl Plain) -> Result<()> {
    into.write(0, value.as_bytes())
}

impl Description {
    /// Whether the file has the flags of `chattr`.
    fn has_flags(&self) -> bool {
        matches!(self.inode.kind, S_IFREG | S_IFDIR) && self.inode.file_system.kind.is_writable()
    }

    fn set_flags(&self, caller: &Caller, flags: u32) -> Result<()> {
        let inode = &self.inode;
        if self.mount_flags & MS_RDONLY != 0 {
            return Err(EROFS);
        }
        if !caller.owns(&inode.metadata()) {
            return Err(EPERM);
        }
        if flags & mark::FROZEN != inode.marks(mark::FROZEN) {
            caller.require_capability(CAP_LINUX_IMMUTABLE)?;
        }
        if flags & !mark::FLAGS != 0 {
            return Err(EOPNOTSUPP);
        }
        inode.mark(flags, true);
        inode.mark(mark::FLAGS & !flags, false);
        inode.note_changed();
        Ok(())
    }
}

impl FileService {
    pub(crate) fn serve_request(
        &self,
        transfer: Transfer,
        request: u32,
        from: Lease<'_>,
        into: LeaseMut<'_>,
    ) -> Result<()> {
        let caller = self.credentials.caller(transfer.credential)?;
        self.handles.with(transfer.handle, |open| match (request, &open.target, &open.inode.body) {
            (FIONREAD, _, Body::Pipe(pipe)) => reply(into, pipe.unread() as u32),
            (FIONREAD, Target::Watcher(queue), _) => reply(into, queue.unread() as u32),
            (FIONREAD, ..) if open.inode.kind == S_IFREG => {
                reply(into, open.inode.metadata().size.wrapping_sub(open.position) as u32)
            }
            (FIOQSIZE, Target::File | Target::Directory, _) => reply(into, open.inode.status().blocks * 512),
            (FIGETBSZ, ..) => reply(into, PAGE_SIZE as u32),
            (FS_IOC_FIEMAP | FICLONE | FICLONERANGE, Target::File, _) => Err(EOPNOTSUPP),
            (FS_IOC_GETFLAGS, ..) if open.has_flags() => reply(into, open.inode.marks(mark::FLAGS)),
            (FS_IOC_SETFLAGS, ..) if open.has_flags() => open.set_flags(&caller, fetch(from)?),
            (_, Target::Device(Device::Random), _) => self.control_generator(&caller, request, from, into),
            _ => Err(ENOTTY),
        })
    }

    /// As on Linux, the count of entropy is full from the start, and no request changes it.
    fn control_generator(&self, caller: &Caller, request: u32, from: Lease<'_>, into: LeaseMut<'_>) -> Result<()> {
        match request {
            RNDGETENTCNT => return reply(into, ENTROPY),
            RNDADDTOENTCNT | RNDADDENTROPY | RNDZAPENTCNT | RNDCLEARPOOL | RNDRESEEDCRNG => {}
            _ => return Err(EINVAL),
        }
        caller.require_capability(CAP_SYS_ADMIN)?;
        if matches!(request, RNDADDTOENTCNT | RNDADDENTROPY) && fetch::<i32>(from)? < 0 {
            return Err(EINVAL);
        }
        if request == RNDADDENTROPY {
            let ([_, length], header) = (fetch::<[u32; 2]>(from)?, size_of::<[u32; 2]>());
            // A page is far more than the key has room for.
            let bytes = from.slice(header, (length as usize).min(from.len() - header))?;
            self.devices.write(Device::Random, bytes)?;
        }
        self.devices.generator.reseed();
        Ok(())
    }
}
