//! Moving and exchanging names. Whatever can fail comes before the first change.

use crate::inode::{Body, Inode, now};
use crate::tree::Place;
use crate::tree::walk::{Last, LinkCount, Walk, require_known};
use linux_raw_sys::general::{RENAME_EXCHANGE, RENAME_NOREPLACE, RENAME_WHITEOUT, S_IFCHR, W_OK};
use tessera_api::Handle;
use tessera_api::errno::*;
use tessera_sdk::{Result, fallible::Arc};

/// The two ends of a rename, and what is there now.
struct Move<'p> {
    from: Last<'p>,
    to: Last<'p>,
    source: Place,
    target: Option<Place>,
    exchange: bool,
}

impl Walk<'_> {
    /// `renameat2`. The result is the file that was replaced, if this was the last hold on it.
    pub fn rename(
        &mut self,
        (at, path): (Handle, &[u8]),
        (new_at, new_path): (Handle, &[u8]),
        flags: u32,
    ) -> Result<Option<Arc<Inode>>> {
        let exchange = flags & RENAME_EXCHANGE != 0;
        require_known(flags, if exchange { RENAME_EXCHANGE } else { RENAME_NOREPLACE | RENAME_WHITEOUT })?;
        let from = self.find_last(at, path, &mut LinkCount::default())?;
        let to = self.find_last(new_at, new_path, &mut LinkCount::default())?;
        let planned = self.plan(from, to, flags)?;
        if planned.target.is_some_and(|target| Arc::ptr_eq(self.inode(target), self.inode(planned.source))) {
            return Ok(None);
        }
        self.authorise(&planned)?;
        self.carry_out(&planned, flags & RENAME_WHITEOUT != 0)
    }

    fn is_directory(&self, place: Place) -> bool {
        self.tree[place.entry].is_directory()
    }

    /// Looks both names up, and checks that the move makes sense.
    fn plan<'p>(&self, from: Last<'p>, to: Last<'p>, flags: u32) -> Result<Move<'p>> {
        let (exchange, may_replace) = (flags & RENAME_EXCHANGE != 0, flags & RENAME_NOREPLACE == 0);
        if from.directory.mount != to.directory.mount {
            return Err(EXDEV);
        }
        if !from.name.is_ordinary() {
            return Err(EBUSY);
        }
        if !to.name.is_ordinary() {
            return Err(if may_replace { EBUSY } else { EEXIST });
        }
        self.tree[from.directory.mount].require_writable()?;
        let (source, target) = (self.child(&from)?.ok_or(ENOENT)?, self.child(&to)?);
        if target.is_some() && !may_replace {
            return Err(EEXIST);
        }
        // A trailing slash demands that what has the name, or is about to get it, be a directory.
        let named_by_to = if exchange { target.ok_or(ENOENT)? } else { source };
        if (to.trailing_slash && !self.is_directory(named_by_to)) || (from.trailing_slash && !self.is_directory(source))
        {
            return Err(ENOTDIR);
        }
        if from.directory != to.directory {
            if self.tree.is_within(to.directory.entry, source.entry) {
                return Err(EINVAL);
            }
            if target.is_some_and(|target| self.tree.is_within(from.directory.entry, target.entry)) {
                return Err(if exchange { EINVAL } else { ENOTEMPTY });
            }
        }
        Ok(Move { from, to, source, target, exchange })
    }

    fn authorise(&self, &Move { from, to, source, target, exchange }: &Move<'_>) -> Result<()> {
        self.may_remove(from.directory, source, self.is_directory(source))?;
        match target {
            None => self.may_change(to.directory)?,
            Some(target) => {
                self.may_remove(to.directory, target, self.is_directory(if exchange { target } else { source }))?;
            }
        }
        // A directory that gets another parent has its `..` rewritten.
        for moved in [Some(source), target.filter(|_| exchange)].into_iter().flatten() {
            if from.directory != to.directory && self.is_directory(moved) {
                self.caller.require(self.inode(moved), W_OK)?;
            }
        }
        if [Some(source), target].into_iter().flatten().any(|place| self.tree[place.entry].is_mount_point()) {
            return Err(EBUSY);
        }
        let replaces_entries =
            !exchange && target.is_some_and(|target| self.tree[target.entry].newest_child().is_some());
        if replaces_entries { Err(ENOTEMPTY) } else { Ok(()) }
    }

    fn carry_out(&mut self, planned: &Move<'_>, whiteout: bool) -> Result<Option<Arc<Inode>>> {
        let (&Move { from, to, source, target, exchange }, now) = (planned, now());
        let (old_name, new_name) = (from.name.to_stored()?, to.name.to_stored()?);
        self.tree.make_room(from.directory.entry, 2)?;
        self.tree.make_room(to.directory.entry, 2)?;

        // What takes the old name, if anything does.
        let (mut successor, mut replaced) = (None, None);
        if whiteout {
            let inode = self.new_inode(from.directory, S_IFCHR, 0, Body::Nothing, now)?;
            successor = Some(self.tree.make_entry(Some(from.directory.entry), from.name.to_stored()?, inode)?);
        }
        if !self.tree.watches.is_empty() {
            let [old, new] = [from, to].map(|end| (end.directory.entry, end.name.bytes));
            let target = target.map(|target| target.entry);
            self.tree.tell_of_move(source.entry, [old, new], target.filter(|_| !exchange));
            if let Some(target) = target.filter(|_| exchange) {
                self.tree.tell_of_move(target, [new, old], None);
            }
        }
        match target {
            Some(target) if exchange => {
                self.tree.unlist(target.entry, now);
                self.tree.relocate(target.entry, from.directory.entry, old_name);
                self.inode(target).attributes.lock().changed = now;
                successor = Some(target.entry);
            }
            Some(target) => replaced = self.tree.unlink(target.entry, now),
            None => {}
        }
        self.tree.unlist(source.entry, now);
        self.tree.relocate(source.entry, to.directory.entry, new_name);
        self.inode(source).attributes.lock().changed = now;
        self.tree.list(source.entry, now)?;
        successor.map_or(Ok(()), |entry| self.tree.list(entry, now)).map(|()| replaced)
    }
}
