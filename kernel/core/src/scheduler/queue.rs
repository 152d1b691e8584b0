//! One CPU's run queue, and the policy that orders it: real-time priorities first, then least weighted time run.

use core::cell::Cell;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use intrusive_collections::{Bound, KeyAdapter, RBTree, RBTreeLink, UnsafeRef, intrusive_adapter};

/// How a thread competes for its CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// A share of the time. Each step of `nice`, from -20 to 19, divides the share by 1.25.
    Fair {
        /// Lower is more.
        nice: i8,
    },
    /// The same share, but it preempts no one when it wakes.
    Batch {
        /// Lower is more.
        nice: i8,
    },
    /// The same again, with a fifth of the least share that `nice` can give.
    Background,
    /// Before all fair threads, and all of a lower priority.
    RealTime {
        /// From 1 to 99, or [`Policy::URGENT`].
        priority: u8,
        /// Whether it takes turns with threads of its priority.
        round_robin: bool,
    },
}

impl Policy {
    /// The priority of brief work on which all threads depend. It does not even give way to starved fair threads.
    pub const URGENT: u8 = 100;
}

/// How far behind the others a thread that slept may be put, so that it runs soon.
const SLEEPER_CREDIT: i64 = 3_000_000;
/// How far behind the running thread a woken one must be to preempt it.
const WAKE_MARGIN: u64 = 1_000_000;
/// A margin that no thread has.
const NEVER_PREEMPTS: u64 = 1 << 62;
/// How long a real-time thread that takes turns runs before its equals do.
pub const ROUND_ROBIN_TURN: u64 = 100_000_000;
/// Real-time threads that have kept fair ones waiting this long give way to them, which so can always stop them...
const REAL_TIME_STREAK: u64 = 950_000_000;
/// ...for that time divided by this.
const FAIR_RELIEF: u64 = 19;
const FAIR: u64 = 1 << 63;
const PRIORITY_SHIFT: u32 = 56;
const UNIT_COST: u64 = 1 << 10;
const BACKGROUND_COST: u64 = UNIT_COST * 1024 / 3;

/// A limit on the time that a thread runs in each period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    /// Nanoseconds that it may run.
    pub budget: u64,
    /// In each span of this many.
    pub period: u64,
}

/// What the queue knows of a thread. It is guarded by the lock of the queue that the thread was last in.
pub(crate) struct Entity {
    link: RBTreeLink,
    /// Lower runs first.
    rank: Cell<u64>,
    policy: Cell<Policy>,
    /// The real-time priority in force, perhaps inherited; zero if it is fair.
    priority: AtomicU8,
    /// The least that it may be.
    boost: Cell<u8>,
    wake_margin: Cell<u64>,
    /// Virtual nanoseconds for each `UNIT_COST` real ones.
    cost: Cell<u32>,
    /// Weighted time run. While the thread is in no queue's care, the distance from its last queue's floor.
    virtual_time: Cell<u64>,
    pub runtime: Cell<u64>,
    turn_start: Cell<u64>,
    quota: Cell<Option<Quota>>,
    /// The time and the runtime at which the quota was last settled.
    settled: Cell<(u64, u64)>,
}

intrusive_adapter!(Entities = UnsafeRef<Entity>: Entity { link => RBTreeLink });

impl KeyAdapter<'_> for Entities {
    type Key = u64;

    fn get_key(&self, entity: &Entity) -> u64 {
        entity.rank.get()
    }
}

impl Entity {
    pub(crate) const fn new() -> Self {
        Self {
            link: RBTreeLink::new(),
            rank: Cell::new(0),
            policy: Cell::new(Policy::Fair { nice: 0 }),
            priority: AtomicU8::new(0),
            boost: Cell::new(0),
            wake_margin: Cell::new(WAKE_MARGIN),
            cost: Cell::new(UNIT_COST as u32),
            virtual_time: Cell::new(0),
            runtime: Cell::new(0),
            turn_start: Cell::new(0),
            quota: Cell::new(None),
            settled: Cell::new((0, 0)),
        }
    }

    pub(crate) fn policy(&self) -> Policy {
        self.policy.get()
    }

    /// This alone may be read without the lock.
    #[inline(always)]
    pub(crate) fn priority(&self) -> u8 {
        self.priority.load(Relaxed)
    }

    pub(crate) fn boost(&self) -> u8 {
        self.boost.get()
    }

    /// The priority that it has when it has inherited none.
    pub(crate) fn lasting_priority(&self) -> u8 {
        match self.policy.get() {
            Policy::RealTime { priority, .. } => priority.max(self.boost()).clamp(1, Policy::URGENT),
            _ => self.boost().min(Policy::URGENT),
        }
    }

