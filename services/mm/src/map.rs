//! `mmap`: checks a request, finds what backs it, and chooses its address.

use crate::backing::{Held, Source};
use crate::layout::architecture::ZONES;
use crate::layout::{LOWEST_CHOSEN, USER_END, is_aligned, page_down, page_up, user_end};
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::settings::Settings;
use crate::space::Space;
use crate::spaces::Spaces;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::{
    MAP_ANONYMOUS, MAP_DENYWRITE, MAP_DROPPABLE, MAP_EXECUTABLE, MAP_FIXED, MAP_FIXED_NOREPLACE, MAP_GROWSDOWN,
    MAP_HUGE_1GB, MAP_HUGE_2MB, MAP_HUGETLB, MAP_LOCKED, MAP_NONBLOCK, MAP_NORESERVE, MAP_POPULATE, MAP_PRIVATE,
    MAP_SHARED, MAP_SHARED_VALIDATE, MAP_STACK, MAP_TYPE, MAP_UNINITIALIZED, PROT_EXEC, PROT_WRITE,
};
use tessera_api::errno::{EACCES, EEXIST, EINVAL, ENOMEM, EOPNOTSUPP, EOVERFLOW, EPERM};
use tessera_api::{FilePages, Handle, MapRequest, MemoryLimits, Placed, Requester, WRITE_SEALED};
use tessera_sdk::Result;

/// The flags that `MAP_SHARED_VALIDATE` lets through, besides those of the zones.
const VALIDATED: u32 = (MAP_SHARED_VALIDATE | MAP_FIXED | MAP_ANONYMOUS | MAP_DENYWRITE | MAP_EXECUTABLE)
    | (MAP_UNINITIALIZED | MAP_GROWSDOWN | MAP_LOCKED | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK | MAP_STACK)
    | (MAP_HUGETLB | MAP_HUGE_2MB | MAP_HUGE_1GB);

/// The largest size of a file.
const MAX_OFFSET: u64 = i64::MAX as u64;

/// A mapping of all of a file's pages, with no access and no length yet.
pub fn file_mapping(held: &Held<'_>, file: &FilePages, shared: bool) -> Mapping {
    let mut flags = Flags::AROUND;
    flags.set(Flags::SHARED, shared);
    flags.set(Flags::NEVER_WRITE, shared && file.allowed & u64::from(PROT_WRITE) == 0);
    flags.set(Flags::NEVER_EXECUTE, file.allowed & u64::from(PROT_EXEC) == 0);
    Mapping { object: file.object, flags, backing: Some(held.id()), ..Mapping::default() }
}

/// The flags that a request asks for.
fn requested_flags(request: &MapRequest, settings: &Settings) -> Result<Flags> {
    let has = |flags| request.flags & flags != 0;
    let unknown = !ZONES.iter().fold(VALIDATED, |known, zone| known | zone.0);
    let mut flags = match (request.flags & MAP_TYPE, has(MAP_ANONYMOUS)) {
        (MAP_PRIVATE, true) if has(MAP_GROWSDOWN) => Flags::GROWS_DOWN,
        (MAP_SHARED_VALIDATE, false) if has(unknown) => return Err(EOPNOTSUPP),
        _ if has(MAP_GROWSDOWN) => return Err(EINVAL),
        (MAP_PRIVATE, _) => Flags::empty(),
        (MAP_SHARED, _) | (MAP_SHARED_VALIDATE, false) => Flags::SHARED,
        (MAP_DROPPABLE, true) if !has(MAP_LOCKED) => {
            Flags::DROPPABLE | Flags::WIPE_ON_FORK | Flags::DONT_DUMP | Flags::NO_RESERVE
        }
        _ => return Err(EINVAL),
    };
    if has(MAP_NORESERVE) && !settings.is_strict() {
        flags |= Flags::NO_RESERVE;
    }
    Ok(flags.with_protection(request.protection))
}

/// `EPERM` if a caller may not map so low.
pub fn check_lowest(address: u64, limits: &MemoryLimits, settings: &Settings) -> Result<()> {
    if address < settings.lowest_address.load(Relaxed) && limits.may_map_low == 0 { Err(EPERM) } else { Ok(()) }
}

impl<P: Pages> Spaces<P> {
    /// `mmap`.
    pub fn map(&self, who: Requester, request: MapRequest, file: Handle) -> Result<Placed> {
        let length = self.check_request(&who, &request)?;
        let flags = requested_flags(&request, &self.store.settings)?;
        let (mapping, _held) = self.back(&request, file, Mapping::anonymous(0, length, flags))?;
        self.acting_for(who, |space| space.map(&request, mapping))
    }

