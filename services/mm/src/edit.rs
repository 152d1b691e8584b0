//! Edits by address, which split and merge mappings so that no two neighbours could be one.

use crate::mapping::{Flags, Mapping};
use crate::tree::{Edit, Tree};
use tessera_sdk::Result;

impl Tree {
    /// The nodes that [`Edit::clear`] inserts.
    pub fn nodes_to_clear(&self, start: u64, end: u64) -> u32 {
        self.holding(start).is_some_and(|mapping| mapping.start < start && end < mapping.end).into()
    }

    /// Passes the flags of all that is mapped between the bounds through `change`, which must be idempotent.
    pub fn change_flags(&mut self, mut start: u64, end: u64, change: impl Fn(Flags) -> Flags) -> Result<()> {
        let splits_at = |address| {
            let mapping = self.holding(address).filter(|mapping| mapping.start < address);
            u32::from(mapping.is_some_and(|mapping| change(mapping.flags) != mapping.flags))
        };
        let splits = splits_at(start) + splits_at(end);
        let mut edit = self.edit(splits)?;
        while let Some(mapping) = edit.first_within(start, end) {
            let part = Mapping { flags: change(mapping.flags), ..mapping.clipped(start, end) };
            start = part.end;
            if part.flags == mapping.flags {
                continue;
            }
            if part.length() == mapping.length() {
                edit.set_flags(&mapping, part.flags);
                edit.merge_at(part.start);
                edit.merge_at(part.end);
            } else {
                edit.cut(&mapping, part.start, part.end);
                edit.place(&part);
            }
        }
        Ok(())
    }
}

impl Edit<'_> {
    /// Removes all that is between the bounds, and says whether there was anything.
    pub fn clear(&mut self, mut start: u64, end: u64) -> bool {
        let mut found = false;
        while let Some(mapping) = self.first_within(start, end) {
            self.cut(&mapping, start, end);
            (start, found) = (mapping.end, true);
        }
        found
    }

    fn cut(&mut self, mapping: &Mapping, start: u64, end: u64) {
        match (mapping.start < start, end < mapping.end) {
            (false, false) => self.remove(mapping),
            (false, true) => self.set_bounds(mapping, end, mapping.end),
            (true, false) => self.set_bounds(mapping, mapping.start, start),
            (true, true) => {
                self.set_bounds(mapping, mapping.start, start);
                self.insert(&mapping.between(end, mapping.end));
            }
        }
    }

    /// Adds a mapping where there is none. It inserts at most one node.
    pub fn place(&mut self, new: &Mapping) {
        let (below, above) = self.around(new.start);
        match (below.filter(|below| below.continues_in(new)), above.filter(|above| new.continues_in(above))) {
            (None, None) => self.insert(new),
            (None, Some(above)) => self.set_bounds(&above, new.start, above.end),
            (Some(below), None) => self.set_bounds(&below, below.start, new.end),
            (Some(below), Some(above)) => self.absorb(&below, &above),
        }
    }

    fn merge_at(&mut self, address: u64) {
        if let (Some(below), Some(above)) = self.around(address)
            && below.continues_in(&above)
        {
            self.absorb(&below, &above);
        }
    }

    fn absorb(&mut self, below: &Mapping, above: &Mapping) {
        self.remove(above);
        self.set_bounds(below, below.start, above.end);
    }
}
