//! Per-CPU run queues: parking, waking, preemption and the switch itself.
//!
//! A thread's scheduling state is guarded by the lock of the CPU that it last ran on or is queued for. A CPU holds its
//! lock across a switch, and the next thread releases it: so whoever sees a thread parked knows that it is off its stack.
//! Every function here that does not say otherwise needs interrupts masked.

mod balance;
mod barrier;
mod control;
mod queue;
mod timer;

pub use barrier::barrier;
pub(crate) use barrier::pass_barrier;
pub use control::{Usage, cpu_times, yield_now};
pub(crate) use control::{drop_inherited_priority, lend_priority};
pub use queue::{Policy, Quota, ROUND_ROBIN_TURN};
pub(crate) use timer::Timer;

use crate::cpu::{self, CPUS, Cpu};
use crate::domain::Interrupted;
use crate::sync::{BareGuard, BareLock, Masked};
use crate::thread::{self, Thread};
use crate::{clock, sampler};
use core::cell::Cell;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, Ordering::Relaxed};
use queue::{Entity, RunQueue};
use tessera_abi::MAX_CPUS;
use tessera_abi::call::FOREVER;
use tessera_hal::interrupt;
use timer::Timers;

/// How often a busy CPU looks at its queue. An idle one has no tick.
pub const TICK: u64 = 4_000_000;

/// Ticks keep to one grid, so that they also sample threads that never run for a whole one.
fn tick_after(now: u64) -> u64 {
    (now / TICK + 1) * TICK
}

/// The CPUs that have nothing to run. It is a hint.
static IDLE: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Running,
    Queued,
    Parked,
    New,
    /// On its way to a queue in the hands of one CPU.
    Moving,
    Ended,
}

/// The scheduler's part of a thread.
#[repr(C)]
pub(crate) struct Schedule {
    /// First, so that an entity's address is its thread's.
    entity: Entity,
    state: Cell<State>,
    /// Set by an unpark that found the thread awake. The next park takes it in place of sleeping.
    permit: Cell<bool>,
    affinity: AtomicU32,
    account: control::Account,
}

impl Schedule {
    pub(crate) const fn new() -> Self {
        let (state, permit) = (Cell::new(State::New), Cell::new(false));
        Self {
            entity: Entity::new(),
            state,
            permit,
            affinity: AtomicU32::new(u32::MAX),
            account: control::Account::new(),
        }
    }
}

fn thread_of(entity: &Entity) -> &'static Thread {
    // SAFETY: an entity is first in its schedule, which is first in its thread; and a thread that has not ended lives.
    unsafe { &*core::ptr::from_ref(entity).cast() }
}

struct Queue {
    waiting: RunQueue,
    /// `None` while the CPU is idle.
    running: Option<&'static Thread>,
    /// When the running thread was last charged.
    since: u64,
    idle_time: u64,
    /// How the rest of its time divides.
    account: control::Account,
    /// Whether the CPU has been told to look at its queue.
    kicked: bool,
    /// The thread that ran before, if it has ended or must move.
    departed: Option<&'static Thread>,
}

impl Queue {
    #[inline(always)]
    fn charge(&mut self, now: u64) {
        // Another CPU's counter may be a little ahead.
        let elapsed = now.saturating_sub(self.since);
        self.since += elapsed;
        match self.running {
            Some(running) => self.waiting.charge(&running.schedule.entity, elapsed),
            None => {
                self.idle_time += elapsed;
                self.waiting.rest();
            }
        }
    }

    #[inline(always)]
    fn push(&mut self, thread: &Thread, preempted: bool) {
        thread.schedule.state.set(State::Queued);
        // SAFETY: a thread that has started keeps itself alive until it has ended.
        unsafe { self.waiting.push(&thread.schedule.entity, preempted) };
    }

    /// Lets go of a thread that is neither running nor queued any more.
    #[inline(always)]
    fn detach(&self, thread: &Thread, state: State) {
        thread.schedule.state.set(state);
        self.waiting.detach(&thread.schedule.entity);
    }

    /// Makes the CPU look at this queue, which is its own, as soon as it can.
    fn kick(&mut self, cpu: &Cpu) {
        let will_look = core::ptr::eq(cpu, cpu::current()) && cpu.scheduler.in_interrupt.get();
        if !core::mem::replace(&mut self.kicked, true) && !will_look {
            interrupt::kick(cpu.index);
        }
    }
}

