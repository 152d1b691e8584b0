//! Puts each domain of the manifest in its class, or in a stronger one, and starts the services.

use super::{Class, Domain, ENDPOINTS, KERNEL_ENTRY, KernelEntry, PAGER_ENDPOINT, kernel, self_test};
use crate::boot::Arguments;
use crate::memory::AddressSpace;
use crate::{cpu, rpc};
use alloc::{boxed::Box, vec::Vec};
use tessera_abi::boot::{DomainRecord, Grants, KERNEL_IMAGE, Manifest, kernel_base, user_base};
use tessera_abi::rpc::START;
use tessera_abi::{Error, Result};
use tessera_hal::gate::{self, Gate, MECHANISM};
use tessera_hal::table::Owner;
use tessera_heap::fallible::{Text, TryGrow, try_box};

/// Where a domain that is not in the kernel image runs.
#[derive(Clone, Copy)]
pub(super) enum Site {
    Ic1 { slot: usize, armed: bool },
    Ic2,
}

impl Site {
    pub(super) fn domain(self, name: &'static str, index: usize) -> Result<Domain> {
        Ok(match self {
            Self::Ic1 { slot, .. } => {
                let domain = Domain::new(name, Class::Ic1, kernel_base(slot), Owner::Domain(slot), None);
                domain.map_entry_stacks()?;
                domain
            }
            Self::Ic2 => Domain::new(name, Class::Ic2, user_base(index), Owner::User, Some(AddressSpace::new(None)?)),
        })
    }

    pub(super) fn gate(self, entry: usize) -> Gate {
        match self {
            Self::Ic1 { slot, armed } => Gate::ic1(entry, slot, armed),
            Self::Ic2 => Gate::ic2(entry),
        }
    }
}

struct Placed {
    record: &'static DomainRecord,
    domain: &'static Domain,
    mechanism: &'static str,
}

static PLACED: spin::Once<Vec<Placed>> = spin::Once::new();

fn text(padded: &[u8]) -> &str {
    core::str::from_utf8(padded).unwrap_or_default().trim_end_matches('\0')
}

/// Why IC1 cannot be used on this machine, if it cannot.
fn ic1_obstacle(arguments: Arguments<'_>) -> Result<Option<&'static str>> {
    Ok(if arguments.value("mechanism").is_some_and(|name| name != MECHANISM.name()) {
        Some("is not the mechanism that was asked for")
    } else if !gate::mechanism_is_present() {
        Some("is missing from this CPU")
    } else if !self_test::passes(Site::Ic1 { slot: 0, armed: true })? {
        Some("failed its self-test")
    } else {
        None
    })
}

fn load(record: &'static DomainRecord, index: usize, site: Site, boot_image: &[u8]) -> Result<&'static Domain> {
    let image =
        boot_image.get(record.image_offset as usize..).and_then(|rest| rest.get(..record.image_length as usize));
    let mut domain = site.domain(text(&record.name), index)?;
    domain.gate = site.gate(domain.load(image.ok_or(Error::INVALID)?)?);
    (domain.callable, domain.grants) = (record.callable, Grants::from_bits_truncate(record.grants));
    domain.heap.lock().limit = record.memory_limit as usize;
    log::info!("domain {} at {:#x}", domain.name, domain.base);
    Ok(Box::leak(try_box(domain)?))
}

fn domain_at(index: u8) -> &'static Domain {
    let placed = PLACED.get().and_then(|placed| placed.get(usize::from(index)));
    if index == KERNEL_IMAGE { kernel() } else { placed.expect("the manifest names a domain that it lacks").domain }
}

/// Tests the classes, and loads every domain.
///
/// # Safety
/// It is called once, before any other thread makes a call.
pub(crate) unsafe fn load_all(
    manifest: &'static Manifest,
    boot_image: &[u8],
    arguments: Arguments<'_>,
    entry: KernelEntry,
) -> Result<()> {
    let records = &manifest.domains[..manifest.domain_count.into()];
    let armed = arguments.value("isolation") != Some("off");
    if !armed {
        log::warn!("IC1 is not enforced, as the boot argument isolation=off asks");
    }
    let obstacle = if records.iter().any(|record| record.class == 1) { ic1_obstacle(arguments)? } else { None };
    assert!(self_test::passes(Site::Ic2)?, "address spaces failed their self-test");

    let (mut placed, mut slots) = (Vec::new(), 0..MECHANISM.max_domains());
    for (index, record) in records.iter().enumerate() {
        let slot = if record.class == 1 && obstacle.is_none() { slots.next() } else { None };
        if record.class == 1 && slot.is_none() {
            let cause = obstacle.unwrap_or("has no room for it");
            log::warn!("domain {} runs in IC2, since {} {cause}", text(&record.name), MECHANISM.name());
        }
        let (domain, mechanism) = match slot {
            _ if record.class == 0 => (kernel(), "none"),
            Some(slot) => (
                load(record, index, Site::Ic1 { slot, armed }, boot_image)?,
                if armed { MECHANISM.name() } else { "none" },
            ),
            None => (load(record, index, Site::Ic2, boot_image)?, "address-space"),
        };
        placed.try_push(Placed { record, domain, mechanism })?;
    }
    PLACED.call_once(|| placed);
    // SAFETY: the caller's promise.
    unsafe {
        KERNEL_ENTRY.set(Some(entry));
        PAGER_ENDPOINT.set(manifest.pager);
        for (endpoint, &index) in ENDPOINTS.iter().zip(&manifest.endpoints).take(manifest.endpoint_count.into()) {
            endpoint.set(Some(domain_at(index)));
        }
    }
    // One for each place in which a CPU can keep one.
    let endpoints = || (0..manifest.endpoint_count).filter_map(super::serving);
    cpu::all().iter().flat_map(|_| endpoints()).try_for_each(Domain::reserve_stack)
}

pub(crate) fn start_services(manifest: &Manifest) {
    for (number, &index) in (0..manifest.service_count.into()).zip(&manifest.services) {
        let domain = domain_at(index);
        if let Err(error) = domain.take_pooled_stack().and_then(|stack| rpc::control(stack, START, number)) {
            panic!("service {number}, in domain {}, did not start: {error:?}", domain.name);
        }
    }
}

/// A line for each domain, with its name, the class and mechanism in force, and its services.
pub(crate) fn describe() -> Result<Vec<u8>> {
    let mut lines = Text::default();
    for Placed { record, domain, mechanism } in PLACED.get().into_iter().flatten() {
        writeln!(lines, "{} ic{} {mechanism} {}", text(&record.name), domain.class as u8, text(&record.services))?;
    }
    Ok(lines.0)
}
