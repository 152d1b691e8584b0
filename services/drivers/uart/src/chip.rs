//! What the driver asks of a kind of UART.

use tessera_sdk::Result;
use tessera_sdk::device::Registers;

/// The bytes that the smallest FIFO of either kind holds.
pub const FIFO_SIZE: usize = 16;

/// A UART's registers: the device's, or a model's in a test.
pub trait Bus: Sync + 'static {
    fn read(&self, offset: usize) -> Result<u32>;
    fn write(&self, offset: usize, value: u32) -> Result<()>;
    fn write_each(&self, offset: usize, bytes: &[u8]) -> Result<()>;
}

impl Bus for Registers {
    fn read(&self, offset: usize) -> Result<u32> {
        Registers::read(self, offset)
    }

    fn write(&self, offset: usize, value: u32) -> Result<()> {
        Registers::write(self, offset, value)
    }

    fn write_each(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        Registers::write_each(self, offset, bytes)
    }
}

/// The causes that may interrupt.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Enabled {
    pub receive: bool,
    pub transmit: bool,
}

/// Why a UART interrupts.
pub enum Cause {
    /// This many bytes can be taken without asking.
    Received(usize),
    /// Bytes have arrived, and only asking tells how many.
    ReceivedSome,
    /// The transmitter has room.
    Transmitted,
}

/// A kind of UART. In both, offset zero takes and gives the bytes.
pub trait Chip<B: Bus>: Sync {
    /// Turns the FIFOs on, which may empty them.
    fn prepare(&self, bus: &B) -> Result<()>;
    /// Masks every cause but these. Unmasking a cause that holds raises the line.
    fn enable(&self, bus: &B, causes: Enabled) -> Result<()>;
    /// An unmasked cause that holds. If there is none, the line is low.
    fn cause(&self, bus: &B) -> Result<Option<Cause>>;
    /// Whether a byte can be taken.
    fn has_byte(&self, bus: &B) -> Result<bool>;
    /// How many bytes can be given. If none, [`Cause::Transmitted`] will follow.
    fn room(&self, bus: &B) -> Result<usize>;
}

/// The register that takes and gives the bytes.
pub const DATA: usize = 0;

/// `bits` if the condition holds.
pub fn bits_if(condition: bool, bits: u32) -> u32 {
    if condition { bits } else { 0 }
}
