//! What the `tessera` command and the agent in the guest say to each other.
//!
//! The command leaves a [`Request`] in the guest's root. From then on the two exchange [`Message`]s over one serial
//! line, which the kernel's log shares.

#![cfg_attr(not(test), no_std)]
#![forbid(unsafe_code)]

mod frame;
mod message;
mod request;

pub use frame::{Decoder, Item, MAX_FRAME, MAX_PAYLOAD};
pub use message::{Message, OUTPUT_WINDOW, Stream, WindowSize};
pub use request::{REQUEST_PATH, Request, Settings};
