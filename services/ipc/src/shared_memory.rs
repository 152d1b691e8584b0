//! System V shared memory: names, permissions and limits. The pages and the count of attachments are `mm`'s.
//!
//! `mm` frees a removed segment with its last mapping and tells no one, so its entry goes when it is next looked at.

use crate::now;
use crate::people::{Person, READ, WRITE};
use crate::registry::{Entry, IPC_INFO, IPC_RMID, IPC_SET, IPC_STAT, Permissions, Registry, answer, read};
use linux_raw_sys::general::{CAP_IPC_LOCK, MAP_FIXED, MAP_FIXED_NOREPLACE, PROT_EXEC, PROT_READ, PROT_WRITE};
use tessera_api::errno::{EEXIST, EINVAL, ENOMEM, ENOSPC, EPERM};
use tessera_api::{IpcControl, MapRequest, Pid, Placed, Requester, Segment, SegmentUsage, Segments, SpaceId};
use tessera_sdk::fallible::Text;
use tessera_sdk::{Lease, LeaseMut, PAGE_SIZE, Result, plain};

const SHM_LOCK: u32 = 11;
const SHM_UNLOCK: u32 = 12;
const SHM_STAT: u32 = 13;
const SHM_INFO: u32 = 14;
const SHM_STAT_ANY: u32 = 15;
// For `shmget`.
const SHM_HUGETLB: u32 = 0o4000;
const SHM_NORESERVE: u32 = 0o10000;
// For `shmat`.
const SHM_RDONLY: u32 = 0o10000;
const SHM_RND: u32 = 0o20000;
const SHM_REMAP: u32 = 0o40000;
const SHM_EXEC: u32 = 0o100000;
// In a mode.
const SHM_DEST: u32 = 0o1000;
const SHM_LOCKED: u32 = 0o2000;

const EXECUTE: u32 = 1;
const PAGE: u64 = PAGE_SIZE as u64;
// Linux's first values.
const MOST_SEGMENTS: u32 = 4096;
const UNLIMITED: u64 = u64::MAX - (1 << 24);

/// `struct shmid64_ds`.
#[plain]
struct Status {
    permissions: Permissions,
    size: u64,
    attached: u64,
    detached: u64,
    changed: u64,
    creator: Pid,
    last_user: Pid,
    attachments: u64,
    unused: [u64; 2],
}

#[derive(Default)]
pub struct Memory {
    segment: Segment,
    size: u64,
    creator: Pid,
    /// The last process to have attached or detached it.
    last_user: Pid,
    attached: u64,
    detached: u64,
    /// The user whose limit it counts against while it is locked.
    locker: Option<u32>,
}

impl Memory {
    fn pages(&self) -> u64 {
        self.size.div_ceil(PAGE)
    }
}

impl Entry<Memory> {
    fn is_removed(&self) -> bool {
        self.permissions.mode & SHM_DEST != 0
    }

    /// `EINVAL` if it has gone.
    fn usage(&self, memory: &dyn Segments) -> Result<SegmentUsage> {
        let usage = memory.segment_usage(self.object.segment)?;
        Ok(SegmentUsage { users: usage.users.saturating_sub((!self.is_removed()).into()), ..usage })
    }
}

pub struct SharedMemory {
    memory: &'static dyn Segments,
    pub segments: Registry<Memory>,
    /// The pages of all segments.
    pages: u64,
    pub most_pages: u64,
    pub largest: u64,
}

impl SharedMemory {
    pub fn new(memory: &'static dyn Segments) -> Result<Self> {
        // Those of an earlier life go with their last mappings.
        memory.release_all_segments()?;
        Ok(Self {
            memory,
            segments: Registry::new(MOST_SEGMENTS)?,
            pages: 0,
            most_pages: UNLIMITED,
            largest: UNLIMITED,
        })
    }

