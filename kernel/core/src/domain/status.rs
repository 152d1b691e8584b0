//! What the core tells about domains and services.

use super::placement::{self, Placed};
use crate::{cpu, thread};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tessera_abi::Result;
use tessera_abi::boot::MAX_SERVICES;
use tessera_abi::layout::STACK_SIZE;
use tessera_abi::status::{ServiceStatus, unpadded};
use tessera_heap::fallible::{Text, TryGrow};
use zerocopy::IntoBytes;

/// The ticks that found a thread in each service.
static TICKS: [AtomicU64; MAX_SERVICES] = [const { AtomicU64::new(0) }; _];

pub(super) fn count_tick(service: u8) {
    TICKS[usize::from(service)].fetch_add(1, Relaxed);
}

/// A line for each domain, with its name, the class and mechanism in force, and its services.
pub(crate) fn describe() -> Result<Vec<u8>> {
    let mut lines = Text::default();
    for Placed { record, domain, mechanism } in placement::placed() {
        let (name, services) = (unpadded(&record.name), unpadded(&record.services));
        writeln!(lines, "{name} ic{} {mechanism} {services}", domain.class as u8)?;
    }
    Ok(lines.0)
}

/// A [`ServiceStatus`] for each service that the profile places.
pub(crate) fn services() -> Result<Vec<u8>> {
    let (manifest, mut records) = (placement::manifest(), Vec::new());
    for (number, &index) in manifest.services.iter().enumerate().take(manifest.service_count.into()) {
        let Some(Placed { record, domain, .. }) = placement::placed().get(usize::from(index)) else { continue };
        let endpoints = || {
            (0..manifest.endpoint_count.into()).filter(|&endpoint| usize::from(manifest.endpoints[endpoint]) == number)
        };
        let (stacks, sleepers) = domain.stacks.lock().counts();
        let (life, memory) = (domain.life(), domain.memory.lock().in_use() + stacks * STACK_SIZE);
        let status = ServiceStatus {
            name: manifest.names[number],
            domain_name: record.name,
            endpoints: endpoints().map(|endpoint| 1 << endpoint).sum(),
            calls: endpoints().flat_map(|it| cpu::all().iter().map(move |cpu| cpu.counters.calls[it].get())).sum(),
            time: TICKS[number].load(Relaxed) * thread::TICK,
            memory: memory as u64,
            stacks: stacks as u32,
            sleepers: sleepers as u32,
            restarts: life.restarts,
            domain: index,
            class: domain.class as u8,
            phase: life.phase as u8,
            can_restart: domain.can_restart.into(),
        };
        records.try_extend(status.as_bytes())?;
    }
    Ok(records)
}
