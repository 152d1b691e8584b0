//! Looking into an address space as a debugger or a monitor does: at its bytes, and at which pages it has.

use super::access::rest_of_page;
use super::fault::Unresolved;
use super::frame::Frame;
use super::space::is_real;
use super::sweep::Sweep;
use super::{AddressSpace, Direction};
use core::ops::Range;
use tessera_abi::call::Rights;
use tessera_abi::paging::{Access, Census, Reason};
use tessera_abi::{Error, PAGE_SIZE, Result};
use tessera_hal::table::{ROOT_LEVEL, span};

impl AddressSpace {
    /// Reads up to the first bad page, and returns how many bytes that is. If `forced`, any mapped page can be read.
    /// It may call the pager.
    pub fn read_part(&self, address: usize, into: &mut [u8], forced: bool) -> usize {
        // SAFETY: the slice is ours to write.
        unsafe { self.copy_part(address, into.as_mut_ptr(), into.len(), Direction::Out, forced) }
    }

    /// Writes up to the first bad page, and returns how many bytes that is. If `forced`, a private range that allows no
    /// store gets its own copy of the page. What is written to code is fit to run. It may call the pager.
    pub fn write_part(&self, address: usize, from: &[u8], forced: bool) -> usize {
        // SAFETY: the slice is only read.
        unsafe { self.copy_part(address, from.as_ptr().cast_mut(), from.len(), Direction::In, forced) }
    }

    /// # Safety
    /// The buffer must be a slice of the kernel's that is fit for the copy.
    unsafe fn copy_part(
        &self,
        address: usize,
        buffer: *mut u8,
        length: usize,
        direction: Direction,
        forced: bool,
    ) -> usize {
        let (access, mut done) = (direction.access(), 0);
        while done < length {
            let position = address.wrapping_add(done);
            let count = rest_of_page(position).min(length - done);
            let copied = self.with_pager(position, access, |state| {
                let (_, mapping) = state.mapping_at(position)?;
                let only_reads_or_copies = direction == Direction::Out || !mapping.shared;
                if !(mapping.access.contains(access) || forced && only_reads_or_copies) {
                    return Err(Error::PROTECTED.into());
                }
                self.provide(state, &mapping, position, access)?;
                let entry = self.entry(position);
                if entry.is_empty() || !(direction == Direction::Out || entry.is_owned() || entry.allows(access)) {
                    // A link from an earlier mapping was in the way.
                    return Ok(0);
                }
                let frame = Frame::containing(entry.address());
                // SAFETY: the lock keeps the frame in place and, if it is to be written, from becoming copy-on-write.
                let copy = |bytes: *mut u8| unsafe {
                    direction.copy(bytes.add(position % PAGE_SIZE), buffer.add(done), count)
                };
                frame.with_bytes(copy).map_err(|_| Error::INVALID)?;
                if direction == Direction::In && mapping.access.contains(Access::EXECUTE) {
                    frame.publish_code();
                }
                Ok(count)
            });
            let Ok(count) = copied else { break };
            done += count;
        }
        done
    }

    /// Whether the page at an address is in memory, here or in its object. It may call the pager.
    pub fn has_page(&self, address: usize) -> Result<bool> {
        self.with_pager(address, Access::READ, |state| match state.mapping_at(address) {
            // The pager might map something there, and this is no access.
            Err(Unresolved::Ask(Reason::NoRange)) => Err(Error::UNMAPPED.into()),
            Err(unresolved) => Err(unresolved),
            Ok(_) if !self.entry(address).is_empty() => Ok(true),
            Ok((_, mapping)) if mapping.object == 0 => Ok(false),
            Ok((_, mapping)) => {
                let number = address.wrapping_add(mapping.shift) / PAGE_SIZE;
                Ok(mapping.object(Rights::READ)?.state.lock().pages.get(number) != 0)
            }
        })
    }

    /// The most pages that it has had at once.
    pub fn peak_resident_pages(&self) -> usize {
        self.state.lock().residence.peak()
    }

    pub(crate) fn census(&self, range: Range<usize>) -> Census {
        let state = self.state.lock();
        let mut census = Census { lowest: range.end as u64, peak: state.residence.peak() as u64, ..Census::default() };
        let (mappers, mut previous) = (state.links.sharers(&range), usize::MAX);
        Sweep::new(&self.translation).pages(range, |address, entry| {
            census.lowest = census.lowest.min(address as u64);
            census.tables += (1..=ROOT_LEVEL).filter(|&level| address ^ previous >= span(level)).count() as u64;
            previous = address;
            if is_real(entry) {
                let (tally, sharers) = match entry.is_owned() {
                    true => (&mut census.private, Frame::containing(entry.address()).references()),
                    false => (&mut census.borrowed, mappers),
                };
                tally.pages += 1;
                tally.exclusive += u64::from(sharers == 1);
                tally.proportion += (PAGE_SIZE / sharers) as u64;
            }
            entry
        });
        census
    }
}
