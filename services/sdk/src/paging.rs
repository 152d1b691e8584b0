//! The pager's side of policy-free paging. All of it needs the `paging` grant.

use crate::capability::Owned;
use crate::{Result, Shared, Table, backend, system};
use core::sync::atomic::Ordering;
use tessera_abi::call::Call;
pub use tessera_abi::layout::USER_END;
pub use tessera_abi::paging::*;

/// The CPUs' PCaches and OPLogs, which the core writes.
#[derive(Debug)]
pub struct Cpus(Table<CpuPaging>);

impl Cpus {
    /// Tells the core to resolve faults from these tables. It works once.
    pub fn attach(spaces: &Table<VSpace>, ranges: &Table<Range>) -> Result<Self> {
        let handle = backend::call(Call::PagingAttach, [spaces.shared().handle(), ranges.shared().handle()])?;
        Table::map(handle, system::cpu_count(), system::cpu_count()).map(Self)
    }

    /// Each CPU's log.
    pub fn logs(&self) -> impl ExactSizeIterator<Item = OpLog<'_>> {
        self.0.slots().iter().map(OpLog::from)
    }

    /// Moves up to `frames` free frames to the PCache of this thread's CPU, and returns how many it then holds.
    /// Zero means that memory has run out.
    pub fn refill(&self, frames: usize) -> Result<usize> {
        backend::call(Call::PCacheRefill, [frames as u64]).map(|held| held as usize)
    }
}

/// One CPU's OPLog. It can only be read, since in IC0 no mapping keeps a store from the frames beside it.
#[derive(Clone, Copy, Debug)]
pub struct OpLog<'a>(&'a CpuPaging);

impl<'a> From<&'a CpuPaging> for OpLog<'a> {
    fn from(cpu: &'a CpuPaging) -> Self {
        Self(cpu)
    }
}

impl OpLog<'_> {
    /// How many entries were ever appended.
    pub fn appended(self) -> u64 {
        self.0.logged.load(Ordering::Acquire)
    }

    /// The entry with this number, or a later one in its place: a space's slot, and a count of faults.
    pub fn entry(self, number: u64) -> (u32, u32) {
        let word = self.0.log[number as usize % OPLOG_ENTRIES].load(Ordering::Relaxed);
        ((word >> 32) as u32, word as u32)
    }
}

/// The page tables of one program. Dropping it drops every page. Addresses and lengths are page-aligned.
#[derive(Debug)]
pub struct AddressSpace(Owned);

impl AddressSpace {
    /// An empty space whose faults are resolved from this slot of the table of [`VSpace`].
    pub fn new(slot: u32) -> Result<Self> {
        backend::call(Call::SpaceCreate, [slot.into()]).map(|handle| Self(Owned(handle)))
    }

    /// Lets the shim run threads in it.
    pub fn shared(&self) -> Shared<Self> {
        Shared::from_handle(self.0.0)
    }

    /// Drops the pages. The cost follows the pages present, not the length.
    pub fn unmap(&self, start: u64, length: u64) -> Result<()> {
        backend::call(Call::SpaceUnmap, [self.0.0, start, length]).map(drop)
    }

    /// Takes from present pages any access that is not listed. More access needs no call: faults grant it.
    pub fn restrict(&self, start: u64, length: u64, access: Access) -> Result<()> {
        backend::call(Call::SpaceRestrict, [self.0.0, start, length, access.bits().into()]).map(drop)
    }

    /// Shares the private pages, copy-on-write, with a space that has none there. Objects' pages fault in again.
    pub fn share(&self, with: &Self, start: u64, length: u64) -> Result<()> {
        backend::call(Call::SpaceShare, [self.0.0, with.0.0, start, length]).map(drop)
    }

    /// Moves the private pages to a separate, empty range, all or none. Objects' pages fault in again.
    pub fn relocate(&self, from: u64, to: u64, length: u64) -> Result<()> {
        backend::call(Call::SpaceMove, [self.0.0, from, to, length]).map(drop)
    }

    /// Writes at any address, as the program would. The ranges must not be in the middle of a change.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let arguments = [self.0.0, address, bytes.as_ptr() as u64, bytes.len() as u64];
        // SAFETY: the core only reads the slice.
        unsafe { backend::call_with_memory(Call::SpaceWrite, arguments) }.map(drop)
    }

    /// Counts the pages that are present.
    pub fn census(&self, start: u64, length: u64) -> Result<Census> {
        let mut census = Census::default();
        // SAFETY: the core writes one `Census`, of which any bytes are a value.
        unsafe { backend::call_with_memory(Call::SpaceCensus, [self.0.0, start, length, &raw mut census as u64]) }?;
        Ok(census)
    }
}
