//! The core's record of each CPU.

use crate::domain::Stack;
use crate::memory::FrameCaches;
use crate::scheduler::Scheduler;
use crate::sync::Counter;
use crate::thread::{self, Thread};
use core::cell::Cell;
use core::sync::atomic::{AtomicU32, Ordering};
use tessera_abi::MAX_CPUS;
use tessera_abi::call::Statistics;
use tessera_abi::rpc::MAX_ENDPOINTS;

/// Events that only the CPU itself counts.
pub(crate) struct Counters {
    /// Calls to each endpoint.
    pub calls: [Counter; MAX_ENDPOINTS],
    pub core_calls: Counter,
    pub space_switches: Counter,
    pub context_switches: Counter,
    pub page_faults: Counter,
    pub pager_calls: Counter,
    pub pcache_refills: Counter,
}

#[repr(C, align(64))]
pub(crate) struct Cpu {
    pub index: usize,
    pub hardware: tessera_hal::cpu::State,
    pub counters: Counters,
    /// For each endpoint, a stack that the next call on this CPU takes without a lock.
    pub stacks: [Cell<Option<&'static Stack>>; MAX_ENDPOINTS],
    pub frames: FrameCaches,
    pub scheduler: Scheduler,
    /// Runs when nothing else can. It is the thread on which the CPU started.
    pub idle: Thread,
}

// SAFETY: the cells are touched only by the CPU itself, with interrupts masked. Other CPUs use the locks and atomics.
unsafe impl Sync for Cpu {}

pub(crate) static CPUS: [Cpu; MAX_CPUS] = {
    let mut cpus = [const { core::mem::MaybeUninit::uninit() }; MAX_CPUS];
    let mut index = 0;
    while index < MAX_CPUS {
        cpus[index].write(Cpu::new(index));
        index += 1;
    }
    // SAFETY: every element was written.
    unsafe { core::mem::transmute(cpus) }
};

static ONLINE: AtomicU32 = AtomicU32::new(0);

impl Cpu {
    const fn new(index: usize) -> Self {
        Self {
            index,
            hardware: tessera_hal::cpu::State::new(index),
            counters: Counters {
                calls: [const { Counter::new() }; _],
                core_calls: Counter::new(),
                space_switches: Counter::new(),
                context_switches: Counter::new(),
                page_faults: Counter::new(),
                pager_calls: Counter::new(),
                pcache_refills: Counter::new(),
            },
            stacks: [const { Cell::new(None) }; MAX_ENDPOINTS],
            frames: FrameCaches::new(),
            scheduler: Scheduler::new(),
            idle: Thread::idle(),
        }
    }

    /// Its bit in a set of CPUs.
    #[inline(always)]
    pub(crate) fn bit(&self) -> u32 {
        1 << self.index
    }

    /// Lets threads be placed here.
    pub(crate) fn go_online(&self) {
        ONLINE.fetch_or(self.bit(), Ordering::Release);
    }
}

/// The running CPU. Interrupts must stay masked for as long as that matters.
#[inline(always)]
pub(crate) fn current() -> &'static Cpu {
    thread::current().cpu()
}

/// The set of CPUs that run.
#[inline(always)]
pub(crate) fn online() -> u32 {
    ONLINE.load(Ordering::Acquire)
}

/// The CPUs that run. They start in order, so they are the first.
pub(crate) fn all() -> &'static [Cpu] {
    &CPUS[..online().count_ones() as usize]
}

/// Sums the CPUs' counters.
pub(crate) fn add_counters(totals: &mut Statistics) {
    for Cpu { counters, scheduler, .. } in all() {
        totals.rpc_calls += counters.calls.iter().map(Counter::get).sum::<u64>();
        totals.core_calls += counters.core_calls.get();
        totals.space_switches += counters.space_switches.get();
        totals.context_switches += counters.context_switches.get();
        totals.page_faults += counters.page_faults.get();
        totals.pager_calls += counters.pager_calls.get();
        totals.pcache_refills += counters.pcache_refills.get();
        totals.idle_nanoseconds += scheduler.idle_time();
    }
}
