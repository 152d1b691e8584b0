//! Seals: the changes that a file in memory has given up for good.

use crate::inode::{Inode, mark};
use core::cmp::Ordering;
use linux_raw_sys::general::{F_SEAL_EXEC, F_SEAL_FUTURE_WRITE, F_SEAL_GROW, F_SEAL_SEAL, F_SEAL_SHRINK, F_SEAL_WRITE};
use tessera_api::errno::{EBUSY, EINVAL, EPERM};
use tessera_sdk::Result;

const WRITES: u32 = F_SEAL_WRITE | F_SEAL_FUTURE_WRITE;
const CONTENTS: u32 = WRITES | F_SEAL_SHRINK | F_SEAL_GROW;

/// `F_SEAL_*`.
#[derive(Clone, Copy)]
pub struct Seals(u32);

impl Default for Seals {
    /// Only `memfd_create` makes a file that can be sealed.
    fn default() -> Self {
        Self(F_SEAL_SEAL)
    }
}

impl Seals {
    #[inline(always)]
    fn forbid(self, any: u32) -> Result<()> {
        if self.0 & any == 0 { Ok(()) } else { Err(EPERM) }
    }

    #[inline(always)]
    pub fn allow_write(self, grows: bool) -> Result<()> {
        self.forbid(if grows { WRITES | F_SEAL_GROW } else { WRITES })
    }

    pub fn allow_size(self, old: u64, new: u64) -> Result<()> {
        match new.cmp(&old) {
            Ordering::Less => self.forbid(F_SEAL_SHRINK),
            Ordering::Equal => Ok(()),
            Ordering::Greater => self.forbid(F_SEAL_GROW),
        }
    }
}

impl Inode {
    pub fn seals(&self) -> Result<u32> {
        let contents = self.contents()?;
        if self.file_system.kind.is_writable() { Ok(contents.seals.0) } else { Err(EINVAL) }
    }

    /// Lets a new file be sealed. With `never_runs` it starts with `F_SEAL_EXEC`.
    pub fn unseal(&self, never_runs: bool) {
        if let Ok(mut contents) = self.contents() {
            contents.seals = Seals(if never_runs { F_SEAL_EXEC } else { 0 });
            self.mark(mark::EXECUTE_SEALED, never_runs);
        }
    }

    pub fn add_seals(&self, mut seals: u32) -> Result<()> {
        let mut contents = self.contents()?;
        if seals & !(CONTENTS | F_SEAL_SEAL | F_SEAL_EXEC) != 0 {
            return Err(EINVAL);
        }
        contents.seals.forbid(F_SEAL_SEAL)?;
        if seals & !contents.seals.0 & F_SEAL_WRITE != 0 && contents.storers != 0 {
            return Err(EBUSY);
        }
        if seals & F_SEAL_EXEC != 0 {
            self.mark(mark::EXECUTE_SEALED, true);
            // What stays a program for good may never be written.
            if self.metadata().mode & 0o111 != 0 {
                seals |= CONTENTS;
            }
        }
        contents.seals.0 |= seals;
        Ok(())
    }
}
