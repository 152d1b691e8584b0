//! Interned credentials.

use crate::privilege::KEEP;
use alloc::vec::Vec;
use core::hash::Hash;
use linux_raw_sys::general::{CAP_SETGID, NGROUPS_MAX};
use tessera_api::errno::EINVAL;
use tessera_api::{CredentialId, Credentials, Ids};
use tessera_sdk::fallible::{Arc, HashMap, TryGrow, TryPut, try_arc};
use tessera_sdk::{Lease, Result};
use zerocopy::IntoBytes;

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

/// Every set of credentials that there has been. Only the privileged can make up new ones in number.
pub struct CredentialStore {
    sets: Interned<(Credentials, u32), Set>,
    group_lists: Interned<Groups, Groups>,
    task_counts: Interned<u32, u32>,
}

impl CredentialStore {
    /// A store with [`CredentialId::ROOT`].
    pub fn new() -> Result<Self> {
        let mut store = Self { sets: Interned::new(), group_lists: Interned::new(), task_counts: Interned::new() };
        let groups = store.intern_groups(Vec::new())?;
        store.intern(Credentials::ROOT, groups)?;
        Ok(store)
    }

    #[inline]
    pub fn get(&self, id: CredentialId) -> Result<&Credentials> {
        self.sets.get(id.0).map(|set| &set.credentials)
    }

    pub fn groups(&self, id: CredentialId) -> Result<Groups> {
        self.group_lists.get(self.sets.get(id.0)?.groups).cloned()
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

    fn intern(&mut self, mut credentials: Credentials, groups: u32) -> Result<Credentials> {
        credentials.id = CredentialId::ROOT;
        let account = self.task_counts.intern(credentials.user.real, |_| 0)?;
        let named = |index| Credentials { id: CredentialId(index), ..credentials };
        self.sets.intern((credentials, groups), |index| Set { credentials: named(index), groups, account }).map(named)
    }

    fn intern_groups(&mut self, list: Vec<u32>) -> Result<u32> {
        let list = try_arc(list)?;
        self.group_lists.intern(list.clone(), |_| list)
    }

    /// The credentials that `rule` makes of others, with the same supplementary groups.
    #[inline]
    pub fn derive(
        &mut self,
        from: CredentialId,
        rule: impl FnOnce(&mut Credentials) -> Result<()>,
    ) -> Result<Credentials> {
        let Set { credentials: old, groups, .. } = self.sets.get(from.0)?;
        let mut new = *old;
        rule(&mut new)?;
        if new == *old { Ok(new) } else { self.intern(new, *groups) }
    }

    /// The credentials after `setgroups`.
    pub fn with_groups(&mut self, from: CredentialId, groups: Lease<'_>) -> Result<Credentials> {
        let credentials = *self.get(from)?;
        credentials.require(CAP_SETGID)?;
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
        let groups = self.intern_groups(list)?;
        self.intern(credentials, groups)
    }
}

/// Whether all that a process could act as is this one user and this one group.
pub fn is_wholly(credentials: &Credentials, user: u32, group: u32) -> bool {
    let only = |ids: Ids, id: u32| [ids.real, ids.effective, ids.saved] == [id; 3];
    only(credentials.user, user) && only(credentials.group, group)
}
