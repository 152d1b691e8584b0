//! A tree of files that a service makes up on demand, and that programs mount by the service's name.

use crate::errno::{EACCES, EINVAL, EIO, ENAMETOOLONG, ENOENT, EOPNOTSUPP, EPERM};
use crate::{ContextId, CredentialId, Handle, Pid};
use linux_raw_sys::general::{NAME_MAX, S_IFCHR, S_IFDIR, S_IFLNK, S_IFMT, S_IFREG};
use tessera_sdk::link::{Argument, Incoming, Outgoing, Room};
use tessera_sdk::{Error, Lease, LeaseMut, Result, interface, plain, system};
use zerocopy::{FromBytes, IntoBytes};

/// Who is looking.
#[plain]
pub struct Viewer {
    /// The process.
    pub process: Pid,
    /// Its credentials.
    pub credential: CredentialId,
}

/// The id of the tree's root.
pub const GENERATED_ROOT: u64 = 1;

/// In place of the offset of a write: at the file's end, for `O_APPEND`.
pub const END_OF_FILE: u64 = u64::MAX;

/// The file that a call is about. A call that brings one from before a restart fails before its method runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId {
    /// The service's number for it.
    pub id: u64,
    /// The [life](Generated::life) in which the service gave that number, or [`NodeId::ANY_LIFE`].
    pub life: u64,
}

impl NodeId {
    /// For a number that means the same after a restart.
    pub const ANY_LIFE: u64 = 0;
    /// The tree's root.
    pub const ROOT: Self = Self { id: GENERATED_ROOT, life: Self::ANY_LIFE };
}

impl From<u64> for NodeId {
    fn from(id: u64) -> Self {
        Self { id, life: Self::ANY_LIFE }
    }
}

/// Only the callee can check the life: a call may wait for a restart, and so arrive in a later one than it set out for.
impl<'a> Argument<'a> for NodeId {
    const ROOM: Room = Room::Words(2);

    #[inline(always)]
    fn send(self, call: &mut Outgoing<'a>) -> Result<()> {
        [self.id, self.life].send(call)
    }

    #[inline(always)]
    fn receive(call: &mut Incoming<'a>) -> Result<Self> {
        let [id, life]: [u64; 2] = Argument::receive(call)?;
        if life == Self::ANY_LIFE || life == system::life() { Ok(Self { id, life }) } else { Err(Error::DEAD) }
    }
}

/// A file of the tree.
#[plain]
pub struct GeneratedNode {
    /// The service's number for it, above [`GENERATED_ROOT`], which is also its inode number. It holds no resource.
    /// Programs may have a removed file open, so its number must not go to another while the service lives.
    pub id: u64,
    /// The size that `stat` shows. Reads do not depend on it.
    pub size: u64,
    /// The kind and permissions.
    pub mode: u32,
    /// The owner.
    pub user: u32,
    /// The group.
    pub group: u32,
    /// For a character device, its place under `dev` in the service's manifest.
    pub device: u16,
    /// Non-zero for a link that leads straight to a file, by [`Generated::follow`]. Only `proc` may have those.
    pub direct: u16,
}

impl GeneratedNode {
    /// A regular file. Like the other kinds, it belongs to root.
    pub fn file(id: u64, permissions: u32) -> Self {
        Self { id, mode: S_IFREG | permissions, ..Self::default() }
    }

    /// A directory.
    pub fn directory(id: u64, permissions: u32) -> Self {
        Self { id, mode: S_IFDIR | permissions, ..Self::default() }
    }

    /// A symbolic link.
    pub fn link(id: u64) -> Self {
        Self { id, mode: S_IFLNK | 0o777, ..Self::default() }
    }

    /// A file that can block and be polled: opening it opens the service's [`Device`](crate::Device) with this place
    /// under `dev`.
    pub fn device(id: u64, permissions: u32, device: u8) -> Self {
        Self { id, mode: S_IFCHR | permissions, device: device.into(), ..Self::default() }
    }

    /// Whether it is a directory.
    pub fn is_directory(&self) -> bool {
        self.mode & S_IFMT == S_IFDIR
    }
}

/// An entry of a directory.
#[plain]
pub struct GeneratedEntry {
    /// The file.
    pub node: GeneratedNode,
    /// The position of the next entry, which is higher than this one's.
    pub next: u64,
    length: usize,
    name: [[u8; 32]; 8],
}

impl GeneratedEntry {
    /// `ENAMETOOLONG` for a name of more than 255 bytes.
    #[inline]
    pub fn new(name: &[u8], node: GeneratedNode, next: u64) -> Result<Self> {
        let mut entry = Self { node, next, length: name.len(), ..Self::default() };
        let room = &mut entry.name.as_flattened_mut()[..NAME_MAX as usize];
        room.get_mut(..name.len()).ok_or(ENAMETOOLONG)?.copy_from_slice(name);
        Ok(entry)
    }

    /// Its name.
    #[inline]
    pub fn name(&self) -> &[u8] {
        self.name.as_flattened().get(..self.length).unwrap_or_default()
    }
}

/// What comes before each name in the result of [`Generated::entries`].
#[plain]
pub struct PackedEntry {
    /// The file's number.
    pub id: u64,
    /// The position of the next entry.
    pub next: u64,
    /// The file's kind and permissions.
    pub mode: u32,
    /// The length of the name.
    pub length: u32,
}

