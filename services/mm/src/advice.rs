//! `madvise` and `msync`. Both skip holes, and report them at the end.

use crate::layout::{is_aligned, page_up};
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::space::Space;
use crate::spaces::Spaces;
use linux_raw_sys::general::{
    MADV_COLD, MADV_DODUMP, MADV_DOFORK, MADV_DONTDUMP, MADV_DONTFORK, MADV_DONTNEED, MADV_DONTNEED_LOCKED, MADV_FREE,
    MADV_HUGEPAGE, MADV_KEEPONFORK, MADV_MERGEABLE, MADV_NOHUGEPAGE, MADV_NORMAL, MADV_PAGEOUT, MADV_RANDOM,
    MADV_REMOVE, MADV_SEQUENTIAL, MADV_UNMERGEABLE, MADV_WILLNEED, MADV_WIPEONFORK, MS_ASYNC, MS_INVALIDATE, MS_SYNC,
};
use tessera_api::errno::{EACCES, EINVAL, ENOMEM, EOPNOTSUPP};
use tessera_api::{Handle, SpaceId};
use tessera_sdk::{Error, Result};

enum Effect {
    None,
    DropPages,
    Set(Flags, bool),
}

fn effect_of(advice: u32) -> Result<Effect> {
    Ok(match advice {
        MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE => Effect::DropPages,
        MADV_DONTFORK | MADV_DOFORK => Effect::Set(Flags::DONT_FORK, advice == MADV_DONTFORK),
        MADV_WIPEONFORK | MADV_KEEPONFORK => Effect::Set(Flags::WIPE_ON_FORK, advice == MADV_WIPEONFORK),
        // Every mapping refuses it.
        MADV_REMOVE => Effect::None,
        // Hints, which Linux too may ignore.
        MADV_NORMAL | MADV_RANDOM | MADV_SEQUENTIAL | MADV_WILLNEED | MADV_COLD | MADV_PAGEOUT | MADV_HUGEPAGE
        | MADV_NOHUGEPAGE | MADV_MERGEABLE | MADV_UNMERGEABLE | MADV_DONTDUMP | MADV_DODUMP => Effect::None,
        _ => return Err(EINVAL),
    })
}

fn refusal(advice: u32, mapping: &Mapping) -> Option<Error> {
    match advice {
        MADV_FREE | MADV_WIPEONFORK if !mapping.is_anonymous() => Some(EINVAL),
        MADV_REMOVE if mapping.backing.is_none() => Some(EINVAL),
        MADV_REMOVE if mapping.flags & (Flags::SHARED | Flags::NEVER_WRITE) != Flags::SHARED => Some(EACCES),
        // Memory objects cannot have holes punched in them.
        MADV_REMOVE => Some(EOPNOTSUPP),
        _ => None,
    }
}

impl<P: Pages> Space<P> {
    /// `madvise`. A mapping that refuses the advice ends the call, and what lies before it has taken it.
    pub fn advise(&mut self, start: u64, length: u64, advice: u32) -> Result<()> {
        let effect = effect_of(advice)?;
        let is_valid = is_aligned(start) && page_up(length) >= length;
        let end = start.checked_add(page_up(length)).filter(|_| is_valid).ok_or(EINVAL)?;
        let (mut reached, mut mapped, mut refused) = (start, 0, None);
        for part in self.tree.within(start, end).map(|mapping| mapping.clipped(start, end)) {
            refused = refusal(advice, &part);
            if refused.is_some() {
                break;
            }
            (reached, mapped) = (part.end, mapped + part.length());
        }
        match effect {
            _ if reached == start => {}
            Effect::None => {}
            Effect::DropPages => self.pages.unmap(start, reached - start)?,
            Effect::Set(flag, on) => {
                self.tree.change_flags(start, reached, |flags| if on { flags | flag } else { flags - flag })?;
            }
        }
        refused.or((mapped < end - start).then_some(ENOMEM)).map_or(Ok(()), Err)
    }
}

impl<P: Pages> Spaces<P> {
    /// `msync`. A shared mapping and its file have the same pages, so only `MS_SYNC` has anything to do.
    pub fn sync(
        &self,
        id: SpaceId,
        mut start: u64,
        length: u64,
        flags: u32,
        sync_file: impl Fn(Handle) -> Result<()>,
    ) -> Result<()> {
        const BOTH: u32 = MS_ASYNC | MS_SYNC;
        if flags & !(BOTH | MS_INVALIDATE) != 0 || flags & BOTH == BOTH || !is_aligned(start) {
            return Err(EINVAL);
        }
        let end = start.checked_add(page_up(length)).ok_or(ENOMEM)?;
        let mut has_hole = false;
        while start < end {
            let (mapping, held) = self.with(id, |space| {
                let mapping = space.tree.first_within(start, end).ok_or(ENOMEM)?;
                let backing = mapping.backing.filter(|_| flags & MS_SYNC != 0 && mapping.flags.contains(Flags::SHARED));
                Ok((mapping, backing.map(|backing| self.store.backings.hold(backing))))
            })?;
            if let Some(file) = held.as_ref().and_then(|held| held.file()) {
                sync_file(file.pin)?;
            }
            has_hole |= start < mapping.start;
            start = mapping.end;
        }
        if has_hole { Err(ENOMEM) } else { Ok(()) }
    }
}
