//! The one kind of timer, on any clock, from which interval timers, POSIX timers and timer descriptors are made.
//!
//! Each clock has a heap of its timers, keyed by its own time, so setting the date moves no timer. One thread serves the
//! clocks that run by themselves. A clock of CPU time is looked at by the threads that advance it, at their ticks.

use super::date::Date;
use super::heap::Heap;
use super::{Clock, Setting};
use crate::{Shim, Task};
use alloc::boxed::Box;
use core::sync::atomic::Ordering::Relaxed;
use tessera_core::sync::SpinLock;
use tessera_core::thread::{TICK, Thread};
use tessera_sdk::fallible::{Arc, HashMap, Slab, try_box};
use tessera_sdk::sync::{Condvar, Mutex};
use tessera_sdk::time::{FOREVER, monotonic};
use tessera_sdk::{Error, Result};

/// The least time from collecting a timer to hearing of it again, so that a short interval cannot take a whole CPU.
const LEAST_PAUSE: u64 = 100_000;
/// The clocks that the thread serves.
const RUNNING_CLOCKS: [Clock; 3] = [Clock::Monotonic, Clock::Date, Clock::Atomic];

/// What a timer tells its owner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// There is now something to collect.
    Expired,
    /// The date, on which the timer was set, has jumped.
    DateSet,
}

/// When a timer expires, on the clock that it runs on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Schedule {
    /// The first expiry that has not been collected, or `None` if the timer is off.
    expiry: Option<u64>,
    interval: u64,
    /// Whether that expiry has been noticed.
    fired: bool,
}

impl Schedule {
    /// How many expiries there have been by `now`, given that there has been one, and when the next is.
    fn passed(&self, now: u64) -> (u64, Option<u64>) {
        let Some(first) = self.expiry else { return (0, None) };
        let Some(further) = now.saturating_sub(first).checked_div(self.interval) else { return (1, None) };
        let count = further.saturating_add(1);
        (count, Some(first.saturating_add(self.interval.saturating_mul(count))))
    }

    fn setting(&self, now: u64) -> Setting {
        let next = if self.fired { self.passed(now).1 } else { self.expiry };
        Setting { interval: self.interval, value: next.map_or(0, |next| next.saturating_sub(now).max(1)) }
    }
}

struct Entry {
    /// The clock in whose heap it always is, and where. So arming it again needs no memory.
    clock: Clock,
    position: usize,
    schedule: Schedule,
    tell: Box<dyn Fn(Event) -> bool + Send>,
}

#[derive(Default)]
struct State {
    entries: Slab<Entry>,
    heaps: HashMap<Clock, Heap>,
    /// When the thread will next look, unless it is notified.
    next_look: u64,
}

fn entry(entries: &mut Slab<Entry>, id: u32) -> &mut Entry {
    entries.get_mut(id).expect("a timer has an entry until it is dropped")
}

impl State {
    fn join(&mut self, clock: &Clock, id: u32) -> Result<usize> {
        self.heaps.try_reserve(1).map_err(|_| Error::NO_MEMORY)?;
        let joined = self.heaps.entry(clock.clone()).or_default().append(id);
        joined.inspect_err(|_| self.heaps.retain(|_, heap| heap.first().is_some()))
    }

    fn leave(&mut self, clock: &Clock, position: usize) {
        if let Some(heap) = self.heaps.get_mut(clock) {
            heap.remove(position, |id, to| entry(&mut self.entries, id).position = to);
            if heap.first().is_none() {
                self.heaps.remove(clock);
            }
        }
    }

    /// Has a timer looked at when its clock shows `time`, or never.
    fn plan(&mut self, id: u32, time: Option<u64>) {
        let Entry { clock, position, .. } = entry(&mut self.entries, id);
        if let Some(heap) = self.heaps.get_mut(clock) {
            heap.set_key(*position, time.unwrap_or(FOREVER), |id, to| entry(&mut self.entries, id).position = to);
        }
    }

