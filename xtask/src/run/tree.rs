//! A tree of files in the making, which becomes the guest's root.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::FileType;

use super::cpio::{Header, Writer};

/// Linux's limit on the links followed in one path.
const MOST_LINKS: usize = 40;

/// What a name in the tree stands for.
pub enum Content {
    Folder,
    Link(PathBuf),
    Pipe,
    Bytes(Vec<u8>),
    /// A regular file of the host's, which is read when the archive is written.
    HostFile(PathBuf),
}

struct Node {
    content: Content,
    permissions: u32,
    modified: u32,
    /// The device and inode of a host file that has several names.
    identity: Option<(u64, u64)>,
}

/// Files by their absolute paths, none of which passes through a link. Each one's folder is there too.
pub struct Tree(BTreeMap<PathBuf, Node>);

impl Tree {
    /// A tree with only its top folder.
    pub fn new() -> Self {
        Self([("/".into(), Node { content: Content::Folder, permissions: 0o755, modified: 0, identity: None })].into())
    }

    /// The path that `path` leads to from the top, whether or not there is a file at it.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let mut links_left = MOST_LINKS;
        self.walk("/".into(), path, &mut links_left).with_context(|| format!("{} is a loop of links", path.display()))
    }

    fn walk(&self, mut here: PathBuf, path: &Path, links_left: &mut usize) -> Option<PathBuf> {
        for component in path.components() {
            match component {
                Component::ParentDir => drop(here.pop()),
                Component::CurDir => {}
                _ => here.push(component),
            }
            if let Some(Content::Link(target)) = self.content(&here) {
                *links_left = links_left.checked_sub(1)?;
                here.pop();
                here = self.walk(here, target, links_left)?;
            }
        }
        Some(here)
    }

    fn content(&self, resolved: &Path) -> Option<&Content> {
        self.0.get(resolved).map(|node| &node.content)
    }

    /// What `path` leads to.
    pub fn find(&self, path: &Path) -> Option<&Content> {
        self.content(&self.resolve(path).ok()?)
    }

    /// Whether there is anything in the folder at the resolved path `folder`.
    pub fn has_files_in(&self, folder: &str) -> bool {
        self.0.keys().any(|path| path.parent() == Some(folder.as_ref()))
    }

    /// Puts `content` at `path`, creating folders on the way. A file replaces a file, and folders merge.
    pub fn insert(&mut self, path: impl AsRef<Path>, permissions: u32, content: Content) -> Result<()> {
        self.insert_node(path.as_ref(), Node { content, permissions, modified: 0, identity: None })
    }

    fn insert_node(&mut self, path: &Path, node: Node) -> Result<()> {
        let is_folder = matches!(node.content, Content::Folder);
        let path = match path.parent().zip(path.file_name()) {
            Some((folder, name)) if !is_folder => self.resolve(folder)?.join(name),
            _ => self.resolve(path)?,
        };
        match self.content(&path) {
            Some(Content::Folder) if is_folder => return Ok(()),
            Some(Content::Folder) => bail!("{} is a folder in the guest; choose another path", path.display()),
            Some(_) if is_folder => bail!("{} is a file in the guest; choose another path", path.display()),
            _ => {}
        }
        if let Some(folder) = path.parent().filter(|folder| !matches!(self.content(folder), Some(Content::Folder))) {
            self.insert(folder, 0o755, Content::Folder)?;
        }
        self.0.insert(path, node);
        Ok(())
    }

    /// Copies the host's file or folder to `guest`. If `host` is itself a link, it is followed; links within are kept.
    pub fn copy(&mut self, host: &Path, guest: &Path) -> Result<()> {
        let metadata = fs::metadata(host).with_context(|| format!("cannot read {}", host.display()))?;
        self.copy_with(host, &metadata, guest)
    }

    fn copy_with(&mut self, host: &Path, metadata: &fs::Metadata, guest: &Path) -> Result<()> {
        let unreadable = || format!("cannot read {}", host.display());
        let content = match metadata.file_type() {
            kind if kind.is_dir() => Content::Folder,
            kind if kind.is_file() => Content::HostFile(host.into()),
            kind if kind.is_symlink() => Content::Link(fs::read_link(host).with_context(unreadable)?),
            kind if kind.is_fifo() => Content::Pipe,
            _ => bail!("{} is a device or a socket, which cannot be copied to the guest", host.display()),
        };
        let identity = (metadata.is_file() && metadata.nlink() > 1).then(|| (metadata.dev(), metadata.ino()));
        let modified = metadata.mtime().clamp(0, u32::MAX.into()) as u32;
        self.insert_node(guest, Node { content, permissions: metadata.mode() & 0o7777, modified, identity })?;
        if metadata.is_dir() {
            for child in fs::read_dir(host).with_context(unreadable)? {
                let child = child.with_context(unreadable)?;
                self.copy_with(&child.path(), &child.metadata()?, &guest.join(child.file_name()))?;
            }
        }
        Ok(())
    }

    /// Writes the tree as a cpio archive.
    pub fn write(&self, output: impl Write) -> Result<()> {
        let mut shared = HashMap::new();
        for (inode, node) in (1..).zip(self.0.values()) {
            if let Some(identity) = node.identity {
                shared.entry(identity).or_insert((inode, 0)).1 += 1;
            }
        }
        let mut archive = Writer(output);
        for (inode, (path, node)) in (1..).zip(&self.0).skip(1) {
            let (inode, links) = node.identity.map_or((inode, 1), |identity| shared[&identity]);
            let (kind, size, content) = node.content.open()?;
            ensure!(size <= u32::MAX.into(), "{} is too large for the guest's root: 4 GiB or more", path.display());
            let mode = kind.as_raw_mode() | node.permissions;
            let header = Header { inode, mode, links, modified: node.modified, size: size as u32 };
            archive
                .add(&path.as_os_str().as_bytes()[1..], header, content)
                .with_context(|| format!("cannot add {} to the guest's root", path.display()))?;
        }
        Ok(archive.finish()?)
    }
}