    /// Like all that changes its priority, this needs the entity not to be queued.
    pub(crate) fn set_policy(&self, policy: Policy) {
        let cost_at = |nice: i8| {
            let step = |cost: u64, _| if nice > 0 { cost * 5 / 4 } else { cost * 4 / 5 };
            (0..nice.clamp(-20, 19).unsigned_abs()).fold(UNIT_COST << 16, step) >> 16
        };
        let (cost, wake_margin) = match policy {
            Policy::Fair { nice } => (cost_at(nice), WAKE_MARGIN),
            Policy::Batch { nice } => (cost_at(nice), NEVER_PREEMPTS),
            Policy::Background => (BACKGROUND_COST, NEVER_PREEMPTS),
            Policy::RealTime { .. } => (UNIT_COST, WAKE_MARGIN),
        };
        self.policy.set(policy);
        self.cost.set(cost as u32);
        self.wake_margin.set(wake_margin);
        self.turn_start.set(self.runtime.get());
        self.disinherit();
    }

    pub(crate) fn set_boost(&self, priority: u8) {
        self.boost.set(priority);
        self.disinherit();
    }

    /// Lends it a higher priority.
    pub(crate) fn inherit(&self, priority: u8) {
        self.priority.store(self.priority().max(priority), Relaxed);
    }

    pub(crate) fn disinherit(&self) {
        self.priority.store(self.lasting_priority(), Relaxed);
    }

    /// Whether it takes turns and has had one, in which case the next begins.
    fn ends_turn(&self) -> bool {
        let ended = matches!(self.policy.get(), Policy::RealTime { round_robin: true, .. })
            && self.runtime.get() - self.turn_start.get() >= ROUND_ROBIN_TURN;
        if ended {
            self.turn_start.set(self.runtime.get());
        }
        ended
    }

    pub(crate) fn set_quota(&self, quota: Option<Quota>, now: u64) {
        self.quota.set(quota.filter(|quota| quota.budget > 0 && quota.budget < quota.period));
        self.settled.set((now, self.runtime.get()));
    }

    /// If it has spent its budget: when it will have earned what it spent. An overdraft is paid for in full.
    pub(crate) fn throttled_until(&self, now: u64) -> Option<u64> {
        let (quota, (since, runtime)) = (self.quota.get()?, self.settled.get());
        let spent = self.runtime.get() - runtime;
        if spent < quota.budget {
            return None;
        }
        let until =
            since.saturating_add((u128::from(spent) * u128::from(quota.period) / u128::from(quota.budget)) as u64);
        self.settled.set((until.max(now), self.runtime.get()));
        (until > now).then_some(until)
    }

    #[inline(always)]
    fn current_rank(&self) -> u64 {
        match self.priority() {
            0 => FAIR | self.virtual_time.get(),
            priority => u64::from(Policy::URGENT - priority) << PRIORITY_SHIFT,
        }
    }
}

/// The threads that wait for one CPU.
pub(crate) struct RunQueue {
    /// The lowest rank. It stays out of the tree, which so is not touched while at most one thread waits.
    first: Option<UnsafeRef<Entity>>,
    rest: RBTree<Entities>,
    length: usize,
    /// Follows the least virtual time of the threads here, and never goes back.
    floor: u64,
    /// Real-time running that fair threads have not been made up for.
    streak: u64,
    /// Whether they are being made up for it now.
    relieving: bool,
}

impl RunQueue {
    pub(crate) const fn new() -> Self {
        Self {
            first: None,
            rest: RBTree::new(Entities::NEW),
            length: 0,
            floor: SLEEPER_CREDIT as u64,
            streak: 0,
            relieving: false,
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.length
    }

    /// Queues it after those of its rank, or if it was `preempted` before them.
    ///
    /// # Safety
    /// The entity must stay where it is until it is taken out.
    #[inline]
    pub(crate) unsafe fn push(&mut self, entity: &Entity, preempted: bool) {
        entity.rank.set(entity.current_rank());
        self.length += 1;
        // SAFETY: the caller's promise.
        let pushed = unsafe { UnsafeRef::from_raw(entity) };
        match &mut self.first {
            None => self.first = Some(pushed),
            Some(first) if entity.rank.get() < first.rank.get() + u64::from(preempted) => {
                let second = core::mem::replace(first, pushed);
                self.push_second(second);
            }
            Some(_) => self.push_later(pushed, preempted),
        }
    }

    #[inline(never)]
    fn push_second(&mut self, entity: UnsafeRef<Entity>) {
        self.rest.front_mut().insert_before(entity);
    }

    #[inline(never)]
    fn push_later(&mut self, entity: UnsafeRef<Entity>, preempted: bool) {
        if preempted {
            self.rest.lower_bound_mut(Bound::Included(&entity.rank.get())).insert_before(entity);
        } else {
            self.rest.insert(entity);
        }
    }

    /// Takes the thread that should run next.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<UnsafeRef<Entity>> {
        if self.relieving
            && let Some(fair) = self.pop_fair()
        {
            return Some(fair);
        }
        self.pop_first()
    }

