//! The operations on names and attributes, with Linux's checks in Linux's order.

mod attributes;
mod extended;
mod list;
mod locking;
mod mount;
mod mount_options;
mod mount_table;
mod nameless;
mod names;
mod open;
mod open_flags;
mod rename;
mod size;
mod watch;