impl Content {
    /// The type, the size and the bytes that stand for this in an archive.
    fn open(&self) -> Result<(FileType, u64, Box<dyn io::Read + '_>)> {
        let (kind, bytes): (_, &[u8]) = match self {
            Self::Folder => (FileType::Directory, &[]),
            Self::Pipe => (FileType::Fifo, &[]),
            Self::Link(target) => (FileType::Symlink, target.as_os_str().as_bytes()),
            Self::Bytes(bytes) => (FileType::RegularFile, bytes),
            Self::HostFile(path) => {
                let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
                return Ok((FileType::RegularFile, file.metadata()?.len(), Box::new(file)));
            }
        };
        Ok((kind, bytes.len() as u64, Box::new(bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_resolved_through_links_and_cannot_leave_the_top() {
        let mut tree = Tree::new();
        tree.insert("/a/link", 0o777, Content::Link("../b".into())).unwrap();
        tree.insert("../../a/link/./file", 0o644, Content::Bytes(vec![])).unwrap();
        assert!(tree.0.keys().eq(["/", "/a", "/a/link", "/b", "/b/file"].map(Path::new)));
    }

    #[test]
    fn a_file_replaces_a_link_and_not_its_target() {
        let mut tree = Tree::new();
        tree.insert("/busybox", 0o755, Content::Bytes(vec![1])).unwrap();
        tree.insert("/ls", 0o777, Content::Link("busybox".into())).unwrap();
        tree.insert("/ls", 0o755, Content::Bytes(vec![2])).unwrap();
        assert!(matches!(tree.find("/busybox".as_ref()), Some(Content::Bytes(bytes)) if bytes == &[1]));
        assert!(matches!(tree.find("/ls".as_ref()), Some(Content::Bytes(bytes)) if bytes == &[2]));
    }

    #[test]
    fn files_and_folders_do_not_replace_each_other_and_loops_are_refused() {
        let mut tree = Tree::new();
        tree.insert("/folder/file", 0o644, Content::Pipe).unwrap();
        tree.insert("/loop", 0o777, Content::Link("loop".into())).unwrap();
        for path in ["/folder", "/folder/file/below", "/loop/file"] {
            assert!(tree.insert(path, 0o644, Content::Pipe).is_err(), "{path}");
        }
    }
}
