//! Moving waiting threads to other CPUs: fair ones to even out the load, and real-time ones so that the highest
//! priorities are the ones that run.

use super::{IDLE, Queue, State, place, thread_of};
use crate::cpu::{self, Cpu};
use crate::sync::BareGuard;
use crate::thread::Thread;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed, Ordering::SeqCst};
use tessera_hal::interrupt;

/// The CPUs for which a real-time thread waits. Each looks for a better place for it at every interrupt.
static CROWDED: AtomicU32 = AtomicU32::new(0);

fn may_use(thread: &Thread, cpu: &Cpu) -> bool {
    thread.schedule.affinity.load(Relaxed) & cpu.bit() != 0
}

/// Moves a thread from the queue in which it waits.
pub(super) fn send(thread: &Thread, mut queue: BareGuard<'static, Queue>, target: &'static Cpu) {
    queue.waiting.remove(&thread.schedule.entity);
    queue.detach(thread, State::Moving);
    place(thread, queue, target);
}

/// Sends one waiting fair thread to a CPU that is idle or has at least two fewer.
pub(super) fn share_load(cpu: &'static Cpu, queue: BareGuard<'static, Queue>) {
    let (waiting, idle) = (queue.waiting.len(), IDLE.load(Relaxed));
    cpu.scheduler.load.store(waiting, Relaxed);
    let threads = |other: &Cpu| other.scheduler.load.load(Relaxed) + usize::from(idle & other.bit() == 0);
    let has_room = |other: &&Cpu| threads(other) < waiting && other.scheduler.level.load(Relaxed) == 0;
    let chosen = cpu::all().iter().filter(has_room).find_map(|target| {
        let fair = queue.waiting.iter().filter(|entity| entity.priority() == 0);
        fair.map(thread_of).find(|thread| may_use(thread, target)).map(|thread| (thread, target))
    });
    if let Some((thread, target)) = chosen {
        send(thread, queue, target);
    }
}

#[inline(always)]
pub(super) fn is_crowded(cpu: &Cpu) -> bool {
    CROWDED.load(Relaxed) & cpu.bit() != 0
}

/// Publishes the highest priority that a CPU has to run. If that has fallen, crowded CPUs may have work for it.
///
/// One CPU lowers its level and then reads the set; another joins the set and then reads the levels. So one of them
/// sees the other.
#[cold]
pub(super) fn publish_level(cpu: &Cpu, queue: &Queue) {
    let waiting = queue.waiting.highest_priority();
    let level = waiting.max(queue.running.map_or(0, |thread| thread.schedule.entity.priority()));
    match waiting {
        0 => CROWDED.fetch_and(!cpu.bit(), SeqCst),
        _ => CROWDED.fetch_or(cpu.bit(), SeqCst),
    };
    if cpu.scheduler.level.swap(level, SeqCst) > level {
        let crowded = CROWDED.load(SeqCst) & !cpu.bit();
        cpu::all().iter().filter(|other| crowded & other.bit() != 0).for_each(|other| interrupt::kick(other.index));
    }
}

/// After a switch: as [`publish_level`], and a real-time thread that was left waiting is seen to next.
#[cold]
pub(super) fn note_switch(cpu: &Cpu, queue: &Queue) {
    publish_level(cpu, queue);
    if is_crowded(cpu) && cpu::all().len() > 1 {
        interrupt::kick(cpu.index);
    }
}

/// Sends each waiting real-time thread to the CPU with the least urgent work, if it outranks that.
#[cold]
pub(super) fn spread_real_time(cpu: &'static Cpu, mut queue: BareGuard<'static, Queue>) {
    let level = |other: &Cpu| other.scheduler.level.load(SeqCst);
    loop {
        publish_level(cpu, &queue);
        let idle = IDLE.load(Relaxed);
        let chosen = queue.waiting.iter().take_while(|entity| entity.priority() > 0).find_map(|entity| {
            let thread = thread_of(entity);
            let outranked =
                cpu::all().iter().filter(|other| may_use(thread, other) && level(other) < entity.priority());
            outranked.min_by_key(|other| (level(other), idle & other.bit() == 0)).map(|target| (thread, target))
        });
        let Some((thread, target)) = chosen else { return };
        send(thread, queue, target);
        queue = cpu.scheduler.queue.lock();
    }
}
