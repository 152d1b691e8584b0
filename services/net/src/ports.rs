//! Which sockets hold which ports of TCP and UDP, in buckets that each have a lock.

use crate::address::{Endpoint, Ip};
use crate::buffers::Target;
use crate::protocols::Protocol;
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use tessera_api::errno::{EADDRINUSE, EADDRNOTAVAIL, EINVAL};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::sync::{Mutex, MutexGuard};
use tessera_sdk::{Result, time};

const BUCKETS: usize = 1024;

/// On what terms a socket holds a port.
#[derive(Clone, Copy)]
pub struct Terms {
    pub protocol: Protocol,
    pub local: Endpoint,
    /// The only peer that it hears.
    pub remote: Option<Endpoint>,
    pub v6_only: bool,
    pub reuses_address: bool,
    pub reuses_port: bool,
    pub user: u32,
}

impl Terms {
    #[inline(always)]
    fn covers(&self, ip: Ip) -> bool {
        let own = self.local.ip;
        own == ip || if ip.is_v4() { own == Ip::ANY_V4 || (own == Ip::ANY && !self.v6_only) } else { own == Ip::ANY }
    }

    #[inline(always)]
    fn is_on(&self, protocol: Protocol, port: u16) -> bool {
        self.local.port == port && self.protocol == protocol
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.is_on(other.protocol, other.local.port) && (self.covers(other.local.ip) || other.covers(self.local.ip))
    }
}

/// Names a binding.
#[derive(Clone, Copy)]
pub struct Claim {
    pub port: u16,
    /// The cookie of the socket that made it.
    pub maker: u64,
}

struct Binding {
    terms: Terms,
    maker: u64,
    /// Its maker, and the sockets that the maker accepted: one entry serves them all.
    holders: usize,
    target: Target,
}

impl Binding {
    fn is(&self, protocol: Protocol, claim: Claim) -> bool {
        self.maker == claim.maker && self.terms.is_on(protocol, claim.port)
    }

    fn forbids(&self, new: &Terms) -> bool {
        let old = &self.terms;
        let shares_address = old.reuses_address && new.reuses_address && !matches!(self.target, Target::Backlog(_));
        let shares_port = old.reuses_port && new.reuses_port && old.user == new.user;
        old.overlaps(new) && !shares_address && !shares_port
    }

    /// How well it suits what comes from `source`, if at all. The most specific binding wins.
    #[inline(always)]
    fn rank(&self, protocol: Protocol, source: Endpoint, destination: Endpoint) -> Option<u8> {
        let terms = &self.terms;
        let hears = terms.is_on(protocol, destination.port)
            && terms.covers(destination.ip)
            && terms.remote.is_none_or(|remote| remote == source)
            && !matches!(self.target, Target::Deaf);
        let ip = terms.local.ip;
        hears.then(|| 4 * u8::from(terms.remote.is_some()) + 2 * u8::from(!ip.is_any()) + u8::from(ip.is_v4()))
    }
}

pub struct Ports {
    buckets: Vec<Mutex<Vec<Binding>>>,
    /// Where the search for an ephemeral port starts. It moves on by uneven steps.
    cursor: Mutex<u32>,
}

impl Ports {
    pub fn new() -> Result<Self> {
        let mut buckets = Vec::new();
        buckets.try_resize_with(BUCKETS, Mutex::default)?;
        Ok(Self { buckets, cursor: Mutex::default() })
    }

