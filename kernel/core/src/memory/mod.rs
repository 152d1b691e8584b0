//! Frames, page tables and memory objects; and faults, resolved by what the pager has published.

mod access;
mod cache;
mod fault;
mod frame;
mod links;
mod object;
pub(crate) mod pager;
mod pages;
mod probe;
mod space;
mod sweep;
pub(crate) mod window;

pub(crate) use access::Direction;
pub(crate) use cache::{FrameCaches, refill_pcache, start_pcaches};
pub(crate) use frame::{Frame, add_statistics, has_spare_frames, start};
pub use frame::{gather_frames, lacked_frames};
pub(crate) use object::MemoryObject;
pub use object::clock_object;
pub use space::AddressSpace;
pub(crate) use space::page_range;
