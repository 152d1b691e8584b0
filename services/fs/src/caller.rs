//! Who is calling, and what the permission bits let them do.

use crate::inode::Inode;
use alloc::vec::Vec;
use linux_raw_sys::general::{S_IFDIR, S_IFMT, S_ISGID, S_ISUID, S_IXGRP, X_OK};
use tessera_api::{CredentialId, Credentials, Metadata, Processes, errno::EACCES};
use tessera_sdk::fallible::{Arc, HashMap, TryGrow, TryPut, try_arc};
use tessera_sdk::{Result, sync::Mutex};
use zerocopy::IntoBytes;

/// The cache starts afresh at this size. An id never changes its meaning, so nothing else invalidates it.
const CACHE_LIMIT: usize = 256;

struct Subject {
    credentials: Credentials,
    /// Sorted.
    groups: Vec<u32>,
}

/// The ids that a request is checked against.
pub struct Caller {
    pub user: u32,
    pub group: u32,
    /// None for [`CredentialId::ROOT`].
    subject: Option<Arc<Subject>>,
}

impl Caller {
    /// The same caller as `access` sees them.
    pub fn by_real_ids(self) -> Self {
        let Credentials { user, group, .. } = self.credentials();
        Self { user: user.real, group: group.real, ..self }
    }

    fn credentials(&self) -> Credentials {
        self.subject.as_ref().map(|subject| subject.credentials).unwrap_or_default()
    }

    /// Whether they override the permissions of files.
    #[inline]
    pub fn is_privileged(&self) -> bool {
        self.user == 0
    }

    /// Whether they may mount, change root and exceed limits.
    pub fn is_administrator(&self) -> bool {
        self.credentials().user.effective == 0
    }

    /// Whether they may act as the file's owner.
    pub fn owns(&self, file: &Metadata) -> bool {
        self.is_privileged() || self.user == file.user
    }

    fn is_member_of(&self, group: u32) -> bool {
        self.group == group || self.subject.as_ref().is_some_and(|subject| subject.groups.binary_search(&group).is_ok())
    }

    /// Whether they may give a file to the group, or make it set-group-id for it.
    pub fn speaks_for(&self, group: u32) -> bool {
        self.is_privileged() || self.is_member_of(group)
    }

    /// Whether they have all of the `R_OK`, `W_OK` and `X_OK` in `wanted`.
    #[inline]
    pub fn may(&self, file: &Metadata, wanted: u32) -> bool {
        if self.is_privileged() {
            return wanted & X_OK == 0 || file.mode & S_IFMT == S_IFDIR || file.mode & 0o111 != 0;
        }
        let granted = match self.user == file.user {
            true => file.mode >> 6,
            false if self.is_member_of(file.group) => file.mode >> 3,
            false => file.mode,
        };
        wanted & !granted == 0
    }

    /// `EACCES` unless they [may](Self::may).
    #[inline(always)]
    pub fn require(&self, inode: &Inode, wanted: u32) -> Result<()> {
        if self.is_privileged() && wanted & X_OK == 0 { Ok(()) } else { self.require_by_mode(inode, wanted) }
    }

    #[inline(never)]
    fn require_by_mode(&self, inode: &Inode, wanted: u32) -> Result<()> {
        if self.may(&inode.attributes.lock(), wanted) { Ok(()) } else { Err(EACCES) }
    }

    /// The mode without the set-id bits that a file loses when they change its owner or contents.
    pub fn without_set_id(&self, file: &Metadata) -> u32 {
        let keeps_group = file.mode & S_IXGRP == 0 && self.speaks_for(file.group);
        file.mode & !if keeps_group { S_ISUID } else { S_ISUID | S_ISGID }
    }

    /// Takes the set-id bits from a file whose contents they changed, unless they are privileged.
    pub fn taint(&self, inode: &Inode) {
        if !self.is_privileged() {
            let mut attributes = inode.attributes.lock();
            attributes.mode = self.without_set_id(&attributes);
        }
    }
}

/// Remembers what `proc` has said of credential ids.
pub struct CredentialCache {
    processes: &'static dyn Processes,
    known: Mutex<HashMap<CredentialId, Arc<Subject>>>,
}

impl CredentialCache {
    pub fn new(processes: &'static dyn Processes) -> Self {
        Self { processes, known: Mutex::default() }
    }

    /// The caller with these credentials. It may call `proc`, so hold no lock.
    #[inline]
    pub fn caller(&self, id: CredentialId) -> Result<Caller> {
        if id == CredentialId::ROOT {
            return Ok(Caller { user: 0, group: 0, subject: None });
        }
        let subject = self.subject(id)?;
        let Credentials { user, group, .. } = subject.credentials;
        Ok(Caller { user: user.files, group: group.files, subject: Some(subject) })
    }

    #[inline(never)]
    fn subject(&self, id: CredentialId) -> Result<Arc<Subject>> {
        let known = self.known.lock().get(&id).cloned();
        known.map_or_else(|| self.fetch(id), Ok)
    }

    #[cold]
    fn fetch(&self, id: CredentialId) -> Result<Arc<Subject>> {
        let credentials = self.processes.credentials(id)?;
        let mut groups: Vec<u32> = Vec::new();
        loop {
            let count = self.processes.groups(id, groups.as_mut_bytes().into())?;
            if count <= groups.len() {
                groups.truncate(count);
                break;
            }
            groups.try_resize_with(count, || 0)?;
        }
        groups.sort_unstable();
        let subject = try_arc(Subject { credentials, groups })?;
        let mut known = self.known.lock();
        if known.len() == CACHE_LIMIT {
            known.clear();
        }
        known.try_put(id, subject.clone())?;
        Ok(subject)
    }
}