    fn fire(&mut self, id: u32, now: u64) {
        let Entry { clock, schedule, tell, .. } = entry(&mut self.entries, id);
        schedule.fired = true;
        let soonest = now.saturating_add(match clock {
            // Only ticks look at a clock of CPU time, which so needs no pause.
            Clock::Cpu(_) => 1,
            // The pause must outlast a pass over all of the clock's timers, or the thread would never sleep.
            _ => TICK.max(self.heaps.get(clock).map_or(0, Heap::count) as u64 * LEAST_PAUSE),
        });
        let again = if tell(Event::Expired) { None } else { schedule.passed(now).1 };
        self.plan(id, again.map(|next| next.max(soonest)));
    }

    /// Fires a clock's timers that are due, and returns the time from then until the next.
    fn fire_due(&mut self, clock: &Clock) -> u64 {
        let mut now = None;
        while let Some((time, id)) = self.heaps.get(clock).and_then(Heap::first).filter(|&(time, _)| time != FOREVER) {
            match *now.get_or_insert_with(|| clock.now()) {
                now if time > now => return time - now,
                now => self.fire(id, now),
            }
        }
        FOREVER
    }
}

/// All timers. They fire under the lock, so one that has been set again or dropped tells nothing stale.
#[derive(Default)]
pub struct Timers {
    state: Mutex<State>,
    changed: Condvar,
    /// The threads in [`Task::until_date`].
    date_sleepers: SpinLock<Slab<Arc<Thread>>>,
    pub(super) date: Date,
}

impl Timers {
    /// Starts the thread.
    pub fn start(&'static self) -> Result<()> {
        super::start_urgent_thread(|| self.serve())
    }

    fn serve(&self) {
        let mut state = self.state.lock();
        loop {
            let start = monotonic();
            let pause = RUNNING_CLOCKS.iter().map(|clock| state.fire_due(clock)).fold(FOREVER, u64::min);
            let deadline = start.saturating_add(pause);
            state.next_look = deadline;
            state = self.changed.wait(state, deadline).0;
        }
    }

    /// As [`State::plan`], and sees that the thread is in time for it.
    fn plan(&self, state: &mut State, id: u32, time: Option<u64>, now: u64) {
        state.plan(id, time);
        let deadline = time.map_or(FOREVER, |time| super::deadline_after(time.saturating_sub(now)));
        if deadline < state.next_look && !matches!(entry(&mut state.entries, id).clock, Clock::Cpu(_)) {
            state.next_look = deadline;
            self.changed.notify_all();
        }
    }

    /// Fires the timers that a thread's running has made due.
    pub fn tick(&self, task: &Task) {
        if task.process.uses_timers.load(Relaxed) {
            let mut state = self.state.lock();
            Clock::advanced_by(task).for_each(|clock| _ = state.fire_due(&clock));
        }
    }

    /// Call it after the date has jumped.
    pub(super) fn date_was_set(&self) {
        self.date_sleepers.lock().values_mut().for_each(|thread| thread.interrupt());
        let state = self.state.lock();
        for id in state.heaps.get(&Clock::Date).into_iter().flat_map(Heap::items) {
            if let Some(entry) = state.entries.get(id) {
                (entry.tell)(Event::DateSet);
            }
        }
        self.changed.notify_all();
    }
}

impl Task {
    /// Runs an interruptible wait with the deadline at which the date will be `date`. If the date jumps, the thread is
    /// interrupted, so that its call starts again.
    pub fn until_date<T>(&self, date: u64, wait: impl FnOnce(u64) -> Result<T>) -> Result<T> {
        let sleepers = &self.shim.timers.date_sleepers;
        let index = sleepers.lock().try_insert(self.thread.clone())?;
        let outcome = wait(super::deadline_at_date(date));
        sleepers.lock().remove(index);
        outcome
    }
}

/// A timer, which is cancelled when dropped. Using or dropping one may sleep.
pub struct Timer {
    timers: &'static Timers,
    id: u32,
    clock: Clock,
}

