//! All sockets, by handle, in slots that never move, so that a call finds its own without a shared lock.

use crate::NetworkService;
use crate::socket::Socket;
use alloc::boxed::Box;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tessera_api::errno::{ECONNRESET, ENFILE};
use tessera_api::{Handle, SocketFacts};
use tessera_sdk::fallible::{Stable, try_box};
use tessera_sdk::{Result, Table, sync::Mutex};

/// The most sockets that are open at once.
const SOCKET_LIMIT: usize = 1 << 17;

pub struct SocketTable {
    slots: Stable<Mutex<Option<Box<Socket>>>>,
    /// Held while the slots grow.
    growth: Mutex<()>,
    last_cookie: AtomicU64,
    pub facts: Table<SocketFacts>,
}

impl SocketTable {
    pub fn new() -> Result<Self> {
        let (slots, facts) = (Stable::new(SOCKET_LIMIT)?, Table::new(SOCKET_LIMIT)?);
        Ok(Self { slots, growth: Mutex::default(), last_cookie: AtomicU64::new(0), facts })
    }

    /// Runs `action` on a socket, locked.
    #[inline(always)]
    pub fn with<T>(&self, handle: Handle, action: impl FnOnce(&mut Socket) -> Result<T>) -> Result<T> {
        action(self.slots.get(handle.0).ok_or(ECONNRESET)?.lock().as_mut().ok_or(ECONNRESET)?)
    }

    /// Runs `action` on each socket in turn.
    pub fn for_each(&self, mut action: impl FnMut(&Socket) -> Result<()>) -> Result<()> {
        let mut slots = (0..self.facts.slots().len() as u32).filter_map(|index| self.slots.get(index));
        slots.try_for_each(|slot| slot.lock().as_deref().map_or(Ok(()), &mut action))
    }
}

impl NetworkService {
    /// Stores the socket that `make` builds from a cookie, and publishes its state. Until this returns no one uses
    /// the handle, so its slot is outside the lock order. Dropping the socket must undo `make`.
    pub(crate) fn add(&self, handle: Handle, make: impl FnOnce(u64) -> Result<Socket>) -> Result<()> {
        let (table, index) = (&self.sockets, handle.0);
        if index as usize >= SOCKET_LIMIT {
            return Err(ENFILE);
        }
        self.readiness.reserve(index)?;
        table.facts.reach(index)?;
        let slot = table.slots.get(index).map_or_else(
            || {
                let _growth = table.growth.lock();
                table.slots.reach(index)
            },
            Ok,
        )?;
        let mut socket = make(table.last_cookie.fetch_add(1, Relaxed) + 1).and_then(try_box)?;
        socket.start(self);
        *slot.lock() = Some(socket);
        Ok(())
    }

    /// Closes a socket.
    pub(crate) fn remove(&self, handle: Handle) -> Result<()> {
        let socket = self.sockets.slots.get(handle.0).and_then(|slot| slot.lock().take());
        socket.map(|mut socket| socket.close(self)).ok_or(ECONNRESET)
    }
}