    #[inline(always)]
    fn bucket(&self, port: u16) -> MutexGuard<'_, Vec<Binding>> {
        self.buckets[usize::from(port) % BUCKETS].lock()
    }

    /// Takes the port that the terms name.
    pub fn claim(&self, terms: Terms, maker: u64, target: Target) -> Result<Claim> {
        self.claim_unless(terms, maker, target, |binding| binding.forbids(&terms))
    }

    /// Takes a port of the range that no one else has.
    pub fn claim_any(&self, mut terms: Terms, maker: u64, target: Target, range: RangeInclusive<u16>) -> Result<Claim> {
        let (mut cursor, count) = (self.cursor.lock(), range.len() as u32);
        *cursor = cursor.wrapping_add(time::monotonic() as u32 % 7);
        for _ in 0..count {
            *cursor = cursor.wrapping_add(1) % count;
            terms.local.port = range.start() + *cursor as u16;
            match self.claim_unless(terms, maker, target.clone(), |binding| binding.terms.overlaps(&terms)) {
                Err(EADDRINUSE) => {}
                outcome => return outcome,
            }
        }
        Err(EADDRINUSE)
    }

    fn claim_unless(&self, terms: Terms, maker: u64, target: Target, bars: impl Fn(&Binding) -> bool) -> Result<Claim> {
        let mut bucket = self.bucket(terms.local.port);
        if bucket.iter().any(bars) {
            return Err(EADDRINUSE);
        }
        bucket.try_push(Binding { terms, maker, holders: 1, target })?;
        Ok(Claim { port: terms.local.port, maker })
    }

    /// Changes a binding's terms and target, unless it would then listen beside another or repeat a connection.
    pub fn amend(&self, claim: Claim, terms: Terms, target: Target) -> Result<()> {
        let mut bucket = self.bucket(claim.port);
        let index = bucket.iter().position(|binding| binding.is(terms.protocol, claim)).ok_or(EINVAL)?;
        let starts_listening = matches!((&bucket[index].target, &target), (Target::Deaf, Target::Backlog(_)));
        let is_connection = terms.protocol == Protocol::Tcp && terms.remote.is_some();
        for other in bucket.iter().filter(|binding| binding.maker != claim.maker) {
            if starts_listening && other.forbids(&terms) {
                return Err(EADDRINUSE);
            }
            if is_connection && other.terms.overlaps(&terms) && other.terms.remote == terms.remote {
                return Err(EADDRNOTAVAIL);
            }
        }
        (bucket[index].terms, bucket[index].target) = (terms, target);
        Ok(())
    }

    /// Adds a holder.
    pub fn share(&self, protocol: Protocol, claim: Option<Claim>) {
        if let Some(claim) = claim
            && let Some(binding) = self.bucket(claim.port).iter_mut().find(|binding| binding.is(protocol, claim))
        {
            binding.holders += 1;
        }
    }

    /// Takes away the holder with this cookie.
    pub fn release(&self, protocol: Protocol, claim: Option<Claim>, holder: u64) {
        let Some(claim) = claim else { return };
        let mut bucket = self.bucket(claim.port);
        let Some(index) = bucket.iter().position(|binding| binding.is(protocol, claim)) else { return };
        let binding = &mut bucket[index];
        binding.holders -= 1;
        if binding.holders == 0 {
            bucket.remove(index);
        } else if holder == claim.maker {
            binding.target = Target::Deaf;
        }
    }

    /// Who gets what `source` sends to `destination`. Of equals it is the latest, unless they share the port: then
    /// each source has its own among them.
    #[inline(always)]
    pub fn find(&self, protocol: Protocol, source: Endpoint, destination: Endpoint) -> Target {
        let bucket = self.bucket(destination.port);
        let ranked =
            || bucket.iter().filter_map(|binding| Some((binding.rank(protocol, source, destination)?, binding)));
        let Some((best, mut chosen)) = ranked().max_by_key(|&(rank, _)| rank) else { return Target::Deaf };
        if chosen.terms.reuses_port {
            let group = || ranked().filter(|&(rank, binding)| rank == best && binding.terms.reuses_port);
            let hash = u32::from(source.port).wrapping_mul(0x9e37_79b9) >> 16;
            chosen = group().nth(hash as usize % group().count()).map_or(chosen, |(_, binding)| binding);
        }
        chosen.target.clone()
    }

    /// Everyone who gets what `source` broadcasts to `destination`.
    pub fn find_all(&self, protocol: Protocol, source: Endpoint, destination: Endpoint) -> Result<Vec<Target>> {
        let (bucket, mut targets) = (self.bucket(destination.port), Vec::new());
        let mut hearers = bucket.iter().filter(|binding| binding.rank(protocol, source, destination).is_some());
        hearers.try_for_each(|binding| targets.try_push(binding.target.clone())).map(|()| targets)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(ip: Ip, v6_only: bool) -> Terms {
        let local = Endpoint { ip, port: 80 };
        Terms {
            protocol: Protocol::Tcp,
            local,
            remote: None,
            v6_only,
            reuses_address: false,
            reuses_port: false,
            user: 0,
        }
    }

    #[test]
    fn a_wildcard_overlaps_the_families_that_it_hears() {
        let others = [Ip::ANY, Ip::LOOPBACK, Ip::ANY_V4, Ip::LOOPBACK_V4];
        let overlaps = |own: Terms| others.map(|ip| own.overlaps(&terms(ip, true)));
        assert_eq!(overlaps(terms(Ip::ANY, false)), [true; 4]);
        assert_eq!(overlaps(terms(Ip::ANY, true)), [true, true, false, false]);
        assert_eq!(overlaps(terms(Ip::ANY_V4, false)), [false, false, true, true]);
        assert_eq!(overlaps(terms(Ip::from_v4(0x7f00_0002), false)), [false, false, true, false]);
    }

    #[test]
    fn every_ephemeral_port_is_found_once_and_again_after_its_last_holder() {
        let ports = Ports::new().unwrap();
        let take = |maker| ports.claim_any(terms(Ip::ANY, false), maker, Target::Deaf, 65533..=65535);
        let claims = [1, 2, 3].map(|maker| take(maker).unwrap());
        assert_eq!(claims.iter().map(|claim| u32::from(claim.port)).sum::<u32>(), 3 * 65534);
        ports.share(Protocol::Tcp, Some(claims[1]));
        ports.release(Protocol::Tcp, Some(claims[1]), 2);
        assert_eq!(take(4).err(), Some(EADDRINUSE));
        ports.release(Protocol::Tcp, Some(claims[1]), 9);
        assert_eq!(take(5).map(|claim| claim.port), Ok(claims[1].port));
    }
}
