//! The calls that a peer makes to one in another domain, each with the answer that it must get.

use crate::checksum;
use alloc::vec::Vec;
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Error, MAX_BYTES, PAGE_SIZE, Result};
use tessera_test_api::Peer;

/// Spans several pages, and ends inside one.
const LEASE_LENGTH: usize = 3 * PAGE_SIZE + 123;

/// The two ends, by number.
pub(crate) struct Pair {
    pub(crate) own: usize,
    pub(crate) other: usize,
    pub(crate) callee: &'static dyn Peer,
}

type Check = fn(&Pair) -> Result<bool>;

pub(crate) const ALL: [(&str, Check); 7] = [
    ("words", words),
    ("bytes", bytes),
    ("too-big", too_big),
    ("output", output),
    ("lease", lease),
    ("relent", relent),
    ("reentry", reentry),
];

/// Bytes that do not repeat from one page to the next.
pub(crate) fn pattern(length: usize, seed: usize) -> Result<Vec<u8>> {
    let (mut bytes, mut index) = (Vec::new(), seed);
    bytes.try_resize_with(length, || {
        index += 1;
        (index % 251) as u8
    })?;
    Ok(bytes)
}

fn words(pair: &Pair) -> Result<bool> {
    let sent = core::array::from_fn(|index| u64::MAX / (index as u64 + 2));
    Ok(pair.callee.repeat(sent)?.iter().zip(sent.iter().cycle()).all(|(got, sent)| got == sent))
}

fn bytes(pair: &Pair) -> Result<bool> {
    let (first, second) = (pattern(MAX_BYTES, 1)?, pattern(MAX_BYTES, 2)?);
    [(MAX_BYTES, MAX_BYTES), (0, 1), (13, 0), (MAX_BYTES - 1, 7)].into_iter().try_fold(true, |right, (one, other)| {
        let strings = [&first[MAX_BYTES - one..], &second[MAX_BYTES - other..]];
        Ok(right && pair.callee.checksums(strings[0], strings[1])? == strings.map(checksum))
    })
}

fn too_big(pair: &Pair) -> Result<bool> {
    let long = pattern(MAX_BYTES + 1, 3)?;
    Ok([pair.callee.checksums(&long, b"x"), pair.callee.checksums(b"x", &long)] == [Err(Error::TOO_BIG); 2])
}

/// No more comes back than the callee wrote, even into a larger buffer.
fn output(pair: &Pair) -> Result<bool> {
    let (input, before) = (pattern(MAX_BYTES, 4)?, pattern(MAX_BYTES + 9, 5)?);
    [MAX_BYTES, 11, 0].into_iter().try_fold(true, |right, length| {
        let mut buffer = pattern(before.len(), 5)?;
        let written = pair.callee.reverse(&input[..length], &mut buffer)?;
        let expected = input[..length].iter().rev().chain(&before[length..]);
        Ok(right && written == length && buffer.iter().eq(expected))
    })
}

fn lease(pair: &Pair) -> Result<bool> {
    let (from, mut into) = (pattern(LEASE_LENGTH, 6)?, pattern(LEASE_LENGTH, 7)?);
    pair.callee.copy(from[..].into(), (&mut into[..]).into())?;
    Ok(from == into)
}

/// The callee narrows both leases, and lends them back to this domain.
fn relent(pair: &Pair) -> Result<bool> {
    let (from, before, mut into) = (pattern(LEASE_LENGTH, 8)?, pattern(LEASE_LENGTH, 9)?, pattern(LEASE_LENGTH, 9)?);
    let (margin, end) = (1001, LEASE_LENGTH - 1001);
    pair.callee.relay(pair.own, margin, from[..].into(), (&mut into[..]).into())?;
    Ok(into.iter().eq(before[..margin].iter().chain(&from[margin..end]).chain(&before[end..])))
}

fn reentry(pair: &Pair) -> Result<bool> {
    Ok(pair.callee.bounce(pair.other, pair.own, 3)? == 3 + 2 + 1)
}
