//! The thread that reclaims dead domains, starts them again, and frees stacks that have gone unused.
//!
//! It sleeps without a deadline unless there is such work to do.

use super::{Domain, placement};
use crate::thread::{self, Policy, Thread};
use crate::wait::{self, Key};
use crate::{clock, scheduler};
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};
use tessera_abi::call::FOREVER;
use tessera_abi::status::Phase;

/// A stack that no call has needed for this many nanoseconds is freed.
const TRIM_INTERVAL: u64 = 1_000_000_000;
/// The bounds on the time between two looks at a domain that threads have yet to leave. Leaving tells no one, to keep
/// every return cheap.
const SHORTEST_POLL: u64 = 100_000;
const LONGEST_POLL: u64 = 100_000_000;

/// Counts the times that there may have been new work.
static SUMMONS: AtomicU32 = AtomicU32::new(0);

pub(super) fn summon() {
    SUMMONS.fetch_add(1, SeqCst);
    wait::wake(Key::of(&SUMMONS), wait::ANY, 1);
}

/// Makes the running thread the keeper.
pub(crate) fn keep() -> ! {
    // Its work is brief, and callers of any priority wait for it.
    thread::current().set_policy(Policy::RealTime { priority: Policy::URGENT, round_robin: false });
    let mut next_trim = FOREVER;
    loop {
        let (seen, now) = (SUMMONS.load(SeqCst), clock::now());
        if now >= next_trim {
            placement::all().for_each(Domain::trim_stacks);
            next_trim = FOREVER;
        }
        if placement::all().any(Domain::has_surplus_stacks) {
            next_trim = next_trim.min(now + TRIM_INTERVAL);
        }
        let deadline = placement::all().map(|domain| tend(domain, now)).fold(next_trim, u64::min);
        // Whatever ends the wait, the domains are looked at.
        let _ = wait::wait(Key::of(&SUMMONS), wait::ANY, || Ok(SUMMONS.load(SeqCst) == seen), deadline, false);
    }
}

/// Takes a domain a step towards its next life, and returns when to look at it again.
fn tend(domain: &'static Domain, now: u64) -> u64 {
    let life = domain.life();
    match (life.phase, life.due) {
        (Phase::Dying, _) => {
            // The interrupt ends any call that runs in the domain, and each CPU gives up the stacks that it keeps.
            scheduler::barrier(u32::MAX);
            if !domain.has_all_stacks() {
                // A thread leaves only when it runs, and one of the least share might not for a long time.
                scheduler::lend_priority(Thread::is_orphan);
                return clock::now() + (now.saturating_sub(life.died_at) / 4).clamp(SHORTEST_POLL, LONGEST_POLL);
            }
            // SAFETY: a thread in the domain would hold a stack, and no call that finds it dead takes one.
            unsafe { domain.reclaim() };
            FOREVER
        }
        (Phase::Dead, Some(due)) if due > now => due,
        // There may be no memory for a thread just now.
        (Phase::Dead, Some(_)) => domain.revive().map_or(now + LONGEST_POLL, |()| FOREVER),
        _ => FOREVER,
    }
}
