//! Choosing the handles of a service that can restart.
//!
//! A number is chosen again only after its description has been closed. So whatever the service has forgotten, an old
//! description never comes to name what another program has opened since.

use tessera_api::Handle;
use tessera_core::sync::SpinLock;
use tessera_sdk::Result;
use tessera_sdk::fallible::Slab;

/// The handles that are in use in one service.
#[derive(Default)]
pub struct Numbers(SpinLock<Slab<()>>);

/// One of them, until it is dropped.
pub struct Number(&'static Numbers, Handle);

impl Numbers {
    /// One that is not in use.
    pub fn choose(&'static self) -> Result<Number> {
        self.0.lock().try_insert(()).map(|index| Number(self, Handle(index)))
    }
}

impl Number {
    /// What to tell the service.
    pub fn handle(&self) -> Handle {
        self.1
    }
}

impl Drop for Number {
    fn drop(&mut self) {
        self.0.0.lock().remove(self.1.0);
    }
}
