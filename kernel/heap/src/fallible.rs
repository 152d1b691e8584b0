//! Allocation that gives [`Error::NO_MEMORY`] where the standard containers would panic.
#![allow(clippy::disallowed_methods, reason = "each call here follows a reservation that makes it infallible")]

pub use crate::stable::Stable;
use alloc::alloc::{Layout, alloc};
use alloc::{boxed::Box, collections::VecDeque, vec::Vec};
use core::fmt;
use core::hash::{BuildHasher, Hash};
pub use hashbrown::HashMap;
use tessera_abi::{Error, Result};
pub use triomphe::{Arc, ArcBorrow};

/// Moves a value to the heap.
#[inline]
pub fn try_box<T>(value: T) -> Result<Box<T>> {
    if size_of::<T>() == 0 {
        return Ok(Box::new(value));
    }
    // SAFETY: the size is not zero, and a box owns memory of its type's layout from the global allocator.
    unsafe {
        let memory = alloc(Layout::new::<T>()).cast::<T>();
        if memory.is_null() {
            return Err(Error::NO_MEMORY);
        }
        memory.write(value);
        Ok(Box::from_raw(memory))
    }
}

/// Moves a value to the heap, with a reference count.
#[inline]
pub fn try_arc<T>(value: T) -> Result<Arc<T>> {
    Arc::try_new(value).map_err(|_| Error::NO_MEMORY)
}

/// Copies a slice to the heap.
#[inline]
pub fn try_to_vec<T: Clone>(items: &[T]) -> Result<Vec<T>> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(items.len()).map_err(|_| Error::NO_MEMORY)?;
    copy.extend_from_slice(items);
    Ok(copy)
}

/// Fallible growth at the end of a sequence.
pub trait TryGrow<T> {
    /// Makes room for `more` items, so that adding them cannot fail.
    fn try_make_room(&mut self, more: usize) -> Result<()>;
    /// Appends an item.
    fn try_push(&mut self, item: T) -> Result<()>;
    /// Inserts an item before `index`, which is at most the length.
    fn try_insert_at(&mut self, index: usize, item: T) -> Result<()>;
    /// Appends copies of the items.
    fn try_extend(&mut self, items: &[T]) -> Result<()>
    where
        T: Copy;
    /// Sets the length, filling with what `fill` makes.
    fn try_resize_with(&mut self, length: usize, fill: impl FnMut() -> T) -> Result<()>;
}

macro_rules! grow_fallibly {
    ($sequence:ident, $push:ident) => {
        impl<T> TryGrow<T> for $sequence<T> {
            #[inline]
            fn try_make_room(&mut self, more: usize) -> Result<()> {
                self.try_reserve(more).map_err(|_| Error::NO_MEMORY)
            }

            #[inline]
            fn try_push(&mut self, item: T) -> Result<()> {
                self.try_make_room(1).map(|()| self.$push(item))
            }

            #[inline]
            fn try_insert_at(&mut self, index: usize, item: T) -> Result<()> {
                self.try_make_room(1).map(|()| self.insert(index, item))
            }

            #[inline]
            fn try_extend(&mut self, items: &[T]) -> Result<()>
            where
                T: Copy,
            {
                self.try_make_room(items.len()).map(|()| self.extend(items))
            }

            #[inline]
            fn try_resize_with(&mut self, length: usize, fill: impl FnMut() -> T) -> Result<()> {
                self.try_make_room(length.saturating_sub(self.len())).map(|()| self.resize_with(length, fill))
            }
        }
    };
}

grow_fallibly!(Vec, push);
grow_fallibly!(VecDeque, push_back);

/// Fallible insertion in a map.
pub trait TryPut<K, V> {
    /// Inserts, and returns the value that the key had.
    fn try_put(&mut self, key: K, value: V) -> Result<Option<V>>;
}

impl<K: Hash + Eq, V, S: BuildHasher> TryPut<K, V> for HashMap<K, V, S> {
    #[inline]
    fn try_put(&mut self, key: K, value: V) -> Result<Option<V>> {
        self.try_reserve(1).map_err(|_| Error::NO_MEMORY)?;
        Ok(self.insert(key, value))
    }
}

/// Bytes to which `write!` appends, giving a [`Result`].
#[derive(Debug, Default)]
pub struct Text(pub Vec<u8>);

impl Text {
    /// What `write!` calls.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) -> Result<()> {
        fmt::write(self, arguments).map_err(|_| Error::NO_MEMORY)
    }
}

impl fmt::Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.try_extend(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

enum Slot<T> {
    Used(T),
    /// Holds the index of the next free slot.
    Free(u32),
}

/// Values at small, stable indices, which are reused.
pub struct Slab<T> {
    slots: Vec<Slot<T>>,
    /// The length of `slots` if none is free.
    first_free: u32,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Slab<T> {
    /// An empty slab.
    pub const fn new() -> Self {
        Self { slots: Vec::new(), first_free: 0 }
    }

    /// The index that the next insertion gives.
    #[inline]
    pub fn next_index(&self) -> u32 {
        self.first_free
    }

    /// The first index that has never been given.
    pub fn span(&self) -> u32 {
        self.slots.len() as u32
    }

    /// Stores a value and returns its index.
    #[inline]
    pub fn try_insert(&mut self, value: T) -> Result<u32> {
        let index = self.first_free;
        match self.slots.get_mut(index as usize) {
            Some(slot) => {
                if let Slot::Free(next) = core::mem::replace(slot, Slot::Used(value)) {
                    self.first_free = next;
                }
            }
            None => {
                let next = index.checked_add(1).ok_or(Error::NO_MEMORY)?;
                self.slots.try_push(Slot::Used(value))?;
                self.first_free = next;
            }
        }
        Ok(index)
    }

    /// Takes a value out.
    #[inline]
    pub fn remove(&mut self, index: u32) -> Option<T> {
        let slot = self.slots.get_mut(index as usize).filter(|slot| matches!(slot, Slot::Used(_)))?;
        match core::mem::replace(slot, Slot::Free(core::mem::replace(&mut self.first_free, index))) {
            Slot::Used(value) => Some(value),
            Slot::Free(_) => None,
        }
    }

    /// The value at an index.
    #[inline]
    pub fn get(&self, index: u32) -> Option<&T> {
        match self.slots.get(index as usize)? {
            Slot::Used(value) => Some(value),
            Slot::Free(_) => None,
        }
    }

    /// The value at an index.
    #[inline]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        match self.slots.get_mut(index as usize)? {
            Slot::Used(value) => Some(value),
            Slot::Free(_) => None,
        }
    }

    /// Every value with its index, in order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..self.span()).filter_map(|index| Some((index, self.get(index)?)))
    }

    /// Every value, in order.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().filter_map(|slot| match slot {
            Slot::Used(value) => Some(value),
            Slot::Free(_) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slab_reuses_indices_and_ignores_a_second_removal() {
        let mut slab = Slab::new();
        assert_eq!(["a", "b", "c"].map(|value| slab.try_insert(value).unwrap()), [0, 1, 2]);
        assert_eq!((slab.remove(1), slab.remove(1), slab.get(1)), (Some("b"), None, None));
        assert_eq!((slab.try_insert("d"), slab.try_insert("e")), (Ok(1), Ok(3)));
        assert_eq!(slab.iter().map(|(_, value)| *value).collect::<Vec<_>>(), ["a", "d", "c", "e"]);
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert_eq!(Vec::<u64>::new().try_resize_with(usize::MAX, || 0), Err(Error::NO_MEMORY));
    }
}
