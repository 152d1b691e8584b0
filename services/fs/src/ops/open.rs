//! Opening: finding or making the file under the tree's lock, then preparing its description without it.

use crate::FileService;
use crate::caller::Caller;
use crate::data::{devices::Device, pipe::Joining};
use crate::file_system::Type;
use crate::generated::GeneratedFile;
use crate::handles::{Description, Slot, Target};
use crate::inode::{Body, Claim, Inode, Template, now};
use crate::tree::name::{Name, StoredName};
use crate::tree::walk::{Link, LinkCount, Walk, require_known};
use crate::tree::{Place, Tree};
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::*;
use tessera_api::errno::*;
use tessera_api::readiness::ALWAYS_READY;
use tessera_api::{
    CredentialId, Executable, Handle, Metadata, Opened, Origin, Viewer, device_parts, is_terminal_major,
};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Text, try_box, try_to_vec};

/// Checked `O_*` flags.
#[derive(Clone, Copy)]
struct Flags(u32);

impl Flags {
    #[inline]
    fn new(flags: u32) -> Result<Self> {
        let flags = Self(if flags & O_PATH == 0 { flags } else { flags & (O_PATH | O_DIRECTORY | O_NOFOLLOW) });
        let creates_directory = flags.has(O_CREAT) && flags.has(O_DIRECTORY);
        let useless_temporary = flags.has(__O_TMPFILE) && !(flags.has(O_DIRECTORY) && flags.has(O_ACCMODE));
        if creates_directory || useless_temporary { Err(EINVAL) } else { Ok(flags) }
    }

    #[inline]
    fn has(self, any: u32) -> bool {
        self.0 & any != 0
    }

    #[inline]
    fn reads(self) -> bool {
        !self.has(O_WRONLY | O_PATH)
    }

    #[inline]
    fn writes(self) -> bool {
        matches!(self.0 & O_ACCMODE, O_WRONLY | O_RDWR)
    }

    /// The permissions that they take. The fourth access mode takes both, and gives neither.
    #[inline]
    fn permissions(self) -> u32 {
        let read = if self.0 & O_ACCMODE == O_WRONLY { 0 } else { R_OK };
        read | if self.has(O_ACCMODE | O_TRUNC) { W_OK } else { 0 }
    }
}

/// A handle whose slot is still empty.
struct Reserved<'a> {
    handle: Handle,
    slot: &'a Slot,
    inode: Arc<Inode>,
    mount_flags: u32,
}

impl Walk<'_> {
    /// Finds the file for `O_CREAT`, or makes it. Says whether it is new.
    #[inline(never)]
    fn find_or_create(&mut self, at: Handle, path: &[u8], flags: Flags, mode: u32) -> Result<(Place, bool)> {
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
                self.may_change(directory).map_err(|error| if error == EPERM { EACCES } else { error })?;
                return Ok((self.create(directory, last.name, mode, 0, Body::empty(S_IFREG)?)?, true));
            };
            if self.tree[place.entry].kind != S_IFLNK || flags.has(O_EXCL | O_NOFOLLOW) {
                break self.tree.visible(place);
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
        inode.awaits_name.store(!flags.has(O_EXCL), Relaxed);
        let mut name = Text::default();
        write!(name, "#{}", inode.number)?;
        let entry = self.tree.make_entry(Some(directory.entry), Name::new(&name.0).to_stored()?, inode)?;
        Ok(Place { entry, ..directory })
    }
}

