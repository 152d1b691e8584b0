//! The file `changes`. A read gives the number of changes since the last read or the open, and waits while that is zero.

use crate::Notes;
use tessera_api::errno::{EAGAIN, EINVAL};
use tessera_api::readiness::{READABLE, Readiness};
use tessera_api::{Device, Handle, Handles, Transfer, copy_out};
use tessera_sdk::{LeaseMut, Result, Shared, Token, fallible::Text, sync::Mutex};

pub struct Changes {
    /// What each reader has yet to hear of. Its handle is also the number of its readiness slot.
    unread: Mutex<Handles<u64>>,
    readiness: Readiness,
}

impl Changes {
    pub fn new() -> Result<Self> {
        Ok(Self { unread: Mutex::default(), readiness: Readiness::new()? })
    }

    pub fn announce(&self) {
        for (handle, count) in self.unread.lock().iter() {
            *count += 1;
            self.readiness.publish(handle.0, READABLE);
        }
    }
}

impl Device for Notes {
    fn readiness(&self) -> Result<Shared<Token>> {
        Ok(self.changes.readiness.shared())
    }

    fn open(&self, Transfer { handle, .. }: Transfer, _: u32) -> Result<u32> {
        self.changes.readiness.reserve(handle.0)?;
        self.changes.readiness.publish(handle.0, 0);
        self.changes.unread.lock().insert(handle, 0).map(|()| handle.0)
    }

    fn read(&self, Transfer { handle, .. }: Transfer, into: LeaseMut<'_>) -> Result<usize> {
        let (mut unread, mut line) = (self.changes.unread.lock(), Text::default());
        let count = unread.get(handle)?;
        writeln!(line, "{count}")?;
        let length = match *count {
            0 => Err(EAGAIN),
            _ if into.len() < line.0.len() => Err(EINVAL),
            _ => copy_out(&line.0, into),
        }?;
        *count = 0;
        self.changes.readiness.publish(handle.0, 0);
        Ok(length)
    }

    fn close(&self, handle: Handle) -> Result<()> {
        self.changes.unread.lock().remove(handle).map(drop)
    }
}
