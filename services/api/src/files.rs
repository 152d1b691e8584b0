//! Names, attributes and locks of files: what `fs` offers besides [`Stream`](crate::Stream).

use crate::{CredentialId, Handle, Pid, Transfer};
use tessera_sdk::{Lease, LeaseMut, MemoryObject, Result, Shared, interface, plain};

/// A root, a working directory, a umask and a mount namespace.
#[plain]
pub struct ContextId(pub u32);

impl ContextId {
    /// The context that exists from the start: at the root, with umask 022.
    pub const INITIAL: Self = Self(0);
    /// No context, as a process has once its threads are ending.
    pub const NONE: Self = Self(u32::MAX);
}

impl Handle {
    /// As [`Origin::at`]: the context's working directory.
    pub const WORKING_DIRECTORY: Self = Self(u32::MAX);
    /// Nothing that is open. As [`Origin::at`] it fails a relative path with `EBADF`.
    pub const NONE: Self = Self(u32::MAX - 1);
}

/// Among the flags of a [`Transfer`] or of [`Files::set_size`]: the caller's `RLIMIT_FSIZE` is finite, so `fs` must ask
/// what it is. Then `EFBIG` means that it was reached.
pub const SIZE_LIMITED: u32 = 1 << 31;

/// Who looks a path up, and from where.
#[plain]
pub struct Origin {
    /// The caller's context.
    pub context: ContextId,
    /// Where a relative path starts. With `AT_EMPTY_PATH` and an empty path it is the file itself.
    pub at: Handle,
    /// The caller's process, for `/proc/self`.
    pub process: Pid,
    /// The caller's credentials.
    pub credential: CredentialId,
}

/// A file that was opened.
#[plain]
pub struct Opened {
    /// Its handle, for this interface and for `Stream`.
    pub handle: Handle,
    /// Its readiness slot, or [`ALWAYS_READY`](crate::readiness::ALWAYS_READY).
    pub readiness: u32,
    /// The `S_IFMT` bits of its mode.
    pub kind: u16,
    /// Non-zero if `O_TRUNC` has made a [`Cut`] at zero.
    pub is_cut: u16,
    /// Zero, or the [device number](device_number) of a terminal or of a service's [`Device`](crate::Device). Then
    /// the opener also opens it in that service, and transfers go there.
    pub device: u32,
}

/// A file that has lost pages, of which private mappings may have copies. Whoever asked for that passes this on to
/// [`Memory::drop_copies`](crate::Memory::drop_copies).
#[plain]
pub struct Cut {
    /// Its inode number, or zero if there is nothing to do.
    pub inode: u64,
    /// Its file system's device number.
    pub device: u64,
    /// Its new size.
    pub size: u64,
}

/// Packs a device's numbers as Linux's `stat` does.
pub const fn device_number(major: u32, minor: u32) -> u32 {
    (minor & 0xff) | major << 8 | (minor & !0xff) << 12
}

/// The major and minor of a [`device_number`].
pub const fn device_parts(device: u32) -> (u32, u32) {
    (device >> 8 & 0xfff, (device & 0xff) | (device >> 12 & !0xff))
}

/// A time since 1970.
#[plain]
pub struct Timestamp {
    /// Whole seconds.
    pub seconds: i64,
    /// Nanoseconds; or, when setting, `UTIME_NOW` or `UTIME_OMIT`.
    pub nanoseconds: i64,
}

/// What `stat` tells. The preferred block size is always a page.
#[plain]
pub struct Metadata {
    /// The inode number.
    pub inode: u64,
    /// The size in bytes.
    pub size: u64,
    /// The 512-byte blocks in use.
    pub blocks: u64,
    /// The file system's device number.
    pub device: u32,
    /// The device that a special file stands for.
    pub special: u32,
    /// The kind and permissions.
    pub mode: u32,
    /// The number of names.
    pub links: u32,
    /// The owner.
    pub user: u32,
    /// The group.
    pub group: u32,
    /// The last read.
    pub accessed: Timestamp,
    /// The last change of contents.
    pub modified: Timestamp,
    /// The last change of any kind.
    pub changed: Timestamp,
}

/// What `statx` tells.
#[plain]
pub struct ExtendedMetadata {
    /// What `stat` does.
    pub basic: Metadata,
    /// When the file was made, if `known` has `STATX_BTIME`.
    pub born: Timestamp,
    /// The number of its mount, which is never reused.
    pub mount: u64,
    /// `STATX_*`.
    pub known: u64,
    /// `STATX_ATTR_*`.
    pub attributes: u32,
    /// Those that the file system has.
    pub possible_attributes: u32,
}

