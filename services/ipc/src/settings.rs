//! The service's files under `/proc`.

use crate::IpcService;
use crate::queues::{LONGEST_MESSAGE, MOST_MESSAGES};
use crate::registry::MOST_OBJECTS;
use tessera_api::errno::EINVAL;
use tessera_api::{Report, Reports, SemaphoreOperation, Viewer, parse_tunable};
use tessera_sdk::Result;
use tessera_sdk::fallible::Text;

const INT_MAX: u32 = i32::MAX as u32;
/// The least that a limit on the length of POSIX messages may be.
const SHORTEST_LIMIT: u64 = 128;

/// A number in one of the service's locked parts, with its range.
macro_rules! tunable {
    ($path:literal, $part:ident $(.$field:ident)+, $range:expr) => {
        Report::tunable(
            $path,
            |service, _, text| writeln!(text, "{}", service.$part.lock()$(.$field)+),
            |service, text| parse_tunable(text, $range).map(|value| service.$part.lock()$(.$field)+ = value),
        )
    };
}

impl Reports for IpcService {
    const REPORTS: &[Report<Self>] = &[
        Report::new("sysvipc/msg", |service, _, text| service.messages.lock().list(text)),
        Report::new("sysvipc/sem", |service, _, text| service.semaphores.lock().list(text)),
        Report::new("sysvipc/shm", |service, _, text| service.shared_memory.lock().list(text)),
        tunable!("sys/kernel/msgmax", messages.longest_message, 0..=INT_MAX),
        tunable!("sys/kernel/msgmnb", messages.queue_bytes, 0..=INT_MAX),
        tunable!("sys/kernel/msgmni", messages.queues.limit, 0..=MOST_OBJECTS),
        Report::tunable("sys/kernel/sem", Self::show_semaphore_limits, Self::set_semaphore_limits),
        tunable!("sys/kernel/shmall", shared_memory.most_pages, ..),
        tunable!("sys/kernel/shmmax", shared_memory.largest, ..),
        tunable!("sys/kernel/shmmni", shared_memory.segments.limit, 0..=MOST_OBJECTS),
        tunable!("sys/fs/mqueue/msg_default", queues.default_messages, 1..=MOST_MESSAGES),
        tunable!("sys/fs/mqueue/msg_max", queues.most_messages, 1..=MOST_MESSAGES),
        tunable!("sys/fs/mqueue/msgsize_default", queues.default_size, SHORTEST_LIMIT..=LONGEST_MESSAGE),
        tunable!("sys/fs/mqueue/msgsize_max", queues.longest_message, SHORTEST_LIMIT..=LONGEST_MESSAGE),
        tunable!("sys/fs/mqueue/queues_max", queues.most_queues, 0..=INT_MAX.into()),
    ];
}

impl IpcService {
    fn show_semaphore_limits(&self, _: Viewer, text: &mut Text) -> Result<()> {
        let all = self.semaphores.lock();
        writeln!(text, "{}\t{}\t{}\t{}", all.most_in_set, all.most_in_all, all.most_operations, all.sets.limit)
    }

    /// Sets as many of the four as are given, or none.
    fn set_semaphore_limits(&self, text: &[u8]) -> Result<()> {
        let mut all = self.semaphores.lock();
        let mut limits = [all.most_in_set, all.most_in_all, all.most_operations, all.sets.limit];
        let highest = [INT_MAX, INT_MAX, SemaphoreOperation::MOST as u32, MOST_OBJECTS];
        for (index, word) in text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).enumerate() {
            limits[index] = parse_tunable(word, 0..=*highest.get(index).ok_or(EINVAL)?)?;
        }
        [all.most_in_set, all.most_in_all, all.most_operations, all.sets.limit] = limits;
        Ok(())
    }
}
