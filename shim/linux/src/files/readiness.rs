//! The words that say whether a description is ready: those in services' tokens, and the shim's own.

use super::watchers;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, Ordering};
use tessera_api::Stream;
use tessera_api::errno::EIO;
use tessera_api::readiness::{self, ALWAYS_READY, EVENTS, INPUT, OUTPUT, WAITER};
use tessera_core::sync::SpinLock;
use tessera_core::token::Token;
use tessera_core::wait::{self, Key};
use tessera_sdk::fallible::{TryGrow, try_box};
use tessera_sdk::{Error, Result};

/// A service's table of slots.
#[derive(Clone, Copy)]
pub struct SlotTable(&'static Token);

impl SlotTable {
    /// Fetches the table.
    pub fn of(stream: &dyn Stream) -> Result<Self> {
        let token = Token::from_handle(stream.readiness()?.handle())?;
        token.observe(|word| watchers::tell(Slot(word)));
        Ok(Self(token))
    }

    /// The slot that the service has numbered so, unless that is [`ALWAYS_READY`].
    #[inline]
    pub fn slot(self, index: u32) -> Result<Option<Slot>> {
        if index == ALWAYS_READY { Ok(None) } else { Ok(Some(Slot(self.0.slot(index).ok_or(EIO)?))) }
    }
}

/// A [readiness](tessera_api::readiness) word. Polling needs no more than this, whoever publishes it.
#[derive(Clone, Copy)]
pub struct Slot(&'static AtomicU32);

impl PartialEq for Slot {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.0, other.0)
    }
}

impl Slot {
    /// Tells slots apart.
    pub(super) fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// Sets bits that are the shim's, and returns what the word held.
    pub(super) fn set(self, bits: u32) -> u32 {
        self.0.fetch_or(bits, Ordering::AcqRel)
    }

    /// Clears such bits, and returns what the word held.
    pub(super) fn clear(self, bits: u32) -> u32 {
        self.0.fetch_and(!bits, Ordering::AcqRel)
    }

    /// The word now.
    #[inline(always)]
    pub fn load(self) -> u32 {
        self.0.load(Ordering::Acquire)
    }

    /// The `POLL*` events that hold now.
    #[inline(always)]
    pub fn events(self) -> u32 {
        self.load() & EVENTS
    }

    /// Asks for a wake-up at the next change, and returns what the word holds until then.
    pub fn watch(self) -> u32 {
        self.set(WAITER) | WAITER
    }

    /// Where that wake-up comes.
    pub fn key(self) -> Key {
        Key::of(self.0)
    }

    /// Sleeps, interruptibly and at most until the deadline, unless the word has changed since it held `seen`.
    #[inline]
    pub fn wait(self, seen: u32, deadline: u64) -> Result<()> {
        let watched = seen | WAITER;
        // Another sleeper may have set the bit first.
        if self.0.compare_exchange(seen, watched, Ordering::AcqRel, Ordering::Acquire).is_err_and(|now| now != watched)
        {
            return Ok(());
        }
        match wait::wait(self.key(), wait::ANY, || Ok(self.load() == watched), deadline, true) {
            Err(Error::CHANGED) => Ok(()),
            outcome => outcome,
        }
    }
}

/// The shim's own words. Like a token's they are never freed, so a [`Slot`] is always safe to read.
struct Pool {
    /// It has room for all.
    free: Vec<Slot>,
    total: usize,
}

static POOL: SpinLock<Pool> = SpinLock::new(Pool { free: Vec::new(), total: 0 });

impl Pool {
    const GROWTH: usize = 128;

    #[cold]
    fn grow(&mut self) -> Result<()> {
        self.free.try_make_room(self.total + Self::GROWTH)?;
        let words: &[_] = alloc::boxed::Box::leak(try_box([const { AtomicU32::new(0) }; Self::GROWTH])?);
        self.free.extend(words.iter().map(Slot));
        self.total += Self::GROWTH;
        Ok(())
    }
}

/// A slot that the shim itself publishes. Its methods never sleep, and may be called under a spin lock.
pub struct Beacon(Slot);

impl Beacon {
    /// One that shows these events.
    pub fn new(events: u32) -> Result<Self> {
        let mut pool = POOL.lock();
        if pool.free.is_empty() {
            pool.grow()?;
        }
        let slot = pool.free.pop().ok_or(Error::NO_MEMORY)?;
        readiness::change(slot.0, EVENTS, events, INPUT | OUTPUT);
        Ok(Self(slot))
    }

    /// Where others see it.
    pub fn slot(&self) -> Slot {
        self.0
    }

    /// As [`Readiness::publish`](readiness::Readiness::publish).
    pub fn publish(&self, events: u32) {
        self.announce(events, INPUT | OUTPUT);
    }

    /// As [`Readiness::change`](readiness::Readiness::change), for all events.
    pub fn announce(&self, events: u32, news: u32) {
        if readiness::change(self.0.0, EVENTS, events, news) {
            watchers::tell(self.0);
            wait::wake(self.0.key(), wait::ANY, usize::MAX);
        }
    }
}

impl Drop for Beacon {
    fn drop(&mut self) {
        // The room was made with the word.
        let _ = POOL.lock().free.try_push(self.0);
    }
}
