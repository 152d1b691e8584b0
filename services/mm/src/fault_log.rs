//! Reads the CPUs' OPLogs, in which the core counts the faults that it resolves alone.

use alloc::vec::Vec;
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::paging::{OPLOG_ENTRIES, OpLog};
use tessera_sdk::sync::Mutex;

const RING: u64 = OPLOG_ENTRIES as u64;

/// How far one log has been read. The entry that was newest then may have counted further, even for a later space in
/// the same slot, so it is read again and only the difference is reported.
#[derive(Default)]
struct Cursor {
    entry: u64,
    reported: u32,
}

pub struct FaultLog(Mutex<Vec<Cursor>>);

impl FaultLog {
    pub fn new(cpus: usize) -> Result<Self> {
        let mut cursors = Vec::new();
        cursors.try_resize_with(cpus, Cursor::default)?;
        Ok(Self(Mutex::new(cursors)))
    }

    /// Reports each fault since the last call once, by the slot of its space.
    pub fn drain<'a>(&self, logs: impl Iterator<Item = OpLog<'a>>, mut report: impl FnMut(u32, u32)) {
        for (cursor, log) in self.0.lock().iter_mut().zip(logs) {
            let logged = log.appended();
            // The ring's oldest entry is the one that the core overwrites next, so it counts as lost.
            for entry in cursor.entry.max(logged.saturating_sub(RING - 1))..logged {
                let (slot, faults) = log.entry(entry);
                let reported = if entry == cursor.entry { cursor.reported } else { 0 };
                *cursor = Cursor { entry, reported: faults };
                if cursor.reported > reported {
                    report(slot, cursor.reported - reported);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use core::sync::atomic::Ordering::Relaxed;
    use tessera_sdk::paging::CpuPaging;
    use zerocopy::FromZeros;

    fn append(cpu: &CpuPaging, slot: u64, faults: u64) {
        cpu.log[(cpu.logged.fetch_add(1, Relaxed) % RING) as usize].store(slot << 32 | faults, Relaxed);
    }

    fn drain(log: &FaultLog, cpus: &[CpuPaging]) -> [u32; 2] {
        let mut totals = [0; 2];
        log.drain(cpus.iter().map(OpLog::from), |slot, faults| totals[slot as usize] += faults);
        totals
    }

    #[test]
    fn an_entry_that_keeps_counting_reports_each_fault_once() {
        let (log, cpus) = (FaultLog::new(2).unwrap(), <[CpuPaging; 2]>::new_zeroed());
        assert_eq!(drain(&log, &cpus), [0, 0]);
        append(&cpus[0], 1, 5);
        append(&cpus[1], 1, 1);
        assert_eq!([drain(&log, &cpus), drain(&log, &cpus)], [[0, 6], [0, 0]]);
        cpus[0].log[0].fetch_add(2, Relaxed);
        append(&cpus[0], 0, 9);
        assert_eq!(drain(&log, &cpus), [9, 2]);
    }

    #[test]
    fn a_reader_that_was_lapped_resumes_with_what_is_left() {
        let (log, cpus) = (FaultLog::new(1).unwrap(), <[CpuPaging; 1]>::new_zeroed());
        append(&cpus[0], 0, 7);
        assert_eq!(drain(&log, &cpus), [7, 0]);
        (0..3 * RING).for_each(|_| append(&cpus[0], 1, 1));
        assert_eq!(drain(&log, &cpus), [0, RING as u32 - 1]);
    }
}
