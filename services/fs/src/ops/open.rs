//! Opening: finding or making the file under the tree's lock, then preparing its description without it.

use super::open_flags::Flags;
use crate::FileService;
use crate::caller::Caller;
use crate::data::{devices::Device, pipe::Joining};
use crate::file_system::Type;
use crate::handles::{Description, Slot, Target};
use crate::inode::{Body, Claim, Inode, mark, now};
use crate::standard::decimal;
use crate::tree::context::{Context, OpenPlace, Use};
use crate::tree::name::Name;
use crate::tree::walk::{Link, LinkCount, SCOPED, Walk, require_known};
use crate::tree::{Place, Tree};
use linux_raw_sys::general::*;
use tessera_api::errno::*;
use tessera_api::readiness::ALWAYS_READY;
use tessera_api::{
    CredentialId, Executable, Handle, Metadata, Opened, Origin, SERVICE_MAJOR, Viewer, device_parts, is_terminal_major,
};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Text, try_to_vec};

/// A handle whose slot is still empty.
pub struct Reserved<'a> {
    pub handle: Handle,
    pub slot: &'a Slot,
    pub inode: Arc<Inode>,
    pub mount_flags: u32,
}

impl Walk<'_> {
    /// Finds the file for `O_CREAT`, or makes it. Says whether it is new.
    #[inline(never)]
    fn find_or_create(&mut self, at: Handle, path: &[u8], flags: Flags, mode: u32) -> Result<(Place, bool)> {
        if let Some(made) = self.inquiry.created() {
            return Ok((made, true));
        }
        let (mut links, mut text) = (LinkCount::default(), None);
        let mut last = self.find_last(at, path, &mut links)?;
        let existing = loop {
            if !last.name.is_ordinary() {
                break self.step(last.directory, last.name)?;
            }
            if last.trailing_slash {
                return Err(EISDIR);
            }
            let directory = last.directory;
            let Some(place) = self.child(&last)? else {
                self.tree[directory.mount].require_writable()?;
                match self.inode(directory).file_system.kind {
                    kind if kind.is_writable() => {}
                    Type::Served(..) => return self.create_served(directory, last.name, mode),
                    _ => return Err(EACCES),
                }
                self.may_change(directory)?;
                return Ok((self.create(directory, last.name, mode, 0, Body::empty(S_IFREG)?)?, true));
            };
            if self.tree[place.entry].kind != S_IFLNK || flags.has(O_EXCL | O_NOFOLLOW) {
                break self.enter(place)?;
            }
            match self.read(directory, place, true, &mut links)? {
                Link::Direct(target) => break target,
                // A copy, since making the file changes the tree that holds the link.
                Link::Text(target) => {
                    last = self.find_last_of_link(directory, text.insert(try_to_vec(target)?), &mut links)?;
                }
            }
        };
        match self.tree[existing.entry].kind {
            _ if flags.has(O_EXCL) => Err(EEXIST),
            S_IFDIR => Err(EISDIR),
            _ => Ok((existing, false)),
        }
    }

    /// Checks that a file which was not just made may be opened.
    #[inline(always)]
    fn may_open(&self, place: Place, flags: Flags) -> Result<()> {
        let (inode, wanted) = (self.inode(place), flags.permissions());
        match inode.kind {
            kind if kind != S_IFDIR && flags.has(O_DIRECTORY) => return Err(ENOTDIR),
            _ if flags.has(O_PATH) => return Ok(()),
            S_IFREG => {}
            S_IFLNK => return Err(ELOOP),
            S_IFDIR if wanted & W_OK != 0 => return Err(EISDIR),
            S_IFCHR | S_IFBLK if self.tree[place.mount].flags & MS_NODEV != 0 => return Err(EACCES),
            _ => {}
        }
        self.require_access(place, wanted)?;
        if wanted & W_OK != 0 && flags.0 & (O_APPEND | O_TRUNC) != O_APPEND {
            inode.forbid(FS_APPEND_FL)?;
        }
        if flags.has(O_NOATIME) && !self.caller.owns(&inode.metadata()) { Err(EPERM) } else { Ok(()) }
    }

    /// Makes a file that has no name, and returns its entry with a reference for the caller.
    #[cold]
    fn make_temporary(&mut self, directory: Place, flags: Flags, mode: u32) -> Result<Place> {
        self.require_search(directory)?;
        self.require_access(directory, W_OK)?;
        if !self.inode(directory).file_system.kind.is_writable() {
            return Err(EOPNOTSUPP);
        }
        let inode = self.new_inode(directory, mode, 0, Body::empty(S_IFREG)?, now())?;
        inode.attributes.lock().links = 0;
        inode.mark(mark::AWAITS_NAME, !flags.has(O_EXCL));
        let mut name = Text::default();
        write!(name, "#{}", inode.number)?;
        let entry = self.tree.make_entry(Some(directory.entry), Name::new(&name.0).to_stored()?, inode)?;
        Ok(Place { entry, ..directory })
    }
}

