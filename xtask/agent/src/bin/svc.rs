//! `svc`: hands its arguments to `init` through `/dev/svc`, and shows the answer.

#![cfg_attr(target_os = "none", no_std, no_main)]
#![forbid(unsafe_code)]

use core::fmt::Write;

use tessera_linux::constants::{O_RDONLY, O_RDWR};
use tessera_linux::file::{File, STANDARD_ERROR, STANDARD_OUTPUT, StandardError};
use tessera_linux::{Errno, Result};

tessera_linux::entry!(start);

fn start() -> u8 {
    let _ = match run() {
        Ok(status) => return status,
        Err(Errno::NOT_PERMITTED) => writeln!(StandardError, "svc: only root may use it"),
        Err(Errno::NOT_FOUND) => writeln!(StandardError, "svc: it needs Tessera's /dev/svc, and /proc"),
        Err(Errno::TOO_LONG) => writeln!(StandardError, "svc: the arguments are too long for a call"),
        Err(error) => writeln!(StandardError, "svc: failed with error {}", error.0),
    };
    1
}

fn run() -> Result<u8> {
    let (device, words) = (File::open(c"/dev/svc", O_RDWR)?, File::open(c"/proc/self/cmdline", O_RDONLY)?);
    // The first word is the program's own name.
    let mut byte = [1];
    while byte != [0] && words.read(&mut byte)? != 0 {}
    copy(&words, &device)?;
    device.read(&mut byte)?;
    let [status] = byte;
    copy(&device, if status == 0 { &STANDARD_OUTPUT } else { &STANDARD_ERROR }).map(|()| status)
}

fn copy(from: &File, to: &File) -> Result<()> {
    let mut buffer = [0; 4096];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
    }
    Ok(())
}
