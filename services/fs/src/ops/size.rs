//! Changing the size of a file and the room that it takes, within the caller's limit.

use crate::FileService;
use crate::data::contents::{Resized, SIZE_LIMIT};
use crate::handles::Target;
use crate::inode::{Claim, Inode, mark};
use crate::{caller::Caller, tree::Place};
use linux_raw_sys::general::*;
use tessera_api::errno::*;
use tessera_api::{CredentialId, Cut, Origin, Pid, SIZE_LIMITED, Transfer, Viewer};
use tessera_sdk::Result;

impl FileService {
    /// How large the caller may make a file. It may call `proc`, so hold no lock.
    #[inline(always)]
    pub(crate) fn size_limit(&self, flags: u32, process: Pid, credential: CredentialId) -> Result<u64> {
        if flags & SIZE_LIMITED == 0 { Ok(SIZE_LIMIT) } else { self.ask_size_limit(process, credential) }
    }

    #[cold]
    fn ask_size_limit(&self, process: Pid, credential: CredentialId) -> Result<u64> {
        Ok(self.needs.processes.limits(credential, process)?[RLIMIT_FSIZE as usize].soft.min(SIZE_LIMIT))
    }

    /// `truncate` and `ftruncate`.
    pub(crate) fn truncate(&self, origin: Origin, path: &[u8], flags: u32, size: u64) -> Result<Cut> {
        if size > SIZE_LIMIT {
            return Err(EINVAL);
        }
        let caller = self.credentials.caller(origin.credential)?;
        let limit = self.size_limit(flags, origin.process, origin.credential)?;
        if !path.is_empty() || flags & AT_EMPTY_PATH == 0 {
            let (place, inode) = self.walk_as(&caller, origin, |walk| {
                let place = walk.find(origin.at, path, flags)?;
                match walk.inode(place).kind {
                    S_IFREG => walk.require_access(place, W_OK)?,
                    S_IFDIR => return Err(EISDIR),
                    _ => return Err(EINVAL),
                }
                walk.tree.pin(place);
                Ok((place, walk.inode(place).clone()))
            })?;
            let viewer = Viewer { process: origin.process, credential: origin.credential };
            let outcome = match self.generator(&inode, viewer) {
                Some(file) => file.resize(&inode, size).map(|()| Cut::default()),
                None => self.resize_named(&caller, place, &inode, size, limit),
            };
            self.tree.lock().unpin(place);
            return outcome;
        }
        let cut = self.handles.with(origin.at, |description| match (&description.target, &description.inode) {
            (Target::File, inode) if description.writable => {
                inode.forbid(FS_APPEND_FL)?;
                let cut = inode.resize(size, limit)?.cut;
                inode.note_modified();
                caller.taint(inode);
                self.notify(origin.at, inode, IN_MODIFY);
                Ok(Some(cut))
            }
            (Target::Generated(_), _) if description.writable => Ok(None),
            _ => Err(EINVAL),
        })?;
        cut.map_or_else(|| self.resize_generated(origin.at, size).map(|()| Cut::default()), Ok)
    }

    fn resize_named(&self, caller: &Caller, place: Place, inode: &Inode, size: u64, limit: u64) -> Result<Cut> {
        inode.forbid(FS_APPEND_FL)?;
        inode.claim(Claim::Write)?;
        let resized = self.break_leases(inode, O_WRONLY).and_then(|()| inode.resize(size, limit));
        inode.drop_claim(Claim::Write);
        let Resized { has_changed, cut } = resized?;
        if has_changed {
            inode.note_modified();
        }
        caller.taint(inode);
        self.tree.lock().tell_of_change(place.entry, IN_MODIFY);
        Ok(cut)
    }

    /// `fallocate`.
    pub(crate) fn allocate_range(&self, transfer: Transfer, mode: u32, offset: u64, length: u64) -> Result<()> {
        let (action, keeps_size) = (mode & !FALLOC_FL_KEEP_SIZE, mode & FALLOC_FL_KEEP_SIZE != 0);
        let caller = self.credentials.caller(transfer.credential)?;
        let limit = self.size_limit(transfer.flags, transfer.process, transfer.credential)?;
        match (action, keeps_size) {
            _ if offset > SIZE_LIMIT || !(1..=SIZE_LIMIT).contains(&length) => return Err(EINVAL),
            (0 | FALLOC_FL_UNSHARE_RANGE | FALLOC_FL_ZERO_RANGE, _) | (FALLOC_FL_PUNCH_HOLE, true) => {}
            (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE, false) => {}
            _ => return Err(EOPNOTSUPP),
        }
        self.handles.with(transfer.handle, |description| {
            let (inode, bytes) = (&description.inode, offset..offset + length);
            if !description.writable {
                return Err(EBADF);
            }
            inode.forbid(if action == 0 { FS_IMMUTABLE_FL } else { mark::FROZEN })?;
            match (inode.kind, &description.target, action) {
                (S_IFIFO, ..) => Err(ESPIPE),
                (S_IFREG, ..) if bytes.end > SIZE_LIMIT => Err(EFBIG),
                (_, Target::File, 0) => inode.reserve(bytes, !keeps_size, limit, self.memory_pages),
                (_, Target::File, FALLOC_FL_PUNCH_HOLE) => inode.punch(bytes),
                (S_IFREG, ..) => Err(EOPNOTSUPP),
                _ => Err(ENODEV),
            }?;
            caller.taint(inode);
            self.notify(transfer.handle, inode, IN_MODIFY);
            Ok(())
        })
    }
}