    /// Checks what needs neither the space nor the file, and returns the length in whole pages.
    #[inline]
    pub fn check_request(&self, who: &Requester, request: &MapRequest) -> Result<u64> {
        let is_anonymous = request.flags & MAP_ANONYMOUS != 0;
        if !is_aligned(request.offset) || request.length == 0 {
            return Err(EINVAL);
        }
        if request.flags & MAP_HUGETLB != 0 {
            // As on a Linux that has no huge pages set aside.
            return Err(if is_anonymous { ENOMEM } else { EINVAL });
        }
        let length = page_up(user_end(0, request.length).ok_or(ENOMEM)?);
        if request.flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 {
            user_end(request.address, length).ok_or(ENOMEM)?;
            if !is_aligned(request.address) {
                return Err(EINVAL);
            }
            check_lowest(request.address, &who.limits, &self.store.settings)?;
        }
        if !is_anonymous && request.offset > MAX_OFFSET - length {
            return Err(EOVERFLOW);
        }
        Ok(length)
    }

    /// Gives a mapping its object, if it has one.
    fn back(&self, request: &MapRequest, file: Handle, mut mapping: Mapping) -> Result<(Mapping, Option<Held<'_>>)> {
        let shared = mapping.flags.contains(Flags::SHARED);
        if request.flags & MAP_ANONYMOUS == 0 {
            let (held, pages) = self.store.open_file(file, shared)?;
            let whole = file_mapping(&held, &pages, shared);
            mapping.flags |= whole.flags;
            if mapping.flags.is_forbidden() {
                let lacks_right = mapping.flags.contains(Flags::WRITE | Flags::NEVER_WRITE);
                return Err(if lacks_right && pages.allowed & WRITE_SEALED == 0 { EACCES } else { EPERM });
            }
            if !whole.is_anonymous() {
                let mapping = Mapping { end: mapping.end, offset: request.offset, flags: mapping.flags, ..whole };
                return Ok((mapping, Some(held)));
            }
            mapping.flags -= Flags::AROUND;
        }
        if !shared {
            return Ok((mapping, None));
        }
        let unreserved = mapping.flags.contains(Flags::NO_RESERVE);
        let (held, object) = self.store.create_memory(Source::Memory, mapping.length(), unreserved)?;
        Ok((Mapping { object, flags: mapping.flags | Flags::AROUND, backing: Some(held.id()), ..mapping }, Some(held)))
    }
}

impl<P: Pages> Space<P> {
    /// Places a mapping where a request that has been checked wants it.
    #[inline]
    pub fn map(&mut self, request: &MapRequest, mapping: Mapping) -> Result<Placed> {
        let start = if request.flags & MAP_FIXED_NOREPLACE != 0 {
            let taken = self.tree.first_within(request.address, request.address + mapping.length()).is_some();
            if taken { Err(EEXIST) } else { Ok(request.address) }
        } else if request.flags & MAP_FIXED != 0 {
            Ok(request.address)
        } else {
            self.choose_address(request.address, mapping.length(), request.flags)
        }?;
        let mut locks = self.future_locks;
        if request.flags & MAP_LOCKED != 0 {
            self.check_may_lock()?;
            locks |= Flags::LOCKED;
        }
        let mapping = Mapping { flags: mapping.flags.with_locks(locks), ..mapping.moved_to(start) };
        self.replace(&mapping).map(|()| mapping.placed(start))
    }

    /// A free place: the hint if there is room there, else the highest below the base, else any. `flags` are `MAP_*`.
    pub fn choose_address(&self, hint: u64, length: u64, flags: u32) -> Result<u64> {
        let lowest = page_up(self.settings().lowest_address.load(Relaxed)).max(LOWEST_CHOSEN);
        let (low, high) = ZONES.iter().find(|zone| flags & zone.0 != 0).map_or((lowest, USER_END), |zone| zone.1);
        if page_down(hint) != 0 {
            let start = page_down(hint).max(lowest);
            if start.checked_add(length).is_some_and(|end| end <= high && self.has_room(start, end)) {
                return Ok(start);
            }
        }
        self.highest_room(low, high.min(self.traits.bases.mappings), length)
            .or_else(|| self.highest_room(low, high, length))
            .ok_or(ENOMEM)
    }

    fn highest_room(&self, low: u64, mut high: u64, length: u64) -> Option<u64> {
        loop {
            let start = self.tree.highest_gap(low, high, length)?;
            match self.tree.around(start).1 {
                Some(stack) if stack.guarded_start() < start + length => high = stack.guarded_start(),
                _ => return Some(start),
            }
        }
    }
}
