//! `madvise` and `msync`. Both skip holes, and report them at the end.

use crate::layout::{is_aligned, page_up};
use crate::mapping::{Flags, Mapping};
use crate::marks::end_of;
use crate::pages::Pages;
use crate::space::Space;
use crate::spaces::Spaces;
use linux_raw_sys::general::*;
use tessera_api::errno::{EACCES, EBUSY, EINVAL, ENOMEM, EPERM};
use tessera_api::{Handle, SpaceId};
use tessera_sdk::{Error, Result};

enum Effect {
    None,
    DropPages,
    /// Clears the first flags, and sets the second.
    Mark(Flags, Flags),
}

fn effect_of(advice: u32) -> Result<Effect> {
    const PATTERNS: Flags = Flags::SEQUENTIAL.union(Flags::RANDOM);
    let switch = |flag, on| Effect::Mark(flag, if advice == on { flag } else { Flags::empty() });
    Ok(match advice {
        MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE => Effect::DropPages,
        MADV_DONTFORK | MADV_DOFORK => switch(Flags::DONT_FORK, MADV_DONTFORK),
        MADV_WIPEONFORK | MADV_KEEPONFORK => switch(Flags::WIPE_ON_FORK, MADV_WIPEONFORK),
        MADV_DONTDUMP | MADV_DODUMP => switch(Flags::DONT_DUMP, MADV_DONTDUMP),
        MADV_NORMAL => Effect::Mark(PATTERNS, Flags::empty()),
        MADV_SEQUENTIAL => Effect::Mark(PATTERNS, Flags::SEQUENTIAL),
        MADV_RANDOM => Effect::Mark(PATTERNS, Flags::RANDOM),
        // Hints, which Linux too may ignore.
        MADV_WILLNEED | MADV_COLD | MADV_PAGEOUT | MADV_HUGEPAGE | MADV_NOHUGEPAGE | MADV_MERGEABLE
        | MADV_UNMERGEABLE => Effect::None,
        _ => return Err(EINVAL),
    })
}

fn refusal(advice: u32, mapping: &Mapping) -> Option<Error> {
    let has = |flags| mapping.flags.intersects(flags);
    // Dropping them would be a way to write to them.
    let has_sealed_contents = has(Flags::SEALED) && mapping.is_anonymous() && !has(Flags::WRITE);
    match advice {
        MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_FREE | MADV_REMOVE | MADV_DONTFORK | MADV_WIPEONFORK
            if has_sealed_contents =>
        {
            Some(EPERM)
        }
        MADV_DONTNEED | MADV_FREE | MADV_REMOVE | MADV_COLD | MADV_PAGEOUT if has(Flags::LOCKED) => Some(EINVAL),
        MADV_FREE | MADV_WIPEONFORK if !mapping.is_anonymous() => Some(EINVAL),
        MADV_KEEPONFORK | MADV_DODUMP if has(Flags::DROPPABLE) => Some(EINVAL),
        MADV_REMOVE if mapping.backing.is_none() => Some(EINVAL),
        MADV_REMOVE if !has(Flags::SHARED) || has(Flags::NEVER_WRITE) => Some(EACCES),
        _ => None,
    }
}

impl<P: Pages> Space<P> {
    /// Advice that needs no other service. A mapping that refuses it ends the call, and those before have taken it.
    pub fn advise(&mut self, start: u64, length: u64, advice: u32) -> Result<()> {
        let (effect, end) = (effect_of(advice)?, end_of(start, length)?);
        let (mut reached, mut mapped, mut refused) = (start, 0, None);
        for part in self.tree.parts(start, end) {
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
            Effect::Mark(cleared, set) => self.tree.change_flags(start, reached, |flags| (flags - cleared) | set)?,
        }
        refused.or((mapped < end - start).then_some(ENOMEM)).map_or(Ok(()), Err)
    }
}

impl<P: Pages> Spaces<P> {
    /// `madvise`.
    pub fn advise(&self, id: SpaceId, start: u64, length: u64, advice: u32) -> Result<()> {
        if advice != MADV_REMOVE {
            return self.with(id, |space| space.advise(start, length, advice));
        }
        let backings = &self.store.backings;
        let punch_memory = |part: &Mapping, is_file: bool| match (refusal(advice, part), part.backing) {
            (Some(error), _) => Err(error),
            (None, Some(id)) if !is_file => {
                backings.with_memory(id, |memory| memory.discard(part.offset, part.length()))
            }
            _ => Ok(()),
        };
        let punch_file = |part: &Mapping, file| backings.files.punch(file, part.offset, part.length());
        self.for_each_part(id, start, end_of(start, length)?, punch_memory, punch_file)
    }

    /// `msync`. A shared mapping and its file have the same pages, so only `MS_SYNC` has anything to do.
    pub fn sync(
        &self,
        id: SpaceId,
        start: u64,
        length: u64,
        flags: u32,
        sync_file: impl Fn(Handle) -> Result<()>,
    ) -> Result<()> {
        const BOTH: u32 = MS_ASYNC | MS_SYNC;
        if flags & !(BOTH | MS_INVALIDATE) != 0 || flags & BOTH == BOTH || !is_aligned(start) {
            return Err(EINVAL);
        }
        let end = start.checked_add(page_up(length)).ok_or(ENOMEM)?;
        let check = |part: &Mapping, _| match flags & MS_INVALIDATE != 0 && part.flags.contains(Flags::LOCKED) {
            true => Err(EBUSY),
            false => Ok(()),
        };
        self.for_each_part(id, start, end, check, |part, file| {
            if flags & MS_SYNC != 0 && part.flags.contains(Flags::SHARED) { sync_file(file) } else { Ok(()) }
        })
    }

    /// Shows each mapped part of a range to `locked`, with whether it is of a file; and if so then to `unlocked`, which
    /// may call `fs`.
    fn for_each_part(
        &self,
        id: SpaceId,
        mut start: u64,
        end: u64,
        locked: impl Fn(&Mapping, bool) -> Result<()>,
        unlocked: impl Fn(&Mapping, Handle) -> Result<()>,
    ) -> Result<()> {
        let mut has_hole = false;
        while start < end {
            let (part, file, outcome) = self.with(id, |space| {
                let part = space.tree.parts(start, end).next().ok_or(ENOMEM)?;
                let file = part.backing.and_then(|backing| self.store.hold_file(backing));
                let outcome = locked(&part, file.is_some());
                Ok((part, file, outcome))
            })?;
            outcome?;
            if let Some((_held, pages)) = file {
                unlocked(&part, pages.pin)?;
            }
            has_hole |= start < part.start;
            start = part.end;
        }
        if has_hole { Err(ENOMEM) } else { Ok(()) }
    }
}
