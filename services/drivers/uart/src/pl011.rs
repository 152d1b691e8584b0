//! Arm's PL011.
//!
//! It raises a cause only when a FIFO's level crosses a mark, and drops it when the level crosses back. So no cause
//! is ever cleared by hand, which would lose it, and the transmitter is waited for only once its FIFO is full.

use crate::chip::{Bus, Cause, Chip, Enabled, FIFO_SIZE, bits_if};
use tessera_sdk::Result;

const FLAGS: usize = 0x18;
const BUSY: u32 = 1 << 3;
const RECEIVER_EMPTY: u32 = 1 << 4;
const TRANSMITTER_FULL: u32 = 1 << 5;
const TRANSMITTER_EMPTY: u32 = 1 << 7;

const LINE_CONTROL: usize = 0x2c;
const FIFOS_ON: u32 = 1 << 4;

const CONTROL: usize = 0x30;
const UART_ON: u32 = 1;
const TRANSMITTER_ON: u32 = 1 << 8;
const RECEIVER_ON: u32 = 1 << 9;

const FIFO_LEVELS: usize = 0x34;
const BOTH_HALF_FULL: u32 = 2 << 3 | 2;

const INTERRUPT_MASK: usize = 0x38;
const MASKED_STATUS: usize = 0x40;
/// The receiver's level, or its having been idle.
const RECEIVED: u32 = 1 << 4 | 1 << 6;
const TRANSMITTED: u32 = 1 << 5;

pub struct Pl011;

impl<B: Bus> Chip<B> for Pl011 {
    fn prepare(&self, bus: &B) -> Result<()> {
        let (format, control) = (bus.read(LINE_CONTROL)?, bus.read(CONTROL)?);
        if format & FIFOS_ON == 0 {
            // The format may change only while the UART is off, and the log's last byte must leave first.
            while control & UART_ON != 0 && bus.read(FLAGS)? & BUSY != 0 {
                core::hint::spin_loop();
            }
            bus.write(CONTROL, control & !UART_ON)?;
            bus.write(LINE_CONTROL, format | FIFOS_ON)?;
        }
        bus.write(FIFO_LEVELS, BOTH_HALF_FULL)?;
        bus.write(CONTROL, control | UART_ON | TRANSMITTER_ON | RECEIVER_ON)
    }

    fn enable(&self, bus: &B, causes: Enabled) -> Result<()> {
        bus.write(INTERRUPT_MASK, bits_if(causes.receive, RECEIVED) | bits_if(causes.transmit, TRANSMITTED))
    }

    fn cause(&self, bus: &B) -> Result<Option<Cause>> {
        Ok(match bus.read(MASKED_STATUS)? {
            status if status & RECEIVED != 0 => Some(Cause::ReceivedSome),
            status if status & TRANSMITTED != 0 => Some(Cause::Transmitted),
            _ => None,
        })
    }

    fn has_byte(&self, bus: &B) -> Result<bool> {
        Ok(bus.read(FLAGS)? & RECEIVER_EMPTY == 0)
    }

    fn room(&self, bus: &B) -> Result<usize> {
        let flags = bus.read(FLAGS)?;
        Ok(if flags & TRANSMITTER_EMPTY != 0 { FIFO_SIZE } else { usize::from(flags & TRANSMITTER_FULL == 0) })
    }
}
