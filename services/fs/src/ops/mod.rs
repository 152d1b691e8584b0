//! The operations on names and attributes, with Linux's checks in Linux's order.

mod attributes;
mod list;
mod mount;
mod mount_options;
mod names;
mod open;
mod rename;
