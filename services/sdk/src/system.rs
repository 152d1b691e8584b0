//! Facts about the machine, and its power switch.

use crate::fallible::TryGrow;
use crate::{Error, Result, backend};
use alloc::{string::String, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
pub use tessera_abi::call::Statistics;
use tessera_abi::call::{Call, Fact};
pub use tessera_abi::status::{Phase, ServiceStatus, unpadded};
use zerocopy::{FromZeros, IntoBytes};

fn query_into(fact: Fact, buffer: &mut [u8]) -> Result<usize> {
    let arguments = [fact as u64, buffer.as_mut_ptr() as u64, buffer.len() as u64];
    // SAFETY: the core writes no more than the buffer's length.
    unsafe { backend::call_with_memory(Call::Query, arguments) }.map(|length| length as usize)
}

pub(crate) fn query(fact: Fact) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_resize_with(query_into(fact, &mut [])?, || 0)?;
    let length = query_into(fact, &mut bytes)?;
    bytes.truncate(length);
    Ok(bytes)
}

/// How many CPUs run.
pub fn cpu_count() -> usize {
    backend::info().cpu_count.load(Relaxed) as usize
}

/// Memory in use, and counts of events since boot.
pub fn statistics() -> Result<Statistics> {
    let mut statistics = Statistics::default();
    query_into(Fact::Statistics, statistics.as_mut_bytes()).map(|_| statistics)
}

/// The boot arguments: words, and `name=value` pairs, with spaces between.
pub fn boot_arguments() -> Result<String> {
    String::from_utf8(query(Fact::BootArguments)?).map_err(|_| Error::INVALID)
}

/// A line for each domain, with its name, the class and mechanism in force, and its services.
pub fn domains() -> Result<Vec<u8>> {
    query(Fact::Domains)
}

/// The state of each service that the profile places, in the order in which they start.
pub fn services() -> Result<Vec<ServiceStatus>> {
    let mut services = Vec::new();
    let count = query_into(Fact::Services, &mut [])? / size_of::<ServiceStatus>();
    services.try_resize_with(count, ServiceStatus::new_zeroed)?;
    query_into(Fact::Services, services.as_mut_bytes()).map(|_| services)
}

/// A number that changes when this domain restarts, and only then. It is never zero.
pub fn life() -> u64 {
    // A restart gives the domain's data their first values, and does not reset the clock.
    static FIRST_ASKED: AtomicU64 = AtomicU64::new(0);
    let _ = FIRST_ASKED.fetch_update(Relaxed, Relaxed, |time| (time == 0).then(|| crate::time::monotonic().max(1)));
    FIRST_ASKED.load(Relaxed)
}

/// The random bytes that the machine supplied at boot, of which there may be none. Needs the `entropy` grant.
pub fn seed() -> Result<Vec<u8>> {
    query(Fact::Seed)
}

/// Turns the machine off, or restarts it, and returns only if it cannot. Needs the `power` grant.
pub fn power_off(restart: bool) -> Error {
    backend::call(Call::PowerOff, [restart.into()]).err().unwrap_or(Error::DENIED)
}
