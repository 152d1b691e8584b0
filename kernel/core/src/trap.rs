//! Interrupts, and faults in the kernel and in domains.

use crate::domain::Interrupted;
use crate::{cpu, device, report, scheduler, thread};
use tessera_hal::interrupt;
use tessera_hal::trap::{Event, Pending, Position, Trap};

/// Serves an interrupt, and lets another thread run if one should. `None` stands for a program. Interrupts are masked.
pub(crate) fn serve_interrupt(pending: Pending, interrupted: Option<&Interrupted>) {
    report::stop_if_panicking();
    scheduler::around_interrupt(|cpu| match interrupt::serve(pending) {
        Some(Event::Timer) => scheduler::timer_expired(cpu, interrupted),
        Some(Event::Line(line)) => device::line_fired(line),
        Some(Event::Kick) => scheduler::pass_barrier(cpu),
        None => {}
    });
}

/// A trap in the kernel image.
pub fn in_kernel(trap: Trap, position: Position) {
    match trap {
        Trap::Interrupt(pending) => serve_interrupt(pending, Some(&Interrupted::Kernel(position))),
        _ => report::die(format_args!("{trap:x?}"), position),
    }
}

/// A trap in an IC1 or IC2 domain. None of a domain's memory is pageable, so any fault ends it.
pub fn in_domain(trap: Trap, position: Position, gate_frame: usize) {
    let domain = thread::current().domain();
    match trap {
        Trap::Interrupt(pending) => {
            serve_interrupt(pending, Some(&Interrupted::Domain(position, gate_frame)));
            thread::current().serving.get().inspect(|stack| stack.check_budget(position));
        }
        _ => domain.crash(format_args!("{trap:x?}"), Some(position)),
    }
    domain.gate.prepare(&cpu::current().hardware);
}

/// The running thread has been turned away from a dead domain. No unlock there will end what it was lent.
#[cold]
pub fn left_dead_domain() {
    scheduler::drop_inherited_priority();
}
