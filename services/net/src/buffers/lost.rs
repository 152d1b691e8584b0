//! Parcels that no one will receive, until the shim collects them and closes their descriptions.

use alloc::vec::Vec;
use tessera_api::{PARCEL_LIMIT, Parcel};
use tessera_sdk::{Result, fallible::TryGrow, sync::Mutex};

#[derive(Default)]
pub struct Lost(Mutex<Vec<Parcel>>);

impl Lost {
    /// Makes room before a parcel is accepted, since closing a socket must not fail.
    pub fn expect(&self) -> Result<()> {
        let mut parcels = self.0.lock();
        let more = PARCEL_LIMIT.saturating_sub(parcels.len());
        parcels.try_make_room(more)
    }

    #[inline(always)]
    pub fn add(&self, parcel: Parcel) {
        if parcel != Parcel::NONE {
            // There is room for as many as can exist.
            let _ = self.0.lock().try_push(parcel);
        }
    }

    pub fn take(&self) -> Parcel {
        self.0.lock().pop().unwrap_or(Parcel::NONE)
    }
}
