//! A device's registers and interrupt.

use crate::capability::Owned;
use crate::{Error, PAGE_SIZE, Result, backend, system};
pub use tessera_abi::call::ConsoleKind;
use tessera_abi::call::{Call, Fact, Resource};
use zerocopy::TryFromBytes;

/// The console's UART, which the core's log writes to as well.
#[derive(Debug)]
pub struct Console {
    /// Which UART it is. The core has set its clock and line format.
    pub kind: ConsoleKind,
    /// Its registers.
    pub registers: Registers,
    /// Its interrupt.
    pub interrupt: Interrupt,
}

impl Console {
    /// Needs the `console` grant.
    pub fn acquire() -> Result<Self> {
        let acquire = |resource: Resource| backend::call(Call::Acquire, [resource as u64]).map(Owned);
        let kind = ConsoleKind::try_read_from_bytes(&system::query(Fact::Console)?).map_err(|_| Error::INVALID)?;
        let capability = acquire(Resource::ConsoleRegisters)?;
        let base = backend::call(Call::RegistersMap, [capability.0])? as usize;
        let interrupt = Interrupt(acquire(Resource::ConsoleInterrupt)?);
        Ok(Self { kind, registers: Registers { capability, base }, interrupt })
    }
}

/// A page of 32-bit registers, or a run of 8-bit I/O ports. Offsets are in bytes.
#[derive(Debug)]
pub struct Registers {
    capability: Owned,
    /// Zero for ports, which only the core can reach.
    base: usize,
}

impl Registers {
    fn mapped(&self, offset: usize) -> Result<*mut u32> {
        (offset < PAGE_SIZE && offset.is_multiple_of(4)).then(|| (self.base + offset) as *mut u32).ok_or(Error::INVALID)
    }

    /// Reads a register.
    pub fn read(&self, offset: usize) -> Result<u32> {
        if self.base == 0 {
            return backend::call(Call::PortRead, [self.capability.0, offset as u64]).map(|byte| byte as u32);
        }
        // SAFETY: the register is aligned and inside the page that the core mapped for the capability.
        self.mapped(offset).map(|register| unsafe { register.read_volatile() })
    }

    /// Writes a register. A port takes the low byte.
    pub fn write(&self, offset: usize, value: u32) -> Result<()> {
        if self.base == 0 {
            return self.write_each(offset, &[value as u8]);
        }
        // SAFETY: as for `read`.
        self.mapped(offset).map(|register| unsafe { register.write_volatile(value) })
    }

    /// Writes the bytes to one register in turn, as into a FIFO.
    pub fn write_each(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        if self.base != 0 {
            return bytes.iter().try_for_each(|&byte| self.write(offset, byte.into()));
        }
        let arguments = [self.capability.0, offset as u64, bytes.as_ptr() as u64, bytes.len() as u64];
        // SAFETY: the core only reads the slice.
        unsafe { backend::call_with_memory(Call::PortWrite, arguments) }.map(drop)
    }
}

/// An interrupt line.
#[derive(Debug)]
pub struct Interrupt(Owned);

impl Interrupt {
    /// Sleeps until the line has fired since the last call. It may be edge-triggered: clear every cause first.
    pub fn wait(&self) -> Result<()> {
        backend::call(Call::InterruptWait, [self.0.0]).map(drop)
    }
}
