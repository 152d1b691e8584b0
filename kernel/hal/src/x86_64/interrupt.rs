//! The local APICs with their timers, and the I/O APIC.

use super::acpi::Firmware;
use super::{cpu, tlb};
use crate::kernel_map::map_device;
use crate::trap::{Event, Pending};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tessera_abi::{PAGE_SIZE, info::counter};
use x86_64::instructions::port::Port;
use x86_64::registers::model_specific::Msr;

const FIRST_LINE: u8 = 0x30;
const TIMER: u8 = 0xf0;
const KICK: u8 = 0xf1;
const FLUSH: u8 = 0xf2;
const SPURIOUS: u8 = 0xff;

const TASK_PRIORITY: usize = 0x80;
const END_OF_INTERRUPT: usize = 0xb0;
const SPURIOUS_VECTOR: usize = 0xf0;
const COMMAND: usize = 0x300;
const DESTINATION: usize = 0x310;
const TIMER_VECTOR: usize = 0x320;
const LOCAL_LINES: [usize; 2] = [0x350, 0x360];
const TIMER_START: usize = 0x380;
const TIMER_COUNT: usize = 0x390;
const TIMER_DIVISOR: usize = 0x3e0;

const ACPI_TIMER_HERTZ: u64 = 3_579_545;
const ACPI_TIMER_MASK: u32 = 0xff_ffff;

pub(super) struct Controllers {
    local: usize,
    io: usize,
    firmware: &'static Firmware,
    /// Ticks of the APIC timer in a nanosecond, with 32 bits of fraction.
    timer_scale: AtomicU64,
}

static CONTROLLERS: spin::Once<Controllers> = spin::Once::new();

#[inline(always)]
fn controllers() -> &'static Controllers {
    CONTROLLERS.get().expect("the controllers are mapped before the core runs")
}

