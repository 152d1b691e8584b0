//! All sockets, by handle, in slots that never move, so that a call finds its own without a shared lock.

use crate::NetworkService;
use crate::socket::Socket;
use alloc::boxed::Box;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tessera_api::errno::{EBADF, ENFILE};
use tessera_api::{Handle, SocketFacts};
use tessera_sdk::fallible::{Slab, Stable, try_box};
use tessera_sdk::{Result, Table, sync::Mutex};

/// The most sockets that are open at once.
const SOCKET_LIMIT: usize = 1 << 17;

pub struct SocketTable {
    slots: Stable<Mutex<Option<Box<Socket>>>>,
    handles: Mutex<Slab<()>>,
    last_cookie: AtomicU64,
    pub facts: Table<SocketFacts>,
}

impl SocketTable {
    pub fn new() -> Result<Self> {
        let (slots, facts) = (Stable::new(SOCKET_LIMIT)?, Table::new(SOCKET_LIMIT)?);
        Ok(Self { slots, handles: Mutex::default(), last_cookie: AtomicU64::new(0), facts })
    }

    /// Runs `action` on a socket, locked.
    #[inline(always)]
    pub fn with<T>(&self, handle: Handle, action: impl FnOnce(&mut Socket) -> Result<T>) -> Result<T> {
        action(self.slots.get(handle.0).ok_or(EBADF)?.lock().as_mut().ok_or(EBADF)?)
    }

    /// Runs `action` on each socket in turn.
    pub fn for_each(&self, mut action: impl FnMut(&Socket) -> Result<()>) -> Result<()> {
        let mut slots = (0..).map_while(|index| self.slots.get(index));
        slots.try_for_each(|slot| slot.lock().as_deref().map_or(Ok(()), &mut action))
    }
}

impl NetworkService {
    /// Numbers the socket that `make` builds from a handle and a cookie, and publishes its state. Until this returns
    /// no one knows the handle, so its slot is outside the lock order. Dropping the socket must undo `make`.
    pub(crate) fn add(&self, make: impl FnOnce(Handle, u64) -> Result<Socket>) -> Result<Handle> {
        let table = &self.sockets;
        let (handle, slot) = {
            let mut handles = table.handles.lock();
            let index = handles.next_index();
            if index as usize >= SOCKET_LIMIT {
                return Err(ENFILE);
            }
            self.readiness.reserve(index)?;
            table.facts.reach(index)?;
            let slot = table.slots.reach(index)?;
            (Handle(handles.try_insert(())?), slot)
        };
        let made = make(handle, table.last_cookie.fetch_add(1, Relaxed) + 1).and_then(try_box);
        let mut socket = made.inspect_err(|_| _ = table.handles.lock().remove(handle.0))?;
        socket.start(self);
        *slot.lock() = Some(socket);
        Ok(handle)
    }

    /// Closes a socket, and frees its handle.
    pub(crate) fn remove(&self, handle: Handle) -> Result<()> {
        let mut socket = self.sockets.slots.get(handle.0).and_then(|slot| slot.lock().take()).ok_or(EBADF)?;
        socket.close(self);
        self.sockets.handles.lock().remove(handle.0);
        Ok(())
    }
}
