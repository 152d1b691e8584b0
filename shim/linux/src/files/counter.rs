//! `eventfd`: a count that can be added to and waited for.

use super::{Beacon, Description, Files, Object, Request, Sink, Source, check_flags};
use crate::Task;
use crate::dispatch::Handler;
use core::sync::atomic::{AtomicU32, Ordering};
use linux_raw_sys::general::{EFD_CLOEXEC, EFD_NONBLOCK, EFD_SEMAPHORE, O_RDWR, POLLIN, POLLOUT};
use tessera_api::errno::{EAGAIN, EINVAL};
use tessera_api::readiness::{INPUT, OUTPUT};
use tessera_core::sync::SpinLock;
use tessera_sdk::Result;
use tessera_sdk::fallible::Text;
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    #[cfg(target_arch = "x86_64")]
    __NR_eventfd => |task: &mut Task, count: u32| create(task, count, 0),
    __NR_eventfd2 => create,
};

const MAX_COUNT: u64 = u64::MAX - 1;

struct Counter {
    count: SpinLock<u64>,
    beacon: Beacon,
    /// Whether a read takes only one.
    is_semaphore: bool,
    /// Tells counters apart in `/proc`.
    id: u32,
}

fn events(count: u64) -> u32 {
    (if count > 0 { POLLIN } else { 0 }) | if count < MAX_COUNT { POLLOUT } else { 0 }
}

impl Counter {
    /// Changes the count and returns the old one, or gives `EAGAIN` if `change` declines.
    fn update(&self, news: u32, change: impl FnOnce(u64) -> Option<u64>) -> Result<u64> {
        let mut count = self.count.lock();
        let new = change(*count).ok_or(EAGAIN)?;
        self.beacon.announce(events(new), news);
        Ok(core::mem::replace(&mut count, new))
    }

    /// Adds the number that is next in `from`, and must be a part by itself.
    fn add(&self, request: &Request<'_>, from: &mut Source<'_>) -> Result<()> {
        let mut amount = 0u64;
        if from.contiguous() != size_of::<u64>() {
            return Err(EINVAL);
        }
        from.peek(amount.as_mut_bytes())?;
        if amount > MAX_COUNT {
            return Err(EINVAL);
        }
        request.block(|| self.update(INPUT, |count| count.checked_add(amount).filter(|&sum| sum <= MAX_COUNT)))?;
        from.skip(size_of::<u64>());
        Ok(())
    }
}

impl Object for Counter {
    fn read(&self, request: &Request<'_>, into: &mut Sink<'_>) -> Result<usize> {
        if into.len() < size_of::<u64>() {
            return Err(EINVAL);
        }
        let share = |count| if self.is_semaphore { 1 } else { count };
        let old = request.block(|| self.update(OUTPUT, |count| (count > 0).then(|| count - share(count))))?;
        into.put(share(old).as_bytes())
    }

    fn write(&self, request: &Request<'_>, from: &mut Source<'_>) -> Result<usize> {
        let length = from.len();
        self.add(request, from)?;
        while from.len() > 0 && self.add(request, from).is_ok() {}
        Ok(length - from.len())
    }

    fn describe(&self, text: &mut Text) -> Result<()> {
        let (count, id, is_semaphore) = (*self.count.lock(), self.id, u8::from(self.is_semaphore));
        writeln!(text, "eventfd-count: {count:16x}\neventfd-id: {id}\neventfd-semaphore: {is_semaphore}")
    }
}

fn create(task: &mut Task, count: u32, flags: u32) -> Result<usize> {
    static NEXT_ID: AtomicU32 = AtomicU32::new(0);
    check_flags(flags, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE)?;
    let (beacon, id) = (Beacon::new(events(count.into()))?, NEXT_ID.fetch_add(1, Ordering::Relaxed));
    let slot = beacon.slot();
    let counter = Counter { count: SpinLock::new(count.into()), beacon, is_semaphore: flags & EFD_SEMAPHORE != 0, id };
    let description =
        Description::of_object(task, b"anon_inode:[eventfd]", O_RDWR | flags & EFD_NONBLOCK, slot, counter)?;
    Files::install(task, &description, flags & EFD_CLOEXEC != 0)
}
