//! The boot image: a [`Manifest`], then the ELF file of each IC1 and IC2 domain, padded to a whole page.
//!
//! Whatever follows it in the boot loader's file is the archive, which the core hands to a service unread.

use crate::rpc::MAX_ENDPOINTS;
use bitflags::bitflags;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The first bytes of a boot image. An image belongs to the kernel that was built with it.
pub const MAGIC: [u8; 8] = *b"Tessera\x01";
/// The most domains in a manifest.
pub const MAX_DOMAINS: usize = 31;
/// The most services in a manifest.
pub const MAX_SERVICES: usize = 64;
/// In place of a domain's index: the kernel image, for a service that no listed domain holds.
pub const KERNEL_IMAGE: u8 = 0xff;
/// In place of an endpoint: there is none.
pub const NO_ENDPOINT: u8 = 0xff;

/// What the core loads, and who may call whom.
#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Manifest {
    /// [`MAGIC`].
    pub magic: [u8; 8],
    /// The length of the boot image, a multiple of the page size.
    pub length: u32,
    /// How many of `domains` are used.
    pub domain_count: u8,
    /// How many of `endpoints` are used.
    pub endpoint_count: u8,
    /// How many of `services` are used.
    pub service_count: u8,
    /// The endpoint that takes page faults, or [`NO_ENDPOINT`].
    pub pager: u8,
    /// The number of each endpoint's service.
    pub endpoints: [u8; MAX_ENDPOINTS],
    /// The index of each service's domain. Services are numbered in the order in which they start.
    pub services: [u8; MAX_SERVICES],
    /// Each service's name, padded with zeros.
    pub names: [[u8; 32]; MAX_SERVICES],
    /// The domains.
    pub domains: [DomainRecord; MAX_DOMAINS],
}

/// One domain of the profile.
#[derive(Clone, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct DomainRecord {
    /// Its name, padded with zeros.
    pub name: [u8; 32],
    /// Its services' names with commas between, padded with zeros.
    pub services: [u8; 128],
    /// A bit for each endpoint that it may call.
    pub callable: u64,
    /// The most that its heap, its own threads and the capacity of its tokens may add up to, in bytes.
    pub memory_limit: u64,
    /// The milliseconds that a thread may run in it without sleeping or returning.
    pub cpu_budget: u32,
    /// Non-zero if it can start again after it has died. Otherwise its death stops the system.
    pub can_restart: u32,
    /// The isolation class: 0, 1 or 2.
    pub class: u32,
    /// Its [`Grants`].
    pub grants: u32,
    /// Where its ELF file is in the boot image. An IC0 domain has none.
    pub image_offset: u32,
    /// The file's length.
    pub image_length: u32,
}

bitflags! {
    /// Powers that a service's manifest asks for, each by its name in lower case.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Grants: u32 {
        /// Create address spaces and decide their faults.
        const PAGING = 1;
        /// Create memory objects.
        const OBJECTS = 2;
        /// Take the archive.
        const ARCHIVE = 4;
        /// Drive the console's UART.
        const CONSOLE = 8;
        /// Read the random seed.
        const ENTROPY = 16;
        /// Set the wall clock.
        const CLOCK = 32;
        /// Turn the machine off.
        const POWER = 64;
        /// End and restart domains, call any endpoint, and sample where threads are.
        const SUPERVISE = 128;
    }
}

/// Where the domain with this index in the manifest is loaded in IC2.
pub const fn user_base(index: usize) -> usize {
    0x10_0000_0000 + index * crate::layout::REGION_SIZE
}

/// Where the domain in this slot is loaded in IC1. Slots are given out in the manifest's order.
pub const fn kernel_base(slot: usize) -> usize {
    0xffff_fffc_0000_0000 + slot * crate::layout::REGION_SIZE
}
