//! Interned credentials, and Linux's rules for changing them.

use alloc::vec::Vec;
use core::hash::Hash;
use linux_raw_sys::general::{NGROUPS_MAX, S_ISGID, S_ISUID, S_IXGRP};
use tessera_api::errno::{EINVAL, EPERM};
use tessera_api::{CredentialId, Credentials, Executable, Ids, id_change};
use tessera_sdk::fallible::{Arc, HashMap, TryGrow, TryPut, try_arc};
use tessera_sdk::{Lease, Result};
use zerocopy::IntoBytes;

/// In place of an id: leave it as it is.
const KEEP: u32 = u32::MAX;

/// Supplementary groups, in rising order.
pub type Groups = Arc<Vec<u32>>;

struct Set {
    credentials: Credentials,
    /// An index into `group_lists`.
    groups: u32,
    /// An index into `task_counts`, for the real user.
    account: u32,
}

/// Values that are each stored once, at an index that is never reused.
struct Interned<K, V> {
    indices: HashMap<K, u32>,
    values: Vec<V>,
}

impl<K: Hash + Eq, V> Interned<K, V> {
    fn new() -> Self {
        Self { indices: HashMap::default(), values: Vec::new() }
    }

    /// The index for `key`. If it is new, `make` turns the index into its value.
    fn intern(&mut self, key: K, make: impl FnOnce(u32) -> V) -> Result<u32> {
        if let Some(&index) = self.indices.get(&key) {
            return Ok(index);
        }
        let index = self.values.len() as u32;
        self.values.try_make_room(1)?;
        self.indices.try_put(key, index)?;
        self.values.try_push(make(index))?;
        Ok(index)
    }

    #[inline]
    fn get(&self, index: u32) -> Result<&V> {
        self.values.get(index as usize).ok_or(EINVAL)
    }
}

/// Every set of credentials that there has been. Only root can make up new ids, so only root can make it large.
pub struct CredentialStore {
    sets: Interned<(Ids, Ids, u32), Set>,
    group_lists: Interned<Groups, Groups>,
    task_counts: Interned<u32, u32>,
}

impl CredentialStore {
    /// A store with [`CredentialId::ROOT`].
    pub fn new() -> Result<Self> {
        let mut store = Self { sets: Interned::new(), group_lists: Interned::new(), task_counts: Interned::new() };
        let groups = store.intern_groups(Vec::new())?;
        store.intern(Ids::default(), Ids::default(), groups)?;
        Ok(store)
    }

    #[inline]
    pub fn get(&self, id: CredentialId) -> Result<&Credentials> {
        self.sets.get(id.0).map(|set| &set.credentials)
    }

    pub fn groups(&self, id: CredentialId) -> Result<Groups> {
        self.group_lists.get(self.sets.get(id.0)?.groups).cloned()
    }

    /// Whether the credentials have every privilege.
    pub fn is_privileged(&self, id: CredentialId) -> Result<bool> {
        Ok(self.get(id)?.user.effective == 0)
    }

    /// How many processes and further threads have the same real user.
    pub fn task_count(&self, id: CredentialId) -> Result<u32> {
        self.task_counts.get(self.sets.get(id.0)?.account).copied()
    }

    /// That count, to be changed.
    #[inline]
    pub fn tasks_of_user(&mut self, id: CredentialId) -> Result<&mut u32> {
        self.task_counts.values.get_mut(self.sets.get(id.0)?.account as usize).ok_or(EINVAL)
    }

    fn intern(&mut self, user: Ids, group: Ids, groups: u32) -> Result<Credentials> {
        let account = self.task_counts.intern(user.real, |_| 0)?;
        let make = |index| Set { credentials: Credentials { id: CredentialId(index), user, group }, groups, account };
        let id = CredentialId(self.sets.intern((user, group, groups), make)?);
        Ok(Credentials { id, user, group })
    }

    fn intern_groups(&mut self, list: Vec<u32>) -> Result<u32> {
        let list = try_arc(list)?;
        self.group_lists.intern(list.clone(), |_| list)
    }

