//! The two threads that join the console to its serial line.

use crate::TerminalManager;
use crate::terminal::{Place, Terminal};
use alloc::vec::Vec;
use core::convert::Infallible;
use tessera_api::errno::ENXIO;
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::time::{self, FOREVER, MILLISECOND};
use tessera_sdk::{Error, MAX_BYTES, Result, log, thread};

/// How long to wait before asking a driver again that has died.
const PAUSE: u64 = 100 * MILLISECOND;

/// The outcome of a call to the driver. If that died or had no stack, the bytes are lost and the line carries on.
fn unless_dead<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(Error::DEAD | Error::NO_MEMORY) => time::sleep_until(time::monotonic() + PAUSE).map(|()| T::default()),
        // A line that is never idle does not make its thread a hung one.
        outcome => outcome.and_then(|value| thread::check_in().map(|()| value)),
    }
}

impl TerminalManager {
    pub(crate) fn start_console(&'static self) -> Result<()> {
        for work in [Self::receive_forever, Self::send_forever] {
            let (console, mut buffer) = (self.terminal(Place::CONSOLE).ok_or(ENXIO)?, Vec::new());
            buffer.try_resize_with(MAX_BYTES, || 0)?;
            thread::spawn(move || {
                let Err(error) = work(self, &console, &mut buffer);
                log::error!("the console's serial line has failed: {error:?}");
                let mut state = console.state.lock();
                self.hang_up(&mut state);
                console.settle(state, &self.readiness);
            })?;
        }
        Ok(())
    }

    /// Asks the line for more only when all that it gave has been accepted, so that nothing is lost.
    fn receive_forever(&self, console: &Terminal, buffer: &mut [u8]) -> Result<Infallible> {
        loop {
            let count = unless_dead(self.needs.serial.receive(buffer))?;
            let mut bytes = &buffer[..count.min(buffer.len())];
            while !bytes.is_empty() {
                let mut state = console.state.lock();
                while !state.discipline.is_receptive() {
                    state = console.input_taken.wait(state, FOREVER).0;
                }
                bytes = &bytes[self.type_in(&mut state, bytes.into())?..];
                console.settle(state, &self.readiness);
            }
        }
    }

    fn send_forever(&self, console: &Terminal, buffer: &mut [u8]) -> Result<Infallible> {
        loop {
            let mut state = console.state.lock();
            while !state.may_send() {
                state = console.output_queued.wait(state, FOREVER).0;
            }
            let count = state.discipline.transmit(&mut (&mut *buffer).into())?;
            state.sending = count;
            console.settle(state, &self.readiness);
            unless_dead(self.needs.serial.send(&buffer[..count]))?;
            let mut state = console.state.lock();
            state.sending = 0;
            console.settle(state, &self.readiness);
        }
    }
}
