//! Extended attributes: their name spaces, and who may read and change which.

use super::attributes::LOOK_UP;
use crate::FileService;
use crate::data::extended::CAPABILITIES;
use crate::inode::{Inode, mark};
use crate::tree::Place;
use crate::tree::walk::{Walk, require_known};
use alloc::vec::Vec;
use linux_raw_sys::general::*;
use tessera_api::errno::*;
use tessera_api::{Handle, Origin};
use tessera_sdk::fallible::{TryGrow, try_to_vec};
use tessera_sdk::{Lease, LeaseMut, Result};

const USER: &[u8] = b"user.";
const TRUSTED: &[u8] = b"trusted.";
const SECURITY: &[u8] = b"security.";
const SYSTEM: &[u8] = b"system.";

/// Whether a value is a set of file capabilities, in one of the revisions that can be set.
fn is_capability_set(value: &[u8]) -> bool {
    let header = value.first_chunk().map(|&word| u32::from_le_bytes(word) & !VFS_CAP_FLAGS_EFFECTIVE);
    matches!((header, value.len()), (Some(VFS_CAP_REVISION_2), 20) | (Some(VFS_CAP_REVISION_3), 24))
}

/// Copies a value or a list of names, unless the lease is empty, and returns its length.
fn deliver(bytes: &[u8], mut into: LeaseMut<'_>) -> Result<usize> {
    let room = into.len().min(XATTR_SIZE_MAX as usize);
    match room {
        0 => Ok(bytes.len()),
        _ if bytes.len() <= room => into.write(0, bytes).map(|()| bytes.len()),
        _ => Err(if room == XATTR_SIZE_MAX as usize { E2BIG } else { ERANGE }),
    }
}

impl Walk<'_> {
    fn find_owner(&self, at: Handle, path: &[u8], flags: u32) -> Result<Place> {
        require_known(flags, LOOK_UP).and_then(|()| self.find(at, path, flags))
    }

    /// Checks that the caller may read the attribute, or with `W_OK` change it, and that the file can have it.
    fn require_attribute(&self, inode: &Inode, name: &[u8], wanted: u32) -> Result<()> {
        let (caller, writes) = (self.caller, wanted == W_OK);
        let refuse_unless = |allowed: bool| if allowed { Ok(()) } else { Err(if writes { EPERM } else { ENODATA }) };
        if writes {
            inode.forbid(mark::FROZEN)?;
        }
        let space = [USER, TRUSTED, SECURITY, SYSTEM].into_iter().find(|space| name.starts_with(space));
        match space {
            Some(SECURITY) if writes => {
                caller.require_capability(if name == CAPABILITIES { CAP_SETFCAP } else { CAP_SYS_ADMIN })?;
            }
            Some(SECURITY | SYSTEM) => {}
            Some(TRUSTED) => refuse_unless(caller.can(CAP_SYS_ADMIN))?,
            Some(_) => {
                // The permissions of other kinds of file say who may use what they stand for.
                refuse_unless(matches!(inode.kind, S_IFREG | S_IFDIR))?;
                let file = inode.metadata();
                refuse_unless(!writes || inode.kind != S_IFDIR || file.mode & S_ISVTX == 0 || caller.owns(&file))?;
                caller.require(inode, wanted)?;
            }
            None => caller.require(inode, wanted)?,
        }
        match space {
            _ if !inode.file_system.kind.is_writable() => Err(EOPNOTSUPP),
            None | Some(SYSTEM) => Err(EOPNOTSUPP),
            Some(space) if name == space => Err(EINVAL),
            Some(_) => Ok(()),
        }
    }

    /// Sets an attribute to a value, by `XATTR_*` flags, or without one removes it.
    fn change_attribute(&mut self, place: Place, name: &[u8], value: Option<&[u8]>, how: u32) -> Result<()> {
        self.tree[place.mount].require_writable()?;
        if name == CAPABILITIES && value.is_some_and(|value| !value.is_empty() && !is_capability_set(value)) {
            return Err(EINVAL);
        }
        let inode = self.inode(place);
        self.require_attribute(inode, name, W_OK)?;
        match value {
            Some(value) => inode.set_attribute(name, value, how),
            None => inode.remove_attribute(name),
        }?;
        self.tree.tell_of_change(place.entry, IN_ATTRIB);
        Ok(())
    }

    pub fn remove_attribute(&mut self, at: Handle, path: &[u8], flags: u32, name: &[u8]) -> Result<()> {
        self.change_attribute(self.find_owner(at, path, flags)?, name, None, 0)
    }
}

impl FileService {
    pub(crate) fn read_attribute(
        &self,
        origin: Origin,
        path: &[u8],
        flags: u32,
        name: &[u8],
        into: LeaseMut<'_>,
    ) -> Result<usize> {
        let value = self.walk(origin, |walk| {
            let inode = walk.inode(walk.find_owner(origin.at, path, flags)?);
            walk.require_attribute(inode, name, R_OK)?;
            try_to_vec(inode.extended.lock().get(name)?)
        })?;
        deliver(&value, into)
    }

    pub(crate) fn list_attributes(&self, origin: Origin, path: &[u8], flags: u32, into: LeaseMut<'_>) -> Result<usize> {
        let (inode, trusted) = self.walk(origin, |walk| {
            Ok((walk.inode(walk.find_owner(origin.at, path, flags)?).clone(), walk.caller.can(CAP_SYS_ADMIN)))
        })?;
        let mut names = Vec::new();
        for name in inode.extended.lock().names().filter(|name| trusted || !name.starts_with(TRUSTED)) {
            names.try_extend(name)?;
            names.try_push(0)?;
        }
        deliver(&names, into)
    }

    pub(crate) fn write_attribute(
        &self,
        origin: Origin,
        path: &[u8],
        flags: u32,
        name: &[u8],
        from: Lease<'_>,
        how: u32,
    ) -> Result<()> {
        require_known(how, XATTR_CREATE | XATTR_REPLACE)?;
        if from.len() > XATTR_SIZE_MAX as usize {
            return Err(E2BIG);
        }
        let mut value = Vec::new();
        value.try_resize_with(from.len(), || 0)?;
        from.read(0, &mut value)?;
        self.walk(origin, |walk| {
            walk.change_attribute(walk.find_owner(origin.at, path, flags)?, name, Some(&value), how)
        })
    }
}