    /// Drops the entry at an index, or with an id, if its segment has gone.
    fn forget_if_gone(&mut self, index: i32) {
        if let Ok(entry) = self.segments.at(index)
            && entry.is_removed()
            && entry.usage(self.memory) == Err(EINVAL)
        {
            let id = entry.id as i32;
            self.pages -= self.segments.remove(id).map_or(0, |memory| memory.pages());
        }
    }

    fn forget_all_gone(&mut self) {
        (0..=self.segments.highest_index()).for_each(|index| self.forget_if_gone(index as i32));
    }

    pub fn get(&mut self, creator: Pid, who: &Person, key: u32, size: u64, flags: u32) -> Result<u32> {
        if let Some(id) = self.segments.find(who, key, flags, |memory| size <= memory.size)? {
            return Ok(id);
        }
        if !(1..=self.largest.min(i64::MAX as u64)).contains(&size) {
            return Err(EINVAL);
        }
        let pages = size.div_ceil(PAGE);
        let is_full = |this: &Self| {
            pages > this.most_pages.saturating_sub(this.pages) || this.segments.count >= this.segments.limit
        };
        if is_full(self) {
            self.forget_all_gone();
        }
        if is_full(self) {
            return Err(ENOSPC);
        }
        if flags & SHM_HUGETLB != 0 {
            // As on a Linux that has no huge pages set aside.
            return who.credentials.require(CAP_IPC_LOCK).and(Err(ENOMEM));
        }
        let id = self.segments.create(who, key, flags, Memory { size, creator, ..Memory::default() })?;
        let segment = self.memory.create_segment(id, key, size, flags & SHM_NORESERVE != 0);
        let segment = segment.inspect_err(|_| _ = self.segments.remove(id as i32))?;
        self.segments.get(id as i32)?.object.segment = segment;
        self.pages += pages;
        Ok(id)
    }

    pub fn attach(
        &mut self,
        process: Pid,
        who: &Person,
        space: Requester,
        id: i32,
        at: u64,
        flags: u32,
    ) -> Result<Placed> {
        let has = |flag| flags & flag != 0;
        let address = if has(SHM_RND) { at / PAGE * PAGE } else { at };
        if !address.is_multiple_of(PAGE) || address == 0 && has(SHM_REMAP) {
            return Err(EINVAL);
        }
        let placement = match at {
            0 => 0,
            _ if has(SHM_REMAP) => MAP_FIXED,
            _ => MAP_FIXED_NOREPLACE,
        };
        let (mut protection, mut wanted) =
            if has(SHM_RDONLY) { (PROT_READ, READ) } else { (PROT_READ | PROT_WRITE, READ | WRITE) };
        if has(SHM_EXEC) {
            (protection, wanted) = (protection | PROT_EXEC, wanted | EXECUTE);
        }
        self.forget_if_gone(id);
        let memory = &mut self.segments.open(who, id, wanted)?.object;
        let request = MapRequest { address, length: memory.size, offset: 0, protection, flags: placement };
        let placed = self.memory.attach(space, memory.segment, request);
        let placed = placed.map_err(|error| if error == EEXIST { EINVAL } else { error })?;
        (memory.last_user, memory.attached) = (process, now());
        Ok(placed)
    }

    pub fn detach(&mut self, process: Pid, space: SpaceId, address: u64) -> Result<()> {
        let id = self.memory.detach(space, address)? as i32;
        // A segment from before a restart has no entry.
        if let Ok(Entry { object: memory, .. }) = self.segments.get(id) {
            (memory.last_user, memory.detached) = (process, now());
            self.forget_if_gone(id);
        }
        Ok(())
    }

