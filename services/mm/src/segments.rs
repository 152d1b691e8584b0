//! The memory of System V segments. A segment is a backing record, so the record's users count its attachments through
//! every split, fork and exit, and no one need be told of those.

use crate::MemoryManager;
use crate::backing::{BackingId, Held, Source};
use crate::layout::{USER_END, is_aligned};
use crate::mapping::{Flags, Mapping};
use crate::pages::Pages;
use crate::space::Space;
use linux_raw_sys::general::PROT_WRITE;
use tessera_api::errno::EINVAL;
use tessera_api::{MapRequest, Placed, Requester, Segment, SegmentUsage, Segments, SpaceId};
use tessera_sdk::{MemoryObject, Result};

impl MemoryManager {
    fn unlist(&self, id: BackingId) {
        if self.spaces.store.backings.set_listed(id, false) {
            self.spaces.store.release(id);
        }
    }

    fn hold_segment(&self, segment: Segment) -> Result<Held<'_>> {
        let store = &self.spaces.store;
        let held = BackingId::new(segment.record).and_then(|id| store.try_hold(id)).ok_or(EINVAL)?;
        match store.backings.source(held.id()) {
            Source::Segment { id, .. } if id == segment.id => Ok(held),
            _ => Err(EINVAL),
        }
    }
}

impl Segments for MemoryManager {
    fn create_segment(&self, id: u32, key: u32, size: u64, unreserved: bool) -> Result<Segment> {
        let (held, _) = self.spaces.store.create_memory(Source::Segment { id, key, size }, size, unreserved)?;
        self.spaces.store.backings.retain(held.id());
        self.spaces.store.backings.set_listed(held.id(), true);
        Ok(Segment { record: held.id().get(), id })
    }

    fn release_segment(&self, segment: Segment) -> Result<()> {
        self.hold_segment(segment).map(|held| self.unlist(held.id()))
    }

    fn release_all_segments(&self) -> Result<()> {
        self.spaces.store.backings.ids().for_each(|id| self.unlist(id));
        Ok(())
    }

    fn segment_usage(&self, segment: Segment) -> Result<SegmentUsage> {
        let (held, backings) = (self.hold_segment(segment)?, &self.spaces.store.backings);
        let resident_pages = backings.with_memory(held.id(), MemoryObject::resident_pages)?;
        Ok(SegmentUsage { users: u64::from(backings.users(held.id()) - 1), resident_pages })
    }

    fn attach(&self, who: Requester, segment: Segment, request: MapRequest) -> Result<Placed> {
        let (length, held) = (self.spaces.check_request(&who, &request)?, self.hold_segment(segment)?);
        let object = self.spaces.store.backings.with_memory(held.id(), |object| Ok(object.shared()))?;
        let mut flags = (Flags::SHARED | Flags::AROUND).with_protection(request.protection);
        flags.set(Flags::NEVER_WRITE, request.protection & PROT_WRITE == 0);
        let mapping = Mapping { object, backing: Some(held.id()), ..Mapping::anonymous(0, length, flags) };
        self.spaces.acting_for(who, |space| space.map(&request, mapping))
    }

    fn detach(&self, space: SpaceId, address: u64) -> Result<u32> {
        self.spaces.with(space, |space| space.detach(address))
    }
}

impl<P: Pages> Space<P> {
    fn detach(&mut self, address: u64) -> Result<u32> {
        let is_in_place = |mapping: &Mapping| mapping.start.wrapping_sub(mapping.offset) == address;
        let segment_of = |mapping: Mapping| match self.tree.store().backings.source(mapping.backing?) {
            Source::Segment { id, size, .. } => Some((mapping.backing, id, size)),
            _ => None,
        };
        let found = self.tree.within(address, USER_END).filter(is_in_place).find_map(segment_of);
        let (backing, id, size) = found.filter(|_| is_aligned(address)).ok_or(EINVAL)?;
        let mut next = address;
        while let Some(mapping) = self.tree.first_within(next, address.saturating_add(size)) {
            if mapping.backing == backing && is_in_place(&mapping) {
                self.clear(mapping.start, mapping.end)?;
            }
            next = mapping.end;
        }
        Ok(id)
    }
}
