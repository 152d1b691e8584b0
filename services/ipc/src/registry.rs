//! What the three kinds of System V object have in common: keys, ids, owners and permissions.

use crate::now;
use crate::people::{Person, READ};
use core::fmt;
use core::sync::atomic::{AtomicU16, Ordering::Relaxed};
use linux_raw_sys::general::{CAP_IPC_OWNER, CAP_SYS_ADMIN};
use tessera_api::errno::{EACCES, EEXIST, EINVAL, ENOENT, ENOSPC, EPERM};
use tessera_sdk::fallible::{HashMap, Slab, TryPut};
use tessera_sdk::{Lease, LeaseMut, Result, lasting, plain};
use zerocopy::{FromBytes, Immutable, IntoBytes};

// `linux-raw-sys` has none of the numbers or layouts of System V IPC.
pub const IPC_PRIVATE: u32 = 0;
const IPC_CREAT: u32 = 0o1000;
const IPC_EXCL: u32 = 0o2000;
pub const IPC_NOWAIT: u32 = 0o4000;
pub const IPC_RMID: u32 = 0;
pub const IPC_SET: u32 = 1;
pub const IPC_STAT: u32 = 2;
pub const IPC_INFO: u32 = 3;

/// The most objects of one kind. An id is an index below this, plus a multiple of it that tells reuses apart.
pub const MOST_OBJECTS: u32 = 1 << 15;
const PERMISSION_BITS: u32 = 0o777;

/// `struct ipc64_perm`.
#[plain]
pub struct Permissions {
    pub key: u32,
    user: u32,
    group: u32,
    creator: u32,
    creator_group: u32,
    pub mode: u32,
    sequence: u64,
    unused: [u64; 2],
}

/// Shows the four ids, as in `/proc/sysvipc`.
impl fmt::Display for Permissions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:5} {:5} {:5} {:5}", self.user, self.group, self.creator, self.creator_group)
    }
}

/// Copies a command's argument in.
pub fn read<T: FromBytes + IntoBytes>(from: Lease<'_>) -> Result<T> {
    let mut value = T::new_zeroed();
    from.read(0, value.as_mut_bytes()).map(|()| value)
}

/// Copies a command's result out, and passes its value on.
pub fn answer(mut into: LeaseMut<'_>, result: &(impl IntoBytes + Immutable + ?Sized), value: u32) -> Result<u32> {
    into.write(0, result.as_bytes()).map(|()| value)
}

pub struct Entry<T> {
    pub id: u32,
    pub permissions: Permissions,
    /// The date of its making or of its latest change by a command.
    pub changed: u64,
    pub object: T,
}

impl<T> Entry<T> {
    #[inline]
    pub fn belongs_to(&self, who: &Person) -> bool {
        [self.permissions.user, self.permissions.creator].contains(&who.credentials.user.effective)
    }

    /// `EACCES` unless the permissions allow all that is wanted.
    #[inline]
    pub fn check(&self, who: &Person, wanted: u32) -> Result<()> {
        let Permissions { mode, group, creator_group, .. } = self.permissions;
        let is_allowed = who.may(wanted, mode, self.belongs_to(who), &[group, creator_group]);
        if is_allowed || who.credentials.can(CAP_IPC_OWNER) { Ok(()) } else { Err(EACCES) }
    }

    /// `IPC_SET`.
    pub fn set_permissions(&mut self, Permissions { user, group, mode, .. }: Permissions) -> Result<()> {
        if user == u32::MAX || group == u32::MAX {
            return Err(EINVAL);
        }
        let mode = self.permissions.mode & !PERMISSION_BITS | mode & PERMISSION_BITS;
        (self.permissions, self.changed) = (Permissions { user, group, mode, ..self.permissions }, now());
        Ok(())
    }
}

/// Shows the key, the id and the mode, as in `/proc/sysvipc`.
impl<T> fmt::Display for Entry<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:10} {:10}  {:4o}", self.permissions.key as i32, self.id, self.permissions.mode)
    }
}

pub struct Registry<T> {
    entries: Slab<Entry<T>>,
    /// The id for each key.
    keys: HashMap<u32, u32>,
    /// It outlives a crash, so that an old id does not name a new object.
    sequence: &'static AtomicU16,
    pub count: u32,
    /// How many there may be.
    pub limit: u32,
}

