//! A tree of files whose contents a service makes up on demand, as `proc` does for `/proc`.

use crate::{ContextId, CredentialId, Handle, Pid};
use tessera_sdk::{LeaseMut, Result, interface, plain};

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

/// The tree. `fs` holds no lock while it calls, since the service may call back.
#[interface]
pub trait Generated {
    /// Finds a name in a directory.
    fn look_up(&self, viewer: Viewer, directory: u64, name: &[u8]) -> Result<GeneratedNode>;
    /// The first entry at or after `position`, which starts at zero; `ENOENT` if there is none. No `.` or `..`.
    fn entry(&self, viewer: Viewer, directory: u64, position: u64) -> Result<GeneratedEntry>;
    /// Makes a file's contents or a link's text, copies as much as fits, and returns the whole length.
    fn contents(&self, viewer: Viewer, node: u64, into: LeaseMut<'_>) -> Result<usize>;
    /// Where a direct link leads.
    fn follow(&self, viewer: Viewer, node: u64) -> Result<LinkTarget>;
    /// Adds a file of fixed text to `/proc/tessera`: the way for a service to report a result.
    fn publish(&self, name: &[u8], text: &[u8]) -> Result<()>;
}