    pub fn control(&mut self, who: &Person, what: IpcControl, from: Lease<'_>, into: LeaseMut<'_>) -> Result<u32> {
        let IpcControl { id, command, lock_limit, .. } = what;
        if matches!(command, IPC_INFO | SHM_INFO) {
            self.forget_all_gone()
        } else {
            self.forget_if_gone(id)
        }
        match command {
            IPC_INFO => {
                let limit = self.segments.limit.into();
                answer(
                    into,
                    &[self.largest, 1, limit, limit, self.most_pages, 0, 0, 0, 0],
                    self.segments.highest_index(),
                )
            }
            SHM_INFO => {
                let usages = self.segments.entries().filter_map(|entry| entry.usage(self.memory).ok());
                let resident = usages.map(|usage| usage.resident_pages).sum();
                answer(
                    into,
                    &[self.segments.count.into(), self.pages, resident, 0, 0, 0],
                    self.segments.highest_index(),
                )
            }
            IPC_STAT | SHM_STAT | SHM_STAT_ANY => {
                let (entry, value) = self.segments.inspect(who, id, command, SHM_STAT_ANY)?;
                let Entry {
                    permissions,
                    changed,
                    object: Memory { size, creator, last_user, attached, detached, .. },
                    ..
                } = *entry;
                let (attachments, unused) = (entry.usage(self.memory)?.users, [0; 2]);
                let status =
                    Status { permissions, size, attached, detached, changed, creator, last_user, attachments, unused };
                answer(into, &status, value)
            }
            IPC_SET => {
                let status: Status = read(from)?;
                self.segments.own(who, id)?.set_permissions(status.permissions).map(|()| 0)
            }
            IPC_RMID => self.remove(who, id).map(|()| 0),
            SHM_LOCK | SHM_UNLOCK => self.set_lock(who, id, command == SHM_LOCK, lock_limit).map(|()| 0),
            _ => Err(EINVAL),
        }
    }

    fn remove(&mut self, who: &Person, id: i32) -> Result<()> {
        let entry = self.segments.own(who, id)?;
        if !entry.is_removed() {
            self.memory.release_segment(entry.object.segment)?;
            entry.permissions.mode |= SHM_DEST;
            self.segments.free_key(id)?;
            self.forget_if_gone(id);
        }
        Ok(())
    }

    /// Nothing is paged out, so a lock need only be counted.
    fn set_lock(&mut self, who: &Person, id: i32, locks: bool, limit: u64) -> Result<()> {
        let (user, is_exempt) = (who.credentials.user.real, who.credentials.can(CAP_IPC_LOCK));
        if locks && !is_exempt {
            self.forget_all_gone();
        }
        let others = self.segments.entries().filter(|entry| entry.object.locker == Some(user));
        let locked: u64 = others.map(|entry| entry.object.pages()).sum();
        let entry = self.segments.get(id)?;
        if !is_exempt && (!entry.belongs_to(who) || locks && limit == 0) {
            return Err(EPERM);
        }
        if !locks {
            (entry.object.locker, entry.permissions.mode) = (None, entry.permissions.mode & !SHM_LOCKED);
        } else if entry.object.locker.is_none() {
            if !is_exempt && locked + entry.object.pages() > limit / PAGE {
                return Err(ENOMEM);
            }
            (entry.object.locker, entry.permissions.mode) = (Some(user), entry.permissions.mode | SHM_LOCKED);
        }
        Ok(())
    }

    /// `/proc/sysvipc/shm`.
    pub fn list(&self, text: &mut Text) -> Result<()> {
        write!(text, "       key      shmid perms {:>21}  cpid  lpid nattch   uid   gid  cuid  cgid", "size")?;
        writeln!(text, "      atime      dtime      ctime {:>21} {:>21}", "rss", "swap")?;
        for entry in self.segments.entries() {
            let Ok(SegmentUsage { users, resident_pages }) = entry.usage(self.memory) else { continue };
            let Memory { size, creator, last_user, attached, detached, .. } = entry.object;
            write!(text, "{entry} {size:21} {:5} {:5}  {users:5} {}", creator.0, last_user.0, entry.permissions)?;
            writeln!(text, " {attached:10} {detached:10} {:10} {:21} {:21}", entry.changed, resident_pages * PAGE, 0)?;
        }
        Ok(())
    }
}
