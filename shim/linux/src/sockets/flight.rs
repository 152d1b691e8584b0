//! Descriptions in flight: those that a message in a Unix socket carries. `net` knows them only as a numbered parcel.
//!
//! Sockets that carry one another can be out of every program's reach and still be open. Such cycles are looked for
//! whenever a socket closes while others are in flight. No description is dropped under the lock.

use super::Socket;
use crate::Task;
use crate::files::Description;
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use linux_raw_sys::general::{CAP_SYS_ADMIN, CAP_SYS_RESOURCE, RLIMIT_NOFILE};
use linux_raw_sys::net::MSG_PEEK;
use tessera_api::errno::{ECONNRESET, ETOOMANYREFS};
use tessera_api::{Handle, PARCEL_LIMIT, Parcel, Sockets};
use tessera_sdk::fallible::{Arc, HashMap, TryGrow, TryPut, try_to_vec};
use tessera_sdk::{Error, Result, sync::Mutex};
use zerocopy::IntoBytes;

/// The most descriptions in flight at once.
const LIMIT: usize = 1 << 16;

type Rights = Vec<Arc<Description>>;

struct Contents {
    /// Who sent them.
    user: u32,
    rights: Rights,
}

#[derive(Default)]
struct Parcels {
    all: HashMap<Parcel, Contents>,
    descriptions: usize,
}

#[derive(Default)]
pub struct Flight {
    parcels: Mutex<Parcels>,
    /// No number is used again, so one that was peeked at cannot come to mean a stranger's.
    last: AtomicU64,
    /// How many there are, for a look without the lock.
    count: AtomicUsize,
    /// How many closes have asked for a collection since the one that runs began.
    requests: AtomicUsize,
}

impl Flight {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count.load(Relaxed) == 0
    }

    /// Makes a parcel, unless there is nothing to put in it. A user may have as many in flight as open.
    pub fn wrap(&self, task: &Task, rights: Rights) -> Result<Parcel> {
        if rights.is_empty() {
            return Ok(Parcel::NONE);
        }
        let (credentials, allowed) = (&task.credentials, task.limit(RLIMIT_NOFILE) as usize);
        let (user, mut parcels) = (credentials.user.real, self.parcels.lock());
        let own = parcels.all.values().filter(|contents| contents.user == user).map(|contents| contents.rights.len());
        let is_exempt = credentials.can(CAP_SYS_RESOURCE) || credentials.can(CAP_SYS_ADMIN);
        if (!is_exempt && parcels.descriptions > allowed && own.sum::<usize>() > allowed)
            || parcels.descriptions + rights.len() > LIMIT
            || parcels.all.len() == PARCEL_LIMIT
        {
            return Err(ETOOMANYREFS);
        }
        parcels.all.try_reserve(1).map_err(|_| Error::NO_MEMORY)?;
        parcels.descriptions += rights.len();
        let parcel = Parcel(self.last.fetch_add(1, Relaxed) + 1);
        parcels.all.try_put(parcel, Contents { user, rights })?;
        self.count.fetch_add(1, Relaxed);
        Ok(parcel)
    }

    /// What a parcel holds. It is gone afterwards, unless the flags have `MSG_PEEK`.
    pub fn unwrap(&self, parcel: Parcel, flags: u32) -> Result<Rights> {
        if parcel == Parcel::NONE {
            return Ok(Vec::new());
        }
        let mut parcels = self.parcels.lock();
        if flags & MSG_PEEK != 0 {
            return parcels.all.get(&parcel).map_or(Ok(Vec::new()), |contents| try_to_vec(&contents.rights));
        }
        let Some(Contents { rights, .. }) = parcels.all.remove(&parcel) else { return Ok(Vec::new()) };
        parcels.descriptions -= rights.len();
        self.count.fetch_sub(1, Relaxed);
        Ok(rights)
    }

    /// Closes what a parcel holds, unless the flags have `MSG_PEEK`.
    #[inline(always)]
    pub fn refuse(&self, parcel: Parcel, flags: u32) {
        if parcel != Parcel::NONE && flags & MSG_PEEK == 0 {
            drop(self.unwrap(parcel, 0));
        }
    }

    /// Closes what came with messages that `net` has thrown away.
    #[cold]
    pub fn release_lost(&self, sockets: &dyn Sockets) {
        while let Some(parcel) = sockets.take_lost_parcel().ok().filter(|&parcel| parcel != Parcel::NONE) {
            self.refuse(parcel, 0);
        }
    }

    pub fn last(&self) -> Parcel {
        Parcel(self.last.load(Relaxed))
    }

    /// Closes what a parcel and all before it hold.
    pub fn discard_up_to(&self, last: Parcel) -> Result<()> {
        let mut old = Vec::new();
        self.parcels
            .lock()
            .all
            .keys()
            .filter(|parcel| parcel.0 <= last.0)
            .try_for_each(|&parcel| old.try_push(parcel))?;
        old.into_iter().for_each(|parcel| self.refuse(parcel, 0));
        Ok(())
    }

    /// Closes all that no one can receive any more. A socket that this closes only asks for another round, so a long
    /// chain of them takes no stack.
    pub fn collect(&self, sockets: &dyn Sockets) {
        if self.is_empty() || self.requests.fetch_add(1, AcqRel) != 0 {
            return;
        }
        // A search is long enough for others to ask again and again. Cycles that are left, also for want of memory to
        // look for them, wait for the next close.
        let mut searches = 0..2;
        loop {
            let served = self.requests.load(Acquire);
            self.release_lost(sockets);
            if searches.next().is_some() {
                let unreachable = self.parcels.lock().take_unreachable(sockets);
                drop(unreachable);
            }
            if self.requests.compare_exchange(served, 0, AcqRel, Relaxed).is_ok() {
                return;
            }
        }
    }
}

