//! A tree of files whose contents a service makes up on demand, as `proc` does for `/proc`.

use crate::errno::{EACCES, EINVAL, ENAMETOOLONG, ENOENT};
use crate::{ContextId, CredentialId, Handle, Pid};
use core::ops::RangeBounds;
use core::str::FromStr;
use linux_raw_sys::general::S_IFREG;
use tessera_sdk::fallible::Text;
use tessera_sdk::{Lease, LeaseMut, Result, interface, plain};

/// Who is looking.
#[plain]
pub struct Viewer {
    /// The process.
    pub process: Pid,
    /// Its credentials.
    pub credential: CredentialId,
}

/// A file of the tree.
#[plain]
pub struct GeneratedNode {
    /// The service's number for it, which is also its inode number. It holds no resource.
    pub id: u64,
    /// The kind and permissions.
    pub mode: u32,
    /// The owner.
    pub user: u32,
    /// The group.
    pub group: u32,
    /// Non-zero for a link that leads straight to a file: use [`Generated::follow`], not its text.
    pub direct: u32,
}

/// The id of the tree's root, a directory that all may read.
pub const GENERATED_ROOT: u64 = 1;

/// An entry of a directory.
#[plain]
pub struct GeneratedEntry {
    /// The file.
    pub node: GeneratedNode,
    /// The position of the next entry.
    pub next: u64,
    /// The name, padded with zeros.
    pub name: [u8; 32],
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

/// The tree. `fs` holds no lock while it calls, since the service may call back.
#[interface]
pub trait Generated {
    /// Finds a name in a directory.
    fn look_up(&self, viewer: Viewer, directory: u64, name: &[u8]) -> Result<GeneratedNode>;
    /// The first entry at or after `position`, which starts at zero; `ENOENT` if there is none. No `.` or `..`.
    fn entry(&self, viewer: Viewer, directory: u64, position: u64) -> Result<GeneratedEntry>;
    /// Makes a file's contents or a link's text, copies as much as fits, and returns the whole length.
    fn contents(&self, viewer: Viewer, node: u64, into: LeaseMut<'_>) -> Result<usize>;
    /// Makes the checks that a regular file's mode does not express, for an `open` with these `O_*` flags.
    fn open(&self, viewer: Viewer, node: u64, flags: u32) -> Result<OpenGenerated>;
    /// Reads an unbuffered file.
    fn read(&self, viewer: Viewer, node: u64, offset: u64, into: LeaseMut<'_>) -> Result<usize>;
    /// Writes to a file, and returns how many bytes it took. The viewer is the opener.
    fn write(&self, viewer: Viewer, node: u64, offset: u64, from: Lease<'_>) -> Result<usize>;
    /// Where a direct link leads.
    fn follow(&self, viewer: Viewer, node: u64) -> Result<LinkTarget>;
    /// Adds a file of fixed text to `/proc/tessera`: the way for a service to report a result.
    fn publish(&self, name: &[u8], text: &[u8]) -> Result<()>;
}

/// A file that a service supplies.
#[plain]
pub struct SuppliedFile {
    /// Its path under `/proc`, padded with zeros. The directories on the way exist because it does.
    pub path: [[u8; 32]; 2],
    /// Its kind and permissions. It belongs to root.
    pub mode: u32,
}

/// Files under `/proc` whose text is another service's. Implement it through [`Reports`]. `proc` holds no lock while
/// it calls.
#[interface]
pub trait Supplier {
    /// One of the files, which never change and are numbered from zero; `ENOENT` after the last of at most 1,024.
    fn supplied_file(&self, file: u32) -> Result<SuppliedFile>;
    /// Makes its text, copies as much as fits, and returns the whole length.
    fn supply(&self, viewer: Viewer, file: u32, into: LeaseMut<'_>) -> Result<usize>;
    /// Changes a tunable. `proc` has checked that the writer may.
    fn tune(&self, file: u32, text: &[u8]) -> Result<()>;
}

type Show<S> = fn(&S, Viewer, &mut Text) -> Result<()>;
type Tune<S> = fn(&S, &[u8]) -> Result<()>;

/// A file of the service `S`.
pub struct Report<S> {
    path: &'static str,
    show: Show<S>,
    tune: Option<Tune<S>>,
}

impl<S> Report<S> {
    /// One that all may read, at a path such as `net/unix`.
    pub const fn new(path: &'static str, show: Show<S>) -> Self {
        Self { path, show, tune: None }
    }

    /// One that root may also write. `tune` gets the whole of one write.
    pub const fn tunable(path: &'static str, show: Show<S>, tune: Tune<S>) -> Self {
        Self { path, show, tune: Some(tune) }
    }
}

/// A service with a table of files, which makes it a [`Supplier`].
pub trait Reports: Sync + Sized + 'static {
    /// The table.
    const REPORTS: &[Report<Self>];
}

impl<S: Reports> Supplier for S {
    fn supplied_file(&self, file: u32) -> Result<SuppliedFile> {
        let Report { path: name, tune, .. } = S::REPORTS.get(file as usize).ok_or(ENOENT)?;
        let mut path = [[0; _]; _];
        path.as_flattened_mut().get_mut(..name.len()).ok_or(ENAMETOOLONG)?.copy_from_slice(name.as_bytes());
        Ok(SuppliedFile { path, mode: S_IFREG | if tune.is_some() { 0o644 } else { 0o444 } })
    }

    fn supply(&self, viewer: Viewer, file: u32, into: LeaseMut<'_>) -> Result<usize> {
        let mut text = Text::default();
        (S::REPORTS.get(file as usize).ok_or(ENOENT)?.show)(self, viewer, &mut text)?;
        copy_out(&text.0, into)
    }

    fn tune(&self, file: u32, text: &[u8]) -> Result<()> {
        S::REPORTS.get(file as usize).ok_or(ENOENT)?.tune.ok_or(EACCES)?(self, text)
    }
}

/// Copies as much as fits, and returns the whole length.
pub fn copy_out(bytes: &[u8], mut into: LeaseMut<'_>) -> Result<usize> {
    let length = bytes.len().min(into.len());
    if length != 0 {
        into.write(0, &bytes[..length])?;
    }
    Ok(bytes.len())
}

/// The decimal number that was written to a tunable, with any space around it. `EINVAL` unless it is in the range.
pub fn parse_tunable<T: FromStr + PartialOrd>(text: &[u8], range: impl RangeBounds<T>) -> Result<T> {
    let number = str::from_utf8(text.trim_ascii()).ok().and_then(|digits| digits.parse().ok());
    number.filter(|number| range.contains(number)).ok_or(EINVAL)
}
