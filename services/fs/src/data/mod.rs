//! What files hold: contents, pipes, devices, events, extended attributes and locks. Nothing here knows of names.

mod allocation;
pub mod contents;
pub mod devices;
pub mod events;
pub mod extended;
mod leases;
pub mod locks;
mod packets;
mod page_set;
pub mod pipe;
pub mod random;
mod record_set;
mod ring;
mod seals;
