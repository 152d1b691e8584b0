//! A tree of files in the making, which becomes the guest's root.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};

/// Linux's limit on the links followed in one path.
const MOST_LINKS: usize = 40;

/// What a name in the tree stands for.
#[derive(Clone)]
pub enum Content {
    Folder,
    Link(PathBuf),
    Pipe,
    Bytes(Vec<u8>),
    /// A regular file of the host's, which is read when the archive is written.
    HostFile(PathBuf),
    /// A regular file that is a part of an archive. Names with the same part are one file.
    Part(Rc<File>, Range<u64>),
}

/// A file and its attributes.
#[derive(Clone)]
pub struct Node {
    pub content: Content,
    pub permissions: u32,
    /// The user and the group.
    pub owner: [u32; 2],
    /// Seconds since 1970.
    pub modified: u32,
    /// The device and inode of a host file that has several names.
    pub identity: Option<(u64, u64)>,
}

impl Node {
    /// A file of root's, dated 1970.
    pub fn new(permissions: u32, content: Content) -> Self {
        Self { content, permissions, owner: [0, 0], modified: 0, identity: None }
    }
}

/// Files by their absolute paths, none of which passes through a link. Each one's folder is there too.
#[derive(Clone)]
pub struct Tree(BTreeMap<PathBuf, Node>);

impl Tree {
    /// A tree with only its top folder.
    pub fn new() -> Self {
        Self([("/".into(), Node::new(0o755, Content::Folder))].into())
    }

    /// The path that `path` leads to from the top, whether or not there is a file at it.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let mut links_left = MOST_LINKS;
        self.walk("/".into(), path, &mut links_left).with_context(|| format!("{} is a loop of links", path.display()))
    }

    /// As [`Self::resolve`], but a link at the end of the path is not followed.
    fn resolve_folder(&self, path: &Path) -> Result<PathBuf> {
        match path.parent().zip(path.file_name()) {
            Some((folder, name)) => Ok(self.resolve(folder)?.join(name)),
            None => self.resolve(path),
        }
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

    /// What is at `path` itself, which may be a link.
    pub fn node(&self, path: &Path) -> Option<&Node> {
        self.0.get(&self.resolve_folder(path).ok()?)
    }

    /// Every file, each folder before what is in it.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &Node)> {
        self.0.iter().map(|(path, node)| (path.as_path(), node))
    }

    /// Puts `node` in place of whatever is at the resolved path `path`, whose folder must be there.
    pub fn set(&mut self, path: PathBuf, node: Node) {
        self.0.insert(path, node);
    }

    /// Removes the resolved path `path`, and all that is below it.
    pub fn remove(&mut self, path: &Path) {
        let below = self.0.range(path.to_owned()..).map(|(below, _)| below).take_while(|below| below.starts_with(path));
        for below in below.cloned().collect::<Vec<_>>() {
            self.0.remove(&below);
        }
    }

    /// Whether there is anything in the folder at the resolved path `folder`.
    pub fn has_files_in(&self, folder: &str) -> bool {
        self.0.range(PathBuf::from(folder)..).nth(1).is_some_and(|(next, _)| next.starts_with(folder))
    }

    /// Puts `content` at `path`, creating folders on the way. A file replaces a file, and folders merge.
    pub fn insert(&mut self, path: impl AsRef<Path>, permissions: u32, content: Content) -> Result<()> {
        self.insert_node(path.as_ref(), Node::new(permissions, content))
    }

    /// As [`Self::insert`], with all of the attributes.
    pub fn insert_node(&mut self, path: &Path, node: Node) -> Result<()> {
        let is_folder = matches!(node.content, Content::Folder);
        let path = if is_folder { self.resolve(path)? } else { self.resolve_folder(path)? };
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
        self.insert_node(guest, Node { modified, identity, ..Node::new(metadata.mode() & 0o7777, content) })?;
        if metadata.is_dir() {
            for child in fs::read_dir(host).with_context(unreadable)? {
                let child = child.with_context(unreadable)?;
                self.copy_with(&child.path(), &child.metadata()?, &guest.join(child.file_name()))?;
            }
        }
        Ok(())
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
