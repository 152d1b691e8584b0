//! Reading and changing how a thread is scheduled. Nothing here needs interrupts masked.

use super::{Policy, Queue, Quota, State, balance, choose_cpu, lock_for, switch, thread_of};
use crate::cpu::{self, Cpu};
use crate::sync::Masked;
use crate::thread::{self, Thread};
use crate::{clock, wait};
use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;
use tessera_abi::layout::STACK_SIZE;
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_hal::interrupt;

/// What a thread has used. Time in services is its own, since it runs there itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Nanoseconds in its program.
    pub user_time: u64,
    /// Nanoseconds elsewhere.
    pub system_time: u64,
    /// Times that it slept.
    pub voluntary_switches: u64,
    /// Times that it was preempted.
    pub involuntary_switches: u64,
    /// Page faults of its program.
    pub faults: u64,
    /// The part of its system time that was spent in IC1 and IC2.
    pub service_time: u64,
    /// The bytes by which services' heaps and tokens have grown in its calls.
    pub service_growth: u64,
    /// The bytes of services' stacks that it is asleep on now.
    pub service_stacks: u64,
}

/// The total time is exact. Ticks sample how it divides, so that no system call pays for reading the clock.
pub(super) struct Account {
    /// Ticks elsewhere, and in the program.
    ticks: [Cell<u32>; 2],
    /// Times that it was preempted, and that it slept.
    switches: [Cell<u64>; 2],
    /// The division that was last reported, which a later one must not go back on.
    reported: Cell<(u64, u64)>,
}

impl Account {
    pub(super) const fn new() -> Self {
        Self { ticks: [const { Cell::new(0) }; 2], switches: [const { Cell::new(0) }; 2], reported: Cell::new((0, 0)) }
    }

    pub(super) fn sample(&self, in_program: bool) {
        self.ticks[usize::from(in_program)].update(|ticks| ticks.saturating_add(1));
    }

    #[inline(always)]
    pub(super) fn count_switch(&self, voluntary: bool) {
        self.switches[usize::from(voluntary)].update(|switches| switches + 1);
    }

    fn usage(&self, runtime: u64) -> Usage {
        let ([elsewhere, in_program], (user, system)) = (self.ticks.each_ref().map(Cell::get), self.reported.get());
        let share = match elsewhere {
            0 => 0,
            _ => runtime / (u64::from(elsewhere) + u64::from(in_program)) * u64::from(elsewhere),
        };
        let system_time = share.clamp(system, runtime - user);
        self.reported.set((runtime - system_time, system_time));
        let [involuntary_switches, voluntary_switches] = self.switches.each_ref().map(Cell::get);
        Usage {
            user_time: runtime - system_time,
            system_time,
            voluntary_switches,
            involuntary_switches,
            ..Usage::default()
        }
    }
}

impl Queue {
    /// Changes a thread's rank, and has its CPU look at the outcome.
    fn rerank(&mut self, cpu: &Cpu, thread: &Thread, change: impl FnOnce()) {
        let (entity, state) = (&thread.schedule.entity, thread.schedule.state.get());
        self.charge(clock::now());
        if state == State::Queued {
            self.waiting.remove(entity);
        }
        let before = entity.priority();
        change();
        if matches!(state, State::Queued | State::Running) {
            self.waiting.catch_up(entity);
            self.kick(cpu);
        }
        if state == State::Queued {
            // A real-time thread that is lowered goes before its new equals, and one that is raised after them.
            self.push(thread, entity.priority() < before);
        }
    }
}

