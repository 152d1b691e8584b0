//! What a driver is given of a device: its registers and its interrupt.

use crate::domain::Domain;
use crate::sync::SpinLock;
use crate::wait::{self, Key};
use core::sync::atomic::{AtomicBool, Ordering};
use tessera_abi::call::FOREVER;
use tessera_abi::{Error, Result};
use tessera_hal::machine::Console;
pub(crate) use tessera_hal::machine::Registers;
use tessera_hal::{interrupt, platform};

/// An interrupt line.
pub(crate) struct Line {
    number: u32,
    fired: AtomicBool,
}

static CONSOLE: spin::Once<(Console, Line)> = spin::Once::new();
/// Orders changes to the interrupt controller's routes.
static ROUTES: SpinLock<()> = SpinLock::new(());

pub(crate) fn set_console(console: Console) {
    CONSOLE.call_once(|| (console, Line { number: console.line, fired: AtomicBool::new(false) }));
}

pub(crate) fn console() -> &'static (Console, Line) {
    CONSOLE.get().expect("the console is known before any domain runs")
}

pub(crate) fn line_fired(number: u32) {
    let (_, line) = console();
    if number == line.number {
        line.fired.store(true, Ordering::Release);
        wait::wake(Key::of(line), wait::ANY, usize::MAX);
    }
}

impl Line {
    /// Sleeps until the line has fired since the last call.
    pub(crate) fn wait(&self) {
        {
            let _routes = ROUTES.lock();
            interrupt::unmask(self.number);
        }
        while !self.fired.swap(false, Ordering::Acquire) {
            // Whatever ends the wait, the flag decides.
            let _ = wait::wait(Key::of(self), wait::ANY, || Ok(!self.fired.load(Ordering::Acquire)), FOREVER, false);
        }
    }
}

/// Maps registers in a domain and returns their address, which is zero for ports.
pub(crate) fn map(registers: Registers, domain: &Domain) -> Result<usize> {
    match registers {
        Registers::Memory(page) => domain.map_device(page),
        Registers::Ports(..) => Ok(0),
    }
}

fn port(registers: Registers, offset: u64) -> Result<u16> {
    match registers {
        Registers::Ports(first, count) if offset < count.into() => Ok(first + offset as u16),
        _ => Err(Error::INVALID),
    }
}

pub(crate) fn read_port(registers: Registers, offset: u64) -> Result<u8> {
    // SAFETY: the port is one of the device's, to which the caller holds a capability.
    port(registers, offset).map(|port| unsafe { platform::read_port(port) })
}

pub(crate) fn write_port(registers: Registers, offset: u64, bytes: &[u8]) -> Result<()> {
    // SAFETY: as for `read_port`.
    port(registers, offset).map(|port| bytes.iter().for_each(|&byte| unsafe { platform::write_port(port, byte) }))
}
