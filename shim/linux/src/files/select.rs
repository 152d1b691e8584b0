//! `pselect6`.

use super::buffer::Buffer;
use super::slots::GROUP;
use super::watch::{apply_mask, deadline, report_remaining, until_ready};
use crate::Task;
use crate::dispatch::Handler;
use crate::time::Timespec;
use crate::user::UserPtr;
use linux_raw_sys::general::{
    POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT, POLLPRI, POLLRDBAND, POLLRDNORM, POLLWRBAND, POLLWRNORM,
};
use tessera_api::errno::{EBADF, EINVAL};
use tessera_sdk::Result;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! { __NR_pselect6 => select_with_mask };

/// A bitmap of descriptors in a program's memory, or null.
pub type Set = UserPtr<u64>;

/// The events that count for the sets of readers, of writers and of exceptions.
const SET_EVENTS: [u32; 3] = [
    POLLIN | POLLRDNORM | POLLRDBAND | POLLHUP | POLLERR | POLLNVAL,
    POLLOUT | POLLWRNORM | POLLWRBAND | POLLERR | POLLNVAL,
    POLLPRI | POLLNVAL,
];

fn select_with_mask(
    task: &mut Task,
    count: i32,
    readers: Set,
    writers: Set,
    exceptions: Set,
    timeout: UserPtr<Timespec>,
    mask: UserPtr<[usize; 2]>,
) -> Result<usize> {
    let [mask, mask_size] = mask.read_optional(task)?.unwrap_or_default();
    let deadline = deadline(timeout.read_optional(task)?.map(|time| time.to_nanoseconds()).transpose()?);
    apply_mask(task, UserPtr::new(mask), mask_size)?;
    let outcome = select(task, count, [readers, writers, exceptions], deadline);
    report_remaining(task, timeout, Timespec::from_nanoseconds, deadline, outcome)
}

/// Waits for the descriptors below `count` in the sets, and leaves in them those that are ready.
pub fn select(task: &Task, count: i32, sets: [Set; 3], deadline: u64) -> Result<usize> {
    let count = usize::try_from(count).map_err(|_| EINVAL)?.min(task.files.descriptors.inspect(|slots| slots.span()));
    if count == 0 {
        return until_ready(task, deadline, |_| Ok(0));
    }
    let groups = count.div_ceil(GROUP);
    let mut buffer = Buffer::<u64, 12>::new();
    // Each half holds the three sets, one after the other.
    let (wanted, found) = buffer.room(6 * groups)?.split_at_mut(3 * groups);
    for (set, words) in sets.iter().zip(wanted.chunks_exact_mut(groups)).filter(|(set, _)| !set.is_null()) {
        set.read_slice(task, words)?;
        words[groups - 1] &= u64::MAX >> (groups * GROUP - count);
    }
    let mut is_first_scan = true;
    let ready = until_ready(task, deadline, |watch| {
        let mut ready = 0;
        for group in 0..groups {
            let places = [group, groups + group, 2 * groups + group];
            let marks = task.files.descriptors.inspect(|slots| slots.marks(group));
            let wanted = places.map(|place| wanted[place]);
            // A descriptor that is closed during the wait counts as ready instead.
            if is_first_scan && (wanted[0] | wanted[1] | wanted[2]) & !marks.used != 0 {
                return Err(EBADF);
            }
            let words = scan_group(wanted, marks.always_ready, |bit| watch.events((group * GROUP + bit) as i32))?;
            for (place, word) in places.into_iter().zip(words) {
                found[place] = word;
                ready += word.count_ones() as usize;
            }
        }
        is_first_scan = false;
        Ok(ready)
    })?;
    for (set, words) in sets.iter().zip(found.chunks_exact(groups)).filter(|(set, _)| !set.is_null()) {
        set.write_slice(task, words)?;
    }
    Ok(ready)
}

/// Which of one group's descriptors are ready, for each set. `events` is asked only about those that can block.
#[inline(always)]
fn scan_group(wanted: [u64; 3], always_ready: u64, mut events: impl FnMut(usize) -> Result<u32>) -> Result<[u64; 3]> {
    let mut found = [wanted[0] & always_ready, wanted[1] & always_ready, 0];
    let mut others = (wanted[0] | wanted[1] | wanted[2]) & !always_ready;
    while others != 0 {
        let bit = others.trailing_zeros();
        let events = events(bit as usize)?;
        for set in 0..3 {
            found[set] |= wanted[set] & u64::from(events & SET_EVENTS[set] != 0) << bit;
        }
        others &= others - 1;
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_never_blocks_is_ready_without_a_look_but_has_no_exceptions() {
        assert_eq!(scan_group([0b011, 0b110, 0b111], 0b111, |_| Err(EBADF)), Ok([0b011, 0b110, 0]));
    }

    #[test]
    fn each_set_keeps_the_descriptors_with_its_events() {
        let events = [0, POLLIN, POLLOUT, POLLHUP, POLLERR, POLLPRI];
        let scan = |wanted| scan_group(wanted, 0, |bit| Ok(events[bit]));
        assert_eq!(scan([0b11_1111; 3]), Ok([0b01_1010, 0b01_0100, 0b10_0000]));
        assert_eq!(scan([0b00_0100, 0b01_0010, 0]), Ok([0, 0b01_0000, 0]));
        assert_eq!(scan_group([1 << 63, 0, 0], 0, |_| Ok(POLLIN)), Ok([1 << 63, 0, 0]));
    }
}
