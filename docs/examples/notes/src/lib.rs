//! A file system of small notes, for `mount -t notes none /mnt`. Reading its file `changes` waits for the next change.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod changes;
#[cfg(test)]
mod tests;

use alloc::vec::Vec;
use changes::Changes;
use tessera_api::errno::{EEXIST, EFBIG, ENOENT, EPERM};
use tessera_api::{END_OF_FILE, GENERATED_ROOT, Generated, GeneratedEntry, GeneratedNode, NodeId, Viewer, copy_out};
use tessera_sdk::fallible::{TryGrow, try_to_vec};
use tessera_sdk::{Lease, LeaseMut, Result, Service, sync::Mutex};

const CHANGES: u64 = GENERATED_ROOT + 1;
const LONGEST_NOTE: u64 = 4096;

struct Note {
    node: GeneratedNode,
    name: Vec<u8>,
    text: Vec<u8>,
}

/// The service.
pub struct Notes {
    /// In the order of their ids, and then the last id that was given.
    notes: Mutex<(Vec<Note>, u64)>,
    changes: Changes,
}

/// It calls no other.
pub struct Needs {}

impl Service for Notes {
    type Needs = Needs;

    fn new(_: Needs) -> Result<Self> {
        Ok(Self { notes: Mutex::new((Vec::new(), CHANGES)), changes: Changes::new()? })
    }
}

impl Notes {
    fn with_text<T>(&self, node: NodeId, action: impl FnOnce(&mut Vec<u8>) -> Result<T>) -> Result<T> {
        action(&mut self.notes.lock().0.iter_mut().find(|note| note.node.id == node.id).ok_or(ENOENT)?.text)
    }
}

fn set_length(text: &mut Vec<u8>, length: u64) -> Result<()> {
    if length > LONGEST_NOTE { Err(EFBIG) } else { text.try_resize_with(length as usize, || 0) }
}

impl Generated for Notes {
    /// As in `/tmp`, anyone may add a note, and only its owner may remove it.
    fn root(&self) -> Result<GeneratedNode> {
        Ok(GeneratedNode::directory(GENERATED_ROOT, 0o1777))
    }

    /// A note's position is its id, so removing one does not disturb a listing.
    fn entry(&self, _: Viewer, _: NodeId, position: u64) -> Result<GeneratedEntry> {
        if position <= CHANGES {
            return GeneratedEntry::new(b"changes", GeneratedNode::device(CHANGES, 0o444, 0), CHANGES + 1);
        }
        let (notes, _) = &*self.notes.lock();
        let Note { node, name, text } = notes.iter().find(|note| note.node.id >= position).ok_or(ENOENT)?;
        GeneratedEntry::new(name, GeneratedNode { size: text.len() as u64, ..*node }, node.id + 1)
    }

    fn contents(&self, _: Viewer, node: NodeId, into: LeaseMut<'_>) -> Result<usize> {
        self.with_text(node, |text| copy_out(text, into))
    }

    fn write(&self, _: Viewer, node: NodeId, offset: u64, from: Lease<'_>) -> Result<usize> {
        self.with_text(node, |text| {
            let start = if offset == END_OF_FILE { text.len() as u64 } else { offset };
            set_length(text, (start + from.len() as u64).max(text.len() as u64))?;
            from.read(0, &mut text[start as usize..][..from.len()])
        })?;
        self.changes.announce();
        Ok(from.len())
    }

    fn resize(&self, _: Viewer, node: NodeId, size: u64) -> Result<()> {
        self.with_text(node, |text| set_length(text, size)).map(|()| self.changes.announce())
    }

    fn create_entry(&self, _: Viewer, _: NodeId, name: &[u8], new: GeneratedNode) -> Result<GeneratedNode> {
        let (notes, last_id) = &mut *self.notes.lock();
        if new.is_directory() {
            return Err(EPERM);
        } else if notes.iter().any(|note| note.name == name) {
            return Err(EEXIST);
        }
        *last_id += 1;
        let node = GeneratedNode { id: *last_id, ..new };
        notes.try_push(Note { node, name: try_to_vec(name)?, text: Vec::new() })?;
        self.changes.announce();
        Ok(node)
    }

    fn remove_entry(&self, _: Viewer, _: NodeId, _: &[u8], id: u64) -> Result<()> {
        let (notes, _) = &mut *self.notes.lock();
        let missing = if id == CHANGES { EPERM } else { ENOENT };
        notes.remove(notes.iter().position(|note| note.node.id == id).ok_or(missing)?);
        self.changes.announce();
        Ok(())
    }
}
