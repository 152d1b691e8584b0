//! The [`Files`] interface: each method hands its request to the module that has the rules.

use crate::FileService;
use crate::data::locks::Request;
use crate::handles::Target;
use crate::inode::Body;
use crate::tree::walk::require_known;
use linux_raw_sys::general::*;
use tessera_api::errno::{EBADF, EINVAL};
use tessera_api::{
    ContextId, CredentialId, Executable, Files, Handle, Metadata, Opened, Origin, RecordLock, Timestamp, Volume,
};
use tessera_sdk::{LeaseMut, Result};

impl Files for FileService {
    fn open(&self, origin: Origin, path: &[u8], flags: u32, mode: u32) -> Result<Opened> {
        self.open_path(origin, path, flags, mode)
    }

    fn open_executable(&self, origin: Origin, path: &[u8], flags: u32) -> Result<Executable> {
        self.open_program(origin, path, flags)
    }

    fn open_anonymous(&self, credential: CredentialId, mode: u32, label: &[u8]) -> Result<Opened> {
        self.open_node(credential, mode, label)
    }

    fn pipe(&self, credential: CredentialId) -> Result<[Opened; 2]> {
        self.open_pipe(credential)
    }

    fn pipe_capacity(&self, handle: Handle, credential: CredentialId, bytes: u64) -> Result<u64> {
        let privileged = self.credentials.caller(credential)?.is_administrator();
        self.handles.with(handle, |description| match &description.inode.body {
            Body::Pipe(pipe) => pipe.capacity(&self.readiness, bytes, privileged),
            _ => Err(EBADF),
        })
    }

    fn status(&self, origin: Origin, path: &[u8], flags: u32) -> Result<Metadata> {
        require_known(flags, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)?;
        self.walk(origin, |walk| walk.find_in_line(origin.at, path, flags).map(|place| walk.inode(place).metadata()))
    }

    #[inline]
    fn status_of(&self, handle: Handle) -> Result<Metadata> {
        self.handles.lock(handle)?.as_ref().map(|description| description.inode.metadata()).ok_or(EBADF)
    }

    fn volume(&self, origin: Origin, path: &[u8], flags: u32) -> Result<Volume> {
        self.walk(origin, |walk| walk.volume(origin.at, path, flags))
    }

    fn access(&self, origin: Origin, path: &[u8], mode: u32, flags: u32) -> Result<()> {
        self.check_access(origin, path, mode, flags)
    }

    fn read_link(&self, origin: Origin, path: &[u8], into: &mut [u8]) -> Result<usize> {
        self.walk(origin, |walk| walk.read_link(origin.at, path, into))
    }

    fn path_of(&self, origin: Origin, into: &mut [u8]) -> Result<usize> {
        self.tree.lock().path_of_start(origin.context, origin.at, into)
    }

    fn make_node(&self, origin: Origin, path: &[u8], mode: u32, device: u32) -> Result<()> {
        self.walk(origin, |walk| walk.make_node(origin.at, path, mode, device))
    }

    fn make_symlink(&self, origin: Origin, path: &[u8], target: &[u8]) -> Result<()> {
        self.walk(origin, |walk| walk.make_symlink(origin.at, path, target))
    }

    fn link(&self, origin: Origin, path: &[u8], new_at: Handle, new_path: &[u8], flags: u32) -> Result<()> {
        self.walk(origin, |walk| walk.link(origin.at, path, new_at, new_path, flags))
    }

    fn rename(&self, origin: Origin, path: &[u8], new_at: Handle, new_path: &[u8], flags: u32) -> Result<()> {
        self.walk(origin, |walk| walk.rename((origin.at, path), (new_at, new_path), flags)).map(drop)
    }

    fn remove(&self, origin: Origin, path: &[u8], flags: u32) -> Result<()> {
        self.walk(origin, |walk| walk.remove(origin.at, path, flags)).map(drop)
    }

    fn set_mode(&self, origin: Origin, path: &[u8], flags: u32, mode: u32) -> Result<()> {
        self.walk(origin, |walk| walk.set_mode(origin.at, path, flags, mode))
    }

    fn set_owner(&self, origin: Origin, path: &[u8], flags: u32, user: u32, group: u32) -> Result<()> {
        self.walk(origin, |walk| walk.set_owner(origin.at, path, flags, user, group))
    }

