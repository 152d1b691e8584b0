//! What the flags of an open ask for.

use crate::tree::context::Use;
use linux_raw_sys::general::*;
use tessera_api::errno::EINVAL;
use tessera_sdk::Result;

/// Checked `O_*` flags.
#[derive(Clone, Copy)]
pub struct Flags(pub u32);

impl Flags {
    #[inline]
    pub fn new(flags: u32) -> Result<Self> {
        let flags = Self(if flags & O_PATH == 0 { flags } else { flags & (O_PATH | O_DIRECTORY | O_NOFOLLOW) });
        let creates_directory = flags.has(O_CREAT) && flags.has(O_DIRECTORY);
        let useless_temporary = flags.has(__O_TMPFILE) && !(flags.has(O_DIRECTORY) && flags.has(O_ACCMODE));
        if creates_directory || useless_temporary { Err(EINVAL) } else { Ok(flags) }
    }

    #[inline]
    pub fn has(self, any: u32) -> bool {
        self.0 & any != 0
    }

    #[inline]
    pub fn reads(self) -> bool {
        !self.has(O_WRONLY | O_PATH)
    }

    #[inline]
    pub fn writes(self) -> bool {
        matches!(self.0 & O_ACCMODE, O_WRONLY | O_RDWR)
    }

    #[inline]
    pub fn usage(self, kind: u32) -> Use {
        match kind {
            S_IFREG if self.writes() => Use::Writing,
            _ if self.has(O_PATH) => Use::Naming,
            _ => Use::Reading,
        }
    }

    /// The permissions that they take. The fourth access mode takes both, and gives neither.
    #[inline]
    pub fn permissions(self) -> u32 {
        let read = if self.0 & O_ACCMODE == O_WRONLY { 0 } else { R_OK };
        read | if self.has(O_ACCMODE | O_TRUNC) { W_OK } else { 0 }
    }
}
