//! The serial log, I/O ports and the power switch of a PC.

use super::acpi::FIRMWARE;
use crate::machine::{Console, Registers};
use tessera_abi::call::ConsoleKind;
use x86_64::instructions::port::Port;

const SERIAL: u16 = 0x3f8;

/// Reads an I/O port.
///
/// # Safety
/// The port must belong to a device that the caller drives.
pub unsafe fn read_port(port: u16) -> u8 {
    // SAFETY: the caller's promise.
    unsafe { Port::new(port).read() }
}

/// Writes an I/O port.
///
/// # Safety
/// As for [`read_port`].
pub unsafe fn write_port(port: u16, value: u8) {
    // SAFETY: the caller's promise.
    unsafe { Port::new(port).write(value) }
}

/// Sets the first serial port to 115200 baud and 8 data bits, with no interrupts.
pub(super) fn start_log() {
    for (register, value) in [(1, 0), (3, 0x80), (0, 1), (1, 0), (3, 0x03), (4, 0x0b)] {
        // SAFETY: the log's port is the core's to set up.
        unsafe { write_port(SERIAL + register, value) };
    }
}

pub(super) fn console() -> Console {
    let line = FIRMWARE.get().expect("the tables are read first").serial_line;
    Console { kind: ConsoleKind::Ns16550, registers: Registers::Ports(SERIAL, 8), line }
}

/// Sends one byte of the log, once the transmitter is empty.
pub fn log_byte(byte: u8) {
    // SAFETY: the log's port is the core's to write.
    unsafe {
        while read_port(SERIAL + 5) & 0x20 == 0 {
            core::hint::spin_loop();
        }
        write_port(SERIAL, byte);
    }
}

/// Turns the machine off or restarts it, and returns if it cannot.
pub fn power_off(restart: bool) {
    // SAFETY: ending the machine is what the caller asks for.
    unsafe {
        if restart {
            write_port(0xcf9, 0x06);
        } else if let Some((port, value)) = FIRMWARE.get().and_then(|firmware| firmware.power_off) {
            Port::new(port).write(value);
        } else {
            return;
        }
    }
    // The chipset takes a moment.
    loop {
        super::cpu::halt();
    }
}
