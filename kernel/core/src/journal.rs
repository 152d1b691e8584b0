//! The end of the log, kept to be read back. Each line starts with its syslog severity and the seconds since boot.

use crate::clock;
use crate::sync::SpinLock;
use core::fmt::{self, Write};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// How many bytes are kept.
pub const KEPT: usize = 1 << 14;

pub(crate) const ERROR: u8 = 3;
pub(crate) const WARNING: u8 = 4;
pub(crate) const INFORMATION: u8 = 6;

struct Ring {
    bytes: [u8; KEPT],
    /// How many bytes there have ever been.
    written: u64,
}

/// A leaf, which the report of a panic does not take.
static RING: SpinLock<Ring> = SpinLock::new(Ring { bytes: [0; KEPT], written: 0 });
static SHOWN_BELOW: AtomicU8 = AtomicU8::new(WARNING + 1);

impl Write for Ring {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            self.bytes[self.written as usize % KEPT] = byte;
            self.written += 1;
        }
        Ok(())
    }
}

/// Keeps a line, and says whether the serial log shows it too.
pub(crate) fn record(severity: u8, line: fmt::Arguments<'_>) -> bool {
    let (ring, time) = (&mut *RING.lock(), clock::now() / 1000);
    let _ = writeln!(ring, "<{severity}>[{:5}.{:06}] {line}", time / 1_000_000, time % 1_000_000);
    severity < SHOWN_BELOW.load(Relaxed)
}

/// Copies the newest bytes that are kept, that fit and that are not before a position. Returns how many, and the
/// position after them.
pub fn read(position: u64, into: &mut [u8]) -> (usize, u64) {
    let ring = RING.lock();
    let start = position.clamp(ring.written.saturating_sub(KEPT.min(into.len()) as u64), ring.written);
    into.iter_mut().zip(start..ring.written).for_each(|(byte, at)| *byte = ring.bytes[at as usize % KEPT]);
    ((ring.written - start) as usize, ring.written)
}

/// Has the serial log show only lines whose severity is below this number, and returns the old one.
pub fn show_below(severity: u8) -> u8 {
    SHOWN_BELOW.swap(severity, Relaxed)
}
