//! Either end of the calls that check RPC. The tests' profile places it twice in each class.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod checks;

use core::hint::black_box;
use tessera_sdk::fallible::Text;
use tessera_sdk::{Error, Lease, LeaseMut, MemoryObject, Result, Service, system, time};
use tessera_test_api::{CLASSES, Peer};

/// Every peer, itself among them.
#[expect(missing_docs, reason = "each field is named as the profile names the peer")]
pub struct Needs {
    pub caller_ic0: &'static dyn Peer,
    pub caller_ic1: &'static dyn Peer,
    pub caller_ic2: &'static dyn Peer,
    pub callee_ic0: &'static dyn Peer,
    pub callee_ic1: &'static dyn Peer,
    pub callee_ic2: &'static dyn Peer,
}

/// The service.
pub struct Partner([&'static dyn Peer; 2 * CLASSES]);

impl Service for Partner {
    type Needs = Needs;

    fn new(Needs { caller_ic0, caller_ic1, caller_ic2, callee_ic0, callee_ic1, callee_ic2 }: Needs) -> Result<Self> {
        Ok(Self([caller_ic0, caller_ic1, caller_ic2, callee_ic0, callee_ic1, callee_ic2]))
    }
}

impl Partner {
    fn peer(&self, number: usize) -> Result<&'static dyn Peer> {
        self.0.get(number).copied().ok_or(Error::INVALID)
    }
}

/// Depends on the length, and on each byte and its position.
fn checksum(bytes: &[u8]) -> u64 {
    bytes.iter().fold(1, |sum: u64, &byte| sum.wrapping_mul(257).wrapping_add(byte.into()))
}

fn write_report(outcomes: impl IntoIterator<Item = (&'static str, Result<bool>)>, into: &mut [u8]) -> Result<usize> {
    let mut text = Text::default();
    for (name, outcome) in outcomes {
        match outcome {
            Ok(right) => write!(text, " {name}={}", if right { "ok" } else { "wrong" })?,
            Err(error) => write!(text, " {name}={error:?}")?,
        }
    }
    into.get_mut(..text.0.len()).ok_or(Error::TOO_BIG)?.copy_from_slice(&text.0);
    Ok(text.0.len())
}

impl Peer for Partner {
    fn examine(&self, own: usize, other: usize, report: &mut [u8]) -> Result<usize> {
        let pair = checks::Pair { own, other, callee: self.peer(other)? };
        write_report(checks::ALL.iter().map(|(name, check)| (*name, check(&pair))), report)
    }

    fn overreach(&self, report: &mut [u8]) -> Result<usize> {
        let attempts = [
            ("objects", MemoryObject::new(1).map(|_| true)),
            ("archive", MemoryObject::archive().map(|_| true)),
            ("entropy", system::seed().map(|_| true)),
            ("clock", time::set_wall(time::wall()).map(|()| true)),
            ("power", Err(system::power_off(false))),
        ];
        write_report(attempts, report)
    }

    fn repeat(&self, words: [u64; 35]) -> Result<[u64; 63]> {
        Ok(core::array::from_fn(|index| words[index % words.len()]))
    }

    fn checksums(&self, first: &[u8], second: &[u8]) -> Result<[u64; 2]> {
        Ok([first, second].map(checksum))
    }

    fn reverse(&self, input: &[u8], output: &mut [u8]) -> Result<usize> {
        output.iter_mut().zip(input.iter().rev()).for_each(|(to, from)| *to = *from);
        Ok(input.len().min(output.len()))
    }

    fn copy(&self, from: Lease<'_>, mut into: LeaseMut<'_>) -> Result<()> {
        let mut buffer = checks::pattern(from.len(), 0)?;
        from.read(0, &mut buffer)?;
        into.write(0, &buffer)
    }

    fn relay(&self, next: usize, margin: usize, from: Lease<'_>, mut into: LeaseMut<'_>) -> Result<()> {
        let length = from.len().checked_sub(2 * margin).ok_or(Error::INVALID)?;
        self.peer(next)?.copy(from.slice(margin, length)?, into.slice(margin, length)?)
    }

    fn bounce(&self, own: usize, other: usize, depth: u64) -> Result<u64> {
        // A call that re-enters this domain must leave the frames of the earlier one alone.
        let frame = black_box([depth; 64]);
        let below = if depth == 0 { 0 } else { self.peer(other)?.bounce(other, own, depth - 1)? };
        if *black_box(&frame) == [depth; 64] { Ok(below + depth) } else { Err(Error::CHANGED) }
    }
}
