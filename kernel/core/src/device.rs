//! What a driver is given of a device: its registers and its interrupt.

use crate::domain::{Domain, Stack};
use crate::sync::SpinLock;
use crate::thread;
use crate::wait::{self, Key};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use tessera_abi::call::FOREVER;
use tessera_abi::{Error, Result};
use tessera_hal::machine::Console;
pub(crate) use tessera_hal::machine::Registers;
use tessera_hal::{interrupt, platform};

/// An interrupt line.
pub(crate) struct Line {
    number: u32,
    fired: AtomicBool,
    /// The driver's domain, as the wait queues name it: its death then ends the wait.
    owner: AtomicUsize,
}

static CONSOLE: spin::Once<(Console, Line)> = spin::Once::new();
/// Orders changes to the interrupt controller's routes.
static ROUTES: SpinLock<()> = SpinLock::new(());

pub(crate) fn set_console(console: Console) {
    CONSOLE.call_once(|| {
        (console, Line { number: console.line, fired: AtomicBool::new(false), owner: AtomicUsize::new(0) })
    });
}

pub(crate) fn console() -> &'static (Console, Line) {
    CONSOLE.get().expect("the console is known before any domain runs")
}

pub(crate) fn line_fired(number: u32) {
    let (_, line) = console();
    if number == line.number {
        line.fired.store(true, Ordering::SeqCst);
        wait::wake(line.key(), wait::ANY, usize::MAX);
    }
}

impl Line {
    fn key(&self) -> Key {
        Key::at(self.owner.load(Ordering::SeqCst), core::ptr::from_ref(self) as usize)
    }

    /// Sleeps until the line has fired since the last call.
    pub(crate) fn wait(&self, driver: &Domain) -> Result<()> {
        self.owner.store(driver.wait_owner(), Ordering::SeqCst);
        {
            let _routes = ROUTES.lock();
            interrupt::unmask(self.number);
        }
        let thread = thread::current();
        while !thread.is_orphan() {
            if self.fired.swap(false, Ordering::SeqCst) {
                Stack::renew_budgets();
                return Ok(());
            }
            let quiet = || Ok(!self.fired.load(Ordering::SeqCst) && !thread.is_orphan());
            // Whatever ends the wait, the flag decides.
            let _ = wait::wait(self.key(), thread.domains(), quiet, FOREVER, false);
        }
        Err(Error::INTERRUPTED)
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
