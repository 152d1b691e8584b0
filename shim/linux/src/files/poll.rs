//! `ppoll`.

use super::buffer::Buffer;
use super::watch::{apply_mask, deadline, report_remaining, until_ready};
use crate::Task;
use crate::dispatch::Handler;
use crate::time::Timespec;
use crate::user::UserPtr;
use linux_raw_sys::general::{POLLERR, POLLHUP, POLLNVAL, pollfd};
use tessera_api::errno::EINVAL;
use tessera_sdk::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_ppoll => poll_with_mask };

/// Linux's `struct pollfd`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Entry {
    descriptor: i32,
    wanted: u16,
    found: u16,
}

same_layout!(Entry, pollfd, descriptor: fd, wanted: events, found: revents);

fn poll_with_mask(
    task: &mut Task,
    entries: UserPtr<Entry>,
    count: u32,
    timeout: UserPtr<Timespec>,
    mask: UserPtr<u64>,
    mask_size: usize,
) -> Result<usize> {
    let deadline = deadline(timeout.read_optional(task)?.map(|time| time.to_nanoseconds()).transpose()?);
    apply_mask(task, mask, mask_size)?;
    report_remaining(task, timeout, Timespec::from_nanoseconds, deadline, poll(task, entries, count, deadline))
}

/// Waits for the entries, and stores what was found in them.
pub fn poll(task: &Task, pointer: UserPtr<Entry>, count: u32, deadline: u64) -> Result<usize> {
    if count as usize > super::descriptors::limit(task) {
        return Err(EINVAL);
    }
    if count == 0 {
        return until_ready(task, deadline, |_| Ok(0));
    }
    let mut buffer = Buffer::<Entry, 8>::new();
    let entries = buffer.room(count as usize)?;
    pointer.read_slice(task, entries)?;
    let outcome = until_ready(task, deadline, |watch| {
        let mut ready = 0;
        for entry in entries.iter_mut() {
            let events = if entry.descriptor < 0 { 0 } else { watch.events(entry.descriptor)? };
            entry.found = (events & (u32::from(entry.wanted) | POLLERR | POLLHUP | POLLNVAL)) as u16;
            ready += usize::from(entry.found != 0);
        }
        Ok(ready)
    });
    pointer.write_slice(task, entries).and(outcome)
}