impl FileService {
    #[inline(always)]
    fn reserve(&self, tree: &mut Tree, place: Place, writes: bool) -> Result<Reserved<'_>> {
        let (handle, slot) = self.handles.allocate(tree, place, writes)?;
        Ok(Reserved { handle, slot, inode: tree[place.entry].inode.clone(), mount_flags: tree[place.mount].flags })
    }

    #[inline]
    pub(crate) fn open_path(&self, origin: Origin, path: &[u8], flags: u32, mode: u32) -> Result<Opened> {
        let (mut flags, mode) = (Flags::new(flags)?, S_IFREG | mode & 0o7777);
        let caller = self.credentials.caller(origin.credential)?;
        let following = if flags.has(O_NOFOLLOW) { AT_SYMLINK_NOFOLLOW } else { 0 };
        let reserved = self.walk_as(&caller, origin, |walk| {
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
            let reserved = self.reserve(walk.tree, place, flags.writes() && walk.tree[place.entry].kind == S_IFREG);
            if flags.has(__O_TMPFILE) {
                walk.tree.release(place.entry);
            }
            reserved
        })?;
        let (handle, viewer) = (reserved.handle, Viewer { process: origin.process, credential: origin.credential });
        self.prepare(reserved, flags, &caller, viewer).inspect_err(|_| self.free_handle(handle))
    }

    /// Fills a reserved slot, and does what opening does to the file.
    #[inline(always)]
    fn prepare(&self, reserved: Reserved<'_>, flags: Flags, caller: &Caller, viewer: Viewer) -> Result<Opened> {
        let Reserved { handle, slot, inode, mount_flags } = reserved;
        let mut opened = Opened { handle, readiness: ALWAYS_READY, kind: inode.kind, terminal: 0 };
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
                    if flags.has(O_TRUNC) {
                        inode.resize(0)?;
                        caller.taint(inode);
                    }
                    if let Some(claim) = description.claim.take_if(|_| !flags.writes()) {
                        inode.drop_claim(claim);
                    }
                }
                Target::File
            }
            _ => self.open_special(inode, flags, viewer, &mut opened)?,
        };
        slot.fill(description);
        Ok(opened)
    }

    /// Opens anything but a regular file of a tmpfs.
    #[inline(never)]
    fn open_special(&self, inode: &Inode, flags: Flags, viewer: Viewer, opened: &mut Opened) -> Result<Target> {
        match &inode.body {
            _ if flags.has(O_DIRECT) => Err(EINVAL),
            Body::Generated(node) => {
                try_box(GeneratedFile { node: node.id, viewer, text: None }).map(Target::Generated)
            }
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
                if is_terminal_major(device_parts(number).0) {
                    opened.terminal = number;
                    return Ok(Target::Elsewhere);
                }
                Device::numbered(number).map(Target::Device).ok_or(ENXIO)
            }
            _ => Err(ENXIO),
        }
    }

    pub(crate) fn open_program(&self, origin: Origin, path: &[u8], flags: u32) -> Result<Executable> {
        require_known(flags, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)?;
        let Reserved { handle, slot, inode, mount_flags } = self.walk(origin, |walk| {
            let place = walk.find(origin.at, path, flags)?;
            match walk.inode(place).body {
                Body::File(_) => walk.require_access(place, X_OK).and_then(|()| self.reserve(walk.tree, place, false)),
                _ if walk.inode(place).kind == S_IFLNK => Err(ELOOP),
                _ => Err(EACCES),
            }
        })?;
        inode.claim(Claim::Execute).inspect_err(|_| self.free_handle(handle))?;
        let file = inode.metadata();
        let mut description = Description::new(inode, mount_flags);
        (description.target, description.readable, description.claim) = (Target::File, true, Some(Claim::Execute));
        slot.fill(description);
        let ignored = if mount_flags & MS_NOSUID == 0 { 0 } else { S_ISUID | S_ISGID };
        Ok(Executable { handle, mode: file.mode & !ignored, user: file.user, group: file.group })
    }

    pub(crate) fn open_node(&self, credential: CredentialId, mode: u32, label: &[u8]) -> Result<Opened> {
        let (caller, kind) = (self.credentials.caller(credential)?, mode & S_IFMT);
        let home = if kind == S_IFSOCK { self.standard.sockets } else { self.standard.anonymous };
        // Those of no kind are all one node on Linux, which is root's.
        let (user, group) = if kind == 0 { (0, 0) } else { (caller.user, caller.group) };
        let (template, name) = (Template { mode, user, group, special: 0 }, Name::new(label).to_stored()?);
        let mut tree = self.tree.lock();
        let inode = Inode::new(&tree[home.entry].inode.file_system, template, Body::Nothing, now())?;
        let place = Place { entry: tree.make_entry(None, name, inode)?, ..home };
        let reserved = self.reserve(&mut tree, place, false);
        tree.release(place.entry);
        drop(tree);
        let Reserved { handle, slot, inode, mount_flags } = reserved?;
        let mut description = Description::new(inode, mount_flags);
        (description.target, description.readable, description.writable) = (Target::Elsewhere, true, true);
        slot.fill(description);
        Ok(Opened { handle, readiness: ALWAYS_READY, kind, terminal: 0 })
    }

    pub(crate) fn open_pipe(&self, credential: CredentialId) -> Result<[Opened; 2]> {
        let (caller, pipes) = (self.credentials.caller(credential)?, self.standard.pipes);
        let template = Template { mode: S_IFIFO | 0o600, user: caller.user, group: caller.group, special: 0 };
        let mut tree = self.tree.lock();
        let inode = Inode::new(&tree[pipes.entry].inode.file_system, template, Body::empty(S_IFIFO)?, now())?;
        let place = Place { entry: tree.make_entry(None, StoredName::default(), inode)?, ..pipes };
        let ends = [O_RDONLY, O_WRONLY].map(|flags| (self.reserve(&mut tree, place, false), Flags(flags)));
        tree.release(place.entry);
        drop(tree);
        let ends = ends.map(|(reserved, flags)| {
            let reserved = reserved?;
            let handle = reserved.handle;
            self.prepare(reserved, flags, &caller, Viewer::default()).inspect_err(|_| self.free_handle(handle))
        });
        match ends {
            [Ok(reader), Ok(writer)] => Ok([reader, writer]),
            [Ok(end), Err(error)] | [Err(error), Ok(end)] => self.let_go(end.handle).and(Err(error)),
            [Err(error), Err(_)] => Err(error),
        }
    }
}
