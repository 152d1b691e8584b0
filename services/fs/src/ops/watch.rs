//! Adding an inotify watch.

use crate::tree::walk::{Walk, require_known};
use linux_raw_sys::general::*;
use tessera_api::Handle;
use tessera_api::errno::{EINVAL, ENOTDIR, EOPNOTSUPP};
use tessera_sdk::Result;

/// The bits that come with an event whatever was asked for.
const UNASKED: u32 = IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ISDIR;
const OPTIONS: u32 = IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK | IN_MASK_CREATE | IN_MASK_ADD | IN_ONESHOT;

impl Walk<'_> {
    pub fn add_watch(&mut self, watcher: Handle, at: Handle, path: &[u8], mask: u32, limit: usize) -> Result<u32> {
        require_known(mask, IN_ALL_EVENTS | UNASKED | OPTIONS)?;
        if mask == 0 || mask & IN_MASK_ADD != 0 && mask & IN_MASK_CREATE != 0 {
            return Err(EINVAL);
        }
        self.tree.watches.require_watcher(watcher)?;
        let place = self.find(at, path, if mask & IN_DONT_FOLLOW == 0 { 0 } else { AT_SYMLINK_NOFOLLOW })?;
        let inode = self.inode(place).clone();
        if mask & IN_ONLYDIR != 0 && inode.kind != S_IFDIR {
            return Err(ENOTDIR);
        }
        self.caller.require(&inode, R_OK)?;
        if inode.file_system.kind.is_served() {
            return Err(EOPNOTSUPP);
        }
        self.tree.watches.add(watcher, &inode, mask, limit)
    }
}
