//! Signals: their state, how they are sent, and how a thread takes them.

mod action;
mod calls;
mod charge;
mod deliver;
mod fault;
mod listener;
mod queue;
mod send;
mod set;
mod stack;

pub use action::{Action, Actions};
pub use calls::CALLS;
pub use charge::Accounts;
pub use deliver::{Delivery, Private};
pub use listener::{Listener, Listeners};
pub use queue::{Info, Queue};
pub use set::{SIGNAL_COUNT, SignalSet};
pub use stack::SignalStack;