/// What `statfs` tells. Blocks are pages.
#[plain]
pub struct Volume {
    /// The file system's magic number.
    pub magic: u64,
    /// Its size.
    pub blocks: u64,
    /// The part that is free.
    pub free_blocks: u64,
    /// The most files.
    pub files: u64,
    /// How many more there can be.
    pub free_files: u64,
    /// Its device number.
    pub device: u32,
    /// The `ST_*` flags of the mount.
    pub flags: u32,
}

/// A record lock, or a request for one.
#[plain]
pub struct RecordLock {
    /// Whose it is: a number that names a descriptor table, or an open description.
    pub owner: u64,
    /// The first byte, counted from `whence`.
    pub start: i64,
    /// The length as `fcntl` takes it: zero for all that follows, negative for what comes before.
    pub length: i64,
    /// The process to report to others.
    pub process: Pid,
    /// `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
    pub kind: u16,
    /// `SEEK_SET`, `SEEK_CUR` or `SEEK_END`.
    pub whence: u16,
}

/// A program that may be run.
#[plain]
pub struct Executable {
    /// Open for reading, whatever the permissions. The file cannot be written while this is open or mapped.
    pub handle: Handle,
    /// The mode, without set-id bits that the mount does not honour.
    pub mode: u32,
    /// The owner.
    pub user: u32,
    /// The group.
    pub group: u32,
    /// The start of its `security.capability`; zeros if it has none, or the mount does not honour it.
    pub capabilities: [u32; 5],
    /// Non-zero if the caller may not read it.
    pub unreadable: u32,
}

/// The file system's name space. Paths have no terminating zero, and `flags` are `AT_*` unless said otherwise.
#[interface]
pub trait Files {
    /// Opens with `O_*` flags. Opening a FIFO may sleep.
    fn open(&self, origin: Origin, path: &[u8], flags: u32, mode: u32) -> Result<Opened>;
    /// Opens, with the walk held to `RESOLVE_*` flags.
    fn open_resolving(&self, origin: Origin, path: &[u8], flags: u32, mode: u32, resolve: u32) -> Result<Opened>;
    /// Opens `/dev/pts/N` with `O_*` flags, whatever its permissions.
    fn open_pseudo_terminal(&self, origin: Origin, number: u32, flags: u32) -> Result<Opened>;
    /// `memfd_create`, with `MFD_*` flags.
    fn open_memory(&self, credential: CredentialId, name: &[u8], flags: u32) -> Result<Opened>;
    /// Opens a program for `exec`, if the caller may run it.
    fn open_executable(&self, origin: Origin, path: &[u8], flags: u32) -> Result<Executable>;
    /// Opens a new node that has no name and no contents, for a description whose transfers go elsewhere. With
    /// `S_IFSOCK` in `mode` its path reads as `socket:[INODE]`, and otherwise as the label.
    fn open_anonymous(&self, credential: CredentialId, mode: u32, label: &[u8]) -> Result<Opened>;
    /// Makes a pipe: the end to read, then the end to write.
    fn pipe(&self, credential: CredentialId) -> Result<[Opened; 2]>;
    /// Sets the capacity of a pipe unless `bytes` is zero, and returns it.
    fn pipe_capacity(&self, handle: Handle, credential: CredentialId, bytes: u64) -> Result<u64>;

    /// The attributes of a named file.
    fn status(&self, origin: Origin, path: &[u8], flags: u32) -> Result<Metadata>;
    /// The attributes of an open file.
    fn status_of(&self, handle: Handle) -> Result<Metadata>;
    /// All that is known of a named file.
    fn extended_status(&self, origin: Origin, path: &[u8], flags: u32) -> Result<ExtendedMetadata>;
    /// An open file's position, the number of its mount and its inode number.
    fn describe(&self, handle: Handle) -> Result<[u64; 3]>;
    /// The attributes of a socket's name, if the caller may write to it. `ECONNREFUSED` for any other kind of file.
    fn find_socket(&self, origin: Origin, path: &[u8]) -> Result<Metadata>;
    /// The file system that holds a file.
    fn volume(&self, origin: Origin, path: &[u8], flags: u32) -> Result<Volume>;
    /// Checks `R_OK`, `W_OK` and `X_OK`, by the real ids unless `AT_EACCESS` is given.
    fn access(&self, origin: Origin, path: &[u8], mode: u32, flags: u32) -> Result<()>;
    /// A link's target, cut to fit. An empty path means `origin.at`.
    fn read_link(&self, origin: Origin, path: &[u8], into: &mut [u8]) -> Result<usize>;
    /// The path of `origin.at` from the context's root, as `/proc/N/fd` shows it. For the working directory it is
    /// what `getcwd` gives, or `ENOENT` if that was removed.
    fn path_of(&self, origin: Origin, into: &mut [u8]) -> Result<usize>;

