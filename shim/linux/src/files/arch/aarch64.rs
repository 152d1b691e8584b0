//! AArch64's `struct stat`.

use crate::dispatch::Handler;
use tessera_api::{Metadata, Timestamp};
use tessera_sdk::PAGE_SIZE;
use zerocopy::{Immutable, IntoBytes};

/// It has only the calls that are common to all.
pub const CALLS: &[(u32, Handler)] = &[];

/// Linux's `struct stat`.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub struct Status {
    pub(super) device: u64,
    pub(super) inode: u64,
    pub(super) mode: u32,
    pub(super) links: u32,
    pub(super) user: u32,
    pub(super) group: u32,
    pub(super) special: u64,
    padding: u64,
    pub(super) size: u64,
    pub(super) block_size: u64,
    pub(super) blocks: u64,
    pub(super) times: [Timestamp; 3],
    unused: u64,
}

impl From<&Metadata> for Status {
    #[inline(always)]
    fn from(file: &Metadata) -> Self {
        Self {
            device: file.device.into(),
            inode: file.inode,
            mode: file.mode,
            links: file.links,
            user: file.user,
            group: file.group,
            special: file.special.into(),
            padding: 0,
            size: file.size,
            block_size: PAGE_SIZE as u64,
            blocks: file.blocks,
            times: [file.accessed, file.modified, file.changed],
            unused: 0,
        }
    }
}
