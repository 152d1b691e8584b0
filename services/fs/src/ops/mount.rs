//! `mount`, `umount` and the table of mounts.

use super::mount_options::Options;
use crate::FileService;
use crate::file_system::Type;
use crate::generated::template_of;
use crate::inode::Body;
use crate::standard::make_file_system;
use crate::tree::walk::{Walk, require_known};
use crate::tree::{Place, Tree};
use crate::tree::{context::Use, mount::NamespaceId};
use linux_raw_sys::general::*;
use tessera_api::errno::*;
use tessera_api::{Generated, Handle, Origin};
use tessera_sdk::Result;

/// The flags that a mount keeps besides `MS_RDONLY`, with their names in the table. Those about when data reaches the
/// disk hold trivially in memory.
pub const NAMED_FLAGS: [(u32, &str); 10] = [
    (MS_SYNCHRONOUS, "sync"),
    (MS_DIRSYNC, "dirsync"),
    (MS_LAZYTIME, "lazytime"),
    (MS_NOSUID, "nosuid"),
    (MS_NODEV, "nodev"),
    (MS_NOEXEC, "noexec"),
    (MS_NOATIME, "noatime"),
    (MS_NODIRATIME, "nodiratime"),
    (MS_RELATIME, "relatime"),
    (MS_NOSYMFOLLOW, "nosymfollow"),
];

/// The flags that a mount keeps, of those that were asked for.
fn kept_flags(asked: u32) -> Result<u32> {
    let kept = NAMED_FLAGS.iter().fold(MS_RDONLY, |all, (flag, _)| all | flag);
    require_known(asked, kept | MS_REMOUNT | MS_STRICTATIME | MS_SILENT)?;
    let access_times = match asked {
        _ if asked & MS_STRICTATIME != 0 => 0,
        _ if asked & MS_NOATIME != 0 => MS_NOATIME,
        _ => MS_RELATIME,
    };
    Ok(asked & kept & !(MS_NOATIME | MS_RELATIME) | access_times)
}

impl Walk<'_> {
    /// Checks that a place is the top of a mount in the caller's namespace, and returns that.
    fn namespace_of_top(&self, place: Place) -> Result<NamespaceId> {
        let namespace = self.context()?.namespace;
        let is_top = self.tree[place.mount].top == place.entry && self.tree[namespace].mounts.contains(&place.mount);
        if is_top { Ok(namespace) } else { Err(EINVAL) }
    }

    fn remount(&mut self, place: Place, flags: u32, options: &Options) -> Result<()> {
        self.namespace_of_top(place)?;
        let is_written =
            || self.tree.open_places().any(|(_, open)| open.usage == Use::Writing && open.place.mount == place.mount);
        if flags & MS_RDONLY != 0 && is_written() {
            return Err(EBUSY);
        }
        options.apply(&self.inode(place).file_system)?;
        self.tree[place.mount].flags = flags;
        Ok(())
    }

    pub fn unmount(&mut self, at: Handle, path: &[u8], flags: u32) -> Result<()> {
        require_known(flags, MNT_FORCE | MNT_DETACH | UMOUNT_NOFOLLOW)?;
        let following = if flags & UMOUNT_NOFOLLOW == 0 { 0 } else { AT_SYMLINK_NOFOLLOW };
        let place = self.tree.visible(self.find(at, path, following)?);
        self.caller.require_capability(CAP_SYS_ADMIN)?;
        let (namespace, mount) = (self.namespace_of_top(place)?, &self.tree[place.mount]);
        if mount.point.is_none() {
            return Err(EINVAL);
        }
        if mount.is_busy() && flags & MNT_DETACH == 0 {
            return Err(EBUSY);
        }
        self.tree.detach(namespace, place.mount);
        Ok(())
    }
}

impl FileService {
    pub(crate) fn mount_at(&self, origin: Origin, path: &[u8], description: &[u8], flags: u64) -> Result<()> {
        let mut fields = description.splitn(3, |&byte| byte == 0);
        let [kind, source, options] = core::array::from_fn(|_| fields.next().unwrap_or_default());
        let asked = u32::try_from(flags).map_err(|_| EINVAL)?;
        let asked = if asked & MS_MGC_MSK == MS_MGC_VAL { asked & !MS_MGC_MSK } else { asked };
        let parse_options = |kind: Type| match kind.is_writable() || options.is_empty() {
            true => Options::parse(options, self.memory_pages),
            false => Err(EINVAL),
        };
        let caller = self.credentials.caller(origin.credential)?;
        let kind = self.mountable().find(|known| known.name().as_bytes() == kind);
        // A service cannot be asked with the tree locked.
        let served = kind.and_then(|kind| self.served(kind));
        let root = served.filter(|_| caller.can(CAP_SYS_ADMIN) && asked & MS_REMOUNT == 0).map(Generated::root);
        self.walk_as(&caller, origin, |walk| {
            let place = walk.find(origin.at, path, 0)?;
            walk.caller.require_capability(CAP_SYS_ADMIN)?;
            let flags = kept_flags(asked)?;
            if asked & MS_REMOUNT != 0 {
                return walk.remount(place, flags, &parse_options(walk.inode(place).file_system.kind)?);
            }
            let kind = kind.ok_or(ENODEV)?;
            let (mut options, namespace, point) =
                (parse_options(kind)?, walk.context()?.namespace, walk.tree.visible(place));
            Self::require_mount_point(walk.tree, namespace, point, kind)?;
            if let Some(root) = root {
                options.top = template_of(root?, 0);
            }
            let source = if source.is_empty() { b"none" } else { source };
            let top = self.make_mount(walk.tree, kind, source, flags, &options)?;
            walk.tree.attach(namespace, top.mount, point)
        })
    }

    fn require_mount_point(tree: &Tree, namespace: NamespaceId, point: Place, kind: Type) -> Result<()> {
        let (entry, is_top) = (&tree[point.entry], tree[point.mount].top == point.entry);
        if tree.is_removed(point.entry) {
            return Err(ENOENT);
        }
        // No later walk would come by the same entry of a generated tree.
        if !tree[namespace].mounts.contains(&point.mount) || (entry.inode.is_generated() && !is_top) {
            return Err(EINVAL);
        }
        if is_top && kind != Type::Temporary && kind == entry.inode.file_system.kind {
            return Err(EBUSY);
        }
        if entry.is_directory() { Ok(()) } else { Err(ENOTDIR) }
    }

    fn make_mount(&self, tree: &mut Tree, kind: Type, source: &[u8], flags: u32, options: &Options) -> Result<Place> {
        let top = match kind {
            Type::Temporary => make_file_system(tree, kind, options.top, Body::Nothing)?,
            Type::Devices => self.standard.devices,
            Type::PseudoTerminals => self.standard.pseudo_terminals,
            Type::System => self.standard.system,
            Type::Generated => self.standard.generated,
            Type::Served(..) => make_file_system(tree, kind, options.top, Body::GENERATED_ROOT)?,
            Type::Pipes | Type::Sockets | Type::Anonymous => return Err(ENODEV),
        };
        let file_system = &tree[top].inode.file_system;
        if kind == Type::Temporary {
            file_system.limit_by_default(self.memory_pages);
        }
        let made = options.apply(file_system).and_then(|()| tree.make_mount(top, source, flags));
        if matches!(kind, Type::Temporary | Type::Served(..)) {
            tree.release(top);
        }
        made
    }
}