/// The scheduler's part of a CPU.
pub(crate) struct Scheduler {
    queue: BareLock<Queue>,
    timers: Timers,
    /// How many threads waited at the last tick. It is a hint.
    load: AtomicUsize,
    /// The highest real-time priority that runs or waits here, or zero. It is a hint.
    level: AtomicU8,
    barriers: barrier::Barriers,
    next_tick: Cell<u64>,
    in_interrupt: Cell<bool>,
}

impl Scheduler {
    pub(crate) const fn new() -> Self {
        let queue = Queue {
            waiting: RunQueue::new(),
            running: None,
            since: 0,
            idle_time: 0,
            account: control::Account::new(),
            kicked: false,
            departed: None,
        };
        Self {
            queue: BareLock::new(queue),
            timers: Timers::new(),
            load: AtomicUsize::new(0),
            level: AtomicU8::new(0),
            barriers: barrier::Barriers::new(),
            next_tick: Cell::new(0),
            in_interrupt: Cell::new(false),
        }
    }

    /// Interrupts need not be masked.
    pub(crate) fn idle_time(&self) -> u64 {
        let _masked = Masked::new();
        let mut queue = self.queue.lock();
        queue.charge(clock::now());
        queue.idle_time
    }
}

/// Locks the queue that guards a thread.
#[inline(always)]
fn lock_for(thread: &Thread) -> (&'static Cpu, BareGuard<'static, Queue>) {
    loop {
        let cpu = thread.home();
        let queue = cpu.scheduler.queue.lock();
        if core::ptr::eq(cpu, thread.home()) {
            return (cpu, queue);
        }
    }
}