impl PackedEntry {
    /// Takes the first entry and its name off the front of `bytes`. `EIO` if they are not all there.
    pub fn take<'a>(bytes: &mut &'a [u8]) -> Result<(Self, &'a [u8])> {
        let (entry, rest) = Self::read_from_prefix(bytes).map_err(|_| EIO)?;
        let (name, rest) = rest.split_at_checked(entry.length as usize).ok_or(EIO)?;
        *bytes = rest;
        Ok((entry, name))
    }
}

/// The file that a direct link leads to.
#[plain]
pub struct LinkTarget {
    /// A handle of `fs` that someone else holds; or [`Handle::WORKING_DIRECTORY`], or for the root [`Handle::NONE`].
    pub handle: Handle,
    /// The context whose directory or root is meant.
    pub context: ContextId,
}

/// A regular file of the tree that was opened. It holds no resource.
#[plain]
pub struct OpenGenerated {
    /// The number to read and write it by, which may stand for more than its id did.
    pub node: u64,
    /// Non-zero if it has no text to keep: each read is a [`Generated::read`].
    pub unbuffered: u64,
}

/// The tree. One that is only read needs just the first two methods.
///
/// `fs` has checked the viewer against the modes and owners that the tree gave. It holds no lock while it calls, so the
/// service may call back.
#[interface]
pub trait Generated {
    /// The first entry at or after `position`, which starts at zero; `ENOENT` if there is none. No `.` or `..`.
    fn entry(&self, viewer: Viewer, directory: NodeId, position: u64) -> Result<GeneratedEntry>;

    /// Makes a file's contents or a link's text, and returns what [`copy_out`](crate::copy_out) does.
    fn contents(&self, viewer: Viewer, node: NodeId, into: LeaseMut<'_>) -> Result<usize>;

    /// The root's permissions and owner, which a mount keeps for as long as it lasts.
    fn root(&self) -> Result<GeneratedNode> {
        Ok(GeneratedNode::directory(GENERATED_ROOT, 0o555))
    }

    /// Finds a name in a directory, or gives `ENOENT`. By default it goes through the entries.
    fn look_up(&self, viewer: Viewer, directory: NodeId, name: &[u8]) -> Result<GeneratedNode> {
        let mut entry = self.entry(viewer, directory, 0)?;
        while entry.name() != name {
            entry = self.entry(viewer, directory, entry.next)?;
        }
        Ok(entry.node)
    }

    /// Makes the checks that a regular file's mode does not express, for an `open` with these `O_*` flags.
    fn open(&self, _viewer: Viewer, node: NodeId, _flags: u32) -> Result<OpenGenerated> {
        Ok(OpenGenerated { node: node.id, unbuffered: 0 })
    }

    /// Reads a file that `open` made unbuffered, and returns how many bytes it gave. The viewer is the opener.
    fn read(&self, _viewer: Viewer, _node: NodeId, _offset: u64, _into: LeaseMut<'_>) -> Result<usize> {
        Err(EINVAL)
    }

    /// Writes at an offset or at [`END_OF_FILE`], and returns how many bytes it took. The viewer is the opener.
    fn write(&self, _viewer: Viewer, _node: NodeId, _offset: u64, _from: Lease<'_>) -> Result<usize> {
        Err(EACCES)
    }

    /// `truncate` and `O_TRUNC`. `EOPNOTSUPP` says that the file keeps no length, and so `O_TRUNC` has nothing to do.
    fn resize(&self, _viewer: Viewer, _node: NodeId, _size: u64) -> Result<()> {
        Err(EOPNOTSUPP)
    }

    /// Makes an empty file or directory, and returns it. `new` lacks only its id. `EEXIST` if the name is taken.
    fn create_entry(
        &self,
        _viewer: Viewer,
        _directory: NodeId,
        _name: &[u8],
        _new: GeneratedNode,
    ) -> Result<GeneratedNode> {
        Err(EPERM)
    }

    /// Removes a name. `ENOENT` unless it still is that of the file `id`, and `ENOTEMPTY` if that has entries.
    fn remove_entry(&self, _viewer: Viewer, _directory: NodeId, _name: &[u8], _id: u64) -> Result<()> {
        Err(EPERM)
    }

    /// Where a direct link leads. Only `proc` is asked.
    fn follow(&self, _viewer: Viewer, _node: NodeId) -> Result<LinkTarget> {
        Err(EINVAL)
    }

    /// Fills `into` with [`PackedEntry`]s from `position` on, so that a listing takes few calls. Keep the default.
    fn entries(&self, viewer: Viewer, directory: NodeId, position: u64, into: &mut [u8]) -> Result<usize> {
        let (mut position, mut filled) = (position, 0);
        loop {
            let entry = match self.entry(viewer, directory, position) {
                Err(error) if error == ENOENT || filled != 0 => return Ok(filled),
                entry => entry?,
            };
            let (GeneratedNode { id, mode, .. }, name) = (entry.node, entry.name());
            let Some(room) = into[filled..].get_mut(..size_of::<PackedEntry>() + name.len()) else { return Ok(filled) };
            let (head, tail) = room.split_at_mut(size_of::<PackedEntry>());
            head.copy_from_slice(PackedEntry { id, next: entry.next, mode, length: name.len() as u32 }.as_bytes());
            tail.copy_from_slice(name);
            (position, filled) = (entry.next, filled + room.len());
        }
    }

    /// What `fs` puts in each [`NodeId`] that it learns of from now on. Keep the default.
    fn life(&self) -> Result<u64> {
        Ok(system::life())
    }
}
