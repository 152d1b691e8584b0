//! Descriptor tables, and how threads share them.
//!
//! A table's only user keeps a second reference to the slots, and reads through it with no lock and no counting: no
//! one else can close anything. It gives that reference up for the length of each change. The lock is a leaf, and the
//! last reference to a description is never dropped under it.

use super::description::Description;
use super::locks::Owner;
use super::slots::Slots;
use core::mem;
use core::ops::Deref;
use tessera_api::errno::{EBADF, EMFILE};
use tessera_core::sync::SpinLock;
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, try_arc};

/// Descriptions by number.
pub type Descriptions = Slots<Arc<Description>>;

/// The index of a descriptor. Negative ones come out larger than any table.
#[inline(always)]
pub fn index(descriptor: i32) -> usize {
    descriptor as u32 as usize
}

/// A descriptor table.
pub struct Table {
    state: SpinLock<State>,
    lock_owner: Owner,
}

struct State {
    /// The threads that use it. The last to leave empties the slots.
    users: usize,
    slots: Arc<Descriptions>,
}

impl Table {
    /// Looks at the slots, under the lock.
    #[inline]
    pub fn inspect<R>(&self, look: impl FnOnce(&Descriptions) -> R) -> R {
        look(&self.state.lock().slots)
    }
}

/// A description that stays open while this lives.
pub enum Open<'a> {
    /// The table holds it, and only this thread could close it.
    Borrowed(&'a Description),
    /// Another thread might close the descriptor.
    Counted(Arc<Description>),
}

impl Deref for Open<'_> {
    type Target = Description;

    #[inline(always)]
    fn deref(&self) -> &Description {
        match self {
            Self::Borrowed(description) => description,
            Self::Counted(description) => description,
        }
    }
}

/// One thread's use of a table.
pub struct Descriptors {
    table: Arc<Table>,
    /// The table's slots; only while no other thread uses it.
    own: Option<Arc<Descriptions>>,
    has_left: bool,
}

impl Descriptors {
    /// An empty table.
    pub fn new() -> Result<Self> {
        Self::holding(Slots::default())
    }

    fn holding(slots: Descriptions) -> Result<Self> {
        let slots = try_arc(slots)?;
        let state = SpinLock::new(State { users: 1, slots: slots.clone() });
        Ok(Self { table: try_arc(Table { state, lock_owner: Owner::default() })?, own: Some(slots), has_left: false })
    }

    /// A new table with the same descriptors, and no record locks.
    pub fn copy(&self) -> Result<Self> {
        Self::holding(self.inspect(Slots::try_clone)?)
    }

    /// The same table, for another thread.
    pub fn share(&mut self) -> Self {
        self.own = None;
        self.table.state.lock().users += 1;
        Self { table: self.table.clone(), own: None, has_left: false }
    }

    /// Moves to a copy of the table, if others use it.
    pub fn unshare(&mut self) -> Result<()> {
        if self.own.is_none() && self.table.state.lock().users > 1 {
            *self = self.copy()?;
        }
        Ok(())
    }

    /// Stops using the table, and closes its descriptors if no user is left.
    pub fn leave(&mut self) {
        if mem::replace(&mut self.has_left, true) {
            return;
        }
        self.own = None;
        let mut state = self.table.state.lock();
        state.users -= 1;
        if state.users == 0 {
            let slots = mem::take(Self::exclusive(&mut state));
            drop(state);
            slots.into_values().for_each(|description| self.retire(description));
        }
    }

    /// The table, for looking at from another thread.
    pub fn table(&self) -> Arc<Table> {
        self.table.clone()
    }

    /// The owner of the record locks that are taken through this table.
    pub fn lock_owner(&self) -> &Owner {
        &self.table.lock_owner
    }

    /// Looks at the slots, perhaps under a spin lock.
    #[inline(always)]
    pub fn inspect<R>(&self, look: impl FnOnce(&Descriptions) -> R) -> R {
        let state;
        look(match &self.own {
            Some(slots) => slots,
            None => {
                state = self.table.state.lock();
                &state.slots
            }
        })
    }

    /// Changes the slots, under a spin lock.
    #[inline(always)]
    pub fn change<R>(&mut self, change: impl FnOnce(&mut Descriptions) -> R) -> R {
        self.own = None;
        let mut state = self.table.state.lock();
        let outcome = change(Self::exclusive(&mut state));
        if state.users == 1 {
            self.own = Some(state.slots.clone());
        }
        outcome
    }

    #[inline(always)]
    fn exclusive(state: &mut State) -> &mut Descriptions {
        Arc::get_mut(&mut state.slots).expect("only a table's sole user refers to its slots, and it has let go")
    }

    /// A descriptor's description, which may have been opened with `O_PATH`.
    #[inline(always)]
    pub fn get_any(&self, descriptor: i32) -> Result<Open<'_>> {
        match &self.own {
            Some(slots) => slots.get(index(descriptor)).map(|description| Open::Borrowed(description)),
            None => self.get_counted(descriptor).map(Open::Counted),
        }
        .ok_or(EBADF)
    }

    /// A reference of the caller's own to a descriptor's description.
    #[inline(never)]
    pub fn get_counted(&self, descriptor: i32) -> Option<Arc<Description>> {
        self.inspect(|slots| slots.get(index(descriptor)).cloned())
    }

    /// A descriptor's description, which must be more than a path.
    #[inline(always)]
    pub fn get(&self, descriptor: i32) -> Result<Open<'_>> {
        let open = self.get_any(descriptor)?;
        if open.is_path() { Err(EBADF) } else { Ok(open) }
    }

    /// Gives a description the lowest free number from `from`, which must be below `limit`.
    #[inline]
    pub fn install(&mut self, new: &Arc<Description>, from: usize, limit: usize, close_on_exec: bool) -> Result<usize> {
        self.change(|slots| {
            let number = slots.next_free(from);
            if number >= limit {
                return Err(EMFILE);
            }
            slots.make_room(number)?;
            slots.put(number, new.clone(), close_on_exec, new.is_always_ready());
            Ok(number)
        })
    }

    /// Makes `to` another number for the description at `from`, and closes what it was.
    pub fn duplicate_onto(&mut self, from: usize, to: usize, close_on_exec: bool) -> Result<()> {
        let replaced = self.change(|slots| {
            let description = slots.get(from).ok_or(EBADF)?.clone();
            let always_ready = description.is_always_ready();
            slots.make_room(to).map(|()| slots.put(to, description, close_on_exec, always_ready))
        })?;
        replaced.into_iter().for_each(|description| self.retire(description));
        Ok(())
    }

    /// Closes a descriptor.
    #[inline]
    pub fn close(&mut self, number: usize) -> Result<()> {
        let description = self.change(|slots| slots.take(number)).ok_or(EBADF)?;
        self.retire(description);
        Ok(())
    }

    /// Closes the descriptors that have `FD_CLOEXEC`.
    pub fn close_marked(&mut self) {
        let mut from = 0;
        while let Some(number) = self.inspect(|slots| slots.next_marked(from)) {
            // The number was just found, so it cannot fail.
            let _ = self.close(number);
            from = number + 1;
        }
    }

    /// Ends a descriptor. Closing any descriptor of a file drops all of the table's record locks on that file.
    #[inline]
    fn retire(&self, description: Arc<Description>) {
        description.drop_locks_of(&self.table.lock_owner);
    }
}

impl Drop for Descriptors {
    fn drop(&mut self) {
        self.leave();
    }
}
