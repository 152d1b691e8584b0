//! What all address spaces draw on: the two tables that the core reads, their free nodes, and the backing records.

use crate::backing::Backings;
use crate::nodes::Nodes;
use crate::settings::Settings;
use tessera_api::FileMapping;
use tessera_sdk::paging::{NO_RANGE, Range, VSpace};
use tessera_sdk::sync::Mutex;
use tessera_sdk::{Result, Table};

pub const MAX_SPACES: usize = 32768;
const MAX_RANGES: usize = 512 * 1024;

/// Nodes that are in no tree.
#[derive(Default)]
pub struct List {
    first: u32,
    length: u32,
}

impl List {
    pub fn len(&self) -> u32 {
        self.length
    }

    #[inline]
    pub fn push(&mut self, nodes: Nodes<'_>, index: u32) {
        nodes.at(index).set_link(self.first);
        *self = Self { first: index, length: self.length + 1 };
    }

    #[inline]
    pub fn pop(&mut self, nodes: Nodes<'_>) -> Option<u32> {
        let index = Some(self.first).filter(|&index| index != NO_RANGE)?;
        *self = Self { first: nodes.at(index).link(), length: self.length - 1 };
        Some(index)
    }
}

struct Pool {
    free: List,
    /// The first node that was never used.
    fresh: u32,
}

pub struct Store {
    pub spaces: Table<VSpace>,
    pub ranges: Table<Range>,
    pub backings: Backings,
    pub settings: Settings,
    pool: Mutex<Pool>,
}

impl Store {
    pub fn new(files: &'static dyn FileMapping, settings: Settings) -> Result<Self> {
        let ranges = Table::new(MAX_RANGES)?;
        ranges.reach(NO_RANGE)?;
        Ok(Self {
            spaces: Table::new(MAX_SPACES)?,
            ranges,
            backings: Backings::new(MAX_RANGES, files)?,
            settings,
            pool: Mutex::new(Pool { free: List::default(), fresh: NO_RANGE + 1 }),
        })
    }

    #[inline]
    pub fn nodes(&self) -> Nodes<'_> {
        Nodes(self.ranges.slots())
    }

    /// Adds `count` nodes to a list, or none.
    pub fn supply(&self, list: &mut List, count: u32) -> Result<()> {
        let mut pool = self.pool.lock();
        if pool.free.length < count {
            let end = pool.fresh + (count - pool.free.length);
            self.ranges.reach(end - 1)?;
            (pool.fresh..end).for_each(|index| pool.free.push(self.nodes(), index));
            pool.fresh = end;
        }
        let (nodes, first) = (self.nodes(), pool.free.first);
        let last = nodes.at((1..count).fold(first, |index, _| nodes.at(index).link()));
        if count > 0 {
            pool.free = List { first: last.link(), length: pool.free.length - count };
            last.set_link(list.first);
            *list = List { first, length: list.length + count };
        }
        Ok(())
    }

    /// Frees nodes that left a tree, once their pages are unmapped, with their backings. This may call `fs`.
    #[inline]
    pub fn recycle(&self, retired: List) {
        self.free(retired, true);
    }

    /// Frees nodes that never held a mapping.
    #[inline]
    pub fn take_back(&self, spare: List) {
        self.free(spare, false);
    }

    #[inline]
    fn free(&self, list: List, held_mappings: bool) {
        if list.length == 0 {
            return;
        }
        let nodes = self.nodes();
        let mut last = nodes.at(list.first);
        loop {
            if held_mappings && let Some(backing) = last.backing() {
                self.release(backing);
            }
            match last.link() {
                NO_RANGE => break,
                next => last = nodes.at(next),
            }
        }
        let mut pool = self.pool.lock();
        last.set_link(pool.free.first);
        pool.free = List { first: list.first, length: pool.free.length + list.length };
    }

    #[cfg(test)]
    pub fn nodes_in_use(&self) -> u32 {
        let pool = self.pool.lock();
        pool.fresh - 1 - pool.free.length
    }
}
