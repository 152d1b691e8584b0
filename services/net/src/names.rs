//! The names of Unix and netlink sockets.

use crate::buffers::Target;
use crate::protocols::Protocol;
use alloc::vec::Vec;
use tessera_api::SocketFile;
use tessera_api::errno::{EADDRINUSE, ECONNREFUSED, EPROTOTYPE};
use tessera_sdk::fallible::{Arc, HashMap, TryPut};
use tessera_sdk::{Result, sync::Mutex};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    File(SocketFile),
    /// Each protocol has abstract names of its own.
    Abstract(Protocol, Arc<Vec<u8>>),
    Netlink(u32),
}

#[derive(Default)]
pub struct Names(Mutex<HashMap<Key, (Protocol, Target)>>);

impl Names {
    pub fn add(&self, key: Key, protocol: Protocol, target: Target) -> Result<()> {
        let mut names = self.0.lock();
        if names.contains_key(&key) { Err(EADDRINUSE) } else { names.try_put(key, (protocol, target)).map(drop) }
    }

    pub fn redirect(&self, key: &Key, target: Target) {
        if let Some(entry) = self.0.lock().get_mut(key) {
            entry.1 = target;
        }
    }

    pub fn remove(&self, key: &Key) {
        self.0.lock().remove(key);
    }

    /// Where a name leads a socket of the protocol.
    pub fn find(&self, key: &Key, protocol: Protocol) -> Result<Target> {
        let (found, target) = self.0.lock().get(key).cloned().ok_or(ECONNREFUSED)?;
        if found == protocol { Ok(target) } else { Err(EPROTOTYPE) }
    }

    /// Visits all the names of a protocol.
    pub fn for_each(&self, protocol: Protocol, mut visit: impl FnMut(&Target)) {
        self.0.lock().values().filter(|entry| entry.0 == protocol).for_each(|entry| visit(&entry.1));
    }
}
