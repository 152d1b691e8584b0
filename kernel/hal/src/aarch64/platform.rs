//! The serial log and the firmware's power interface.

use super::device_tree::{BOARD, Conduit, board};
use crate::kernel_map::map_device;
use crate::machine::{Console, Registers};
use core::arch::asm;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tessera_abi::{PAGE_SIZE, call::ConsoleKind};

const DATA: usize = 0x00;
const FLAGS: usize = 0x18;
const LINE_CONTROL: usize = 0x2c;
const CONTROL: usize = 0x30;
const INTERRUPT_MASK: usize = 0x38;

static UART: AtomicUsize = AtomicUsize::new(0);

fn register(offset: usize) -> *mut u32 {
    (UART.load(Relaxed) + offset) as *mut u32
}

pub(super) fn map_log() {
    UART.store(map_device(board().uart.0..board().uart.0 + PAGE_SIZE), Relaxed);
}

/// Enables the PL011 with 8 data bits and FIFOs, at the rate that the firmware set.
pub(super) fn start_log() {
    for (offset, value) in [(CONTROL, 0), (LINE_CONTROL, 0x70), (INTERRUPT_MASK, 0), (CONTROL, 0x301)] {
        // SAFETY: the log's registers are mapped, and the core's to set up.
        unsafe { register(offset).write_volatile(value) };
    }
}

pub(super) fn console() -> Console {
    Console { kind: ConsoleKind::Pl011, registers: Registers::Memory(board().uart), line: board().uart_line }
}

/// Sends one byte of the log, once the transmitter has room.
pub fn log_byte(byte: u8) {
    const FULL: u32 = 1 << 5;
    if UART.load(Relaxed) == 0 {
        return;
    }
    // SAFETY: the log's registers are mapped.
    unsafe {
        while register(FLAGS).read_volatile() & FULL != 0 {
            core::hint::spin_loop();
        }
        register(DATA).write_volatile(byte.into());
    }
}

/// Reads an I/O port.
///
/// # Safety
/// There are none, so no `Registers::Ports` exists and nothing may call this.
pub unsafe fn read_port(_port: u16) -> u8 {
    unreachable!("AArch64 has no I/O ports")
}

/// Writes an I/O port.
///
/// # Safety
/// As for [`read_port`].
pub unsafe fn write_port(_port: u16, _value: u8) {
    unreachable!("AArch64 has no I/O ports")
}

/// Calls the firmware with a function and two arguments, if it has the interface.
pub(super) fn psci([function, first, second]: [usize; 3]) {
    macro_rules! call {
        ($instruction:literal) => {
            asm!($instruction, in("x0") function, in("x1") first, in("x2") second, in("x3") 0, clobber_abi("C"), options(nostack))
        };
    }
    // SAFETY: the device tree says how the firmware is called, and it preserves what a C function would.
    unsafe {
        match BOARD.get().and_then(|board| board.psci) {
            Some(Conduit::Hypervisor) => call!("hvc #0"),
            // `smc #0`, which the assembler knows only for CPUs with EL3.
            Some(Conduit::Monitor) => call!(".inst 0xd4000003"),
            None => {}
        }
    }
}

/// Turns the machine off or restarts it, and returns if it cannot.
pub fn power_off(restart: bool) {
    psci([if restart { 0x8400_0009 } else { 0x8400_0008 }, 0, 0]);
}
