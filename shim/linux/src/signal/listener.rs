//! Being told that a signal has become pending, without taking it.

use crate::process::Process;
use alloc::boxed::Box;
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Slab, try_box};

/// Those who listen to one process.
#[derive(Default)]
pub struct Listeners(Slab<Box<dyn Fn(u32) + Send>>);

impl Listeners {
    #[inline(always)]
    pub(super) fn tell(&mut self, signal: u32) {
        self.0.values_mut().for_each(|tell| tell(signal));
    }
}

/// Listens to a process until it is dropped.
pub struct Listener {
    process: Arc<Process>,
    index: u32,
}

impl Listener {
    /// `tell` gets each signal that is queued for the process or one of its threads, under the lock of its state.
    pub fn new(process: &Arc<Process>, tell: impl Fn(u32) + Send + 'static) -> Result<Self> {
        let tell = try_box(tell)?;
        let index = process.state.lock().listeners.0.try_insert(tell)?;
        Ok(Self { process: process.clone(), index })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut state = self.process.state.lock();
        let _tell = state.listeners.0.remove(self.index);
        drop(state);
    }
}
