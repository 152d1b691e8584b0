//! The 16550. Each access is a call to the core, so it is asked as little as possible.

use crate::chip::{Bus, Cause, Chip, Enabled, FIFO_SIZE, bits_if};
use tessera_sdk::Result;

const INTERRUPT_ENABLE: usize = 1;
const ON_RECEIVED: u32 = 1;
const ON_TRANSMITTER_EMPTY: u32 = 2;

const INTERRUPT_IDENTITY: usize = 2;
const IDENTITY_BITS: u32 = 0x0f;
const TRANSMITTER_EMPTIED: u32 = 0x02;
const TRIGGER_REACHED: u32 = 0x04;
const RECEIVER_IDLE: u32 = 0x0c;

const FIFO_CONTROL: usize = 2;
const FIFOS_ON: u32 = 1;
const HIGHEST_TRIGGER: u32 = 0xc0;
/// The bytes in the FIFO at that trigger.
const TRIGGER_BYTES: usize = 14;

const MODEM_CONTROL: usize = 4;
const TERMINAL_READY: u32 = 1;
const REQUEST_TO_SEND: u32 = 2;
/// On a PC this output connects the interrupt line.
const SECOND_OUTPUT: u32 = 8;

const LINE_STATUS: usize = 5;
const DATA_READY: u32 = 1;
const TRANSMITTER_EMPTY: u32 = 0x20;

pub struct Ns16550;

impl<B: Bus> Chip<B> for Ns16550 {
    fn prepare(&self, bus: &B) -> Result<()> {
        bus.write(FIFO_CONTROL, FIFOS_ON | HIGHEST_TRIGGER)?;
        bus.write(MODEM_CONTROL, TERMINAL_READY | REQUEST_TO_SEND | SECOND_OUTPUT)
    }

    fn enable(&self, bus: &B, causes: Enabled) -> Result<()> {
        bus.write(
            INTERRUPT_ENABLE,
            bits_if(causes.receive, ON_RECEIVED) | bits_if(causes.transmit, ON_TRANSMITTER_EMPTY),
        )
    }

    fn cause(&self, bus: &B) -> Result<Option<Cause>> {
        Ok(match bus.read(INTERRUPT_IDENTITY)? & IDENTITY_BITS {
            TRIGGER_REACHED => Some(Cause::Received(TRIGGER_BYTES)),
            RECEIVER_IDLE => Some(Cause::ReceivedSome),
            TRANSMITTER_EMPTIED => Some(Cause::Transmitted),
            _ => None,
        })
    }

    fn has_byte(&self, bus: &B) -> Result<bool> {
        Ok(bus.read(LINE_STATUS)? & DATA_READY != 0)
    }

    fn room(&self, bus: &B) -> Result<usize> {
        Ok(if bus.read(LINE_STATUS)? & TRANSMITTER_EMPTY != 0 { FIFO_SIZE } else { 0 })
    }
}
