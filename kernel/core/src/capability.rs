//! Capabilities: each domain's table of them, derivation, and revocation along the chain.

use crate::device::{Line, Registers};
use crate::memory::{AddressSpace, MemoryObject};
use crate::sync::SpinLock;
use crate::token::Token;
use alloc::vec::Vec;
use tessera_abi::call::Rights;
use tessera_abi::{Error, Result};
use tessera_heap::fallible::{Arc, Slab, TryGrow};

/// What a capability names.
#[derive(Clone)]
pub(crate) enum Object {
    Token(&'static Token),
    Memory(Arc<MemoryObject>),
    Space(Arc<AddressSpace>),
    Registers(Registers),
    Line(&'static Line),
}

/// Something that ends when its original capability is deleted, whoever still refers to it.
pub(crate) trait Destroy: Clone + 'static {
    fn destroy(&self);
}

impl Destroy for Object {
    fn destroy(&self) {
        match self {
            Self::Memory(object) => object.destroy(),
            Self::Space(space) => space.destroy(),
            Self::Token(_) | Self::Registers(_) | Self::Line(_) => {}
        }
    }
}

struct Capability<T: 'static> {
    /// The high half of the handle. It tells this capability from others that had its slot.
    serial: u32,
    rights: Rights,
    original: bool,
    object: T,
    /// The capabilities that were derived from this one, some of which may have been deleted since.
    derived: Vec<(&'static Holder<T>, u64)>,
}

struct Table<T: 'static> {
    slots: Slab<Capability<T>>,
    last_serial: u32,
}

impl<T> Table<T> {
    #[inline(always)]
    fn get(&mut self, handle: u64, needed: Rights) -> Result<&mut Capability<T>> {
        let found = self.slots.get_mut(handle as u32).filter(|capability| capability.serial == (handle >> 32) as u32);
        let capability = found.ok_or(Error::BAD_HANDLE)?;
        if capability.rights.contains(needed) { Ok(capability) } else { Err(Error::DENIED) }
    }
}

/// One domain's capabilities. No two tables are ever locked at once.
pub(crate) struct Holder<T: 'static = Object>(SpinLock<Table<T>>);

impl<T: Destroy> Holder<T> {
    pub(crate) const fn new() -> Self {
        Self(SpinLock::new(Table { slots: Slab::new(), last_serial: 0 }))
    }

    fn insert(&self, object: T, rights: Rights, original: bool) -> Result<u64> {
        let mut table = self.0.lock();
        let serial = table.last_serial.checked_add(1).unwrap_or(1);
        table.last_serial = serial;
        let index = table.slots.try_insert(Capability { serial, rights, original, object, derived: Vec::new() })?;
        Ok(u64::from(serial) << 32 | u64::from(index))
    }

    /// Makes the original capability of a new object, or destroys the object.
    pub(crate) fn create(&self, object: T, rights: Rights) -> Result<u64> {
        self.insert(object.clone(), rights, true).inspect_err(|_| object.destroy())
    }

    /// What `pick` takes from the object, if the capability has the rights and `pick` accepts its kind.
    #[inline(always)]
    pub(crate) fn find<R>(&self, handle: u64, needed: Rights, pick: impl FnOnce(&T, Rights) -> Option<R>) -> Result<R> {
        let mut table = self.0.lock();
        let capability = table.get(handle, needed)?;
        pick(&capability.object, capability.rights).ok_or(Error::BAD_HANDLE)
    }

    /// Gives the receiver a capability with no more than these rights. Asked again, it names the same one.
    pub(crate) fn derive(&self, handle: u64, receiver: &'static Self, rights: Rights) -> Result<u64> {
        let (object, rights, earlier) = {
            let mut table = self.0.lock();
            let source = table.get(handle, Rights::SHARE)?;
            let earlier =
                source.derived.iter().rfind(|(holder, _)| core::ptr::eq(*holder, receiver)).map(|link| link.1);
            (source.object.clone(), source.rights & rights, earlier)
        };
        let held = earlier.and_then(|earlier| receiver.find(earlier, Rights::empty(), |_, held| Some(held)).ok());
        if let Some(earlier) = earlier.filter(|_| held == Some(rights)) {
            return Ok(earlier);
        }
        let derived = receiver.insert(object, rights, false)?;
        // If the source was revoked in between, so must this be.
        let linked = self.0.lock().get(handle, Rights::SHARE).and_then(|source| {
            source
                .derived
                .retain(|&(holder, link)| held.is_some() || !core::ptr::eq(holder, receiver) || Some(link) != earlier);
            source.derived.try_push((receiver, derived))
        });
        linked.map(|()| derived).inspect_err(|_| _ = receiver.delete(derived))
    }