    /// The credentials with these ids, and the supplementary groups of `from`.
    fn with_ids(&mut self, from: CredentialId, user: Ids, group: Ids) -> Result<Credentials> {
        let Set { credentials, groups, .. } = *self.sets.get(from.0)?;
        if (credentials.user, credentials.group) == (user, group) {
            Ok(credentials)
        } else {
            self.intern(user, group, groups)
        }
    }

    /// The credentials that a program runs with.
    pub fn after_exec(&mut self, from: CredentialId, file: Executable) -> Result<Credentials> {
        let Credentials { user, group, .. } = *self.get(from)?;
        let run_as = |ids: Ids, bits: u32, owner: u32| {
            let effective = if file.mode & bits == bits { owner } else { ids.effective };
            Ids { real: ids.real, effective, saved: effective, files: effective }
        };
        self.with_ids(from, run_as(user, S_ISUID, file.user), run_as(group, S_ISGID | S_IXGRP, file.group))
    }

    /// The credentials after one of the `set*uid` calls, or with `of_group` one of the `set*gid` calls.
    pub fn after_change(
        &mut self,
        from: CredentialId,
        of_group: bool,
        change: u32,
        ids: [u32; 3],
    ) -> Result<Credentials> {
        let (Credentials { mut user, mut group, .. }, privileged) = (*self.get(from)?, self.is_privileged(from)?);
        let target = if of_group { &mut group } else { &mut user };
        *target = changed(*target, change, ids, privileged)?;
        self.with_ids(from, user, group)
    }

    /// The credentials after `setgroups`.
    pub fn with_groups(&mut self, from: CredentialId, groups: Lease<'_>) -> Result<Credentials> {
        if !self.is_privileged(from)? {
            return Err(EPERM);
        }
        let count = groups.len() / size_of::<u32>();
        if count > NGROUPS_MAX as usize {
            return Err(EINVAL);
        }
        let mut list = Vec::new();
        list.try_resize_with(count, || 0u32)?;
        if count != 0 {
            groups.read(0, list.as_mut_bytes())?;
        }
        if list.contains(&KEEP) {
            return Err(EINVAL);
        }
        list.sort_unstable();
        let (Credentials { user, group, .. }, groups) = (*self.get(from)?, self.intern_groups(list)?);
        self.intern(user, group, groups)
    }
}

fn changed(old: Ids, change: u32, [first, second, third]: [u32; 3], privileged: bool) -> Result<Ids> {
    let choose = |wanted: u32, current: u32, allowed: &[u32]| match wanted {
        KEEP => Ok(current),
        _ if privileged || allowed.contains(&wanted) => Ok(wanted),
        _ => Err(EPERM),
    };
    let held = [old.real, old.effective, old.saved];
    match change {
        id_change::ONE if first == KEEP => Err(EINVAL),
        id_change::ONE if privileged => Ok(Ids { real: first, effective: first, saved: first, files: first }),
        id_change::ONE => {
            let effective = choose(first, old.effective, &[old.real, old.saved])?;
            Ok(Ids { effective, files: effective, ..old })
        }
        id_change::REAL_EFFECTIVE => {
            let real = choose(first, old.real, &[old.real, old.effective])?;
            let effective = choose(second, old.effective, &held)?;
            let saves = first != KEEP || second != KEEP && second != old.real;
            Ok(Ids { real, effective, saved: if saves { effective } else { old.saved }, files: effective })
        }
        id_change::REAL_EFFECTIVE_SAVED => {
            let (real, saved) = (choose(first, old.real, &held)?, choose(third, old.saved, &held)?);
            let effective = choose(second, old.effective, &held)?;
            let untouched = second == KEEP && (real, saved) == (old.real, old.saved);
            Ok(Ids { real, effective, saved, files: if untouched { old.files } else { effective } })
        }
        // This call has no way to fail: a refusal leaves the id as it is.
        id_change::FILES => Ok(Ids { files: choose(first, old.files, &held).unwrap_or(old.files), ..old }),
        _ => Err(EINVAL),
    }
}

/// Whether all that a process could act as is this one user and this one group.
pub fn is_wholly(credentials: &Credentials, user: u32, group: u32) -> bool {
    let only = |ids: Ids, id: u32| [ids.real, ids.effective, ids.saved] == [id; 3];
    only(credentials.user, user) && only(credentials.group, group)
}
