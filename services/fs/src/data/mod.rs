//! What files hold: contents, pipes, devices and locks. Nothing here knows of names.

pub mod contents;
pub mod devices;
pub mod locks;
mod page_set;
pub mod pipe;
mod record_set;
mod ring;