impl Thread {
    /// Runs `work` with the thread's queue locked.
    #[inline(always)]
    fn with_queue<T>(&self, work: impl FnOnce(&'static Cpu, &mut Queue) -> T) -> T {
        let _masked = Masked::new();
        let (cpu, mut queue) = lock_for(self);
        work(cpu, &mut queue)
    }

    /// Gives a thread that has not started the policy and affinity of the running one.
    pub(crate) fn inherit_schedule(&self) {
        let parent = thread::current();
        self.schedule.entity.set_policy(parent.policy());
        self.schedule.affinity.store(parent.schedule.affinity.load(Relaxed), Relaxed);
    }

    /// Runs `work` if the thread has not started, and keeps it from starting meanwhile.
    pub(crate) fn before_start(&self, work: impl FnOnce()) {
        self.with_queue(|_, _| {
            assert!(self.schedule.state.get() == State::New, "the thread has started already");
            work();
        });
    }

    /// Lets a new thread run.
    pub(crate) fn launch(&self) {
        let _masked = Masked::new();
        self.before_start(|| self.schedule.state.set(State::Moving));
        super::admit(self);
    }

    /// Makes a sleeping thread look at its interrupt flag, and brings one that runs elsewhere into the kernel.
    pub(crate) fn prod(&self) {
        let _masked = Masked::new();
        super::unpark(self);
        let running_on = self.with_queue(|cpu, _| (self.schedule.state.get() == State::Running).then_some(cpu));
        if let Some(cpu) = running_on.filter(|&cpu| !core::ptr::eq(cpu, cpu::current())) {
            interrupt::kick(cpu.index);
        }
    }

    /// What it has used.
    pub fn usage(&self) -> Usage {
        self.with_queue(|_, queue| {
            queue.charge(clock::now());
            let usage = self.schedule.account.usage(self.schedule.entity.runtime.get());
            Usage {
                faults: self.faults.get(),
                service_time: (self.service_ticks.get() * super::TICK).min(usage.system_time),
                service_growth: self.service_pages.get() * PAGE_SIZE as u64,
                service_stacks: u64::from(self.sleeping_stacks.load(Relaxed)) * STACK_SIZE as u64,
                ..usage
            }
        })
    }

    /// Whether it runs or is ready to.
    pub fn is_runnable(&self) -> bool {
        self.with_queue(|_, _| !matches!(self.schedule.state.get(), State::Parked | State::Ended))
    }

    /// Its policy.
    pub fn policy(&self) -> Policy {
        self.with_queue(|_, _| self.schedule.entity.policy())
    }

    /// Sets its policy.
    pub fn set_policy(&self, policy: Policy) {
        self.with_queue(|cpu, queue| {
            if policy != self.schedule.entity.policy() {
                queue.rerank(cpu, self, || self.schedule.entity.set_policy(policy));
            }
        });
    }

    /// Keeps it at a real-time priority or above, whatever its policy, until this is called with another. Zero is none.
    pub fn set_boost(&self, priority: u8) {
        self.with_queue(|cpu, queue| {
            if priority != self.schedule.entity.boost() {
                queue.rerank(cpu, self, || self.schedule.entity.set_boost(priority));
            }
        });
    }

    /// The real-time priority in force, with what it has been lent, or zero.
    #[inline(always)]
    pub fn priority(&self) -> u8 {
        self.schedule.entity.priority()
    }

    /// The real-time priority that its policy and its boost give it, or zero.
    pub fn lasting_priority(&self) -> u8 {
        self.with_queue(|_, _| self.schedule.entity.lasting_priority())
    }

    /// How often the running thread has left its CPU.
    #[inline(always)]
    pub(crate) fn switches(&self) -> u64 {
        self.schedule.account.switches.iter().map(Cell::get).sum()
    }

    /// Limits its time. It is held back only in its program, so that it never stalls a service.
    pub fn set_quota(&self, quota: Option<Quota>) {
        self.with_queue(|_, _| self.schedule.entity.set_quota(quota, clock::now()));
    }

    /// If it is the running thread and has spent its quota, sleeps until it may go on or is interrupted.
    pub(crate) fn honour_quota(&self) {
        if let Some(until) = self.with_queue(|_, _| self.schedule.entity.throttled_until(clock::now())) {
            // The wait has no keys, so it ends in one of the two errors that are meant.
            let _ = wait::wait_any(&[], || Ok(true), until);
        }
    }

    /// The CPUs that it may run on, a bit for each.
    pub fn affinity(&self) -> u32 {
        self.schedule.affinity.load(Relaxed) & cpu::online()
    }

    /// Sets those, of which one must exist. The running thread has moved by the time that this returns.
    pub fn set_affinity(&self, mask: u32) -> Result<()> {
        if mask & cpu::online() == 0 {
            return Err(Error::INVALID);
        }
        let _masked = Masked::new();
        let (cpu, mut queue) = lock_for(self);
        self.schedule.affinity.store(mask, Relaxed);
        match self.schedule.state.get() {
            _ if mask & cpu.bit() != 0 => {}
            State::Running if core::ptr::eq(self, thread::current()) => super::leave(queue, State::Moving),
            State::Running => queue.kick(cpu),
            State::Queued => balance::send(self, queue, choose_cpu(self, cpu)),
            // A thread that is moving to the wrong CPU leaves it at its first tick there.
            State::New | State::Parked | State::Moving | State::Ended => {}
        }
        Ok(())
    }
}

/// The nanoseconds that a CPU has spent in programs, elsewhere, and idle. None of them ever falls.
pub fn cpu_times(cpu: usize) -> [u64; 3] {
    let Some(cpu) = cpu::all().get(cpu) else { return [0; 3] };
    let _masked = Masked::new();
    let mut queue = cpu.scheduler.queue.lock();
    queue.charge(clock::now());
    let busy = queue.account.usage(queue.since - queue.idle_time);
    [busy.user_time, busy.system_time, queue.idle_time]
}

/// Lets another thread run, if one of the same priority waits.
pub fn yield_now() {
    let _masked = Masked::new();
    let thread = thread::current();
    let mut queue = thread.cpu().scheduler.queue.lock();
    queue.charge(clock::now());
    queue.waiting.step_back(&thread.schedule.entity);
    queue.push(thread, false);
    switch(queue);
}

/// Lends the running thread's real-time priority, if it has one, to the preempted thread that `is_holder` picks.
/// Returns whether there was a priority to lend, in which case the caller looks again after a while: a holder that runs
/// on another CPU, or sleeps, may be preempted later.
///
/// The search makes contention cost, so that taking a lock need not record anything.
pub(crate) fn lend_priority(is_holder: impl Fn(&Thread) -> bool) -> bool {
    let priority = thread::current().priority();
    for cpu in cpu::all().iter().filter(|_| priority > 0) {
        let _masked = Masked::new();
        let mut queue = cpu.scheduler.queue.lock();
        let holder = queue.waiting.iter().map(thread_of).find(|thread| is_holder(thread));
        if let Some(holder) = holder {
            queue.rerank(cpu, holder, || holder.schedule.entity.inherit(priority));
        }
    }
    priority > 0
}

/// Gives back what the running thread was lent, now that it has released a lock for which others wait.
pub(crate) fn drop_inherited_priority() {
    let thread = thread::current();
    let entity = &thread.schedule.entity;
    thread.with_queue(|cpu, queue| {
        if entity.priority() != entity.lasting_priority() {
            queue.rerank(cpu, thread, || entity.disinherit());
        }
    });
}
