//! Being told that a signal has become pending, without taking it.

use crate::process::Process;
use alloc::boxed::Box;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Slab, try_box};

/// Those who listen to one process.
#[derive(Default)]
pub struct Listeners(Slab<Box<dyn Fn(u64) + Send>>);

impl Listeners {
    #[inline(always)]
    pub(super) fn tell(&mut self) {
        static ARRIVALS: AtomicU64 = AtomicU64::new(1);
        let mut arrival = None;
        self.0.values_mut().for_each(|tell| tell(*arrival.get_or_insert_with(|| ARRIVALS.fetch_add(1, Relaxed))));
    }
}

/// Listens to a process until it is dropped.
pub struct Listener {
    process: Arc<Process>,
    index: u32,
}

impl Listener {
    /// `tell` is called for each signal that is queued for the process or one of its threads, under the lock of its
    /// state. It gets a number that no other arrival has, and that is not zero.
    pub fn new(process: &Arc<Process>, tell: impl Fn(u64) + Send + 'static) -> Result<Self> {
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
