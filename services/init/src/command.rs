//! The commands of `svc`.

use crate::failure::{Context, Failure, Outcome};
use crate::{Init, invoke, reports, samples};
use tessera_sdk::fallible::Text;
use tessera_sdk::supervision::Domain;
use tessera_sdk::system::{self, ServiceStatus, unpadded};

const USAGE: &str = "\
usage: svc list                            where each service runs
       svc stats                           its calls, time, memory and restarts
       svc call SERVICE                    list its methods
       svc call SERVICE METHOD [ARG...]    call one, and print the result
       svc kill SERVICE                    end its domain as a crash would
       svc restart SERVICE                 start its domain afresh
       svc sample start|stop               count where threads spend their time, or list the counts";

fn find(name: &[u8]) -> Outcome<ServiceStatus> {
    let found = system::services()?.into_iter().find(|service| unpadded(&service.name).as_bytes() == name);
    found.ok_or_else(|| Failure::new(format_args!("there is no service `{}`; see `svc list`", name.escape_ascii())))
}

impl Init {
    pub(crate) fn carry_out(&self, words: &[&[u8]], text: &mut Text) -> Outcome<()> {
        match *words {
            [b"list"] => Ok(reports::list(text)?),
            [b"stats"] => Ok(reports::statistics(text)?),
            [b"call", service] => invoke::list_methods(&find(service)?, text),
            [b"call", service, method, ref arguments @ ..] => invoke::call(&find(service)?, method, arguments, text),
            [b"kill", service] => self.cycle(&find(service)?, true),
            [b"restart", service] => self.cycle(&find(service)?, false),
            [b"sample", b"start"] => samples::start(),
            [b"sample", b"stop"] => samples::stop(text),
            [b"help" | b"--help" | b"-h"] => Ok(writeln!(text, "{USAGE}")?),
            _ => Err(Failure::new(format_args!("that is not one of its commands\n{USAGE}"))),
        }
    }

    fn cycle(&self, service: &ServiceStatus, as_crash: bool) -> Outcome<()> {
        let (name, domain) = (unpadded(&service.name), unpadded(&service.domain_name));
        if service.class == 0 {
            return Err(Failure::new(format_args!("{name} is in IC0, where it can die only with the kernel")));
        } else if service.can_restart == 0 && !as_crash {
            let cause = "has `restart = false` in its manifest";
            return Err(Failure::new(format_args!("{name} cannot restart: a service of the domain {domain} {cause}")));
        }
        let end = if as_crash { Domain::kill } else { Domain::stop };
        self.supervisor.cycle(Domain(service.domain), end).context(format_args!("{name} has not come back"))
    }
}