impl FileService {
    #[inline(always)]
    pub(super) fn reserve(
        &self,
        tree: &mut Tree,
        place: Place,
        usage: Use,
        opener: CredentialId,
    ) -> Result<Reserved<'_>> {
        let (handle, slot) = self.handles.allocate(tree, OpenPlace { place, usage, opener })?;
        Ok(Reserved { handle, slot, inode: tree[place.entry].inode.clone(), mount_flags: tree[place.mount].flags })
    }

    /// `openat2`. A walk that has a scope runs in a context of its own, whose root is the top of the scope.
    pub(crate) fn open_held(&self, origin: Origin, path: &[u8], flags: u32, mode: u32, resolve: u32) -> Result<Opened> {
        require_known(
            resolve,
            RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS | RESOLVE_CACHED | SCOPED,
        )?;
        match resolve & SCOPED {
            SCOPED => return Err(EINVAL),
            // Every name is in memory, so only a change is more than the cache can do.
            _ if resolve & RESOLVE_CACHED != 0 && flags & (O_CREAT | O_TRUNC | __O_TMPFILE) != 0 => return Err(EAGAIN),
            0 => return self.open_path(origin, path, flags, mode, resolve),
            RESOLVE_BENEATH if path.starts_with(b"/") => return Err(EXDEV),
            _ => {}
        }
        let mut tree = self.tree.lock();
        let (root, outer) = (tree.start(origin.context, origin.at)?, *tree.context(origin.context)?);
        if !tree[root.entry].is_directory() {
            return Err(ENOTDIR);
        }
        let context = tree.add_context(Context { root, working_directory: root, ..outer })?;
        drop(tree);
        let opened =
            self.open_path(Origin { context, at: Handle::WORKING_DIRECTORY, ..origin }, path, flags, mode, resolve);
        self.tree.lock().remove_context(context).and(opened)
    }

    #[inline]
    pub(crate) fn open_path(&self, origin: Origin, path: &[u8], flags: u32, mode: u32, resolve: u32) -> Result<Opened> {
        let (mut flags, mode) = (Flags::new(flags)?, S_IFREG | mode & 0o7777);
        let caller = self.credentials.caller(origin.credential)?;
        let following = if flags.has(O_NOFOLLOW) { AT_SYMLINK_NOFOLLOW } else { 0 };
        let reserved = self.walk_as(&caller, origin, |walk| {
            walk.resolve = resolve;
            let (mut place, mut is_new) = match flags.has(O_CREAT) {
                true => walk.find_or_create(origin.at, path, flags, mode)?,
                false => (walk.find_in_line(origin.at, path, following)?, false),
            };
            if flags.has(__O_TMPFILE) {
                (place, is_new) = (walk.make_temporary(place, flags, mode)?, true);
            }
            if is_new {
                flags.0 &= !O_TRUNC;
            } else {
                walk.may_open(place, flags)?;
            }
            let reserved = self.reserve(walk.tree, place, flags.usage(walk.tree[place.entry].kind), origin.credential);
            if flags.has(__O_TMPFILE) {
                walk.tree.release(place.entry);
            }
            reserved
        })?;
        self.complete(reserved, flags, &caller, Viewer { process: origin.process, credential: origin.credential })
    }

    /// Fills a reserved slot, and does what opening does to the file; or else frees the handle.
    #[inline(always)]
    pub(super) fn complete(
        &self,
        reserved: Reserved<'_>,
        flags: Flags,
        caller: &Caller,
        viewer: Viewer,
    ) -> Result<Opened> {
        let handle = reserved.handle;
        self.prepare(reserved, flags, caller, viewer).inspect_err(|_| self.free_handle(handle))
    }

    #[inline(always)]
    fn prepare(&self, reserved: Reserved<'_>, flags: Flags, caller: &Caller, viewer: Viewer) -> Result<Opened> {
        let Reserved { handle, slot, inode, mount_flags } = reserved;
        let mut opened = Opened { handle, readiness: ALWAYS_READY, kind: inode.kind as u16, is_cut: 0, device: 0 };
        let untraced = flags.has(O_NOATIME) || (inode.kind == S_IFDIR && mount_flags & MS_NODIRATIME != 0);
        let mut description = Description::new(inode, mount_flags | if untraced { MS_NOATIME } else { 0 });
        (description.readable, description.writable) = (flags.reads(), flags.writes());
        let inode = &description.inode;
        description.target = match &inode.body {
            _ if flags.has(O_PATH) => Target::Path,
            Body::File(_) => {
                if flags.has(O_ACCMODE | O_TRUNC) {
                    inode.claim(Claim::Write)?;
                    description.claim = Some(Claim::Write);
                }
                self.break_leases(inode, flags.0)?;
                if flags.has(O_TRUNC) {
                    opened.is_cut = (inode.resize(0, 0)?.cut.inode != 0).into();
                    inode.note_modified();
                    caller.taint(inode);
                }
                if let Some(claim) = description.claim.take_if(|_| !flags.writes()) {
                    inode.drop_claim(claim);
                }
                Target::File
            }
            _ => self.open_special(inode, flags, viewer, &mut opened)?,
        };
        if inode.may_be_watched() && !flags.has(O_PATH) {
            self.notify(handle, inode, IN_OPEN);
            if flags.has(O_TRUNC) && inode.kind == S_IFREG {
                self.notify(handle, inode, IN_MODIFY);
            }
        }
        slot.fill(description);
        Ok(opened)
    }

    /// Opens anything but a regular file of a tmpfs.
    #[inline(never)]
    fn open_special(&self, inode: &Inode, flags: Flags, viewer: Viewer, opened: &mut Opened) -> Result<Target> {
        match &inode.body {
            _ if flags.has(O_DIRECT) => Err(EINVAL),
            Body::Generated { .. } if inode.kind != S_IFCHR => self.open_generated(inode, viewer, flags.0),
            Body::Pipe(pipe) => {
                let (named, blocking) = (inode.file_system.kind != Type::Pipes, !flags.has(O_NONBLOCK));
                let how = Joining { reads: flags.reads(), writes: flags.writes(), blocking, named };
                opened.readiness = opened.handle.0;
                pipe.join(&self.readiness, opened.handle, how).map(|()| Target::Pipe { named })
            }
            _ if inode.kind == S_IFDIR => Ok(Target::Directory),
            _ if inode.kind == S_IFCHR => {
                let Metadata { special: number, links, .. } = inode.metadata();
                // A descriptor can keep the node of a closed terminal, whose number may by now be another user's.
                if links == 0 && inode.file_system.kind == Type::PseudoTerminals {
                    return Err(EIO);
                }
                let (major, _) = device_parts(number);
                if is_terminal_major(major) || major == SERVICE_MAJOR {
                    opened.device = number;
                    return Ok(Target::Elsewhere);
                }
                Device::numbered(number).map(Target::Device).ok_or(ENXIO)
            }
            _ => Err(ENXIO),
        }
    }

    pub(crate) fn open_program(&self, origin: Origin, path: &[u8], flags: u32) -> Result<Executable> {
        require_known(flags, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)?;
        let caller = self.credentials.caller(origin.credential)?;
        let Reserved { handle, slot, inode, mount_flags } = self.walk_as(&caller, origin, |walk| {
            let place = walk.find(origin.at, path, flags)?;
            match walk.inode(place).body {
                Body::File(_) => {
                    walk.require_access(place, X_OK)?;
                    self.reserve(walk.tree, place, Use::Reading, origin.credential)
                }
                _ if walk.inode(place).kind == S_IFLNK => Err(ELOOP),
                _ => Err(EACCES),
            }
        })?;
        let claimed = self.break_leases(&inode, O_RDONLY).and_then(|()| inode.claim(Claim::Execute));
        claimed.inspect_err(|_| self.free_handle(handle))?;
        // The set-id bits must be those of a mode that lets the caller run it, and the mode may have changed.
        let file @ Metadata { mode, user, group, .. } = inode.metadata();
        if !caller.may(&file, X_OK) {
            inode.drop_claim(Claim::Execute);
            self.free_handle(handle);
            return Err(EACCES);
        }
        self.notify(handle, &inode, IN_OPEN);
        let unreadable = caller.require(&inode, R_OK).is_err().into();
        let (mode, capabilities) = match mount_flags & MS_NOSUID {
            0 => (mode, inode.capabilities()),
            _ => (mode & !(S_ISUID | S_ISGID), [0; _]),
        };
        let mut description = Description::new(inode, mount_flags);
        (description.target, description.readable, description.claim) = (Target::File, true, Some(Claim::Execute));
        slot.fill(description);
        Ok(Executable { handle, mode, user, group, capabilities, unreadable })
    }

    pub(crate) fn open_terminal_node(&self, origin: Origin, number: u32, flags: u32) -> Result<Opened> {
        let (caller, name) = (self.credentials.caller(origin.credential)?, decimal(number)?);
        let (top, flags) = (self.standard.pseudo_terminals, Flags::new(flags & !(O_CREAT | O_TMPFILE))?);
        let mut tree = self.tree.lock();
        let mounts = &tree[tree.context(origin.context)?.namespace].mounts;
        let mount = mounts.iter().copied().find(|&mount| tree[mount].top == top).ok_or(ENODEV)?;
        let entry = tree.child(top, Name::new(&name.0)).ok_or(EIO)?;
        let reserved = self.reserve(&mut tree, Place { entry, mount }, Use::Reading, origin.credential)?;
        drop(tree);
        self.complete(reserved, flags, &caller, Viewer::default())
    }
}
