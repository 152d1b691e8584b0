//! The trees of services other than `proc`, behind checks of all that they answer. A wrong answer becomes `EIO`.

use crate::file_system::Type;
use crate::tree::name::Name;
use crate::{FileService, Needs};
use alloc::vec::Vec;
use linux_raw_sys::errno::EHWPOISON as LAST_ERRNO;
use linux_raw_sys::general::{NAME_MAX, S_IFCHR, S_IFDIR, S_IFLNK, S_IFMT, S_IFREG, S_ISVTX};
use tessera_api::errno::{EFBIG, EINTR, EIO, ENOMEM, EPIPE};
use tessera_api::{
    GENERATED_ROOT, Generated, GeneratedEntry, GeneratedNode, NodeId, OpenGenerated, PackedEntry, Viewer,
    service_device,
};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Error, Lease, LeaseMut, Result, log};

/// The longest contents that are kept for an open file.
const TEXT_LIMIT: usize = 1 << 20;
/// The most that one call reads or writes. The bytes pass through a buffer here, so a tree never meets `RETRY`, and
/// cannot keep a program in a loop by returning it.
const TRANSFER_LIMIT: usize = 64 << 10;
/// Leaves room for the dots below the highest offset.
const POSITION_LIMIT: u64 = i64::MAX as u64 - 2;

pub struct ServedTree {
    kind: Type,
    peer: &'static dyn Generated,
    /// Its service's place among the providers of devices, and how many it has.
    devices: Option<(usize, usize)>,
}

/// An error that means nothing to this service or the shim, but what a program makes of it.
fn harmless(error: Error) -> Error {
    match error {
        Error::NO_MEMORY => ENOMEM,
        Error::INTERRUPTED => EINTR,
        // The shim would raise a signal.
        EPIPE => EIO,
        _ if error.code() <= LAST_ERRNO.into() => error,
        _ => EIO,
    }
}

fn require(holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(EIO) }
}

/// Whether a file other than the root can have this number and mode.
fn is_possible(id: u64, mode: u32) -> bool {
    id > GENERATED_ROOT && matches!(mode & S_IFMT, S_IFREG | S_IFDIR | S_IFLNK | S_IFCHR)
}

fn is_name(name: &[u8]) -> bool {
    name.len() <= NAME_MAX as usize && Name::new(name).is_ordinary() && !name.iter().any(|byte| b"/\0".contains(byte))
}

fn without_set_id(node: GeneratedNode) -> GeneratedNode {
    GeneratedNode { mode: node.mode & (S_IFMT | S_ISVTX | 0o777), ..node }
}

fn checked(answer: Result<GeneratedNode>) -> Result<GeneratedNode> {
    let node = answer.map_err(harmless)?;
    require(is_possible(node.id, node.mode) && node.direct == 0 && node.size <= i64::MAX as u64)?;
    Ok(without_set_id(node))
}

fn buffer(length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_resize_with(length.min(TRANSFER_LIMIT), || 0).map(|()| bytes)
}

impl ServedTree {
    pub fn all(needs: &Needs) -> Result<Vec<Self>> {
        let mut trees = Vec::new();
        for provider in needs.trees.iter().filter(|provider| provider.service != Type::Generated.name()) {
            let name = provider.service;
            if Type::MOUNTABLE.iter().any(|kind| kind.name() == name) {
                log::warn!("the tree of the service {name} cannot be mounted, since a file system has that name");
                continue;
            }
            let place = needs.devices.iter().position(|other| other.service == name);
            let devices = place.map(|place| (place, provider.nodes.len()));
            trees.try_push(Self { kind: Type::Served(name, trees.len()), peer: provider.peer, devices })?;
        }
        Ok(trees)
    }

    /// The device that a file stands for, which can only be one of the same service's; or zero.
    pub fn device_number(&self, node: GeneratedNode) -> Result<u32> {
        match self.devices {
            _ if node.mode & S_IFMT != S_IFCHR => Ok(0),
            Some((place, count)) if usize::from(node.device) < count => Ok(service_device(place, node.device.into())),
            _ => Err(EIO),
        }
    }
}