impl Timer {
    /// A timer that is off.
    ///
    /// `tell` runs under the timers' lock, and so must not use a timer. It returns whether the expiry will be
    /// [collected](Self::collect), until when the timer costs nothing. Otherwise it is told of later ones too, but at
    /// most once a tick.
    pub fn new(shim: &'static Shim, clock: Clock, tell: impl Fn(Event) -> bool + Send + 'static) -> Result<Self> {
        let (timers, tell, first_clock) = (&shim.timers, try_box(tell)?, clock.for_lengths());
        if let Clock::Cpu(clock) = &clock {
            clock.process.uses_timers.store(true, Relaxed);
        }
        let mut state = timers.state.lock();
        let id = state.entries.next_index();
        let position = state.join(&first_clock, id)?;
        let entry = Entry { clock: first_clock.clone(), position, schedule: Schedule::default(), tell };
        state.entries.try_insert(entry).inspect_err(|_| state.leave(&first_clock, position))?;
        Ok(Self { timers, id, clock })
    }

    /// The clock that it was made on.
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Its interval, and the time until it next expires.
    pub fn get(&self) -> Setting {
        let mut state = self.timers.state.lock();
        let entry = entry(&mut state.entries, self.id);
        entry.schedule.setting(entry.clock.now())
    }

    /// Sets it for a length of time, or for an `absolute` time on its clock, and returns what [`Self::get`] would have.
    /// Expiries that were not collected are forgotten.
    pub fn set(&self, Setting { interval, value }: Setting, absolute: bool) -> Result<Setting> {
        let clock = if absolute { self.clock.clone() } else { self.clock.for_lengths() };
        let state = &mut *self.timers.state.lock();
        let old = entry(&mut state.entries, self.id);
        let mut now = old.clock.now();
        let previous = old.schedule.setting(now);
        if old.clock != clock {
            let (old_clock, old_position) = (old.clock.clone(), old.position);
            let position = state.join(&clock, self.id)?;
            state.leave(&old_clock, old_position);
            now = clock.now();
            let moved = entry(&mut state.entries, self.id);
            (moved.clock, moved.position) = (clock, position);
        }
        let expiry = (value != 0).then(|| if absolute { value } else { now.saturating_add(value) });
        entry(&mut state.entries, self.id).schedule = Schedule { expiry, interval, fired: false };
        if expiry.is_some_and(|expiry| expiry <= now) {
            state.fire(self.id, now);
            self.timers.changed.notify_all();
        } else {
            self.timers.plan(state, self.id, expiry, now);
        }
        Ok(previous)
    }

    /// How often it has expired since it was last set or collected. A periodic one is armed again.
    pub fn collect(&self) -> u64 {
        let state = &mut *self.timers.state.lock();
        let Entry { clock, schedule, .. } = entry(&mut state.entries, self.id);
        if !core::mem::take(&mut schedule.fired) {
            return 0;
        }
        let now = clock.now();
        let (count, next) = schedule.passed(now);
        schedule.expiry = next;
        self.timers.plan(state, self.id, next.map(|next| next.max(now.saturating_add(LEAST_PAUSE))), now);
        count
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let mut state = self.timers.state.lock();
        let removed = state.entries.remove(self.id);
        if let Some(entry) = &removed {
            state.leave(&entry.clock, entry.position);
        }
        // What the callback holds may hold other timers.
        drop(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_periodic_timer_counts_every_expiry_and_keeps_its_phase() {
        let schedule = Schedule { expiry: Some(100), interval: 30, fired: true };
        assert_eq!([100, 129, 130, 195].map(|now| schedule.passed(now).0), [1, 1, 2, 4]);
        assert_eq!(schedule.setting(195), Setting { interval: 30, value: 25 });
        // The date may have been set back since it fired.
        assert_eq!(schedule.passed(5), (1, Some(130)));
    }

    #[test]
    fn a_single_expiry_shows_time_left_until_it_has_fired() {
        let schedule = Schedule { expiry: Some(100), interval: 0, fired: false };
        assert_eq!([40, 500].map(|now| schedule.setting(now).value), [60, 1]);
        assert_eq!(Schedule { fired: true, ..schedule }.setting(500).value, 0);
    }
}
