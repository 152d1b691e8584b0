//! `flock` and leases, which belong to a description, and the list of all locks.

use crate::FileService;
use crate::data::locks::Listed;
use crate::inode::{Inode, mark};
use crate::tree::context::Use;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::errno::{EACCES, EAGAIN, EINVAL};
use tessera_api::{Handle, Pid, SignalInfo, Transfer, device_parts};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Text, TryGrow};

impl FileService {
    pub(crate) fn lock_file(&self, handle: Handle, process: Pid, operation: u32) -> Result<()> {
        let kind = operation & !LOCK_NB;
        if !matches!(kind, LOCK_SH | LOCK_EX | LOCK_UN) {
            return Err(EINVAL);
        }
        let inode = self.handles.with(handle, |description| {
            description.inode.require_lockable()?;
            description.has_locked = true;
            Ok(description.inode.clone())
        })?;
        if kind != LOCK_UN {
            return inode.locks.lock_whole(handle, process, kind == LOCK_EX, operation & LOCK_NB == 0);
        }
        inode.locks.unlock_whole(handle);
        Ok(())
    }

    pub(crate) fn change_lease(&self, Transfer { handle, process, credential, .. }: Transfer, kind: u32) -> Result<()> {
        let caller = self.credentials.caller(credential)?;
        let owner = self.needs.processes.addressee(process, credential)?;
        self.handles.with(handle, |description| {
            let inode = &description.inode;
            if caller.user != inode.metadata().user && !caller.can(CAP_LEASE) {
                return Err(EACCES);
            }
            match kind {
                _ if inode.kind != S_IFREG => return Err(EINVAL),
                F_UNLCK => return if inode.locks.end_lease(handle) { Ok(()) } else { Err(EAGAIN) },
                F_RDLCK | F_WRLCK => inode.require_lockable()?,
                _ => return Err(EINVAL),
            }
            // An opener takes its handle under this lock too: it is seen here, or else it sees the mark.
            let tree = self.tree.lock();
            let mut others = tree.open_places().filter(|(_, open)| Arc::ptr_eq(&tree[open.place.entry].inode, inode));
            if others.any(|(other, open)| match kind {
                F_RDLCK => open.usage == Use::Writing,
                _ => open.usage != Use::Naming && other != handle,
            }) {
                return Err(EAGAIN);
            }
            inode.mark(mark::LEASED, true);
            description.has_locked = true;
            inode.locks.set_lease(handle, owner, kind)
        })
    }

    /// Waits until no lease is in the way of an open with these `O_*` flags.
    #[inline(always)]
    pub(crate) fn break_leases(&self, inode: &Inode, flags: u32) -> Result<()> {
        if inode.has(mark::LEASED) { self.await_holders(inode, flags) } else { Ok(()) }
    }

    #[cold]
    fn await_holders(&self, inode: &Inode, flags: u32) -> Result<()> {
        let patience = self.tunables.lease_seconds.load(Relaxed) as u64 * 1_000_000_000;
        let patience = if patience == 0 { u64::MAX } else { patience };
        inode.locks.break_leases(flags & O_ACCMODE != O_RDONLY, flags & O_NONBLOCK == 0, patience, |holder| {
            let signal = SignalInfo { signal: SIGIO, code: SI_KERNEL as i32, ..SignalInfo::default() };
            // The description may have outlived the process that took the lease.
            let _ = self.needs.processes.signal_addressee(holder, signal);
        })
    }

    /// The text of `/proc/locks`. A file that has a lock is open.
    pub(crate) fn describe_locks(&self, text: &mut Text) -> Result<()> {
        let (mut files, tree) = (Vec::new(), self.tree.lock());
        tree.open_places().try_for_each(|(_, open)| files.try_push(tree[open.place.entry].inode.clone()))?;
        drop(tree);
        files.sort_unstable_by_key(Arc::as_ptr);
        files.dedup_by_key(|file| Arc::as_ptr(file));
        let mut line = 0;
        files.iter().try_for_each(|file| {
            let ((major, minor), number) = (device_parts(file.file_system.device), file.number);
            file.locks.list(|Listed { class, kind, process, first, last }| {
                let kind = match kind {
                    F_RDLCK => "READ",
                    F_WRLCK => "WRITE",
                    _ => "UNLCK",
                };
                line += 1;
                write!(
                    text,
                    "{line}: {class:16} {kind} {} {major:02x}:{minor:02x}:{number} {first} ",
                    process.0 as i32
                )?;
                match last {
                    Some(last) => writeln!(text, "{last}"),
                    None => writeln!(text, "EOF"),
                }
            })
        })
    }
}
