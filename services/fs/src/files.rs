//! The [`Files`] interface: each method hands its request to the module that has the rules.

use crate::FileService;
use crate::data::locks::Request;
use crate::handles::Target;
use crate::inode::Body;
use crate::tree::walk::require_known;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::errno::{EBADF, EINVAL, EPERM};
use tessera_api::*;
use tessera_sdk::{Lease, LeaseMut, Result};

impl Files for FileService {
    fn open(&self, origin: Origin, path: &[u8], flags: u32, mode: u32) -> Result<Opened> {
        self.open_path(origin, path, flags, mode, 0)
    }

    fn open_resolving(&self, origin: Origin, path: &[u8], flags: u32, mode: u32, resolve: u32) -> Result<Opened> {
        self.open_held(origin, path, flags, mode, resolve)
    }

    fn open_pseudo_terminal(&self, origin: Origin, number: u32, flags: u32) -> Result<Opened> {
        self.open_terminal_node(origin, number, flags)
    }

    fn open_memory(&self, credential: CredentialId, name: &[u8], flags: u32) -> Result<Opened> {
        self.open_memory_file(credential, name, flags)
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
        let privileged = self.credentials.caller(credential)?.can(CAP_SYS_RESOURCE);
        let limit = if privileged { usize::MAX } else { self.tunables.pipe_capacity.load(Relaxed) };
        self.handles.with(handle, |description| match &description.inode.body {
            Body::Pipe(pipe) => pipe.capacity(&self.readiness, bytes, limit),
            _ => Err(EBADF),
        })
    }

    fn status(&self, origin: Origin, path: &[u8], flags: u32) -> Result<Metadata> {
        require_known(flags, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)?;
        self.walk(origin, |walk| walk.find_in_line(origin.at, path, flags).map(|place| walk.inode(place).status()))
    }

    #[inline]
    fn status_of(&self, handle: Handle) -> Result<Metadata> {
        self.handles.lock(handle)?.as_ref().map(|description| description.inode.status()).ok_or(EBADF)
    }

    fn extended_status(&self, origin: Origin, path: &[u8], flags: u32) -> Result<ExtendedMetadata> {
        self.walk(origin, |walk| walk.extended_status(origin.at, path, flags))
    }

    fn describe(&self, handle: Handle) -> Result<[u64; 3]> {
        let (slot, tree) = (self.handles.lock(handle)?, self.tree.lock());
        let description = slot.as_ref().ok_or(EBADF)?;
        Ok([description.position, tree[tree.place_of(handle)?.mount].number, description.inode.number])
    }

    fn find_socket(&self, origin: Origin, path: &[u8]) -> Result<Metadata> {
        self.walk(origin, |walk| walk.find_socket(origin.at, path))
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
        self.walk(origin, |walk| walk.link(origin, path, new_at, new_path, flags))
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

    fn set_size(&self, origin: Origin, path: &[u8], flags: u32, size: u64) -> Result<Cut> {
        self.truncate(origin, path, flags, size)
    }

    fn attribute(&self, origin: Origin, path: &[u8], flags: u32, name: &[u8], into: LeaseMut<'_>) -> Result<usize> {
        self.read_attribute(origin, path, flags, name, into)
    }

    fn attribute_names(&self, origin: Origin, path: &[u8], flags: u32, into: LeaseMut<'_>) -> Result<usize> {
        self.list_attributes(origin, path, flags, into)
    }

    fn set_attribute(
        &self,
        origin: Origin,
        path: &[u8],
        flags: u32,
        name: &[u8],
        value: Lease<'_>,
        how: u32,
    ) -> Result<()> {
        self.write_attribute(origin, path, flags, name, value, how)
    }

    fn remove_attribute(&self, origin: Origin, path: &[u8], flags: u32, name: &[u8]) -> Result<()> {
        self.walk(origin, |walk| walk.remove_attribute(origin.at, path, flags, name))
    }

    fn open_watcher(&self, credential: CredentialId) -> Result<Opened> {
        self.open_event_queue(credential)
    }

    fn add_watch(&self, watcher: Handle, origin: Origin, path: &[u8], mask: u32) -> Result<u32> {
        self.walk(origin, |walk| walk.add_watch(watcher, origin.at, path, mask, self.tunables.watches.load(Relaxed)))
    }

    fn remove_watch(&self, watcher: Handle, number: u32) -> Result<()> {
        self.tree.lock().watches.remove(watcher, number)
    }

    fn allocate(&self, transfer: Transfer, mode: u32, offset: u64, length: u64) -> Result<()> {
        self.allocate_range(transfer, mode, offset, length)
    }

    fn seals(&self, handle: Handle) -> Result<u32> {
        self.handles.with(handle, |description| description.inode.seals())
    }

    fn add_seals(&self, handle: Handle, seals: u32) -> Result<()> {
        self.handles.with(handle, |open| if open.writable { open.inode.add_seals(seals) } else { Err(EPERM) })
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
        inode.require_lockable()?;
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

    fn lock_whole(&self, handle: Handle, process: Pid, operation: u32) -> Result<()> {
        self.lock_file(handle, process, operation)
    }

    fn set_lease(&self, transfer: Transfer, kind: u32) -> Result<()> {
        self.change_lease(transfer, kind)
    }

    fn lease(&self, handle: Handle) -> Result<u32> {
        self.handles.with(handle, |description| Ok(description.inode.locks.lease(handle)))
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

    fn umask(&self, context: ContextId) -> Result<u32> {
        Ok(self.tree.lock().context(context)?.umask)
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

    fn mount_table(&self, into: LeaseMut<'_>) -> Result<usize> {
        self.describe_mounts(into, |row, text| row.write_short(text))
    }

    fn mount_information(&self, into: LeaseMut<'_>) -> Result<usize> {
        self.describe_mounts(into, |row, text| row.write_long(text))
    }

    fn random(&self, into: &mut [u8]) -> Result<usize> {
        self.devices.generator.fill(into);
        Ok(into.len())
    }
}
