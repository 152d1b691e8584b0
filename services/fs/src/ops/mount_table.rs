//! The table of mounts, in the forms of `/proc/mounts` and `/proc/N/mountinfo`.

use super::mount::NAMED_FLAGS;
use super::mount_options::Options;
use crate::FileService;
use crate::inode::Inode;
use crate::tree::Place;
use crate::tree::mount::{Mount, NamespaceId};
use alloc::vec::Vec;
use linux_raw_sys::general::{MS_DIRSYNC, MS_LAZYTIME, MS_RDONLY, MS_SYNCHRONOUS, PATH_MAX};
use tessera_api::{copy_out, device_parts};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::{LeaseMut, Result};

/// The flags that Linux keeps with the file system, where the others are the mount's.
const OF_FILE_SYSTEM: u32 = MS_SYNCHRONOUS | MS_DIRSYNC | MS_LAZYTIME;

/// A mount, with what a line says of it.
pub struct Row<'a> {
    mount: &'a Mount,
    parent: &'a Mount,
    top: &'a Inode,
    path: &'a [u8],
}

/// Appends a field, with what would end it written in octal.
fn write_field(text: &mut Text, field: &[u8]) -> Result<()> {
    for &byte in field {
        match byte {
            b' ' | b'\t' | b'\n' | b'\\' => write!(text, "\\{byte:03o}")?,
            _ => text.0.try_push(byte)?,
        }
    }
    text.0.try_push(b' ')
}

impl Row<'_> {
    fn write_flags(&self, text: &mut Text, among: u32) -> Result<()> {
        write!(text, "{}", if self.mount.flags & MS_RDONLY == 0 { "rw" } else { "ro" })?;
        let mut set = NAMED_FLAGS.iter().filter(|(flag, _)| self.mount.flags & among & flag != 0);
        set.try_for_each(|(_, name)| write!(text, ",{name}"))
    }

    fn write_options(&self, text: &mut Text) -> Result<()> {
        if self.top.file_system.kind.is_writable() { Options::show(self.top, text) } else { Ok(()) }
    }

    /// Appends its line of `/proc/mounts`.
    pub fn write_short(&self, text: &mut Text) -> Result<()> {
        write_field(text, &self.mount.source)?;
        write_field(text, self.path)?;
        write!(text, "{} ", self.top.file_system.kind.name())?;
        self.write_flags(text, u32::MAX)?;
        self.write_options(text)?;
        writeln!(text, " 0 0")
    }

    /// Appends its line of `mountinfo`.
    pub fn write_long(&self, text: &mut Text) -> Result<()> {
        let (major, minor) = device_parts(self.top.file_system.device);
        write!(text, "{} {} {major}:{minor} / ", self.mount.number, self.parent.number)?;
        write_field(text, self.path)?;
        self.write_flags(text, !OF_FILE_SYSTEM)?;
        write!(text, " - {} ", self.top.file_system.kind.name())?;
        write_field(text, &self.mount.source)?;
        self.write_flags(text, OF_FILE_SYSTEM)?;
        self.write_options(text)?;
        writeln!(text)
    }
}

impl FileService {
    /// Copies as much as fits of a line for each mount of the first namespace.
    pub(crate) fn describe_mounts(
        &self,
        into: LeaseMut<'_>,
        line: impl Fn(&Row<'_>, &mut Text) -> Result<()>,
    ) -> Result<usize> {
        let (mut text, mut path, room) = (Text::default(), Vec::new(), into.len());
        path.try_resize_with(PATH_MAX as usize, || 0)?;
        let tree = self.tree.lock();
        for &id in &tree[NamespaceId::INITIAL].mounts {
            let mount = &tree[id];
            let length = tree.path_of(Place { mount: id, entry: mount.top }, self.standard.root, &mut path)?;
            let parent = mount.point.map_or(mount, |point| &tree[point.mount]);
            line(&Row { mount, parent, top: &tree[mount.top].inode, path: &path[..length] }, &mut text)?;
        }
        drop(tree);
        copy_out(&text.0, into).map(|length| length.min(room))
    }
}
