//! The tunables under `/proc/sys`, and the count of promised memory that some of them limit.

use crate::MemoryManager;
use crate::layout::{LOWEST_CHOSEN, USER_END};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use linux_raw_sys::general::{OVERCOMMIT_ALWAYS, OVERCOMMIT_GUESS, OVERCOMMIT_NEVER};
use tessera_api::errno::ENOMEM;
use tessera_api::{Report, Reports, parse_tunable};
use tessera_sdk::Result;

/// The most mappings in one space, unless that is tuned.
pub const MAX_MAPPINGS: u32 = 65530;
/// The level of randomisation at which the heap too moves.
pub const RANDOM_HEAP: u64 = 2;

pub struct Settings {
    /// Zero for a fixed layout, up to [`RANDOM_HEAP`].
    pub randomisation: AtomicU64,
    /// The lowest address that an ordinary caller may map.
    pub lowest_address: AtomicU64,
    pub max_mappings: AtomicU64,
    pub overcommit: AtomicU64,
    /// What may be promised when overcommit is forbidden: a percentage of RAM, unless the next is not zero.
    commit_ratio: AtomicU64,
    commit_kibibytes: AtomicU64,
    /// The bytes that have been promised.
    pub committed: AtomicU64,
    /// The size of RAM.
    memory_bytes: u64,
}

impl Settings {
    pub fn new(memory_bytes: u64, is_random: bool) -> Self {
        Self {
            randomisation: AtomicU64::new(if is_random { RANDOM_HEAP } else { 0 }),
            lowest_address: AtomicU64::new(LOWEST_CHOSEN),
            max_mappings: AtomicU64::new(MAX_MAPPINGS.into()),
            overcommit: AtomicU64::new(OVERCOMMIT_GUESS.into()),
            commit_ratio: AtomicU64::new(50),
            commit_kibibytes: AtomicU64::new(0),
            committed: AtomicU64::new(0),
            memory_bytes,
        }
    }

    /// Whether every promise must be one that can be kept, so that no mapping is exempt.
    pub fn is_strict(&self) -> bool {
        self.overcommit.load(Relaxed) == OVERCOMMIT_NEVER.into()
    }

    pub fn commit_limit(&self) -> u64 {
        match self.commit_kibibytes.load(Relaxed) {
            0 => self.memory_bytes.saturating_mul(self.commit_ratio.load(Relaxed)) / 100,
            kibibytes => kibibytes.saturating_mul(1024),
        }
    }

    /// Checks that so many more bytes may be promised. The usual guess refuses only what could never be met.
    #[inline]
    pub fn check_commit(&self, bytes: u64) -> Result<()> {
        let is_allowed = match self.overcommit.load(Relaxed) as u32 {
            OVERCOMMIT_GUESS => bytes <= self.memory_bytes,
            OVERCOMMIT_ALWAYS => true,
            _ => self.committed.load(Relaxed).saturating_add(bytes) < self.commit_limit(),
        };
        if is_allowed { Ok(()) } else { Err(ENOMEM) }
    }
}

/// A setting with its highest value, and another that writing it resets.
macro_rules! tunable {
    ($path:literal, $setting:ident, $highest:expr $(, $reset:ident)?) => {
        Report::tunable(
            $path,
            |service, _, text| writeln!(text, "{}", service.settings().$setting.load(Relaxed)),
            |service, text| {
                service.settings().$setting.store(parse_tunable(text, 0..=$highest)?, Relaxed);
                $(service.settings().$reset.store(0, Relaxed);)?
                Ok(())
            },
        )
    };
}

impl Reports for MemoryManager {
    const REPORTS: &[Report<Self>] = &[
        tunable!("sys/kernel/randomize_va_space", randomisation, RANDOM_HEAP),
        tunable!("sys/vm/max_map_count", max_mappings, i32::MAX as u64),
        tunable!("sys/vm/mmap_min_addr", lowest_address, USER_END),
        tunable!("sys/vm/overcommit_kbytes", commit_kibibytes, u64::MAX, commit_ratio),
        tunable!("sys/vm/overcommit_memory", overcommit, OVERCOMMIT_NEVER as u64),
        tunable!("sys/vm/overcommit_ratio", commit_ratio, i32::MAX as u64, commit_kibibytes),
    ];
}
