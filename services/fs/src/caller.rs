//! Who is calling, and what the permission bits let them do.

use crate::inode::Inode;
use alloc::vec::Vec;
use linux_raw_sys::general::*;
use tessera_api::errno::{EACCES, EPERM};
use tessera_api::{CredentialId, Credentials, Metadata, Processes};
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

/// The ids and capabilities that a request is checked against.
pub struct Caller {
    pub user: u32,
    pub group: u32,
    capabilities: u64,
    /// None for [`CredentialId::ROOT`].
    subject: Option<Arc<Subject>>,
}

impl Caller {
    #[inline(always)]
    fn new(credentials: &Credentials) -> Self {
        let Credentials { user, group, capabilities, .. } = credentials;
        Self { user: user.files, group: group.files, capabilities: capabilities.effective, subject: None }
    }

    /// The same caller as `access` sees them.
    pub fn by_real_ids(self) -> Self {
        let credentials = self.subject.as_ref().map_or(Credentials::ROOT, |subject| subject.credentials);
        Self { subject: self.subject, ..Self::new(&credentials.for_access()) }
    }

    /// The user whose limits count.
    pub fn effective_user(&self) -> u32 {
        self.subject.as_ref().map_or(0, |subject| subject.credentials.user.effective)
    }

    /// Whether they have a `CAP_*`.
    #[inline(always)]
    pub fn can(&self, capability: u32) -> bool {
        self.capabilities >> capability & 1 != 0
    }

    /// `EPERM` unless they [can](Self::can).
    pub fn require_capability(&self, capability: u32) -> Result<()> {
        if self.can(capability) { Ok(()) } else { Err(EPERM) }
    }

    /// Whether they may act as the file's owner.
    pub fn owns(&self, file: &Metadata) -> bool {
        self.user == file.user || self.can(CAP_FOWNER)
    }

    pub fn is_member_of(&self, group: u32) -> bool {
        self.group == group || self.subject.as_ref().is_some_and(|subject| subject.groups.binary_search(&group).is_ok())
    }

    /// Whether they may make a file set-group-id for the group.
    pub fn speaks_for(&self, group: u32) -> bool {
        self.can(CAP_FSETID) || self.is_member_of(group)
    }

    /// Whether they have all of the `R_OK`, `W_OK` and `X_OK` in `wanted`.
    #[inline]
    pub fn may(&self, file: &Metadata, wanted: u32) -> bool {
        let granted = match self.user == file.user {
            true => file.mode >> 6,
            false if self.is_member_of(file.group) => file.mode >> 3,
            false => file.mode,
        };
        let (read_or_search, overridable) = match file.mode & S_IFMT {
            S_IFDIR => (wanted & W_OK == 0, true),
            _ => (wanted == R_OK, wanted & X_OK == 0 || file.mode & 0o111 != 0),
        };
        wanted & !granted == 0
            || overridable && self.can(CAP_DAC_OVERRIDE)
            || read_or_search && self.can(CAP_DAC_READ_SEARCH)
    }

    /// `EACCES` unless they [may](Self::may), and `EPERM` for writing to what is immutable.
    #[inline(always)]
    pub fn require(&self, inode: &Inode, wanted: u32) -> Result<()> {
        if wanted & W_OK != 0 {
            inode.forbid(FS_IMMUTABLE_FL)?;
        }
        if self.can(CAP_DAC_OVERRIDE) && wanted & X_OK == 0 { Ok(()) } else { self.require_by_mode(inode, wanted) }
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

    /// Takes its privileges from a file whose contents they changed.
    pub fn taint(&self, inode: &Inode) {
        inode.drop_capabilities();
        if !self.can(CAP_FSETID) {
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
            return Ok(Caller::new(&Credentials::ROOT));
        }
        let subject = self.subject(id)?;
        let ids = Caller::new(&subject.credentials);
        Ok(Caller { subject: Some(subject), ..ids })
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
