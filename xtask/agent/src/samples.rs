//! Having Tessera sample its threads, and passing the samples to the host.

use tessera_linux::Errno;
use tessera_linux::constants::O_RDWR;
use tessera_linux::file::File;
use tessera_wire::Message;

use crate::failure::{Result, TryingTo};
use crate::line::Line;

/// Has a command of `svc` carried out, and returns the file from which to read its text.
fn command(words: &[u8]) -> tessera_linux::Result<File> {
    let (device, mut status) = (File::open(c"/dev/svc", O_RDWR)?, [1]);
    device.write_all(words)?;
    device.read(&mut status)?;
    if status == [0] { Ok(device) } else { Err(Errno::INPUT_OUTPUT) }
}

/// Starts the sampling.
pub fn start() -> Result<()> {
    command(b"sample\0start\0").map(drop).trying_to("start sampling")
}

/// Stops it, and sends what it found.
pub fn send(line: &Line) -> Result<()> {
    let (answer, mut buffer) = (command(b"sample\0stop\0").trying_to("stop sampling")?, [0; Message::MAX_DATA]);
    while let count @ 1.. = answer.read(&mut buffer).trying_to("read the samples")? {
        line.send(Message::Samples(&buffer[..count]))?;
    }
    Ok(())
}
