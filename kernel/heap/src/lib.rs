//! The heap that the core and every domain use, and containers that report its exhaustion instead of panicking.
#![no_std]

extern crate alloc;

pub mod fallible;
mod size_classes;
mod stable;

pub use size_classes::Heap;
