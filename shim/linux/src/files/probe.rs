//! How a poller learns whether a description is ready, for the few whose slot cannot say it all.

use super::epoll::Epoll;
use super::readiness::Slot;
use super::signal_queue::Tap;
use crate::Task;
use tessera_sdk::fallible::Arc;

/// A view of a description's readiness that does not keep it open. Neither using nor dropping it sleeps.
pub enum Probe {
    /// The slot holds the events.
    Slot(Slot),
    /// A `signalfd`, which is ready if the thread that asks has a signal pending.
    Signals(Tap),
    /// An `epoll` descriptor, which is ready if one of its items still is.
    Epoll(Arc<Epoll>),
}

impl Probe {
    /// A slot that changes whenever an event may have begun, and then shows at least that event.
    pub fn slot(&self) -> Slot {
        match self {
            Self::Slot(slot) => *slot,
            Self::Signals(tap) => tap.slot(),
            Self::Epoll(epoll) => epoll.slot(),
        }
    }

    /// The `POLL*` events that hold now.
    #[inline]
    pub fn events(&self, task: &Task) -> u32 {
        match self {
            Self::Slot(slot) => slot.events(),
            Self::Signals(tap) => tap.events(task),
            Self::Epoll(epoll) => epoll.events(task),
        }
    }
}
