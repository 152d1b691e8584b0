//! A tree of files as an archive: written as cpio, and read from cpio or tar without copying any content.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use rustix::fs::FileType;
use tar::EntryType;
use tessera_abi::PAGE_SIZE;

use super::cpio::{self, Header, Writer};
use super::tree::{Content, Node, Tree};
use crate::command::Run;

impl Tree {
    /// Writes the tree as a cpio archive. A file's content goes with the first of its names.
    pub fn write(&self, output: impl Write) -> Result<()> {
        let mut shared = HashMap::new();
        for (inode, (_, node)) in (1..).zip(self.files()) {
            if let Some(identity) = node.identity() {
                shared.entry(identity).or_insert((inode, 0)).1 += 1;
            }
        }
        let mut archive = Writer(output);
        for (number, (path, node)) in (1..).zip(self.files()).skip(1) {
            let (inode, links) = node.identity().map_or((number, 1), |identity| shared[&identity]);
            let (kind, size, content) = node.content.open()?;
            ensure!(size <= u32::MAX.into(), "{} is too large for the guest's root: 4 GiB or more", path.display());
            let (mode, size) = (kind.as_raw_mode() | node.permissions, if inode == number { size as u32 } else { 0 });
            let header = Header { inode, mode, owner: node.owner, links, modified: node.modified, size };
            archive
                .add(&path.as_os_str().as_bytes()[1..], header, content)
                .with_context(|| format!("cannot add {} to the guest's root", path.display()))?;
        }
        Ok(archive.finish()?)
    }

    /// The tree that [`Self::write`] wrote to the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let damaged = || format!("cannot read {}; delete its folder to have it made again", path.display());
        let archive = Rc::new(File::open(path).with_context(damaged)?);
        let (mut tree, mut parts) = (Self::new(), HashMap::new());
        for (name, header, start) in cpio::list(&archive).with_context(damaged)? {
            let part = parts.entry(header.inode).or_insert(start..start + u64::from(header.size));
            let part = Content::Part(archive.clone(), part.clone());
            let content = match FileType::from_raw_mode(header.mode) {
                FileType::Directory => Content::Folder,
                FileType::Fifo => Content::Pipe,
                FileType::Symlink => Content::Link(OsStr::from_bytes(&part.bytes()?).into()),
                _ => part,
            };
            let node =
                Node { owner: header.owner, modified: header.modified, ..Node::new(header.mode & 0o7777, content) };
            tree.set(Path::new("/").join(OsStr::from_bytes(&name)), node);
        }
        Ok(tree)
    }

    /// The bytes of memory that the files take once they are unpacked, which is more than their archive takes.
    pub fn footprint(&self) -> Result<u64> {
        const INODE_BYTES: u64 = 1024;
        let size = |node: &Node| Ok(node.content.open()?.1.next_multiple_of(PAGE_SIZE as u64) + INODE_BYTES);
        self.files().map(|(_, node)| size(node)).sum()
    }
}

/// The files of the tar archive that `source` prints, by their absolute paths and in its order, but for devices.
///
/// The archive is appended to `store`.
pub fn read_tar(store: &Rc<File>, source: &mut Command) -> Result<Vec<(PathBuf, Node)>> {
    let (mut archive, mut files) = (&**store, Vec::<(PathBuf, Node)>::new());
    let base = archive.seek(SeekFrom::End(0))?;
    source.stdout(store.try_clone()?).capture()?;
    archive.seek(SeekFrom::Start(base))?;
    let absolute = |path: &Path| Path::new("/").join(path).components().collect::<PathBuf>();
    for entry in tar::Archive::new(archive).entries()? {
        let entry = entry?;
        let (header, start, target) =
            (entry.header(), base + entry.raw_file_position(), entry.link_name()?.unwrap_or_default());
        let content = match header.entry_type() {
            EntryType::Regular => Content::Part(store.clone(), start..start + entry.size()),
            EntryType::Directory => Content::Folder,
            EntryType::Fifo => Content::Pipe,
            EntryType::Symlink => Content::Link(target.into()),
            EntryType::Link => {
                let target = absolute(&target);
                let first = files.iter().rfind(|(path, _)| *path == target);
                first.with_context(|| format!("the archive lacks {}", target.display()))?.1.content.clone()
            }
            _ => continue,
        };
        let (owner, modified) = ([header.uid()? as u32, header.gid()? as u32], header.mtime()? as u32);
        files.push((absolute(&entry.path()?), Node { owner, modified, ..Node::new(header.mode()? & 0o7777, content) }));
    }
    Ok(files)
}

impl Node {
    /// What the names of one file have in common.
    fn identity(&self) -> Option<(u64, u64)> {
        match &self.content {
            Content::Part(archive, part) => Some((Rc::as_ptr(archive) as u64, part.start)),
            _ => self.identity,
        }
    }
}

impl Content {
    /// All of a file's bytes.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open()?.2.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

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
            Self::Part(archive, part) => {
                let (mut archive, size) = (&**archive, part.end - part.start);
                archive.seek(SeekFrom::Start(part.start))?;
                return Ok((FileType::RegularFile, size, Box::new(archive.take(size))));
            }
        };
        Ok((kind, bytes.len() as u64, Box::new(bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owners_links_and_contents_survive_from_tar_to_cpio_and_back() {
        let mut tar = tar::Builder::new(tempfile::NamedTempFile::new().unwrap());
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o4750);
        header.set_uid(33);
        header.set_gid(4);
        header.set_mtime(99);
        header.set_size(5);
        tar.append_data(&mut header, "./a/file", &b"hello"[..]).unwrap();
        for (kind, name) in [(EntryType::Link, "twin"), (EntryType::Symlink, "link")] {
            header.set_entry_type(kind);
            header.set_size(0);
            tar.append_link(&mut header, name, "a/file").unwrap();
        }
        let mut tree = Tree::new();
        let (tar, store) = (tar.into_inner().unwrap(), Rc::new(tempfile::tempfile().unwrap()));
        (&*store).write_all(b"an earlier archive").unwrap();
        for (path, node) in read_tar(&store, Command::new("cat").arg(tar.path())).unwrap() {
            tree.insert_node(&path, node).unwrap();
        }
        let archive = tempfile::NamedTempFile::new().unwrap();
        tree.write(&archive).unwrap();

        let tree = Tree::read(archive.path()).unwrap();
        let [file, twin] = ["/a/file", "/twin"].map(|path| tree.node(path.as_ref()).unwrap());
        assert_eq!((file.permissions, file.owner, file.modified), (0o4750, [33, 4], 99));
        assert_eq!((file.identity(), twin.content.bytes().unwrap()), (twin.identity(), b"hello".into()));
        assert_eq!(tree.resolve("/link".as_ref()).unwrap(), Path::new("/a/file"));
    }
}
