//! Reading and changing the attributes of files, and the directories of a context.

use crate::FileService;
use crate::file_system::Type;
use crate::inode::{Inode, mark, now};
use crate::tree::Place;
use crate::tree::walk::{Walk, require_known};
use linux_raw_sys::general::*;
use tessera_api::errno::*;
use tessera_api::{ExtendedMetadata, Handle, Metadata, Origin, Timestamp, Volume};
use tessera_sdk::Result;

/// The flags that say how to find a file.
pub const LOOK_UP: u32 = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
/// In place of a user or a group: leave it as it is.
const UNCHANGED: u32 = u32::MAX;

impl Walk<'_> {
    pub fn volume(&self, at: Handle, path: &[u8], flags: u32) -> Result<Volume> {
        const ST_VALID: u32 = 0x20;
        const ST_RELATIME: u32 = 0x1000;
        const ST_NOSYMFOLLOW: u32 = 0x2000;
        /// The mount flags that `statfs` reports by the same numbers.
        const ALIKE: u32 = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC | MS_SYNCHRONOUS | MS_NOATIME | MS_NODIRATIME;
        let place = self.find(at, path, flags)?;
        let mount = self.tree[place.mount].flags;
        let renamed = |from, to| if mount & from != 0 { to } else { 0 };
        let flags = mount & ALIKE | renamed(MS_RELATIME, ST_RELATIME) | renamed(MS_NOSYMFOLLOW, ST_NOSYMFOLLOW);
        Ok(self.inode(place).file_system.volume(ST_VALID | flags))
    }

    pub fn extended_status(&self, at: Handle, path: &[u8], flags: u32) -> Result<ExtendedMetadata> {
        /// The flags of `chattr` that `statx` reports, by the same numbers.
        const FLAGS: u32 = STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND | STATX_ATTR_NODUMP;
        const GENERAL: u32 = STATX_ATTR_MOUNT_ROOT | STATX_ATTR_AUTOMOUNT | STATX_ATTR_DAX;
        require_known(flags, LOOK_UP)?;
        let place = self.find(at, path, flags)?;
        let (inode, mount) = (self.inode(place), &self.tree[place.mount]);
        let (known, possible) = if inode.file_system.kind.is_writable() { (STATX_BTIME, FLAGS) } else { (0, 0) };
        Ok(ExtendedMetadata {
            basic: inode.status(),
            born: inode.born,
            mount: mount.number,
            known: (STATX_BASIC_STATS | known).into(),
            attributes: inode.marks(FLAGS) | if mount.top == place.entry { STATX_ATTR_MOUNT_ROOT } else { 0 },
            possible_attributes: GENERAL | possible,
        })
    }

    pub fn find_socket(&self, at: Handle, path: &[u8]) -> Result<Metadata> {
        let place = self.find(at, path, 0)?;
        let inode = self.inode(place);
        self.caller.require(inode, W_OK)?;
        if inode.kind != S_IFSOCK {
            return Err(ECONNREFUSED);
        }
        inode.note_read(self.tree[place.mount].flags);
        Ok(inode.metadata())
    }

    /// Checks `R_OK`, `W_OK` and `X_OK` against the file and its mount.
    #[inline(always)]
    pub fn require_access(&self, place: Place, wanted: u32) -> Result<()> {
        let (inode, mount) = (self.inode(place), &self.tree[place.mount]);
        if wanted & X_OK != 0 && inode.kind == S_IFREG && mount.flags & MS_NOEXEC != 0 {
            return Err(EACCES);
        }
        if wanted & W_OK != 0 && matches!(inode.kind, S_IFREG | S_IFDIR | S_IFLNK) {
            mount.require_writable()?;
            if inode.kind == S_IFREG && inode.file_system.kind == Type::System {
                return Err(EACCES);
            }
        }
        self.caller.require(inode, wanted)
    }

    pub fn read_link(&self, at: Handle, path: &[u8], into: &mut [u8]) -> Result<usize> {
        let link = self.find(at, path, LOOK_UP)?;
        if path.is_empty() && self.inode(link).kind != S_IFLNK {
            return Err(ENOENT);
        }
        let text = self.link_text(link)?;
        let count = text.len().min(into.len());
        into[..count].copy_from_slice(&text[..count]);
        Ok(count)
    }

    /// The file at a place, if its attributes can change at all.
    fn changeable(&self, place: Place) -> Result<&Inode> {
        self.tree[place.mount].require_writable()?;
        let inode = self.inode(place);
        if inode.is_generated() { Err(EPERM) } else { Ok(inode) }
    }

    pub fn set_mode(&mut self, at: Handle, path: &[u8], flags: u32, mode: u32) -> Result<()> {
        require_known(flags, LOOK_UP)?;
        let place = self.find(at, path, flags)?;
        let inode = self.changeable(place)?;
        inode.forbid(mark::FROZEN)?;
        if inode.kind == S_IFLNK {
            return Err(EOPNOTSUPP);
        }
        let mut file = inode.attributes.lock();
        if !self.caller.owns(&file) || inode.has(mark::EXECUTE_SEALED) && (mode ^ file.mode) & 0o111 != 0 {
            return Err(EPERM);
        }
        let settable = if self.caller.speaks_for(file.group) { 0o7777 } else { 0o7777 & !S_ISGID };
        (file.mode, file.changed) = (inode.kind | mode & settable, now());
        drop(file);
        self.tree.tell_of_change(place.entry, IN_ATTRIB);
        Ok(())
    }

    pub fn set_owner(&mut self, at: Handle, path: &[u8], flags: u32, user: u32, group: u32) -> Result<()> {
        require_known(flags, LOOK_UP)?;
        let place = self.find(at, path, flags)?;
        let (caller, inode) = (self.caller, self.changeable(place)?);
        let mut file = inode.attributes.lock();
        let mode = if inode.kind == S_IFDIR { file.mode } else { caller.without_set_id(&file) };
        let (sets_ids, sets_mode) = (user != UNCHANGED || group != UNCHANGED, mode != file.mode);
        let or_current = |id, current| if id == UNCHANGED { current } else { id };
        let (user, group) = (or_current(user, file.user), or_current(group, file.group));
        let open_to_owner = user == file.user && (group == file.group || caller.is_member_of(group));
        let may_set_ids =
            !inode.has(mark::FROZEN) && (caller.can(CAP_CHOWN) || caller.user == file.user && open_to_owner);
        if sets_ids && !may_set_ids || sets_mode && !caller.owns(&file) {
            return Err(EPERM);
        }
        (file.user, file.group, file.mode, file.changed) = (user, group, mode, now());
        drop(file);
        if inode.kind != S_IFDIR {
            inode.drop_capabilities();
        }
        if sets_ids || sets_mode {
            self.tree.tell_of_change(place.entry, IN_ATTRIB);
        }
        Ok(())
    }

    pub fn set_times(&mut self, at: Handle, path: &[u8], flags: u32, times: [Timestamp; 2]) -> Result<()> {
        const NOW: i64 = UTIME_NOW as i64;
        const OMIT: i64 = UTIME_OMIT as i64;
        if times.iter().all(|time| time.nanoseconds == OMIT) {
            return Ok(());
        }
        require_known(flags, LOOK_UP)?;
        let place = self.find(at, path, flags)?;
        if !times.iter().all(|time| matches!(time.nanoseconds, 0..1_000_000_000 | NOW | OMIT)) {
            return Err(EINVAL);
        }
        let (inode, touches) = (self.changeable(place)?, times.iter().all(|time| time.nanoseconds == NOW));
        inode.forbid(if touches { FS_IMMUTABLE_FL } else { mark::FROZEN })?;
        // An earlier store must not be noticed later, and undo this.
        inode.notice_stores();
        let (now, mut file) = (now(), inode.attributes.lock());
        if !self.caller.owns(&file) {
            if !touches {
                return Err(EPERM);
            }
            if !self.caller.may(&file, W_OK) {
                return Err(EACCES);
            }
        }
        let chosen = |time: Timestamp, current| match time.nanoseconds {
            NOW => now,
            OMIT => current,
            _ => time,
        };
        (file.accessed, file.modified) = (chosen(times[0], file.accessed), chosen(times[1], file.modified));
        file.changed = now;
        drop(file);
        let event = match times.map(|time| time.nanoseconds) {
            [_, OMIT] => IN_ACCESS,
            [OMIT, _] => IN_MODIFY,
            _ => IN_ATTRIB,
        };
        self.tree.tell_of_change(place.entry, event);
        Ok(())
    }

    /// `chdir`, or with `root` `chroot`.
    pub fn change_directory(&mut self, at: Handle, path: &[u8], flags: u32, root: bool) -> Result<()> {
        let place = self.find(at, path, flags)?;
        self.require_search(place)?;
        if root {
            self.caller.require_capability(CAP_SYS_CHROOT)?;
        }
        let context = self.tree.context_mut(self.context)?;
        let old = core::mem::replace(if root { &mut context.root } else { &mut context.working_directory }, place);
        self.tree.pin(place);
        self.tree.unpin(old);
        Ok(())
    }
}

impl FileService {
    pub(crate) fn check_access(&self, origin: Origin, path: &[u8], mode: u32, flags: u32) -> Result<()> {
        require_known(mode, R_OK | W_OK | X_OK)?;
        require_known(flags, LOOK_UP | AT_EACCESS)?;
        let caller = self.credentials.caller(origin.credential)?;
        let caller = if flags & AT_EACCESS == 0 { caller.by_real_ids() } else { caller };
        self.walk_as(&caller, origin, |walk| walk.require_access(walk.find(origin.at, path, flags)?, mode))
    }
}
