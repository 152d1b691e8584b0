//! Puts each domain of the manifest in its class, or in a stronger one, and starts the services.

use super::{Account, Class, Domain, ENDPOINTS, KERNEL_ENTRY, KernelEntry, PAGER_ENDPOINT, Stack, kernel, self_test};
use crate::boot::Arguments;
use crate::memory::AddressSpace;
use crate::{cpu, rpc, thread};
use alloc::{boxed::Box, vec::Vec};
use tessera_abi::boot::{DomainRecord, Grants, KERNEL_IMAGE, Manifest, kernel_base, user_base};
use tessera_abi::rpc::START;
use tessera_abi::status::unpadded;
use tessera_abi::{Error, Result};
use tessera_hal::gate::{self, Gate, MECHANISM};
use tessera_hal::table::Owner;
use tessera_heap::fallible::{TryGrow, try_box};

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
                let domain = Domain::new(name, index, Class::Ic1, kernel_base(slot), Owner::Domain(slot), None);
                domain.map_entry_stacks()?;
                domain
            }
            Self::Ic2 => {
                Domain::new(name, index, Class::Ic2, user_base(index), Owner::User, Some(AddressSpace::new(None)?))
            }
        })
    }

    pub(super) fn gate(self, entry: usize) -> Gate {
        match self {
            Self::Ic1 { slot, armed } => Gate::ic1(entry, slot, armed),
            Self::Ic2 => Gate::ic2(entry),
        }
    }
}

pub(super) struct Placed {
    pub record: &'static DomainRecord,
    pub domain: &'static Domain,
    pub mechanism: &'static str,
}

static SYSTEM: spin::Once<(&'static Manifest, Vec<Placed>)> = spin::Once::new();

pub(super) fn manifest() -> &'static Manifest {
    SYSTEM.get().expect("the domains are loaded before any call").0
}

/// The domains of the manifest, in its order.
pub(super) fn placed() -> &'static [Placed] {
    SYSTEM.get().map_or(&[], |(_, placed)| placed)
}

/// The domain with this index in the manifest.
pub(crate) fn at(index: u64) -> Result<&'static Domain> {
    placed().get(index as usize).map(|placed| placed.domain).ok_or(Error::INVALID)
}

/// Each domain once, with the kernel image last.
pub(super) fn all() -> impl Iterator<Item = &'static Domain> {
    placed().iter().map(|placed| placed.domain).filter(|domain| !domain.is_kernel()).chain([kernel()])
}

/// The numbers of a domain's services, in the order in which they start.
pub(super) fn services_of(domain: &'static Domain) -> impl Iterator<Item = u8> {
    (0..manifest().service_count).filter(move |&service| core::ptr::eq(domain_of(service), domain))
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
    let mut domain = site.domain(unpadded(&record.name), index)?;
    domain.can_restart = record.can_restart != 0;
    domain.gate = site.gate(domain.load(image.ok_or(Error::INVALID)?)?);
    domain.budget = (u64::from(record.cpu_budget) * 1_000_000).div_ceil(thread::TICK) as u32;
    (domain.callable, domain.grants) = (record.callable, Grants::from_bits_truncate(record.grants));
    domain.memory.lock().limit = record.memory_limit as usize;
    log::info!("domain {} at {:#x}", domain.name, domain.base);
    Ok(Box::leak(try_box(domain)?))
}

fn domain_of(service: u8) -> &'static Domain {
    match manifest().services[usize::from(service)] {
        KERNEL_IMAGE => kernel(),
        index => at(index.into()).expect("the manifest names a domain that it lacks"),
    }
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
            log::warn!("domain {} runs in IC2, since {} {cause}", unpadded(&record.name), MECHANISM.name());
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
    SYSTEM.call_once(|| (manifest, placed));
    // SAFETY: the caller's promise.
    unsafe {
        KERNEL_ENTRY.set(Some(entry));
        PAGER_ENDPOINT.set(manifest.pager);
        for (endpoint, &service) in ENDPOINTS.iter().zip(&manifest.endpoints).take(manifest.endpoint_count.into()) {
            endpoint.set(Some(domain_of(service)));
        }
    }
    // One for each place in which a CPU can keep one, and one to start on.
    let endpoints = || (0..manifest.endpoint_count).filter_map(super::serving);
    cpu::all().iter().flat_map(|_| endpoints()).chain(all()).try_for_each(Domain::reserve_stack)
}

pub(crate) fn start_services() {
    for number in 0..manifest().service_count {
        let stack = domain_of(number).take_first_stack().expect("each domain has stacks in reserve");
        start_service(stack, number);
        stack.return_to_pool();
    }
}

/// Builds and starts a service, on a stack of its domain. A failure ends the domain.
pub(super) fn start_service(stack: &'static Stack, number: u8) {
    if let Err(error) = rpc::control(stack, Account::own(number), START, number.into()) {
        let name = unpadded(&manifest().names[usize::from(number)]);
        assert!(!stack.domain.is_kernel(), "the service {name} did not start: {error:?}");
        stack.domain.crash(format_args!("the service {name} did not start: {error:?}"), None);
    }
}
