//! Making and removing names.

use crate::inode::{Body, Inode, Template, mark, now};
use crate::tree::Place;
use crate::tree::name::Name;
use crate::tree::walk::{Last, LinkCount, Walk, require_known};
use linux_raw_sys::general::*;
use tessera_api::errno::*;
use tessera_api::{GeneratedNode, Handle, Origin, Timestamp};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, try_to_vec};

impl Walk<'_> {
    /// Checks that the caller may change the entries of a directory that they may search.
    #[inline]
    pub fn may_change(&self, directory: Place) -> Result<()> {
        if self.tree.is_removed(directory.entry) {
            return Err(ENOENT);
        }
        let inode = self.inode(directory);
        self.caller.require(inode, W_OK)?;
        if inode.file_system.kind.is_writable() { Ok(()) } else { Err(EPERM) }
    }

    /// Checks that the caller may take `victim` out of `directory`, as a directory or as something else.
    #[inline]
    pub fn may_remove(&self, directory: Place, victim: Place, as_directory: bool) -> Result<()> {
        self.may_change(directory)?;
        self.may_part_with(directory, victim, as_directory)
    }

    /// The checks of [`may_remove`](Self::may_remove) that hold on any file system.
    #[inline]
    fn may_part_with(&self, directory: Place, victim: Place, as_directory: bool) -> Result<()> {
        self.inode(directory).forbid(FS_APPEND_FL)?;
        self.inode(victim).forbid(mark::FROZEN)?;
        if !self.caller.can(CAP_FOWNER) {
            let directory = self.inode(directory).metadata();
            let is_owner = self.caller.owns(&directory) || self.caller.owns(&self.inode(victim).metadata());
            if directory.mode & S_ISVTX != 0 && !is_owner {
                return Err(EPERM);
            }
        }
        match (as_directory, self.tree[victim.entry].is_directory()) {
            (true, false) => Err(ENOTDIR),
            (false, true) => Err(EISDIR),
            _ => Ok(()),
        }
    }

    /// A file of the caller's, with what it inherits from `directory`.
    #[inline]
    pub fn new_inode(
        &self,
        directory: Place,
        mode: u32,
        special: u32,
        body: Body,
        now: Timestamp,
    ) -> Result<Arc<Inode>> {
        let parent = self.inode(directory);
        let (user, group, marks) = (self.caller.user, self.caller.group, parent.marks(mark::INHERITED));
        let mut template = Template { mode, user, group, special, marks };
        let attributes = parent.attributes.lock();
        if attributes.mode & S_ISGID != 0 {
            template.group = attributes.group;
            if mode & S_IFMT == S_IFDIR {
                template.mode |= S_ISGID;
            } else if mode & S_IXGRP != 0 && !self.caller.speaks_for(template.group) {
                template.mode &= !S_ISGID;
            }
        }
        drop(attributes);
        if mode & S_IFMT != S_IFLNK {
            template.mode &= !self.context()?.umask;
        }
        Inode::new(&parent.file_system, template, body, now)
    }

    /// Makes a file under a name that is free, in a directory that the caller may change.
    pub fn create(&mut self, directory: Place, name: Name<'_>, mode: u32, special: u32, body: Body) -> Result<Place> {
        let now = now();
        let inode = self.new_inode(directory, mode, special, body, now)?;
        Ok(Place { entry: self.tree.add(directory.entry, name, inode, now)?, ..directory })
    }

    /// Has a service make a file under a name that was free in its tree.
    #[cold]
    pub fn create_served<T>(&self, directory: Place, name: Name<'_>, mode: u32) -> Result<T> {
        self.caller.require(self.inode(directory), W_OK)?;
        if !matches!(mode & S_IFMT, S_IFREG | S_IFDIR) {
            return Err(EPERM);
        }
        let (mode, user, group) = (mode & !self.context()?.umask, self.caller.user, self.caller.group);
        self.inquiry.create(directory, name, GeneratedNode { mode, user, group, ..GeneratedNode::default() })
    }

    /// Follows a path whose last component must be free, on a mount that can be written.
    fn find_vacancy<'p>(&self, at: Handle, path: &'p [u8], for_directory: bool) -> Result<Last<'p>> {
        let last = self.find_last(at, path, &mut LinkCount::default())?;
        if !last.name.is_ordinary() || self.child(&last)?.is_some() {
            return Err(EEXIST);
        }
        if last.trailing_slash && !for_directory {
            return Err(ENOENT);
        }
        self.tree[last.directory.mount].require_writable().map(|()| last)
    }

    /// `mkdir` and `mknod`.
    pub fn make_node(&mut self, at: Handle, path: &[u8], mode: u32, device: u32) -> Result<()> {
        let (kind, permissions, special) = match mode & S_IFMT {
            0 => (S_IFREG, 0o7777, 0),
            S_IFDIR => (S_IFDIR, S_ISVTX | 0o777, 0),
            kind @ (S_IFREG | S_IFIFO | S_IFSOCK) => (kind, 0o7777, 0),
            kind @ (S_IFCHR | S_IFBLK) => (kind, 0o7777, device),
            _ => return Err(EINVAL),
        };
        if self.inquiry.created().is_some() {
            return Ok(());
        }
        let last = self.find_vacancy(at, path, kind == S_IFDIR)?;
        if self.inode(last.directory).file_system.kind.is_served() {
            return self.create_served(last.directory, last.name, kind | mode & permissions);
        }
        self.may_change(last.directory)?;
        // Anyone may make the character device 0,0: it is a whiteout, which opens nothing.
        if kind == S_IFBLK || special != 0 {
            self.caller.require_capability(CAP_MKNOD)?;
        }
        self.create(last.directory, last.name, kind | mode & permissions, special, Body::empty(kind)?).map(drop)
    }

    pub fn make_symlink(&mut self, at: Handle, path: &[u8], target: &[u8]) -> Result<()> {
        match target.len() as u32 {
            0 => return Err(ENOENT),
            PATH_MAX.. => return Err(ENAMETOOLONG),
            _ => {}
        }
        let last = self.find_vacancy(at, path, false)?;
        self.may_change(last.directory)?;
        self.create(last.directory, last.name, S_IFLNK | 0o777, 0, Body::Link(try_to_vec(target)?)).map(drop)
    }

    pub fn link(&mut self, origin: Origin, path: &[u8], new_at: Handle, new_path: &[u8], flags: u32) -> Result<()> {
        require_known(flags, AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)?;
        // Whoever was only handed a descriptor may not give its file a name by which to open it afresh.
        let Origin { at, credential, .. } = origin;
        let is_by_descriptor = flags & AT_EMPTY_PATH != 0 && at != Handle::WORKING_DIRECTORY && !path.starts_with(b"/");
        if is_by_descriptor && self.tree.opener_of(at)? != credential && !self.caller.can(CAP_DAC_READ_SEARCH) {
            return Err(ENOENT);
        }
        let following = if flags & AT_SYMLINK_FOLLOW == 0 { AT_SYMLINK_NOFOLLOW } else { 0 };
        let source = self.find(at, path, flags & AT_EMPTY_PATH | following)?;
        let last = self.find_vacancy(new_at, new_path, false)?;
        if source.mount != last.directory.mount {
            return Err(EXDEV);
        }
        let (inode, file) = (self.inode(source).clone(), self.inode(source).metadata());
        // As under Linux's `protected_hardlinks`, no one can keep a stranger's privileged file alive.
        let is_set_id = file.mode & S_ISUID != 0 || file.mode & (S_ISGID | S_IXGRP) == S_ISGID | S_IXGRP;
        let is_harmless = inode.kind == S_IFREG && !is_set_id && self.caller.may(&file, R_OK | W_OK);
        if !self.caller.owns(&file) && !is_harmless {
            return Err(EPERM);
        }
        self.may_change(last.directory)?;
        if inode.kind == S_IFDIR || inode.has(mark::FROZEN) {
            return Err(EPERM);
        }
        if file.links == 0 && !inode.has(mark::AWAITS_NAME) {
            return Err(ENOENT);
        }
        let now = now();
        if inode.may_be_watched() {
            self.tree.watches.tell(&inode, IN_ATTRIB);
        }
        self.tree.add(last.directory.entry, last.name, inode.clone(), now)?;
        inode.mark(mark::AWAITS_NAME, false);
        let mut attributes = inode.attributes.lock();
        attributes.links += 1;
        attributes.changed = now;
        Ok(())
    }

    /// `unlink` and `rmdir`, with the result of [`Tree::unlink`](crate::tree::Tree::unlink).
    pub fn remove(&mut self, at: Handle, path: &[u8], flags: u32) -> Result<Option<Arc<Inode>>> {
        require_known(flags, AT_REMOVEDIR)?;
        if self.inquiry.has_removed() {
            return Ok(None);
        }
        let (last, as_directory) = (self.find_last(at, path, &mut LinkCount::default())?, flags != 0);
        if !last.name.is_ordinary() {
            return Err(match last.name.bytes {
                _ if !as_directory => EISDIR,
                b"." => EINVAL,
                b".." => ENOTEMPTY,
                _ => EBUSY,
            });
        }
        self.tree[last.directory.mount].require_writable()?;
        let victim = self.child(&last)?.ok_or(ENOENT)?;
        let entry = &self.tree[victim.entry];
        if last.trailing_slash && !as_directory {
            return Err(if entry.is_directory() { EISDIR } else { ENOTDIR });
        }
        if let Body::Generated { node, .. } = entry.inode.body
            && entry.inode.file_system.kind.is_served()
        {
            self.caller.require(self.inode(last.directory), W_OK)?;
            self.may_part_with(last.directory, victim, as_directory)?;
            return self.inquiry.remove(last.directory, last.name, node);
        }
        self.may_remove(last.directory, victim, as_directory)?;
        if entry.is_mount_point() {
            return Err(EBUSY);
        }
        if entry.newest_child().is_some() {
            return Err(ENOTEMPTY);
        }
        Ok(self.tree.delete(victim.entry, last.name))
    }
}
