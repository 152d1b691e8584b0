//! What credentials stand for. They never change, so the latest are kept.

use alloc::vec::Vec;
use tessera_api::{CredentialId, Credentials, Processes};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, TryGrow, try_arc};
use tessera_sdk::sync::Mutex;
use zerocopy::IntoBytes;

const KEPT: usize = 64;

pub const READ: u32 = 4;
pub const WRITE: u32 = 2;

pub struct Person {
    pub credentials: Credentials,
    groups: Vec<u32>,
}

impl Person {
    /// Whether a mode allows all that is wanted, given whether this is its owner and which groups it is for.
    #[inline]
    pub fn may(&self, wanted: u32, mode: u32, is_owner: bool, groups: &[u32]) -> bool {
        let is_member = |group: &u32| *group == self.credentials.group.files || self.groups.contains(group);
        let granted = match is_owner {
            true => mode >> 6,
            false if groups.iter().any(is_member) => mode >> 3,
            false => mode,
        };
        wanted & !granted == 0
    }
}

pub struct People {
    processes: &'static dyn Processes,
    kept: Mutex<[Option<Arc<Person>>; KEPT]>,
}

impl People {
    pub fn new(processes: &'static dyn Processes) -> Self {
        Self { processes, kept: Mutex::new([const { None }; KEPT]) }
    }

    /// This may call `proc`.
    #[inline]
    pub fn find(&self, id: CredentialId) -> Result<Arc<Person>> {
        let kept = self.kept.lock()[id.0 as usize % KEPT].clone();
        kept.filter(|person| person.credentials.id == id).map_or_else(|| self.fetch(id), Ok)
    }

    #[cold]
    fn fetch(&self, id: CredentialId) -> Result<Arc<Person>> {
        let mut groups = Vec::<u32>::new();
        while let count = self.processes.groups(id, groups.as_mut_bytes().into())?
            && count != groups.len()
        {
            groups.try_resize_with(count, || 0)?;
        }
        let person = try_arc(Person { credentials: self.processes.credentials(id)?, groups })?;
        self.kept.lock()[id.0 as usize % KEPT] = Some(person.clone());
        Ok(person)
    }
}
