//! Things that a service hands out by number, where a stale number never comes to mean another.

use crate::fallible::{HashMap, TryPut};
use crate::{Error, Result, plain, time};

/// Names an entry of a [`Registry`].
#[plain]
pub struct Key(pub u64);

/// Values by [`Key`]. No key is given twice, even by a later life of the service, so an old one gives `BAD_HANDLE`.
#[derive(Debug)]
pub struct Registry<T> {
    entries: HashMap<Key, T>,
    last: u64,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { entries: HashMap::default(), last: 0 }
    }
}

impl<T> Registry<T> {
    /// Stores a value under a new key.
    pub fn insert(&mut self, value: T) -> Result<Key> {
        // The clock is the one count that a restart does not reset, and no insertion takes less than a nanosecond.
        self.last = time::monotonic().max(self.last + 1);
        self.entries.try_put(Key(self.last), value).map(|_| Key(self.last))
    }

    /// The value under a key.
    pub fn get(&mut self, key: Key) -> Result<&mut T> {
        self.entries.get_mut(&key).ok_or(Error::BAD_HANDLE)
    }

    /// Takes it out.
    pub fn remove(&mut self, key: Key) -> Result<T> {
        self.entries.remove(&key).ok_or(Error::BAD_HANDLE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_stale_after_its_removal_and_in_a_later_registry() {
        let mut registry = Registry::default();
        let (first, second) = (registry.insert('a').unwrap(), registry.insert('b').unwrap());
        assert_eq!((registry.remove(first), registry.get(second).copied()), (Ok('a'), Ok('b')));
        assert_eq!(registry.remove(first), Err(Error::BAD_HANDLE));
        registry = Registry::default();
        assert!(registry.insert('c').unwrap().0 > second.0);
        assert_eq!(registry.get(second), Err(Error::BAD_HANDLE));
    }
}
