//! What differs between the architectures: `struct stat`, and the calls that only the older one has.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod chosen;

pub use chosen::{CALLS, Status};

same_layout!(
    Status, linux_raw_sys::general::stat, device: st_dev, inode: st_ino, links: st_nlink, mode: st_mode, user: st_uid,
    group: st_gid, special: st_rdev, size: st_size, block_size: st_blksize, blocks: st_blocks, times: st_atime,
);