    /// Deletes a capability and all that derive from it.
    pub(crate) fn delete(&self, handle: u64) -> Result<()> {
        let mut capability = self.take(handle)?;
        // A chain can be any length, so it is followed with a list, in the memory of the links themselves.
        let mut pending = core::mem::take(&mut capability.derived);
        while let Some((holder, handle)) = pending.pop() {
            if let Ok(mut derived) = holder.take(handle) {
                if pending.try_extend(&derived.derived).is_ok() {
                    continue;
                }
                derived.derived.drain(..).for_each(|(holder, handle)| _ = holder.delete(handle));
            }
        }
        if capability.original {
            capability.object.destroy();
        }
        Ok(())
    }

    /// Deletes all but the originals that last, for a domain that has died. Serials carry on, so old handles stay stale.
    pub(crate) fn clear(&self, lasts: impl Fn(&T) -> bool) {
        let count = self.0.lock().slots.span();
        for index in 0..count {
            let serial =
                self.0.lock().slots.get(index).filter(|it| !(it.original && lasts(&it.object))).map(|it| it.serial);
            // Deleting one may have revoked another.
            serial.inspect(|&serial| _ = self.delete(u64::from(serial) << 32 | u64::from(index)));
        }
    }

    #[inline]
    fn take(&self, handle: u64) -> Result<Capability<T>> {
        let mut table = self.0.lock();
        table.get(handle, Rights::empty())?;
        table.slots.remove(handle as u32).ok_or(Error::BAD_HANDLE)
    }
}

macro_rules! typed_lookups {
    ($($name:ident: $variant:ident($kind:ty),)*) => {
        impl Holder {
            $(#[inline]
            pub(crate) fn $name(&self, handle: u64, needed: Rights) -> Result<$kind> {
                self.find(handle, needed, |object, _| match object {
                    Object::$variant(found) => Some(Clone::clone(found)),
                    _ => None,
                })
            })*
        }
    };
}

typed_lookups! {
    token: Token(&'static Token),
    object: Memory(Arc<MemoryObject>),
    space: Space(Arc<AddressSpace>),
    registers: Registers(Registers),
    line: Line(&'static Line),
}

#[cfg(test)]
mod tests {
    use super::*;
    use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

    impl Destroy for &'static AtomicU32 {
        fn destroy(&self) {
            self.fetch_add(1, Relaxed);
        }
    }

    type Counting = Holder<&'static AtomicU32>;

    fn rights(holder: &Counting, handle: u64) -> Result<Rights> {
        holder.find(handle, Rights::empty(), |_, rights| Some(rights))
    }

    #[test]
    fn deleting_a_link_revokes_the_rest_of_the_chain_and_the_original_destroys() {
        static DESTROYED: AtomicU32 = AtomicU32::new(0);
        static HOLDERS: [Counting; 3] = [const { Holder::new() }; 3];
        let [owner, middle, last] = &HOLDERS;
        let original = owner.create(&DESTROYED, Rights::all()).unwrap();
        let second = owner.derive(original, middle, Rights::all()).unwrap();
        let third = middle.derive(second, last, Rights::READ).unwrap();
        middle.delete(second).unwrap();
        assert_eq!((rights(last, third), DESTROYED.load(Relaxed)), (Err(Error::BAD_HANDLE), 0));

        let second = owner.derive(original, middle, Rights::all()).unwrap();
        let third = middle.derive(second, last, Rights::READ).unwrap();
        owner.delete(original).unwrap();
        assert_eq!([rights(middle, second), rights(last, third)], [Err(Error::BAD_HANDLE); 2]);
        assert_eq!(DESTROYED.load(Relaxed), 1);
    }

    #[test]
    fn derivation_never_adds_rights_and_is_not_repeated() {
        static OBJECT: AtomicU32 = AtomicU32::new(0);
        static HOLDERS: [Counting; 2] = [const { Holder::new() }; 2];
        let [owner, other] = &HOLDERS;
        let original = owner.create(&OBJECT, Rights::READ | Rights::SHARE).unwrap();
        let derived = owner.derive(original, other, Rights::READ | Rights::WRITE).unwrap();
        assert_eq!(rights(other, derived), Ok(Rights::READ));
        assert_eq!(owner.derive(original, other, Rights::READ), Ok(derived));
        assert_eq!(other.derive(derived, owner, Rights::READ), Err(Error::DENIED));
    }

    #[test]
    fn a_stale_handle_does_not_name_its_slots_next_capability() {
        static OBJECT: AtomicU32 = AtomicU32::new(0);
        let holder = Counting::new();
        let stale = holder.create(&OBJECT, Rights::all()).unwrap();
        holder.delete(stale).unwrap();
        let fresh = holder.create(&OBJECT, Rights::all()).unwrap();
        assert_eq!((stale as u32, rights(&holder, stale)), (fresh as u32, Err(Error::BAD_HANDLE)));
    }
}
