//! The files that the service supplies to `/proc`, and the limits that can be set through them.

use crate::handles::HANDLE_LIMIT;
use crate::{FileService, control::ENTROPY};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tessera_api::{Report, Reports, parse_tunable};
use tessera_sdk::{PAGE_SIZE, Result, fallible::Text};

pub struct Tunables {
    /// The most bytes that an ordinary user may make a pipe hold.
    pub pipe_capacity: AtomicUsize,
    /// How long the holder of a lease has to give way, or zero for as long as it takes.
    pub lease_seconds: AtomicUsize,
    /// The most events in the queue of a new inotify instance.
    pub queued_events: AtomicUsize,
    /// The most instances of a user.
    pub watchers: AtomicUsize,
    /// The most watches of a user.
    pub watches: AtomicUsize,
}

impl Default for Tunables {
    fn default() -> Self {
        Self {
            pipe_capacity: (1 << 20).into(),
            lease_seconds: 45.into(),
            queued_events: 16_384.into(),
            watchers: 128.into(),
            watches: 65_536.into(),
        }
    }
}

/// A file for a field of [`Tunables`], which takes a number from `least` on, after `round`.
macro_rules! tunable {
    ($path:literal, $field:ident) => {
        tunable!($path, $field, 0, core::convert::identity)
    };
    ($path:literal, $field:ident, $least:expr, $round:expr) => {
        Report::tunable(
            $path,
            |fs, _, text| writeln!(text, "{}", fs.tunables.$field.load(Relaxed)),
            |fs, text| {
                let number = parse_tunable(text, $least..=i32::MAX as usize);
                number.map(|number| fs.tunables.$field.store($round(number), Relaxed))
            },
        )
    };
}

/// Writes random bits as a UUID of version 4.
fn write_uuid(text: &mut Text, [high, low]: [u64; 2]) -> Result<()> {
    let (high, low) = (high & !0xf000 | 0x4000, low >> 2 | 1 << 63);
    let [first, second, third] = [high >> 32, high >> 16 & 0xffff, high & 0xffff];
    writeln!(text, "{first:08x}-{second:04x}-{third:04x}-{:04x}-{:012x}", low >> 48, low << 16 >> 16)
}

impl Reports for FileService {
    const REPORTS: &[Report<Self>] = &[
        Report::new("filesystems", |fs, _, text| {
            fs.mountable().try_for_each(|kind| writeln!(text, "nodev\t{}", kind.name()))
        }),
        Report::new("locks", |fs, _, text| fs.describe_locks(text)),
        Report::new("sys/fs/file-max", |_, _, text| writeln!(text, "{HANDLE_LIMIT}")),
        Report::new("sys/fs/file-nr", |fs, _, text| {
            writeln!(text, "{}\t0\t{HANDLE_LIMIT}", fs.tree.lock().open_places().count())
        }),
        tunable!("sys/fs/inotify/max_queued_events", queued_events),
        tunable!("sys/fs/inotify/max_user_instances", watchers),
        tunable!("sys/fs/inotify/max_user_watches", watches),
        tunable!("sys/fs/lease-break-time", lease_seconds),
        tunable!("sys/fs/pipe-max-size", pipe_capacity, 1, |bytes: usize| bytes.next_power_of_two().max(PAGE_SIZE)),
        Report::new("sys/fs/protected_hardlinks", |_, _, text| writeln!(text, "1")),
        Report::new("sys/fs/protected_symlinks", |_, _, text| writeln!(text, "1")),
        Report::new("sys/kernel/random/boot_id", |fs, _, text| write_uuid(text, fs.boot_id)),
        Report::new("sys/kernel/random/entropy_avail", |_, _, text| writeln!(text, "{ENTROPY}")),
        Report::new("sys/kernel/random/poolsize", |_, _, text| writeln!(text, "{ENTROPY}")),
        Report::new("sys/kernel/random/uuid", |fs, _, text| {
            write_uuid(text, [(); 2].map(|()| fs.devices.generator.word()))
        }),
    ];
}