impl<T> Registry<T> {
    pub fn new(limit: u32) -> Result<Self> {
        Ok(Self { entries: Slab::new(), keys: HashMap::default(), sequence: lasting(|_| {})?, count: 0, limit })
    }

    /// The id of what has a key, if it `suits`; or none, if it is to be created.
    pub fn find(&mut self, who: &Person, key: u32, flags: u32, suits: impl FnOnce(&T) -> bool) -> Result<Option<u32>> {
        let Some(&id) = self.keys.get(&key) else {
            return if key == IPC_PRIVATE || flags & IPC_CREAT != 0 { Ok(None) } else { Err(ENOENT) };
        };
        if flags & (IPC_CREAT | IPC_EXCL) == IPC_CREAT | IPC_EXCL {
            return Err(EEXIST);
        }
        let entry = Some(self.get(id as i32)?).filter(|entry| suits(&entry.object)).ok_or(EINVAL)?;
        entry.check(who, (flags >> 6 | flags >> 3 | flags) & 7).map(|()| Some(id))
    }

    /// Adds an object, and returns its id.
    pub fn create(&mut self, who: &Person, key: u32, flags: u32, object: T) -> Result<u32> {
        if self.count >= self.limit {
            return Err(ENOSPC);
        }
        let (user, group) = (who.credentials.user.effective, who.credentials.group.effective);
        let (sequence, mode) = (self.sequence.load(Relaxed).into(), flags & PERMISSION_BITS);
        let id = sequence as u32 * MOST_OBJECTS + self.entries.next_index();
        let permissions =
            Permissions { key, user, group, creator: user, creator_group: group, mode, sequence, unused: [0; 2] };
        if key != IPC_PRIVATE {
            self.keys.try_put(key, id)?;
        }
        let added = self.entries.try_insert(Entry { id, permissions, changed: now(), object });
        added.inspect_err(|_| _ = self.keys.remove(&key))?;
        self.count += 1;
        self.sequence.fetch_add(1, Relaxed);
        Ok(id)
    }

    /// What is at the index in an id.
    #[inline]
    pub fn at(&mut self, index: i32) -> Result<&mut Entry<T>> {
        self.entries.get_mut(index as u32 % MOST_OBJECTS).ok_or(EINVAL)
    }

    #[inline]
    pub fn get(&mut self, id: i32) -> Result<&mut Entry<T>> {
        self.at(id).ok().filter(|entry| entry.id == id as u32).ok_or(EINVAL)
    }

    /// The same, if its permissions allow what is wanted.
    #[inline]
    pub fn open(&mut self, who: &Person, id: i32, wanted: u32) -> Result<&mut Entry<T>> {
        self.get(id).and_then(|entry| entry.check(who, wanted).map(|()| entry))
    }

    /// The same, if the caller may change or remove it.
    pub fn own(&mut self, who: &Person, id: i32) -> Result<&mut Entry<T>> {
        Some(self.get(id)?).filter(|entry| entry.belongs_to(who) || who.credentials.can(CAP_SYS_ADMIN)).ok_or(EPERM)
    }

    /// What `IPC_STAT` or a command that lists is about, and the call's value. Anyone may use `unchecked`.
    pub fn inspect(&mut self, who: &Person, id: i32, command: u32, unchecked: u32) -> Result<(&Entry<T>, u32)> {
        let entry = if command == IPC_STAT { self.get(id) } else { self.at(id) }?;
        entry.check(who, if command == unchecked { 0 } else { READ })?;
        Ok((entry, if command == IPC_STAT { 0 } else { entry.id }))
    }

    /// Makes an object private, so that its key is free.
    pub fn free_key(&mut self, id: i32) -> Result<()> {
        let key = core::mem::replace(&mut self.get(id)?.permissions.key, IPC_PRIVATE);
        self.keys.remove(&key);
        Ok(())
    }

    pub fn remove(&mut self, id: i32) -> Result<T> {
        self.free_key(id)?;
        self.count -= 1;
        self.entries.remove(id as u32 % MOST_OBJECTS).map(|entry| entry.object).ok_or(EINVAL)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry<T>> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    pub fn objects_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.values_mut().map(|entry| &mut entry.object)
    }

    /// The value of the commands that ask about all objects.
    pub fn highest_index(&self) -> u32 {
        self.entries.iter().last().map_or(0, |(index, _)| index)
    }
}
