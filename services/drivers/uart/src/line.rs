//! Moves bytes between a UART's FIFOs and the threads that send and receive.
//!
//! No byte is taken from the UART unless there is room for it, so a sender that honours the FIFO loses none.

use crate::chip::{Bus, Cause, Chip, DATA, Enabled, FIFO_SIZE};
use alloc::vec::Vec;
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::sync::{Condvar, Mutex, MutexGuard};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{MAX_BYTES, Result};

/// A UART at work.
pub struct Line<B: Bus> {
    chip: &'static dyn Chip<B>,
    bus: B,
    /// Guards the receiver and the interrupt mask. The transmitter belongs to the one thread that sends.
    state: Mutex<State>,
    arrived: Condvar,
    transmitted: Condvar,
}

struct State {
    /// At most [`MAX_BYTES`], for which room is reserved.
    received: Vec<u8>,
    /// What the UART's mask lets through.
    enabled: Enabled,
}

impl State {
    fn has_room(&self) -> bool {
        self.received.len() + FIFO_SIZE <= MAX_BYTES
    }
}

impl<B: Bus> Line<B> {
    pub fn new(chip: &'static dyn Chip<B>, bus: B) -> Result<Self> {
        let mut received = Vec::new();
        received.try_make_room(MAX_BYTES)?;
        let state = Mutex::new(State { received, enabled: Enabled::default() });
        let line = Self { chip, bus, state, arrived: Condvar::new(), transmitted: Condvar::new() };
        chip.enable(&line.bus, Enabled::default())?;
        // Turning the FIFOs on would discard what came early.
        line.take_all(&mut line.state.lock())?;
        chip.prepare(&line.bus)?;
        line.adjust_mask(&mut line.state.lock(), false)?;
        Ok(line)
    }

    fn take(&self, state: &mut State) -> Result<()> {
        state.received.try_push(self.bus.read(DATA)? as u8)
    }

    fn take_all(&self, state: &mut State) -> Result<()> {
        while state.has_room() && self.chip.has_byte(&self.bus)? {
            self.take(state)?;
        }
        Ok(())
    }

    /// Lets the receiver interrupt while there is room, and the transmitter while a thread waits for it.
    fn adjust_mask(&self, state: &mut State, transmit: bool) -> Result<()> {
        let wanted = Enabled { receive: state.has_room(), transmit };
        if wanted != state.enabled {
            self.chip.enable(&self.bus, wanted)?;
            state.enabled = wanted;
        }
        Ok(())
    }

    /// Deals with or masks every cause, so that the line falls and its next rise is an edge.
    pub fn serve_interrupt(&self) -> Result<()> {
        let mut state = self.state.lock();
        while let Some(cause) = self.chip.cause(&self.bus)? {
            let mut transmit = state.enabled.transmit;
            match cause {
                Cause::Received(count) => (0..count).try_for_each(|_| self.take(&mut state))?,
                Cause::ReceivedSome => self.take_all(&mut state)?,
                Cause::Transmitted => transmit = false,
            }
            self.adjust_mask(&mut state, transmit)?;
        }
        let (arrived, transmitted) = (!state.received.is_empty(), !state.enabled.transmit);
        drop(state);
        if arrived {
            self.arrived.notify_all();
        }
        if transmitted {
            self.transmitted.notify_all();
        }
        Ok(())
    }

    /// Sleeps until bytes have arrived, and returns as many as fit.
    pub fn receive(&self, into: &mut [u8]) -> Result<usize> {
        let mut state = wait_while(&self.arrived, self.state.lock(), |state| state.received.is_empty())?;
        let count = into.len().min(state.received.len());
        into[..count].copy_from_slice(&state.received[..count]);
        state.received.drain(..count);
        let transmit = state.enabled.transmit;
        self.adjust_mask(&mut state, transmit).map(|()| count)
    }

    /// Gives the UART all of the bytes, sleeping while it has no room.
    pub fn send(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            // The core's log shares the transmitter, so room is asked for each time and never remembered.
            let (now, later) = bytes.split_at(self.chip.room(&self.bus)?.min(bytes.len()));
            if now.is_empty() {
                let mut state = self.state.lock();
                self.adjust_mask(&mut state, true)?;
                wait_while(&self.transmitted, state, |state| state.enabled.transmit)?;
            } else {
                self.bus.write_each(DATA, now)?;
            }
            bytes = later;
        }
        Ok(())
    }
}

fn wait_while<'a>(
    change: &Condvar,
    mut state: MutexGuard<'a, State>,
    condition: impl Fn(&State) -> bool,
) -> Result<MutexGuard<'a, State>> {
    while condition(&state) {
        let (guard, outcome) = change.wait(state, FOREVER);
        outcome?;
        state = guard;
    }
    Ok(state)
}
