//! The tables of services, for `svc` and `/proc/tessera`.

use crate::Init;
use tessera_api::{Report, Reports};
use tessera_sdk::fallible::Text;
use tessera_sdk::system::{self, Phase, ServiceStatus, unpadded};
use tessera_sdk::time::MILLISECOND;
use tessera_sdk::{Error, Result};
use zerocopy::TryFromBytes;

impl Reports for Init {
    const REPORTS: &[Report<Self>] = &[
        Report::new("tessera/services", |_, _, text| list(text)),
        Report::new("tessera/stats", |_, _, text| statistics(text)),
    ];
}

fn width(services: &[ServiceStatus], name: fn(&ServiceStatus) -> &[u8; 32]) -> usize {
    services.iter().map(|service| unpadded(name(service)).len()).fold("SERVICE".len(), usize::max)
}

/// Where each service runs, and whether it does.
pub fn list(text: &mut Text) -> Result<()> {
    let services = system::services()?;
    let (first, second) = (width(&services, |it| &it.name), width(&services, |it| &it.domain_name));
    writeln!(text, "{:first$} {:second$} CLASS STATE    ON-CRASH", "SERVICE", "DOMAIN")?;
    for ServiceStatus { name, domain_name, class, phase, can_restart, .. } in &services {
        let state = match Phase::try_read_from_bytes(&[*phase]).map_err(|_| Error::INVALID)? {
            Phase::Running => "running",
            Phase::Dying => "dying",
            Phase::Dead => "dead",
            Phase::Starting => "starting",
        };
        let (name, domain, fate) =
            (unpadded(name), unpadded(domain_name), if *can_restart != 0 { "restart" } else { "halt" });
        writeln!(text, "{name:first$} {domain:second$} ic{class}   {state:8} {fate}")?;
    }
    Ok(())
}

/// What each has used. In IC0 a call is a function call, which nothing counts.
pub fn statistics(text: &mut Text) -> Result<()> {
    let services = system::services()?;
    let first = width(&services, |it| &it.name);
    writeln!(text, "{:first$}      CALLS    TIME-MS MEMORY-KIB     STACKS   SLEEPERS   RESTARTS", "SERVICE")?;
    for service in &services {
        write!(text, "{:first$}", unpadded(&service.name))?;
        let ServiceStatus { calls, time, memory, stacks, sleepers, restarts, .. } = *service;
        for figure in [calls, time / MILLISECOND, memory >> 10, stacks.into(), sleepers.into(), restarts.into()] {
            if service.class == 0 { write!(text, " {:>10}", "-") } else { write!(text, " {figure:10}") }?;
        }
        writeln!(text)?;
    }
    Ok(())
}
