//! What outlives a crash of the service: the console's modes, and which handles are the console's.
//!
//! So programs keep the console, less the bytes that were on their way. Pseudo-terminals are lost.

use crate::TerminalManager;
use crate::discipline::modes::Modes;
use crate::opening::MOST_PSEUDO_TERMINALS;
use crate::terminal::{End, Terminal};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use tessera_api::Handle;
use tessera_api::readiness;
use tessera_sdk::fallible::Arc;
use tessera_sdk::{Result, Table, lasting};
use zerocopy::IntoBytes;

pub struct Memo {
    modes: &'static [AtomicU8; size_of::<Modes>()],
    /// For each handle that there has been, whether it is the console's.
    is_console: Table<AtomicU8>,
}

fn store(bytes: &[AtomicU8], modes: &Modes) {
    bytes.iter().zip(modes.as_bytes()).for_each(|(kept, &byte)| kept.store(byte, Relaxed));
}

impl Memo {
    pub fn new(first_modes: Modes) -> Result<Self> {
        let modes = lasting(|bytes: &[_; _]| store(bytes, &first_modes))?;
        Ok(Self { modes, is_console: Table::new(readiness::CAPACITY)? })
    }

    pub fn keep_modes(&self, modes: &Modes) {
        store(self.modes, modes);
    }

    pub fn modes(&self) -> Modes {
        zerocopy::transmute!(self.modes.each_ref().map(|byte| byte.load(Relaxed)))
    }

    /// Makes sure that `mark` cannot fail.
    pub fn reserve(&self, handle: Handle) -> Result<()> {
        self.is_console.reach(handle.0).map(drop)
    }

    pub fn mark(&self, handle: Handle, is_console: bool) -> Result<()> {
        self.is_console.reach(handle.0).map(|mark| mark.store(is_console.into(), Relaxed))
    }

    pub fn is_console(&self, handle: u32) -> bool {
        self.is_console.get(handle).is_some_and(|mark| mark.load(Relaxed) != 0)
    }
}

impl TerminalManager {
    /// Takes up the console's handles, and ends what other services remember of the terminals of an earlier life.
    pub(crate) fn recover(&self, console: &Arc<Terminal>) -> Result<()> {
        let handles = 0..self.memo.is_console.slots().len() as u32;
        if handles.is_empty() {
            return Ok(());
        }
        // A session must not keep a claim to a number that will be another user's terminal.
        self.needs.processes.hang_up_all()?;
        self.needs.files.clear_pseudo_terminals(MOST_PSEUDO_TERMINALS as u32)?;
        handles.filter(|&handle| self.memo.is_console(handle)).try_for_each(|handle| {
            self.join(Handle(handle), console, End::Slave, |state| {
                state.slaves += 1;
                Ok(())
            })
        })
    }
}
