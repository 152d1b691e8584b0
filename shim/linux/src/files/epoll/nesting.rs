//! Linux's limits on `epoll`s that watch each other. They bound the stack and the time that one wake-up takes.

use super::{Epoll, Interest, Interests, Probe};
use alloc::vec::Vec;
use tessera_api::errno::{EINVAL, ELOOP};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, TryGrow, try_to_vec};
use tessera_sdk::sync::Mutex;

/// The most `epoll`s in a chain.
const MAX_CHAIN: usize = 5;
/// How many chains of two, three, four and five may lead up from one description.
const MAX_PATHS: [usize; MAX_CHAIN - 1] = [500, 100, 50, 10];

/// Held from the [`check`] of an item until it has been added.
pub static CHANGING: Mutex<()> = Mutex::new(());

/// The `epoll`s at one distance from a start, each with the number of ways to it.
type Level = Vec<(Arc<Epoll>, usize)>;

fn merged(mut level: Level) -> Level {
    level.sort_unstable_by_key(|(epoll, _)| Arc::as_ptr(epoll));
    level.dedup_by(|(epoll, ways), (kept, total)| {
        let is_same = Arc::ptr_eq(epoll, kept);
        *total = total.saturating_add(if is_same { *ways } else { 0 });
        is_same
    });
    level
}

fn add_watchers(level: &mut Level, interests: &Interests, ways: usize) -> Result<()> {
    interests.0.lock().iter().try_for_each(|interest| level.try_push((interest.epoll.clone(), ways)))
}

fn above(level: &Level) -> Result<Level> {
    let mut next = Level::new();
    level.iter().try_for_each(|(epoll, ways)| add_watchers(&mut next, &epoll.parents, *ways))?;
    Ok(merged(next))
}

/// Checks that `outer` may watch the description that has these `interests`, which may be the `epoll` `inner`.
pub fn check(outer: &Arc<Epoll>, inner: Option<&Arc<Epoll>>, interests: &Arc<Interests>) -> Result<()> {
    const STAND_IN: u32 = u32::MAX;
    if inner.is_none() && !outer.is_watched() {
        return Ok(());
    }
    let leaves = inner.map(|inner| check_depth(outer, inner)).transpose()?;
    // The item itself would pass a change on along every path before they had been counted.
    interests.0.lock().try_push(Interest { epoll: outer.clone(), descriptor: -1, index: STAND_IN })?;
    let leaves = leaves.as_deref().unwrap_or(core::slice::from_ref(interests));
    let checked = leaves.iter().try_for_each(|leaf| check_paths(leaf));
    interests.0.lock().retain(|interest| interest.index != STAND_IN);
    checked
}

/// Checks that `outer` may watch `inner`. Returns the descriptions at the ends of the chains that this would lengthen.
fn check_depth(outer: &Arc<Epoll>, inner: &Arc<Epoll>) -> Result<Vec<Arc<Interests>>> {
    let (mut level, mut length, mut leaves) = (try_to_vec(&[(inner.clone(), 1)])?, 0, Vec::new());
    while !level.is_empty() {
        if level.iter().any(|(epoll, _)| Arc::ptr_eq(epoll, outer)) {
            return Err(ELOOP);
        }
        let mut next = Level::new();
        for (epoll, _) in &level {
            epoll.items.lock().iter().try_for_each(|(_, item)| match &item.probe {
                Probe::Epoll(child) => next.try_push((child.clone(), 1)),
                _ => leaves.try_push(item.interests.clone()),
            })?;
        }
        (level, length) = (merged(next), length + 1);
    }
    level.try_push((outer.clone(), 1))?;
    while !level.is_empty() {
        (level, length) = (above(&level)?, length + 1);
    }
    if length > MAX_CHAIN { Err(ELOOP) } else { Ok(leaves) }
}

/// Checks that a change of a description would not reach the outermost `epoll`s in too many ways.
fn check_paths(leaf: &Interests) -> Result<()> {
    let mut level = Level::new();
    add_watchers(&mut level, leaf, 1)?;
    for limit in MAX_PATHS {
        level = above(&level)?;
        let outermost = level.iter().filter(|(epoll, _)| !epoll.is_watched());
        if outermost.fold(0, |sum: usize, (_, ways)| sum.saturating_add(*ways)) > limit {
            return Err(EINVAL);
        }
    }
    Ok(())
}

impl Epoll {
    /// Whether another `epoll` watches it.
    fn is_watched(&self) -> bool {
        !self.parents.0.lock().is_empty()
    }
}
