//! The agent's end of the serial line.

use tessera_linux::constants::{O_NOCTTY, O_RDWR};
use tessera_linux::file::File;
use tessera_linux::{Errno, terminal};
use tessera_wire::{MAX_FRAME, Message};

use crate::failure::{Result, TryingTo};

/// The console, in raw mode.
pub struct Line(pub File);

impl Line {
    /// Opens the console. It also becomes the agent's standard streams, which a kernel need not have opened, so
    /// that no descriptor opened later has one of their numbers.
    pub fn open() -> Result<Self> {
        let open = || {
            let console = File::open(c"/dev/console", O_RDWR | O_NOCTTY)?.duplicate()?;
            File::install_standard_streams([&console; 3])?;
            terminal::make_raw(&console)?;
            Ok(Self(console))
        };
        open().trying_to("open the console")
    }

    /// Sends a message. The host always reads the line, so this waits only for the hardware.
    pub fn send(&self, message: Message<'_>) -> Result<()> {
        self.0.write_all(message.encode(&mut [0; MAX_FRAME])).trying_to("write to the console")
    }

    /// Waits for some bytes from the host.
    pub fn receive<'a>(&self, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        match self.0.read(buffer) {
            Ok(0) => Err(Errno::INPUT_OUTPUT),
            other => other.map(|count| &buffer[..count]),
        }
        .trying_to("read the console")
    }
}
