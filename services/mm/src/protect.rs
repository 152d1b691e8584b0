//! `mprotect`.

use crate::layout::{is_aligned, page_up};
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::space::Space;
use crate::tree::Totals;
use linux_raw_sys::general::{PROT_EXEC, PROT_GROWSDOWN, PROT_GROWSUP, PROT_READ, PROT_SEM, PROT_WRITE};
use tessera_api::errno::{EACCES, EINVAL, ENOMEM, EPERM};
use tessera_sdk::Result;
use tessera_sdk::paging::Access;

const GROWS: u32 = PROT_GROWSDOWN | PROT_GROWSUP;

impl<P: Pages> Space<P> {
    /// As on Linux, a hole or a mapping that refuses ends the call with an error, and what lies before it is changed.
    pub fn protect(&mut self, mut start: u64, length: u64, protection: u32) -> Result<()> {
        if protection & GROWS == GROWS || !is_aligned(start) {
            return Err(EINVAL);
        }
        if length == 0 {
            return Ok(());
        }
        let end = start.checked_add(page_up(length)).filter(|&end| end > start).ok_or(ENOMEM)?;
        if protection & !(PROT_READ | PROT_WRITE | PROT_EXEC | PROT_SEM | GROWS) != 0 {
            return Err(EINVAL);
        }
        if protection & GROWS != 0 {
            let first = self.tree.first_within(start, end).ok_or(ENOMEM)?;
            if protection & PROT_GROWSUP != 0 || !first.flags.contains(Flags::GROWS_DOWN) {
                return Err(EINVAL);
            }
            start = first.start;
        }

        let (mut reached, mut had, mut outcome) = (start, Access::empty(), Ok(()));
        while reached < end && outcome.is_ok() {
            outcome = self.part_to_protect(reached, end, protection).map(|part| {
                (reached, had) = (part.end, had | part.flags.access());
            });
        }
        if reached > start {
            self.tree.change_flags(start, reached, |flags| flags.with_protection(protection))?;
            let access = Flags::empty().with_protection(protection).access();
            if !access.contains(had) {
                self.pages.restrict(start, reached - start, access)?;
            }
        }
        outcome
    }

    /// The part of one mapping from `start`, if it may have the protection.
    fn part_to_protect(&self, start: u64, end: u64, protection: u32) -> Result<Mapping> {
        let part = self.tree.holding(start).ok_or(ENOMEM)?.clipped(start, end);
        let flags = part.flags.with_protection(protection);
        if flags.is_forbidden() {
            return Err(EACCES);
        }
        if flags.contains(Flags::SEALED) {
            return Err(EPERM);
        }
        self.admit_over(flags, part.length(), Totals::of([part].into_iter()))?;
        Ok(part)
    }
}
