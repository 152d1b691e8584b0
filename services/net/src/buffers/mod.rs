//! What sockets share with one another: the places where bytes and connections wait.
//!
//! Each has a lock of its own, under which it publishes the readiness that follows from its state.

mod backlog;
mod connection;
mod lost;
mod mailbox;
mod queue;
mod transfer;
mod waiters;

pub use backlog::Backlog;
pub use connection::{End, Identity, Party, Phase};
pub use lost::Lost;
pub use mailbox::{Envelope, Mailbox, Trip, check_size};
pub use waiters::Waiters;

use linux_raw_sys::general::{POLLERR, POLLHUP, POLLRDHUP, POLLWRBAND};
use tessera_api::readiness::{INPUT, OUTPUT, READABLE, WRITABLE};
use tessera_sdk::Error;
use tessera_sdk::fallible::Arc;

/// Every protocol but TCP also says this when it is writable.
pub const WRITABLE_IN_BAND: u32 = WRITABLE | POLLWRBAND;
/// News that concerns readers and writers alike.
pub const ALL_NEWS: u32 = INPUT | OUTPUT;
/// Events only ceased, so no one need wake.
const NO_NEWS: u32 = 0;

/// The directions that have been shut down.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Shut {
    pub read: bool,
    pub write: bool,
}

impl Shut {
    pub const BOTH: Self = Self { read: true, write: true };

    pub fn add(&mut self, more: Self) {
        *self = Self { read: self.read | more.read, write: self.write | more.write };
    }

    /// The events that follow from this and from a pending error.
    #[inline(always)]
    pub fn events(self, error: Option<Error>) -> u32 {
        when(self.read, READABLE | POLLRDHUP) | when(self == Self::BOTH, POLLHUP) | when(error.is_some(), POLLERR)
    }
}

/// The events, if the condition holds.
#[inline(always)]
pub fn when(condition: bool, events: u32) -> u32 {
    if condition { events } else { 0 }
}

/// Those of a socket's options that matter while its own lock is not held.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tuning {
    pub send_buffer: usize,
    pub receive_buffer: usize,
    /// How many bytes make it readable.
    pub low_water: usize,
    pub wants_credentials: bool,
    pub wants_time: bool,
    pub urgent_inline: bool,
}

/// Where a name leads.
#[derive(Clone, Default)]
pub enum Target {
    /// To a socket that does not listen.
    #[default]
    Deaf,
    Backlog(Arc<Backlog>),
    Mailbox(Arc<Mailbox>),
}