    /// Makes a directory, regular file, FIFO, socket or device, by the kind in `mode`.
    fn make_node(&self, origin: Origin, path: &[u8], mode: u32, device: u32) -> Result<()>;
    /// Makes a symbolic link.
    fn make_symlink(&self, origin: Origin, path: &[u8], target: &[u8]) -> Result<()>;
    /// Gives a file another name, which is relative to `new_at`.
    fn link(&self, origin: Origin, path: &[u8], new_at: Handle, new_path: &[u8], flags: u32) -> Result<()>;
    /// Moves a name, with `RENAME_*` flags.
    fn rename(&self, origin: Origin, path: &[u8], new_at: Handle, new_path: &[u8], flags: u32) -> Result<()>;
    /// Removes a name, or with `AT_REMOVEDIR` an empty directory.
    fn remove(&self, origin: Origin, path: &[u8], flags: u32) -> Result<()>;

    /// Sets the permissions.
    fn set_mode(&self, origin: Origin, path: &[u8], flags: u32, mode: u32) -> Result<()>;
    /// Sets the owner and the group. `u32::MAX` leaves one as it is.
    fn set_owner(&self, origin: Origin, path: &[u8], flags: u32, user: u32, group: u32) -> Result<()>;
    /// Sets the times of access and modification.
    fn set_times(&self, origin: Origin, path: &[u8], flags: u32, times: [Timestamp; 2]) -> Result<()>;
    /// Sets the size. With `AT_EMPTY_PATH` it is `ftruncate`: the handle must be open for writing.
    fn set_size(&self, origin: Origin, path: &[u8], flags: u32, size: u64) -> Result<Cut>;