impl Generated for ServedTree {
    fn entry(&self, _: Viewer, _: NodeId, _: u64) -> Result<GeneratedEntry> {
        // Listings go by `entries`.
        Err(Error::INVALID)
    }

    fn entries(&self, viewer: Viewer, directory: NodeId, mut position: u64, into: &mut [u8]) -> Result<usize> {
        let length = self.peer.entries(viewer, directory, position, into).map_err(harmless)?;
        let mut rest = into.get(..length).ok_or(EIO)?;
        while !rest.is_empty() {
            let (PackedEntry { id, next, mode, .. }, name) = PackedEntry::take(&mut rest)?;
            require(is_possible(id, mode) && is_name(name) && position < next && next <= POSITION_LIMIT)?;
            position = next;
        }
        Ok(length)
    }

    fn contents(&self, viewer: Viewer, node: NodeId, into: LeaseMut<'_>) -> Result<usize> {
        let length = self.peer.contents(viewer, node, into).map_err(harmless)?;
        if length <= TEXT_LIMIT { Ok(length) } else { Err(EFBIG) }
    }

    fn root(&self) -> Result<GeneratedNode> {
        let root = self.peer.root().map_err(harmless)?;
        require(root.is_directory()).map(|()| without_set_id(root))
    }

    fn look_up(&self, viewer: Viewer, directory: NodeId, name: &[u8]) -> Result<GeneratedNode> {
        checked(self.peer.look_up(viewer, directory, name))
    }

    fn open(&self, viewer: Viewer, node: NodeId, flags: u32) -> Result<OpenGenerated> {
        self.peer.open(viewer, node, flags).map_err(harmless)
    }

    fn read(&self, viewer: Viewer, node: NodeId, offset: u64, mut into: LeaseMut<'_>) -> Result<usize> {
        let mut bytes = buffer(into.len())?;
        let count = self.peer.read(viewer, node, offset, bytes.as_mut_slice().into()).map_err(harmless)?;
        into.write(0, bytes.get(..count).ok_or(EIO)?).map(|()| count)
    }

    fn write(&self, viewer: Viewer, node: NodeId, offset: u64, from: Lease<'_>) -> Result<usize> {
        if from.is_empty() {
            return Ok(0);
        }
        let mut bytes = buffer(from.len())?;
        from.read(0, &mut bytes)?;
        let count = self.peer.write(viewer, node, offset, bytes.as_slice().into()).map_err(harmless)?;
        require((1..=bytes.len()).contains(&count)).map(|()| count)
    }

    fn resize(&self, viewer: Viewer, node: NodeId, size: u64) -> Result<()> {
        self.peer.resize(viewer, node, size).map_err(harmless)
    }

    /// A new file is opened with no further check, so it must be of the kind that was asked for.
    fn create_entry(
        &self,
        viewer: Viewer,
        directory: NodeId,
        name: &[u8],
        new: GeneratedNode,
    ) -> Result<GeneratedNode> {
        let made = checked(self.peer.create_entry(viewer, directory, name, without_set_id(new)))?;
        require(made.mode & S_IFMT == new.mode & S_IFMT).map(|()| made)
    }

    fn remove_entry(&self, viewer: Viewer, directory: NodeId, name: &[u8], id: u64) -> Result<()> {
        self.peer.remove_entry(viewer, directory, name, id).map_err(harmless)
    }

    fn life(&self) -> Result<u64> {
        let life = self.peer.life().map_err(harmless)?;
        require(life != NodeId::ANY_LIFE).map(|()| life)
    }
}

impl FileService {
    /// The tree behind a type of file system, if it is a served one.
    #[inline]
    pub(crate) fn served(&self, kind: Type) -> Option<&ServedTree> {
        if let Type::Served(_, index) = kind { Some(&self.served[index]) } else { None }
    }

    /// The types that `mount` accepts.
    pub(crate) fn mountable(&self) -> impl Iterator<Item = Type> {
        Type::MOUNTABLE.into_iter().chain(self.served.iter().map(|tree| tree.kind))
    }
}
