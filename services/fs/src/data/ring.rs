//! A queue of bytes that is filled from leases and emptied into them.

use alloc::vec::Vec;
use tessera_sdk::{Lease, LeaseMut, Result, fallible::TryGrow};

const SMALLEST: usize = 256;

/// Its buffer grows with use, and has no length or a power of two. A copy that fails leaves the queue as it was.
#[derive(Default)]
pub struct Ring {
    buffer: Vec<u8>,
    head: usize,
    length: usize,
}

impl Ring {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    /// Appends the first `count` bytes of the lease.
    #[inline(always)]
    pub fn push(&mut self, from: Lease<'_>, count: usize) -> Result<()> {
        if self.length + count > self.buffer.len() {
            self.grow(self.length + count)?;
        }
        let tail = (self.head + self.length) & (self.buffer.len() - 1);
        // A copy of a known length is one move, where any other is a call.
        match count {
            1 => from.read(0, core::slice::from_mut(&mut self.buffer[tail]))?,
            _ => self.copy_in(tail, from, count)?,
        }
        self.length += count;
        Ok(())
    }

    fn copy_in(&mut self, tail: usize, from: Lease<'_>, count: usize) -> Result<()> {
        let first = count.min(self.buffer.len() - tail);
        from.read(0, &mut self.buffer[tail..tail + first])?;
        if first < count { from.read(first, &mut self.buffer[..count - first]) } else { Ok(()) }
    }

    /// Moves `count` bytes, which it has, to the lease.
    #[inline(always)]
    pub fn pop(&mut self, mut into: LeaseMut<'_>, count: usize) -> Result<()> {
        match count {
            1 => into.write(0, core::slice::from_ref(&self.buffer[self.head]))?,
            _ => self.copy_out(into, count)?,
        }
        self.skip(count);
        Ok(())
    }

    /// Drops `count` bytes, which it has.
    #[inline(always)]
    pub fn skip(&mut self, count: usize) {
        self.length -= count;
        // Starting again at the front saves the next transfer from wrapping, and so from a second copy.
        self.head = if self.length == 0 { 0 } else { (self.head + count) & (self.buffer.len() - 1) };
    }

    /// Copies the first `count` bytes, which it has.
    pub fn copy_out(&self, mut into: LeaseMut<'_>, count: usize) -> Result<()> {
        let first = count.min(self.buffer.len() - self.head);
        into.write(0, &self.buffer[self.head..self.head + first])?;
        if first < count { into.write(first, &self.buffer[..count - first]) } else { Ok(()) }
    }

    #[cold]
    fn grow(&mut self, needed: usize) -> Result<()> {
        let old = self.buffer.len();
        self.buffer.try_resize_with(needed.next_power_of_two().max(SMALLEST), || 0)?;
        let wrapped = (self.head + self.length).saturating_sub(old);
        self.buffer.copy_within(..wrapped, old);
        Ok(())
    }
}