/// Where a thread should run: where it last did, unless that CPU is busy or forbidden and another is not.
#[inline(always)]
fn choose_cpu(thread: &Thread, last: &'static Cpu) -> &'static Cpu {
    let allowed = thread.schedule.affinity.load(Relaxed) & cpu::online();
    let best = match allowed & IDLE.load(Relaxed) {
        0 => allowed,
        idle => idle,
    };
    if best & last.bit() != 0 { last } else { &CPUS[best.trailing_zeros() as usize % MAX_CPUS] }
}

/// Queues a detached thread for `target`. `queue` is the one that guards it.
#[inline(always)]
fn place(thread: &Thread, mut queue: BareGuard<'static, Queue>, target: &'static Cpu) {
    if !core::ptr::eq(target, thread.home()) {
        thread.schedule.state.set(State::Moving);
        thread.set_cpu(target);
        thread.recall();
        drop(queue);
        queue = target.scheduler.queue.lock();
    }
    let entity = &thread.schedule.entity;
    match queue.running {
        None if queue.waiting.len() == 0 => queue.waiting.attach_alone(entity),
        _ => queue.waiting.attach(entity),
    }
    queue.push(thread, false);
    if entity.priority() > 0 {
        // So that the next real-time thread goes elsewhere. If this one cannot run here, the CPU sends it on.
        target.scheduler.level.fetch_max(entity.priority(), Relaxed);
    }
    match queue.running {
        Some(running) if entity.priority() == 0 && !RunQueue::preempts(entity, &running.schedule.entity) => return,
        Some(_) => {}
        // So that the next thread to wake goes elsewhere.
        None => drop(IDLE.fetch_and(!target.bit(), Relaxed)),
    }
    queue.kick(target);
}

/// Lets a new thread run, or one that has left a CPU that it may not use.
fn admit(thread: &Thread) {
    let (cpu, queue) = lock_for(thread);
    place(thread, queue, choose_cpu(thread, cpu));
}

/// Ends the thread's park, or else its next one.
pub(crate) fn unpark(thread: &Thread) {
    let (cpu, queue) = lock_for(thread);
    if thread.schedule.state.get() == State::Parked {
        place(thread, queue, choose_cpu(thread, cpu));
    } else {
        thread.schedule.permit.set(true);
    }
}

/// Sleeps until [`unpark`], or less.
pub(crate) fn park() {
    let thread = thread::current();
    let queue = thread.cpu().scheduler.queue.lock();
    if !thread.schedule.permit.replace(false) {
        thread.schedule.account.count_switch(true);
        leave(queue, State::Parked);
    }
}

/// Ends the running thread.
pub(crate) fn exit() -> ! {
    leave(cpu::current().scheduler.queue.lock(), State::Ended);
    unreachable!("a thread that has ended is in no queue")
}

/// Gives up the CPU without queueing for it.
#[inline(always)]
fn leave(mut queue: BareGuard<'static, Queue>, state: State) {
    let thread = thread::current();
    queue.charge(clock::now());
    queue.detach(thread, state);
    if state != State::Parked {
        queue.departed = Some(thread);
    }
    switch(queue);
}

/// Runs the first of the queue. The running thread has been charged, and put wherever it belongs.
fn switch(mut queue: BareGuard<'static, Queue>) {
    let previous = thread::current();
    let cpu = previous.cpu();
    let next = queue.waiting.pop().map(|entity| thread_of(&entity));
    match (core::mem::replace(&mut queue.running, next), next) {
        (None, Some(_)) => {
            IDLE.fetch_and(!cpu.bit(), Relaxed);
            let now = clock::now();
            cpu.scheduler.next_tick.set(tick_after(now));
            cpu.scheduler.timers.expire_by(tick_after(now), now);
        }
        (_, None) => {
            IDLE.fetch_or(cpu.bit(), Relaxed);
            cpu.scheduler.load.store(0, Relaxed);
        }
        (Some(_), Some(_)) => {}
    }
    let next = next.unwrap_or(&cpu.idle);
    next.schedule.state.set(State::Running);
    if cpu.scheduler.level.load(Relaxed) | next.schedule.entity.priority() != 0 {
        balance::note_switch(cpu, &queue);
    }
    if !core::ptr::eq(previous, next) {
        cpu.counters.context_switches.add(1);
        core::mem::forget(queue);
        // SAFETY: `next` is off every CPU, and this CPU's lock keeps others from `previous` until it is too.
        unsafe {
            previous.hand_over(next, cpu);
            finish_switch();
        }
    }
}

/// # Safety
/// A thread calls it first, each time that it is switched to.
#[inline(always)]
pub(crate) unsafe fn finish_switch() {
    let lock = &cpu::current().scheduler.queue;
    // SAFETY: the thread before left this CPU's lock held, and its guard forgotten.
    let departed = unsafe {
        let departed = (*lock.as_mut_ptr()).departed.take();
        lock.force_unlock();
        departed
    };
    match departed {
        // SAFETY: the thread is off its stack for good.
        Some(thread) if thread.schedule.state.get() == State::Ended => unsafe { Thread::release(thread) },
        Some(thread) => admit(thread),
        None => {}
    }
}

/// Makes the calling flow a CPU's idle thread, with interrupts masked.
pub(crate) fn idle(cpu: &'static Cpu) -> ! {
    switch(cpu.scheduler.queue.lock());
    tessera_hal::cpu::enable_interrupts();
    // The interrupt that brings work also switches to it.
    loop {
        tessera_hal::cpu::halt();
    }
}

/// Serves an interrupt, then switches threads if that is due.
#[inline(always)]
pub(crate) fn around_interrupt(serve: impl FnOnce(&'static Cpu)) {
    let cpu = cpu::current();
    cpu.scheduler.in_interrupt.set(true);
    serve(cpu);
    cpu.scheduler.in_interrupt.set(false);

    let mut queue = cpu.scheduler.queue.lock();
    if !core::mem::take(&mut queue.kicked) && !balance::is_crowded(cpu) {
        return;
    }
    queue.charge(clock::now());
    let Some(running) = queue.running else { return switch(queue) };
    if running.schedule.affinity.load(Relaxed) & cpu.bit() == 0 {
        running.schedule.account.count_switch(false);
        leave(queue, State::Moving);
    } else if let Some(preempted) = queue.waiting.should_switch(&running.schedule.entity) {
        running.schedule.account.count_switch(false);
        queue.push(running, preempted);
        switch(queue);
    } else if cpu.scheduler.level.load(Relaxed) | running.schedule.entity.priority() | queue.waiting.highest_priority()
        != 0
    {
        balance::spread_real_time(cpu, queue);
    }
}

/// Wakes sleepers, and at a tick has the queue looked at and shares out its threads.
pub(crate) fn timer_expired(cpu: &'static Cpu, interrupted: Option<&Interrupted>) {
    let (scheduler, thread, now) = (&cpu.scheduler, thread::current(), clock::now());
    let busy = !core::ptr::eq(thread, &cpu.idle);
    if busy && now >= scheduler.next_tick.get() {
        scheduler.next_tick.set(tick_after(now));
        sampler::tick(interrupted);
        let (mut queue, from_program) = (scheduler.queue.lock(), interrupted.is_none());
        thread.schedule.account.sample(from_program);
        queue.account.sample(from_program);
        if let Some(stack) = thread.serving.get().filter(|stack| !stack.domain.is_kernel()) {
            stack.count_tick();
            thread.service_ticks.add(1);
        }
        thread.recall();
        queue.kicked = true;
        balance::share_load(cpu, queue);
    }
    Timers::expire(cpu, now, if busy { scheduler.next_tick.get() } else { FOREVER });
}