pub(super) fn map_controllers(firmware: &'static Firmware) -> &'static Controllers {
    let [local, io] = [firmware.local_apic, firmware.io_apic].map(|start| map_device(start..start + PAGE_SIZE));
    CONTROLLERS.call_once(|| Controllers { local, io, firmware, timer_scale: AtomicU64::new(0) })
}

impl Controllers {
    fn read(&self, register: usize) -> u32 {
        // SAFETY: the register is in the mapped page of the local APIC.
        unsafe { ((self.local + register) as *const u32).read_volatile() }
    }

    fn write(&self, register: usize, value: u32) {
        // SAFETY: as for `read`.
        unsafe { ((self.local + register) as *mut u32).write_volatile(value) };
    }

    fn acpi_timer(&self) -> u32 {
        // SAFETY: the firmware names this port as its timer, and reading it has no effect.
        unsafe { Port::<u32>::new(self.firmware.timer_port).read() }
    }

    fn delay(&self, microseconds: u64) {
        let (start, ticks) = (self.acpi_timer(), microseconds * ACPI_TIMER_HERTZ / 1_000_000);
        while u64::from(self.acpi_timer().wrapping_sub(start) & ACPI_TIMER_MASK) < ticks {
            core::hint::spin_loop();
        }
    }

    /// The three clocks at one moment: the try that was disturbed least, by firmware or by a host.
    fn sample(&self) -> (u64, u32, u32) {
        let try_once = |_| {
            let (before, acpi, apic, after) = (counter(), self.acpi_timer(), self.read(TIMER_COUNT), counter());
            (after - before, (before.midpoint(after), acpi, apic))
        };
        (0..16).map(try_once).min_by_key(|&(spread, _)| spread).map(|(_, sample)| sample).unwrap_or_default()
    }

    /// Starts the boot CPU's controllers, and returns the frequency of the time-stamp counter.
    pub(super) fn start(&self) -> u64 {
        for legacy_mask in [0x21, 0xa1] {
            // SAFETY: this masks every line of a legacy controller.
            unsafe { Port::<u8>::new(legacy_mask).write(0xff) };
        }
        start_local();
        self.write(TIMER_START, u32::MAX);
        let first = self.sample();
        self.delay(10_000);
        let last = self.sample();
        self.write(TIMER_START, 0);
        let elapsed = u64::from(last.1.wrapping_sub(first.1) & ACPI_TIMER_MASK);
        let hertz = |ticks: u64| u128::from(ticks) * u128::from(ACPI_TIMER_HERTZ) / u128::from(elapsed);
        self.timer_scale.store(((hertz((first.2 - last.2).into()) << 32) / 1_000_000_000) as u64, Relaxed);
        hertz(last.0 - first.0) as u64
    }

    fn send(&self, cpu: usize, command: u32) {
        const BUSY: u32 = 1 << 12;
        let mask = cpu::mask();
        while self.read(COMMAND) & BUSY != 0 {
            core::hint::spin_loop();
        }
        self.write(DESTINATION, u32::from(self.firmware.cpus[cpu]) << 24);
        self.write(COMMAND, command | 1 << 14);
        cpu::restore(mask);
    }
}

pub(super) fn start_local() {
    const ENABLE: u32 = 1 << 8;
    const DIVIDE_BY_4: u32 = 1;
    const MASKED: u32 = 1 << 16;
    let controllers = controllers();
    // SAFETY: every CPU with an APIC has its base register.
    assert!(unsafe { Msr::new(0x1b).read() } >> 10 & 3 == 0b10, "the firmware left the APIC off, or in x2APIC mode");
    controllers.write(SPURIOUS_VECTOR, ENABLE | u32::from(SPURIOUS));
    controllers.write(TASK_PRIORITY, 0);
    LOCAL_LINES.into_iter().for_each(|line| controllers.write(line, MASKED));
    controllers.write(TIMER_DIVISOR, DIVIDE_BY_4);
    controllers.write(TIMER_VECTOR, TIMER.into());
}

/// Resets a CPU and starts it in real mode at a page below 1 MiB.
pub(super) fn send_startup(cpu: usize, page: usize) {
    const INIT: u32 = 0b101 << 8;
    const STARTUP: u32 = 0b110 << 8;
    let start = STARTUP | (page / PAGE_SIZE) as u32;
    for command in [INIT, start, start] {
        controllers().send(cpu, command);
        controllers().delay(200);
    }
}

pub(super) fn send_flush(cpu: usize) {
    controllers().send(cpu, FLUSH.into());
}

/// Interrupts a CPU, which may be this one, with [`Event::Kick`].
pub fn kick(cpu: usize) {
    controllers().send(cpu, KICK.into());
}

/// Makes this CPU's timer expire once, after about this long. It may be early if that is many seconds.
pub fn set_timer(nanoseconds: u64) {
    let controllers = controllers();
    let ticks = (u128::from(nanoseconds) * u128::from(controllers.timer_scale.load(Relaxed))) >> 32;
    controllers.write(TIMER_START, u32::try_from(ticks + 1).unwrap_or(u32::MAX));
}

/// Sends an ISA line to the boot CPU. The lines are edge-triggered, so once is enough. Callers take turns.
pub fn unmask(line: u32) {
    let controllers = controllers();
    let route = [
        (0x11 + 2 * line, u32::from(controllers.firmware.cpus[0]) << 24),
        (0x10 + 2 * line, u32::from(FIRST_LINE) + line),
    ];
    for (register, value) in route {
        // SAFETY: these are the index and data registers of the mapped I/O APIC.
        unsafe {
            (controllers.io as *mut u32).write_volatile(register);
            ((controllers.io + 0x10) as *mut u32).write_volatile(value);
        }
    }
}

/// Acknowledges an interrupt, and says what it was if the core must know.
#[inline]
pub fn serve(pending: Pending) -> Option<Event> {
    if pending.0 == SPURIOUS {
        return None;
    }
    controllers().write(END_OF_INTERRUPT, 0);
    match pending.0 {
        TIMER => Some(Event::Timer),
        KICK => Some(Event::Kick),
        FLUSH => {
            tlb::serve_requests();
            None
        }
        vector => vector.checked_sub(FIRST_LINE).map(|line| Event::Line(line.into())),
    }
}
