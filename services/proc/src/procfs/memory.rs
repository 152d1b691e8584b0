//! The files that show a process's address space.

use super::layout::{File, Subject};
use crate::ProcessManager;
use alloc::vec::Vec;
use tessera_api::errno::{EINVAL, EIO, ESRCH};
use tessera_api::{Inspected, Landmarks, Viewer, copy_out};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::{Lease, LeaseMut, PAGE_SIZE, Result};

/// A space that has gone reads as empty.
pub fn empty_if_gone(length: Result<usize>) -> Result<usize> {
    if length == Err(ESRCH) { Ok(0) } else { length }
}

/// The result of a transfer that may have met a bad page at once.
fn transferred(wanted: usize, count: usize) -> Result<usize> {
    if count == 0 && wanted != 0 { Err(EIO) } else { Ok(count) }
}

impl ProcessManager {
    /// Works on the space that a subject had after that many `exec`s, if it still has it and the viewer may look.
    pub(super) fn with_space(
        &self,
        viewer: Viewer,
        subject: Subject,
        execs: u32,
        work: impl FnOnce(Inspected) -> Result<usize>,
    ) -> Result<usize> {
        let find = || {
            let state = self.state.lock();
            let same = state.living(state.process_of(subject)?)?.execs == execs;
            if same { state.open_to(viewer, subject) } else { Err(ESRCH) }
        };
        empty_if_gone(find().and_then(work))
    }

    pub(super) fn space_contents(&self, target: Inspected, file: File, into: LeaseMut<'_>) -> Result<usize> {
        let (Inspected { process, space, .. }, memory) = (target, self.needs.memory);
        // This also finds out whether the space is still there.
        let Landmarks { environment, end, .. } = self.needs.inspection.landmarks(process, space)?;
        match file {
            File::AuxiliaryVector => self.needs.inspection.auxiliary_vector(process, space, into),
            File::Environment => self.copy_range(target, environment, end, into),
            File::Mappings => memory.describe(space, into),
            File::Pages | File::PageTotals => memory.describe_pages(space, file == File::PageTotals, into),
            _ => Err(EINVAL),
        }
    }

    pub(super) fn arguments(&self, target: Inspected, into: LeaseMut<'_>) -> Result<usize> {
        let Landmarks { arguments, environment, end, .. } =
            self.needs.inspection.landmarks(target.process, target.space)?;
        let mut last = [0];
        self.copy_range(target, environment.saturating_sub(1), environment, last.as_mut_slice().into())?;
        if last == [0] {
            return self.copy_range(target, arguments, environment, into);
        }
        // The program has written a title over its arguments, and on into its environment.
        let mut title = Vec::new();
        title.try_resize_with(PAGE_SIZE, || 0)?;
        let length = self.copy_range(target, arguments, end, title.as_mut_slice().into())?;
        title.truncate(length);
        copy_out(title.split_inclusive(|&byte| byte == 0).next().unwrap_or_default(), into)
    }

    /// Copies as much of a range as fits, and returns its length up to any bad page that was met.
    fn copy_range(&self, target: Inspected, start: u64, end: u64, mut into: LeaseMut<'_>) -> Result<usize> {
        let length = end.saturating_sub(start) as usize;
        let wanted = length.min(into.len());
        let count = self.needs.inspection.read_memory(target.process, target.space, start, into.slice(0, wanted)?)?;
        Ok(if count == wanted { length } else { count })
    }

    pub(super) fn read_memory(&self, target: Inspected, address: u64, into: LeaseMut<'_>) -> Result<usize> {
        transferred(into.len(), self.needs.inspection.read_memory(target.process, target.space, address, into)?)
    }

    pub(super) fn write_memory(&self, target: Inspected, address: u64, from: Lease<'_>) -> Result<usize> {
        transferred(from.len(), self.needs.inspection.write_memory(target.process, target.space, address, from)?)
    }
}