impl Parcels {
    /// Empties the parcels that wait in sockets which only such parcels hold. Their numbers last until they are lost.
    fn take_unreachable(&mut self, sockets: &dyn Sockets) -> Result<Vec<Rights>> {
        // A socket that nothing but parcels holds cannot be read, nor gain a holder while the lock is held.
        let mut carried = HashMap::<Handle, (usize, usize)>::default();
        for description in self.all.values().flat_map(|contents| &contents.rights) {
            if Socket::of(description).is_ok() {
                let times = carried.get(&description.stream_handle()).map_or(0, |&(times, _)| times);
                carried.try_put(description.stream_handle(), (times + 1, Arc::count(description)))?;
            }
        }
        let mut behind = HashMap::<Handle, Vec<Parcel>>::default();
        let (mut doubtful, mut room) = (HashMap::<Parcel, ()>::default(), Vec::<Parcel>::new());
        for (&handle, _) in carried.iter().filter(|(_, (times, holders))| times == holders) {
            room.try_resize_with(self.all.len(), Parcel::default)?;
            let count = match sockets.parcels_behind(handle, room.as_mut_bytes().into()) {
                // The socket was lost in a restart.
                Err(ECONNRESET) => 0,
                count => count?.min(room.len()),
            };
            room[..count].iter().try_for_each(|&parcel| doubtful.try_put(parcel, ()).map(drop))?;
            behind.try_put(handle, try_to_vec(&room[..count])?)?;
        }
        let mut garbage = Vec::new();
        if doubtful.is_empty() {
            return Ok(garbage);
        }
        let mut reachable = Vec::new();
        self.all
            .keys()
            .filter(|parcel| !doubtful.contains_key(*parcel))
            .try_for_each(|&parcel| reachable.try_push(parcel))?;
        while let Some(parcel) = reachable.pop() {
            doubtful.remove(&parcel);
            let rights = self.all.get(&parcel).into_iter().flat_map(|contents| &contents.rights);
            for description in rights.filter(|description| Socket::of(description).is_ok()) {
                reachable.try_extend(&behind.remove(&description.stream_handle()).unwrap_or_default())?;
            }
        }
        garbage.try_make_room(doubtful.len())?;
        let unreachable = self.all.iter_mut().filter(|(parcel, _)| doubtful.contains_key(*parcel));
        garbage.extend(unreachable.map(|(_, contents)| mem::take(&mut contents.rights)));
        self.descriptions -= garbage.iter().map(Vec::len).sum::<usize>();
        Ok(garbage)
    }
}
