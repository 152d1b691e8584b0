//! Making other CPUs order their memory accesses and instruction fetches, so that programs need not do so themselves.

use crate::cpu::{self, Cpu};
use crate::domain::Stack;
use crate::sync::Masked;
use crate::thread;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tessera_abi::MAX_CPUS;
use tessera_hal::interrupt;

/// How many barriers a CPU has been asked for, and how many of them it has passed.
pub(super) struct Barriers {
    asked: AtomicU64,
    passed: AtomicU64,
}

impl Barriers {
    pub(super) const fn new() -> Self {
        Self { asked: AtomicU64::new(0), passed: AtomicU64::new(0) }
    }
}

/// Answers from within an interrupt, the return from which also discards the instructions that were fetched ahead.
pub(crate) fn pass_barrier(cpu: &Cpu) {
    let barriers = &cpu.scheduler.barriers;
    let asked = barriers.asked.load(SeqCst);
    if asked != barriers.passed.load(SeqCst) {
        thread::current().recall();
        Stack::give_up_dead(cpu);
        cpu.frames.give_up_wanted();
        barriers.passed.store(asked, SeqCst);
    }
}

/// Returns once each CPU in the set has passed a full barrier, has recalled the thread that it was running, and keeps
/// no stack of a dead domain and no frame that is wanted back. Interrupts must not be masked.
pub fn barrier(cpus: u32) {
    let chosen = || cpu::all().iter().filter(move |cpu| cpus & cpu.bit() != 0);
    let mut tickets = [0; MAX_CPUS];
    for cpu in chosen() {
        let _masked = Masked::new();
        tickets[cpu.index] = cpu.scheduler.barriers.asked.fetch_add(1, SeqCst) + 1;
        interrupt::kick(cpu.index);
    }
    for cpu in chosen() {
        while cpu.scheduler.barriers.passed.load(SeqCst) < tickets[cpu.index] {
            core::hint::spin_loop();
        }
    }
}
