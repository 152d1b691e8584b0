//! The `uart` service: the console's serial line, on a 16550 or a PL011.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod chip;
mod line;
mod ns16550;
mod pl011;
#[cfg(test)]
mod tests;

use chip::Chip;
use line::Line;
use tessera_api::Serial;
use tessera_sdk::device::{Console, ConsoleKind, Interrupt, Registers};
use tessera_sdk::{Result, Service, log, thread};

/// The driver calls no other service.
pub struct Needs {}

/// The service.
pub struct Uart {
    line: Line<Registers>,
    interrupt: Interrupt,
}

impl Service for Uart {
    type Needs = Needs;

    fn new(_: Needs) -> Result<Self> {
        let Console { kind, registers, interrupt } = Console::acquire()?;
        let chip: &dyn Chip<Registers> = match kind {
            ConsoleKind::Ns16550 => &ns16550::Ns16550,
            ConsoleKind::Pl011 => &pl011::Pl011,
        };
        Ok(Self { line: Line::new(chip, registers)?, interrupt })
    }

    fn start(&'static self) -> Result<()> {
        thread::spawn(|| {
            let error = loop {
                if let Err(error) = self.line.serve_interrupt().and_then(|()| self.interrupt.wait()) {
                    break error;
                }
            };
            log::error!("the console's interrupt can no longer be served: {error:?}");
        })
    }
}

impl Serial for Uart {
    fn receive(&self, into: &mut [u8]) -> Result<usize> {
        self.line.receive(into)
    }

    fn send(&self, bytes: &[u8]) -> Result<()> {
        self.line.send(bytes)
    }
}
