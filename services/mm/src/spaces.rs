//! All address spaces by number, each behind its own lock.

use crate::pages::Pages;
use crate::slots::Slots;
use crate::space::Space;
use crate::store::{MAX_SPACES, Store};
use crate::tree::Tree;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tessera_api::{Requester, SpaceId, errno::ESRCH};
use tessera_sdk::fallible::{Arc, try_arc};
use tessera_sdk::sync::{Mutex, MutexGuard};
use tessera_sdk::{Error, Result};

struct Slot<P> {
    tenancy: Mutex<Tenancy<P>>,
    faults: AtomicU64,
}

struct Tenancy<P> {
    /// The slot's number, below a count of the spaces that it has had: `proc` may ask about one that has just gone.
    id: SpaceId,
    space: Option<Space<P>>,
}

impl<P> Default for Slot<P> {
    fn default() -> Self {
        Self { tenancy: Mutex::new(Tenancy { id: SpaceId(0), space: None }), faults: AtomicU64::new(0) }
    }
}

fn slot_of(id: SpaceId) -> u32 {
    id.0 as u32
}

pub struct Spaces<P> {
    pub store: Arc<Store>,
    slots: Slots<Slot<P>>,
}

impl<P: Pages> Spaces<P> {
    pub fn new(store: Store) -> Result<Self> {
        Ok(Self { store: try_arc(store)?, slots: Slots::new(MAX_SPACES)? })
    }

    /// Makes a space, which no one else can reach until `fill` has succeeded.
    #[inline]
    pub fn create<T>(&self, fill: impl FnOnce(&mut Space<P>) -> Result<T>) -> Result<(tessera_api::Space, T)> {
        let (number, slot) = self.slots.take()?;
        let build = || {
            let tree = Tree::new(&self.store, number)?;
            let mut space = Space::new(P::new(number)?, tree);
            let outcome = fill(&mut space)?;
            space.note_peak();
            self.store.recycle(space.tree.take_retired());
            let (tables, mut tenancy) = (space.pages.shared(), slot.tenancy.lock());
            let id = SpaceId(tenancy.id.0.wrapping_add(1 << 32) | u64::from(number));
            *tenancy = Tenancy { id, space: Some(space) };
            Ok((tessera_api::Space { id, tables }, outcome))
        };
        build().inspect_err(|_| self.slots.give_back(number))
    }

    pub fn fork(&self, parent: SpaceId) -> Result<tessera_api::Space> {
        self.create(|child| self.with(parent, |parent| parent.fork_into(child))).map(|(child, ())| child)
    }

    /// Frees a space, and returns its count of faults, which `count_faults` first brings up to date.
    pub fn destroy(&self, id: SpaceId, count_faults: impl FnOnce()) -> Result<u64> {
        let space = self.lock(id)?.space.take().ok_or(ESRCH)?;
        drop(space);
        count_faults();
        let faults = self.slots.get(slot_of(id)).map_or(0, |slot| slot.faults.swap(0, Relaxed));
        self.slots.give_back(slot_of(id));
        Ok(faults)
    }

    #[inline]
    fn lock(&self, id: SpaceId) -> Result<MutexGuard<'_, Tenancy<P>>> {
        self.slots.get(slot_of(id)).map(|slot| slot.tenancy.lock()).filter(|tenancy| tenancy.id == id).ok_or(ESRCH)
    }

    /// Works on a space under its lock, and then lets go of what the work unmapped.
    #[inline]
    pub fn with<T>(&self, id: SpaceId, work: impl FnOnce(&mut Space<P>) -> Result<T>) -> Result<T> {
        let mut tenancy = self.lock(id)?;
        let space = tenancy.space.as_mut().ok_or(ESRCH)?;
        let (outcome, retired) = (work(space), space.tree.take_retired());
        drop(tenancy);
        self.store.recycle(retired);
        outcome
    }

    /// The same, within a caller's limits.
    #[inline]
    pub fn acting_for<T>(&self, who: Requester, work: impl FnOnce(&mut Space<P>) -> Result<T>) -> Result<T> {
        self.with(who.space, |space| {
            space.traits.limits = who.limits;
            if who.limits.address_space != u64::MAX {
                space.settle_stack()?;
            }
            work(space).inspect(|_| space.note_peak())
        })
    }

    /// Works on each space in turn, under its lock.
    pub fn for_each(&self, work: impl Fn(&mut Space<P>) -> Result<()>) -> Result<()> {
        self.slots.iter().try_for_each(|slot| slot.tenancy.lock().space.as_mut().map_or(Ok(()), &work))
    }

    /// Answers a fault under the lock of the space that the core names.
    pub fn with_slot(&self, slot: u32, answer: impl FnOnce(&mut Space<P>) -> Result<()>) -> Result<()> {
        answer(self.slots.get(slot).ok_or(Error::UNMAPPED)?.tenancy.lock().space.as_mut().ok_or(Error::UNMAPPED)?)
    }

    pub fn add_faults(&self, slot: u32, faults: u32) {
        if let Some(slot) = self.slots.get(slot) {
            slot.faults.fetch_add(faults.into(), Relaxed);
        }
    }

    pub fn faults(&self, id: SpaceId) -> u64 {
        self.slots.get(slot_of(id)).map_or(0, |slot| slot.faults.load(Relaxed))
    }
}