    fn set_times(&self, origin: Origin, path: &[u8], flags: u32, times: [Timestamp; 2]) -> Result<()> {
        self.walk(origin, |walk| walk.set_times(origin.at, path, flags, times))
    }

    fn set_size(&self, origin: Origin, path: &[u8], flags: u32, size: u64) -> Result<()> {
        self.truncate(origin, path, flags, size)
    }

    fn seek(&self, handle: Handle, offset: i64, whence: u32) -> Result<u64> {
        self.handles.with(handle, |description| description.seek(offset, whence))
    }

    fn list(&self, handle: Handle, into: LeaseMut<'_>) -> Result<usize> {
        self.list_directory(handle, into)
    }

    fn sync(&self, handle: Handle) -> Result<()> {
        // Memory is all that these file systems have, so what was written is already as durable as it gets.
        self.handles.with(handle, |description| match description.target {
            Target::File | Target::Directory => Ok(()),
            _ => Err(EINVAL),
        })
    }

    fn lock(&self, handle: Handle, lock: RecordLock, wait: bool) -> Result<()> {
        let (request, inode) = self.handles.with(handle, |description| {
            let request = Request::new(description, &lock)?;
            request.require_access(description).map(|()| (request, description.inode.clone()))
        })?;
        inode.locks.set(&self.waits, &request, wait)
    }

    fn test_lock(&self, handle: Handle, lock: RecordLock) -> Result<RecordLock> {
        let obstacle = self.handles.with(handle, |open| open.inode.locks.test(&Request::new(open, &lock)?))?;
        Ok(obstacle.unwrap_or(RecordLock { kind: F_UNLCK as u16, ..lock }))
    }

    fn unlock_all(&self, handle: Handle, owner: u64) -> Result<()> {
        match self.handles.lock(handle)?.as_ref().ok_or(EBADF)? {
            description if matches!(description.target, Target::Path) => Ok(()),
            description => description.inode.locks.set(&self.waits, &Request::unlock_all(owner), false),
        }
    }

    fn lock_whole(&self, handle: Handle, operation: u32) -> Result<()> {
        let kind = operation & !LOCK_NB;
        if !matches!(kind, LOCK_SH | LOCK_EX | LOCK_UN) {
            return Err(EINVAL);
        }
        let inode = self.handles.with(handle, |description| {
            description.locked_whole = true;
            Ok(description.inode.clone())
        })?;
        if kind != LOCK_UN {
            return inode.locks.lock_whole(handle, kind == LOCK_EX, operation & LOCK_NB == 0);
        }
        inode.locks.unlock_whole(handle);
        Ok(())
    }

    fn copy_context(&self, context: ContextId) -> Result<ContextId> {
        let mut tree = self.tree.lock();
        let context = *tree.context(context)?;
        tree.add_context(context)
    }

    fn drop_context(&self, context: ContextId) -> Result<()> {
        self.tree.lock().remove_context(context)
    }

    fn change_directory(&self, origin: Origin, path: &[u8], flags: u32, root: bool) -> Result<()> {
        self.walk(origin, |walk| walk.change_directory(origin.at, path, flags, root))
    }

    fn set_umask(&self, context: ContextId, mask: u32) -> Result<u32> {
        Ok(core::mem::replace(&mut self.tree.lock().context_mut(context)?.umask, mask & 0o777))
    }

    fn mount(&self, origin: Origin, path: &[u8], description: &[u8], flags: u64) -> Result<()> {
        self.mount_at(origin, path, description, flags)
    }

    fn unmount(&self, origin: Origin, path: &[u8], flags: u32) -> Result<()> {
        self.walk(origin, |walk| walk.unmount(origin.at, path, flags))
    }

    fn mount_table(&self, mut into: LeaseMut<'_>) -> Result<usize> {
        let text = self.describe_mounts()?.0;
        let count = text.len().min(into.len());
        into.write(0, &text[..count]).map(|()| count)
    }

    fn random(&self, into: &mut [u8]) -> Result<usize> {
        self.devices.random(into);
        Ok(into.len())
    }

    fn add_pseudo_terminal(&self, number: u32, credential: CredentialId) -> Result<()> {
        self.add_terminal_node(number, credential)
    }

    fn remove_pseudo_terminal(&self, number: u32) -> Result<()> {
        self.remove_terminal_node(number)
    }
}