    #[cold]
    fn pop_fair(&mut self) -> Option<UnsafeRef<Entity>> {
        if matches!(self.highest_priority(), 0 | Policy::URGENT) {
            return self.pop_first();
        }
        self.rest.lower_bound_mut(Bound::Included(&FAIR)).remove().inspect(|_| self.length -= 1)
    }

    #[inline(always)]
    fn pop_first(&mut self) -> Option<UnsafeRef<Entity>> {
        let first = self.first.take()?;
        self.length -= 1;
        if self.length > 0 {
            self.first = self.rest.front_mut().remove();
        }
        Some(first)
    }

    /// Takes out an entity that is queued here.
    pub(crate) fn remove(&mut self, entity: &Entity) {
        if entity.link.is_linked() {
            self.length -= 1;
            // SAFETY: the entity is in this queue, and linked only if it is in the tree.
            unsafe { self.rest.cursor_mut_from_ptr(entity) }.remove();
        } else {
            self.pop_first();
        }
    }

    /// The priority of the first that waits, or zero.
    #[inline(always)]
    pub(crate) fn highest_priority(&self) -> u8 {
        self.first.as_ref().map_or(0, |first| first.priority())
    }

    fn has_fair(&self) -> bool {
        self.rest.back().get().or(self.first.as_deref()).is_some_and(|last| last.priority() == 0)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entity> {
        self.first.as_deref().into_iter().chain(self.rest.iter())
    }

    /// Charges the running thread.
    #[inline(always)]
    pub(crate) fn charge(&mut self, running: &Entity, nanoseconds: u64) {
        running.runtime.set(running.runtime.get() + nanoseconds);
        let real_time = running.priority() > 0;
        if !real_time {
            let time = running.virtual_time.get() + nanoseconds * u64::from(running.cost.get()) / UNIT_COST;
            running.virtual_time.set(time);
            let waiting = self.first.as_ref().map_or(u64::MAX, |first| first.virtual_time.get());
            self.floor = self.floor.max(time.min(waiting));
        }
        if real_time || self.streak > 0 {
            self.charge_streak(real_time, nanoseconds);
        }
    }

    #[inline(never)]
    fn charge_streak(&mut self, real_time: bool, nanoseconds: u64) {
        self.streak = match real_time {
            true if !self.has_fair() => self.streak,
            true => REAL_TIME_STREAK.min(self.streak + nanoseconds),
            false => self.streak.saturating_sub(nanoseconds * FAIR_RELIEF),
        };
        self.relieving = self.streak == REAL_TIME_STREAK || self.relieving && self.streak > 0;
    }

    /// Notes that the CPU has been idle, so that fair threads are owed nothing.
    #[inline(always)]
    pub(crate) fn rest(&mut self) {
        (self.streak, self.relieving) = (0, false);
    }

    /// Lets go of a thread that sleeps or moves, which keeps only its distance from the others.
    #[inline(always)]
    pub(crate) fn detach(&self, entity: &Entity) {
        let lag = entity.virtual_time.get().wrapping_sub(self.floor) as i64;
        entity.virtual_time.set(lag.max(-SLEEPER_CREDIT) as u64);
    }

    /// Takes on a thread that is new or was detached.
    #[inline(always)]
    pub(crate) fn attach(&self, entity: &Entity) {
        entity.virtual_time.set(entity.virtual_time.get().wrapping_add(self.floor));
    }

    /// Takes on a thread that has the CPU to itself. It competes with no one, so it neither owes nor is owed.
    #[inline(always)]
    pub(crate) fn attach_alone(&self, entity: &Entity) {
        entity.virtual_time.set(self.floor);
    }

    /// Keeps a fair thread that was real-time for long from being owed all that time.
    pub(crate) fn catch_up(&self, entity: &Entity) {
        self.detach(entity);
        self.attach(entity);
    }

    /// Whether a fair thread that has just been queued should run in place of the running one.
    #[inline(always)]
    pub(crate) fn preempts(woken: &Entity, running: &Entity) -> bool {
        woken.rank.get() + woken.wake_margin.get() < running.current_rank()
    }

    /// Whether the running thread has had its turn. If so, whether it goes before its equals.
    pub(crate) fn should_switch(&self, running: &Entity) -> Option<bool> {
        let turn_ended = running.ends_turn();
        let (waiting, own) = (self.first.as_ref()?.rank.get(), running.current_rank());
        let relieving = self.relieving && running.priority().max(self.highest_priority()) < Policy::URGENT;
        if relieving && own >= FAIR {
            None
        } else if turn_ended && waiting <= own {
            Some(false)
        } else {
            (waiting < own || relieving && self.has_fair()).then_some(true)
        }
    }

    /// Puts a running fair thread behind the first that waits.
    pub(crate) fn step_back(&self, running: &Entity) {
        if let Some(first) = &self.first {
            running.virtual_time.set(running.virtual_time.get().max(first.virtual_time.get()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: u64 = 4_000_000;

    /// Runs threads that never sleep, as the scheduler would, and returns how many ticks each got.
    fn compete<const N: usize>(policies: [Policy; N], ticks: usize) -> [u64; N] {
        let entities = policies.map(|policy| {
            let entity = Entity::new();
            entity.set_policy(policy);
            entity
        });
        let mut queue = RunQueue::new();
        for entity in &entities {
            queue.attach(entity);
            // SAFETY: the entities outlive the queue, and do not move.
            unsafe { queue.push(entity, false) };
        }
        let mut running = queue.pop().unwrap();
        for _ in 0..ticks {
            queue.charge(&running, TICK);
            if let Some(preempted) = queue.should_switch(&running) {
                // SAFETY: as above.
                unsafe { queue.push(&*UnsafeRef::into_raw(running), preempted) };
                running = queue.pop().unwrap();
            }
        }
        while queue.pop().is_some() {}
        entities.each_ref().map(|entity| entity.runtime.get() / TICK)
    }

    #[test]
    fn fair_shares_follow_nice() {
        let [first, second, nicer] = compete([0, 0, 5].map(|nice| Policy::Fair { nice }), 7000);
        assert!(first.abs_diff(second) <= 1 && (300..=310).contains(&(first * 100 / nicer)));
    }

    #[test]
    fn real_time_runs_first_and_only_round_robin_takes_turns() {
        let real_time = |priority, round_robin| Policy::RealTime { priority, round_robin };
        let fair = Policy::Fair { nice: -20 };
        assert_eq!(compete([fair, real_time(1, false), real_time(2, false), real_time(2, false)], 100), [0, 0, 100, 0]);
        assert_eq!(compete([real_time(5, true), real_time(5, true), fair], 100), [50, 50, 0]);
    }

    #[test]
    fn a_real_time_spinner_leaves_fair_threads_a_twentieth() {
        let [_, fair] =
            compete([Policy::RealTime { priority: 99, round_robin: false }, Policy::Fair { nice: 0 }], 10_000);
        assert!((480..=540).contains(&fair), "{fair}");
    }

    #[test]
    fn an_inherited_priority_outranks_fair_threads_until_it_is_dropped() {
        let (holder, other) = (Entity::new(), Entity::new());
        holder.inherit(10);
        assert!(holder.current_rank() < other.current_rank());
        holder.disinherit();
        assert_eq!(holder.current_rank(), other.current_rank());
    }

    #[test]
    fn a_boost_outlasts_loans_and_changes_of_policy() {
        let entity = Entity::new();
        entity.set_boost(10);
        entity.inherit(20);
        entity.disinherit();
        entity.set_policy(Policy::RealTime { priority: 5, round_robin: false });
        assert_eq!(entity.priority(), 10);
        entity.set_boost(0);
        assert_eq!(entity.priority(), 5);
    }

    #[test]
    fn a_background_thread_gets_less_than_the_nicest() {
        let [nicest, background] = compete([Policy::Batch { nice: 19 }, Policy::Background], 6000);
        assert!((480..=510).contains(&(nicest * 100 / background)));
    }

    #[test]
    fn an_overdrawn_quota_is_paid_for_in_full() {
        let entity = Entity::new();
        entity.set_quota(Some(Quota { budget: 10, period: 100 }), 1000);
        entity.runtime.set(9);
        assert_eq!(entity.throttled_until(1009), None);
        entity.runtime.set(15);
        assert_eq!((entity.throttled_until(1015), entity.throttled_until(1150)), (Some(1150), None));
    }
}