    /// Copies an extended attribute's value, and returns its length. An empty lease asks only for that.
    fn attribute(&self, origin: Origin, path: &[u8], flags: u32, name: &[u8], into: LeaseMut<'_>) -> Result<usize>;
    /// Likewise for the names of all that the caller may see, each with a zero after it.
    fn attribute_names(&self, origin: Origin, path: &[u8], flags: u32, into: LeaseMut<'_>) -> Result<usize>;
    /// Sets one. `how` has the `XATTR_*` flags.
    fn set_attribute(
        &self,
        origin: Origin,
        path: &[u8],
        flags: u32,
        name: &[u8],
        value: Lease<'_>,
        how: u32,
    ) -> Result<()>;
    /// Removes one.
    fn remove_attribute(&self, origin: Origin, path: &[u8], flags: u32, name: &[u8]) -> Result<()>;

    /// Makes an inotify instance: a stream from which events are read.
    fn open_watcher(&self, credential: CredentialId) -> Result<Opened>;
    /// Watches a file, with `IN_*` flags, and returns the watch's number.
    fn add_watch(&self, watcher: Handle, origin: Origin, path: &[u8], mask: u32) -> Result<u32>;
    /// Ends a watch.
    fn remove_watch(&self, watcher: Handle, number: u32) -> Result<()>;

    /// `fallocate`, with `FALLOC_FL_*` flags.
    fn allocate(&self, transfer: Transfer, mode: u32, offset: u64, length: u64) -> Result<()>;
    /// A file's `F_SEAL_*`.
    fn seals(&self, handle: Handle) -> Result<u32>;
    /// Adds to them.
    fn add_seals(&self, handle: Handle, seals: u32) -> Result<()>;
    /// Moves the position, and returns it.
    fn seek(&self, handle: Handle, offset: i64, whence: u32) -> Result<u64>;
    /// Reads `linux_dirent64` records from the position.
    fn list(&self, handle: Handle, into: LeaseMut<'_>) -> Result<usize>;
    /// Makes what was written durable, as far as the file system keeps anything. `EINVAL` for a pipe or device.
    fn sync(&self, handle: Handle) -> Result<()>;

    /// Takes or drops a record lock. With `wait` it sleeps while another owner is in the way.
    fn lock(&self, handle: Handle, lock: RecordLock, wait: bool) -> Result<()>;
    /// A lock that is in the way of this one, or this one with the kind `F_UNLCK`.
    fn test_lock(&self, handle: Handle, lock: RecordLock) -> Result<RecordLock>;
    /// Drops an owner's record locks on the file, whatever the handle was opened for.
    fn unlock_all(&self, handle: Handle, owner: u64) -> Result<()>;
    /// `flock`, with `LOCK_*` flags. The lock goes with the handle.
    fn lock_whole(&self, handle: Handle, process: Pid, operation: u32) -> Result<()>;
    /// `F_SETLEASE`. The lease goes with the handle, and the process gets `SIGIO` when an opener wants it broken.
    fn set_lease(&self, transfer: Transfer, kind: u32) -> Result<()>;
    /// `F_GETLEASE`.
    fn lease(&self, handle: Handle) -> Result<u32>;

    /// A copy of a context.
    fn copy_context(&self, context: ContextId) -> Result<ContextId>;
    /// Gives a context up.
    fn drop_context(&self, context: ContextId) -> Result<()>;
    /// Sets the context's working directory, or with `root` its root.
    fn change_directory(&self, origin: Origin, path: &[u8], flags: u32, root: bool) -> Result<()>;
    /// The context's umask.
    fn umask(&self, context: ContextId) -> Result<u32>;
    /// Sets the context's umask, and returns the old one.
    fn set_umask(&self, context: ContextId, mask: u32) -> Result<u32>;

    /// Mounts with `MS_*` flags. `description` is the type, the source and the options, with a zero between each.
    fn mount(&self, origin: Origin, path: &[u8], description: &[u8], flags: u64) -> Result<()>;
    /// Unmounts, with the flags of `umount2`.
    fn unmount(&self, origin: Origin, path: &[u8], flags: u32) -> Result<()>;
    /// The text of `/proc/mounts`, cut to fit.
    fn mount_table(&self, into: LeaseMut<'_>) -> Result<usize>;
    /// Likewise for `/proc/N/mountinfo`.
    fn mount_information(&self, into: LeaseMut<'_>) -> Result<usize>;

    /// Fills the buffer from the generator behind `/dev/urandom`.
    fn random(&self, into: &mut [u8]) -> Result<usize>;
}

/// What `tty` and `init` need of `fs`.
#[interface]
pub trait DeviceNames {
    /// Makes a character device in `/dev`, which belongs to root.
    fn add_device(&self, name: &[u8], permissions: u32, number: u32) -> Result<()>;
    /// Makes `/dev/pts/N` for its owner.
    fn add_pseudo_terminal(&self, number: u32, credential: CredentialId) -> Result<()>;
    /// Removes `/dev/pts/N`.
    fn remove_pseudo_terminal(&self, number: u32) -> Result<()>;
    /// `EIO` if the node that is open by this handle has been removed.
    fn check_named(&self, node: Handle) -> Result<()>;
    /// Removes all that are numbered below `count`.
    fn clear_pseudo_terminals(&self, count: u32) -> Result<()>;
}

/// A file's pages, held for mapping.
#[plain]
pub struct FilePages {
    /// The object, which lasts until `pin` is released. It names nothing for `/dev/zero`, which maps as fresh memory.
    pub object: Shared<MemoryObject>,
    /// The file's size now.
    pub size: u64,
    /// The file's inode number.
    pub inode: u64,
    /// A handle that keeps the file alive and gives its path. It need not differ from the one that was mapped.
    pub pin: Handle,
    /// The file system's device number.
    pub device: u32,
    /// The `PROT_*` that the mapping may ever have, by how the file was opened and mounted; and perhaps
    /// [`WRITE_SEALED`].
    pub allowed: u64,
}

/// In [`FilePages::allowed`]: it is a seal that withholds `PROT_WRITE`.
pub const WRITE_SEALED: u64 = 1 << 32;

/// What `mm` needs of `fs`.
#[interface]
pub trait FileMapping {
    /// Holds a file's pages. `EACCES` unless it is open for reading, `ENODEV` if it has no pages.
    fn acquire(&self, handle: Handle, shared: bool) -> Result<FilePages>;
    /// Lets go of what `acquire` held. `stores` says that it was shared, and allowed `PROT_WRITE`.
    fn release_pages(&self, pin: Handle, stores: bool) -> Result<()>;
    /// Makes a hole in a file that is held so that stores reach it.
    fn punch(&self, pin: Handle, offset: u64, length: u64) -> Result<()>;
}
