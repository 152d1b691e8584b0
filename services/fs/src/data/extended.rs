//! The extended attributes of one file, and the room that they take.

use crate::file_system::FileSystem;
use crate::inode::{Inode, mark};
use alloc::vec::Vec;
use linux_raw_sys::general::{XATTR_CREATE, XATTR_REPLACE};
use tessera_api::errno::{EEXIST, ENODATA};
use tessera_sdk::Result;
use tessera_sdk::fallible::{TryGrow, try_to_vec};
use zerocopy::IntoBytes;

/// The attribute that gives a program capabilities.
pub const CAPABILITIES: &[u8] = b"security.capability";

struct Attribute {
    name: Vec<u8>,
    value: Vec<u8>,
}

impl Attribute {
    fn cost(&self) -> u64 {
        (size_of::<Self>() + self.name.len() + self.value.len()) as u64
    }
}

/// Sorted by name.
#[derive(Default)]
pub struct ExtendedAttributes(Vec<Attribute>);

impl ExtendedAttributes {
    fn position(&self, name: &[u8]) -> core::result::Result<usize, usize> {
        self.0.binary_search_by(|attribute| attribute.name.as_slice().cmp(name))
    }

    pub fn get(&self, name: &[u8]) -> Result<&[u8]> {
        self.position(name).map(|index| self.0[index].value.as_slice()).map_err(|_| ENODATA)
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|attribute| attribute.name.as_slice())
    }

    /// Returns their room, at the file's end.
    #[inline]
    pub fn give_back(&self, file_system: &FileSystem) {
        self.0.iter().for_each(|attribute| file_system.attribute_bytes.adjust(attribute.cost(), 0));
    }
}

impl Inode {
    /// Sets an attribute, by `XATTR_*` flags.
    pub fn set_attribute(&self, name: &[u8], value: &[u8], how: u32) -> Result<()> {
        let (mut all, quota) = (self.extended.lock(), &self.file_system.attribute_bytes);
        let new = Attribute { name: try_to_vec(name)?, value: try_to_vec(value)? };
        match all.position(name) {
            Ok(_) if how & XATTR_CREATE != 0 => return Err(EEXIST),
            Err(_) if how & XATTR_REPLACE != 0 => return Err(ENODATA),
            Ok(index) => {
                quota.take(new.cost())?;
                quota.adjust(core::mem::replace(&mut all.0[index], new).cost(), 0);
            }
            Err(index) => {
                all.0.try_make_room(1)?;
                quota.take(new.cost())?;
                all.0.try_insert_at(index, new)?;
            }
        }
        self.note_attribute(name, true);
        Ok(())
    }

    pub fn remove_attribute(&self, name: &[u8]) -> Result<()> {
        let mut all = self.extended.lock();
        let index = all.position(name).map_err(|_| ENODATA)?;
        self.file_system.attribute_bytes.adjust(all.0.remove(index).cost(), 0);
        self.note_attribute(name, false);
        Ok(())
    }

    fn note_attribute(&self, name: &[u8], present: bool) {
        if name == CAPABILITIES {
            self.mark(mark::CAPABLE, present);
        }
        self.note_changed();
    }

    /// The words that start its [`CAPABILITIES`], or zeros.
    #[inline]
    pub fn capabilities(&self) -> [u32; 5] {
        let mut words = [0u32; _];
        if self.has(mark::CAPABLE) {
            let all = self.extended.lock();
            words
                .as_mut_bytes()
                .iter_mut()
                .zip(all.get(CAPABILITIES).unwrap_or_default())
                .for_each(|(to, from)| *to = *from);
        }
        words
    }

    #[inline]
    pub fn drop_capabilities(&self) {
        if self.has(mark::CAPABLE) {
            // It fails only if another thread has dropped them first.
            let _ = self.remove_attribute(CAPABILITIES);
        }
    }
}
