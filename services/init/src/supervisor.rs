//! When a domain that has died starts again.

use tessera_sdk::supervision::Domain;
use tessera_sdk::sync::Mutex;
use tessera_sdk::time::{self, MILLISECOND, SECOND};
use tessera_sdk::{Error, Result};

/// The delay after a second crash in a row. It doubles with each further one.
const FIRST_DELAY: u64 = 10 * MILLISECOND;
const LONGEST_DELAY: u64 = 30 * SECOND;
/// A domain that has run for this long is restarted at once again.
const STABLE: u64 = 10 * SECOND;

#[derive(Clone, Copy, Default)]
struct Record {
    /// When it was last due to start.
    started: u64,
    /// The delay after its next crash.
    delay: u64,
    /// Whether its next death is one that a user has asked for, which says nothing about its health.
    is_ordered: bool,
}

impl Record {
    /// When it should start again after a death at this time.
    fn restart_after(&mut self, death: u64) -> u64 {
        let delay = if death.saturating_sub(self.started) < STABLE { self.delay } else { 0 };
        *self = match self.is_ordered {
            true => Self { started: death, ..Self::default() },
            false => Self { started: death + delay, delay: (delay * 2).clamp(FIRST_DELAY, LONGEST_DELAY), ..*self },
        };
        self.started
    }
}

#[derive(Default)]
pub struct Supervisor(Mutex<[Record; 32]>);

impl Supervisor {
    /// Has each domain that dies restarted, and returns only if it cannot.
    pub fn run(&self) -> Error {
        loop {
            match Domain::next_to_die() {
                Ok(domain) => self.schedule(domain, &mut self.0.lock()[usize::from(domain.0)]),
                Err(error) => return error,
            }
        }
    }

    fn schedule(&self, domain: Domain, record: &mut Record) {
        // It fails only if a user has had the domain restarted meanwhile.
        let _ = domain.restart_at(record.restart_after(time::monotonic()));
    }

    /// Ends a domain in the given way, or the delay of one that is dead, and waits until it is back.
    pub fn cycle(&self, domain: Domain, end: fn(Domain) -> Result<()>) -> Result<()> {
        // One that is on its way back is ended when it has arrived.
        let _ = domain.await_life();
        {
            let record = &mut self.0.lock()[usize::from(domain.0)];
            record.is_ordered = true;
            if end(domain).is_err() {
                self.schedule(domain, record);
            }
        }
        domain.await_life()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delay_after_running_for(record: &mut Record, time: u64) -> u64 {
        let death = record.started + time;
        record.restart_after(death) - death
    }

    #[test]
    fn the_delay_doubles_up_to_a_limit_until_the_domain_has_been_stable() {
        let mut record = Record::default();
        let delays: [_; 20] = core::array::from_fn(|_| delay_after_running_for(&mut record, SECOND));
        assert_eq!(delays[..4], [0, 10, 20, 40].map(|count| count * MILLISECOND));
        assert_eq!(delays[19], LONGEST_DELAY);
        assert_eq!([STABLE, 0].map(|time| delay_after_running_for(&mut record, time)), [0, FIRST_DELAY]);
    }

    #[test]
    fn a_death_that_was_asked_for_ends_the_delays() {
        let mut record = Record { started: 0, delay: SECOND, is_ordered: true };
        assert_eq!([0, 0, 0].map(|time| delay_after_running_for(&mut record, time)), [0, 0, FIRST_DELAY]);
    }
}
