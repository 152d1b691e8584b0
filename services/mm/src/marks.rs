//! The calls that only mark mappings: locks, seals and NUMA policies. Nothing is paged out, so a lock need do no more.

use crate::layout::{USER_END, is_aligned, page_up};
use crate::mapping::Flags;
use crate::pages::Pages;
use crate::space::Space;
use crate::tree::Totals;
use linux_raw_sys::general::{MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT};
use tessera_api::Extent;
use tessera_api::errno::{EFAULT, EINVAL, ENOMEM, EPERM};
use tessera_sdk::Result;

fn locks(on_fault: bool) -> Flags {
    if on_fault { Flags::LOCKS } else { Flags::LOCKED }
}

/// The end of the pages that hold `length` bytes from the start of one.
pub fn end_of(start: u64, length: u64) -> Result<u64> {
    start.checked_add(page_up(length)).filter(|_| is_aligned(start) && page_up(length) >= length).ok_or(EINVAL)
}

impl<P: Pages> Space<P> {
    /// `EPERM` if the caller may lock nothing at all.
    pub fn check_may_lock(&self) -> Result<()> {
        if self.traits.limits.locked == 0 { Err(EPERM) } else { Ok(()) }
    }

    pub fn set_locks(&mut self, start: u64, end: u64, locks: Flags) -> Result<()> {
        self.tree.change_flags(start, end, |flags| flags.with_locks(locks))
    }

    /// As on Linux, a hole ends the call with an error, and what lies before it is changed.
    fn set_locks_to_hole(&mut self, start: u64, end: u64, locks: Flags) -> Result<()> {
        let reached = self.tree.mapped_until(start, end);
        self.set_locks(start, reached, locks)?;
        if reached == end { Ok(()) } else { Err(ENOMEM) }
    }

    /// `mlock2`.
    pub fn lock(&mut self, start: u64, length: u64, on_fault: bool) -> Result<()> {
        self.check_may_lock()?;
        self.settle_stack()?;
        let within = Totals::of(self.tree.parts(start, start.saturating_add(length))).locked;
        if length.saturating_add(self.tree.totals().locked - within) > self.traits.limits.locked {
            return Err(ENOMEM);
        }
        self.set_locks_to_hole(start, end_of(start, length)?, locks(on_fault))
    }

    /// `munlock`.
    pub fn unlock(&mut self, start: u64, length: u64) -> Result<()> {
        self.set_locks_to_hole(start, end_of(start, length)?, Flags::empty())
    }

    /// `mlockall`, or with no flags `munlockall`.
    pub fn lock_all(&mut self, flags: u32) -> Result<()> {
        let has = |flag| flags & flag != 0;
        if flags != 0 {
            self.check_may_lock()?;
        }
        if has(MCL_CURRENT) {
            self.settle_stack()?;
            if self.tree.totals().all > self.traits.limits.locked {
                return Err(ENOMEM);
            }
        }
        let locks_if = |flag| if has(flag) { locks(has(MCL_ONFAULT)) } else { Flags::empty() };
        self.future_locks = locks_if(MCL_FUTURE);
        if has(MCL_CURRENT) || flags == 0 { self.set_locks(0, USER_END, locks_if(MCL_CURRENT)) } else { Ok(()) }
    }

    /// `mseal`.
    pub fn seal(&mut self, start: u64, length: u64) -> Result<()> {
        let end = end_of(start, length)?;
        self.settle_stack()?;
        if self.tree.mapped_until(start, end) != end {
            return Err(ENOMEM);
        }
        self.traits.has_seals = true;
        self.tree.change_flags(start, end, |flags| flags | Flags::SEALED)
    }

    /// `mbind`. Only the default policy may be given to a range with holes.
    pub fn bind(&mut self, start: u64, length: u64, policy: u32) -> Result<()> {
        let end = end_of(start, length)?;
        let is_mapped = match policy {
            0 => start == end || self.tree.first_within(start, end).is_some(),
            _ => self.tree.mapped_until(start, end) == end,
        };
        if is_mapped { self.tree.change_flags(start, end, |flags| flags.with_policy(policy)) } else { Err(EFAULT) }
    }

    /// The first mapping that ends above an address.
    pub fn extent(&self, address: u64) -> Result<Extent> {
        let mapping = self.tree.around(address).1.ok_or(ENOMEM)?;
        Ok(Extent {
            start: mapping.start,
            end: mapping.end,
            protection: mapping.flags.protection() as u16,
            shared: mapping.flags.contains(Flags::SHARED).into(),
            locks_on_fault: mapping.flags.contains(Flags::LOCK_ON_FAULT).into(),
            policy: mapping.flags.policy() as u16,
        })
    }
}
