//! `svc sample`: the core's samples as text.
//!
//! Each line is a count of ticks and then a chain of calls from the outermost, written as in a backtrace. In place of
//! calls, `program` is time in programs, `dropped` what the core had no room for, and `cut` the missing start of
//! a chain.

use crate::failure::{Context, Failure, Outcome};
use tessera_sdk::fallible::Text;
use tessera_sdk::sampling::{self, Sample};
use tessera_sdk::system::{self, ServiceStatus, unpadded};
use tessera_sdk::{Error, Result};

pub fn start() -> Outcome<()> {
    match sampling::start() {
        Err(Error::CHANGED) => Err(Failure::new("sampling has started already")),
        outcome => outcome.context("cannot start sampling"),
    }
}

pub fn stop(text: &mut Text) -> Outcome<()> {
    let dropped = match sampling::stop() {
        Err(Error::CHANGED) => return Err(Failure::new("sampling has not started; use `svc sample start`")),
        outcome => outcome?,
    };
    write_all(text, dropped).context("cannot list the samples")
}

fn write_all(text: &mut Text, dropped: u64) -> Result<()> {
    let services = system::services()?;
    while let Some(sample) = sampling::take()? {
        write_line(text, &sample, &services)?;
    }
    if dropped == 0 { Ok(()) } else { writeln!(text, "{dropped} dropped") }
}

fn write_line(text: &mut Text, Sample { count, chain }: &Sample, services: &[ServiceStatus]) -> Result<()> {
    let start = match chain.sites() {
        _ if chain.is_cut != 0 => " cut",
        [] => " program",
        _ => "",
    };
    write!(text, "{count}{start}")?;
    for (domain, address) in chain.sites().iter().rev().map(|site| site.locate()) {
        let resident = services.iter().find(|service| Some(service.domain) == domain);
        write!(text, " {}+{address:#x}", resident.map_or("kernel", |service| unpadded(&service.domain_name)))?;
    }
    writeln!(text)
}
