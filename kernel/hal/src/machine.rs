//! What the firmware says about the machine.

use crate::table::PhysAddr;
use arrayvec::ArrayVec;
use core::ops::Range;
use tessera_abi::PAGE_SIZE;
use tessera_abi::call::ConsoleKind;

/// Disjoint ranges of whole frames.
#[derive(Clone, Debug, Default)]
pub struct Ranges(ArrayVec<Range<usize>, 64>);

impl Ranges {
    /// Adds the whole frames in a range. Past the capacity, memory goes unused.
    pub fn add(&mut self, range: Range<usize>) {
        let range = range.start.next_multiple_of(PAGE_SIZE)..range.end & !(PAGE_SIZE - 1);
        if !range.is_empty() {
            let _ = self.0.try_push(range);
        }
    }

    /// Takes out every frame that the range touches.
    pub fn remove(&mut self, hole: Range<usize>) {
        for range in core::mem::take(&mut self.0) {
            self.add(range.start..range.end.min(hole.start));
            self.add(range.start.max(hole.end.max(hole.start))..range.end);
        }
    }

    /// The ranges, in no order.
    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().cloned()
    }
}

/// Where a device's registers are.
#[derive(Clone, Copy, Debug)]
pub enum Registers {
    /// In one page of physical addresses.
    Memory(PhysAddr),
    /// In this many I/O ports from the first.
    Ports(u16, u16),
}

/// The UART of the serial log.
#[derive(Clone, Copy, Debug)]
pub struct Console {
    /// Which UART it is.
    pub kind: ConsoleKind,
    /// Its registers.
    pub registers: Registers,
    /// Its line on the interrupt controller.
    pub line: u32,
}

/// The machine, as the core finds it at boot.
#[derive(Debug)]
pub struct Machine {
    /// All RAM that is the kernel's.
    pub memory: Ranges,
    /// The part that holds nothing yet.
    pub free: Ranges,
    /// The boot loader's file: the boot image, then the archive.
    pub boot_file: Range<usize>,
    /// The boot arguments.
    pub arguments: ArrayVec<u8, 1024>,
    /// Random bytes, if the firmware or the CPU has any.
    pub seed: ArrayVec<u8, 64>,
    /// How many CPUs there are, at most `MAX_CPUS`.
    pub cpu_count: usize,
    /// The frequency of the counter, in hertz.
    pub counter_frequency: u64,
    /// The console.
    pub console: Console,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hole_takes_every_frame_that_it_touches() {
        let mut ranges = Ranges::default();
        ranges.add(0x0800..0x9800);
        ranges.remove(0x3800..0x4001);
        ranges.remove(0x20000..0x30000);
        assert!(ranges.iter().eq([0x1000..0x3000, 0x5000..0x9000]));
    }
}
