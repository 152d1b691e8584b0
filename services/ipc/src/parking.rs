//! The threads that wait. Each waits for one thing at a time, so its own number names its word and its message.

use crate::mailbox::Message;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, Release};
use tessera_api::errno::EIDRM;
use tessera_api::{PENDING, PID_LIMIT, Pid, Received, outcome_word};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::sync::Mutex;
use tessera_sdk::{LeaseMut, Result, Shared, Table, Token};

pub struct Parking {
    outcomes: Table<AtomicU32>,
    /// What receivers were given, which outlasts the queue that it came through.
    deliveries: Mutex<Vec<Option<Message>>>,
}

impl Parking {
    /// After a restart, whatever a thread was waiting for has been removed.
    pub fn new() -> Result<Self> {
        let parking = Self { outcomes: Table::new(PID_LIMIT as usize)?, deliveries: Mutex::default() };
        for word in parking.outcomes.slots() {
            // One that has been settled may not have been woken.
            let _ = word.compare_exchange(PENDING, outcome_word(Err(EIDRM)), Release, Relaxed);
            parking.outcomes.wake(word);
        }
        Ok(parking)
    }

    pub fn shared(&self) -> Shared<Token> {
        self.outcomes.shared()
    }

    /// Readies a thread's word. Hold the lock under which its request will be found.
    pub fn park(&self, thread: Pid) -> Result<()> {
        self.outcomes.reach(thread.0).map(|word| word.store(PENDING, Relaxed))
    }

    /// The same, with room for a message.
    pub fn park_receiver(&self, thread: Pid) -> Result<()> {
        self.park(thread)?;
        let mut deliveries = self.deliveries.lock();
        let length = deliveries.len().max(thread.0 as usize + 1);
        deliveries.try_resize_with(length, || None)
    }

    /// Ends the wait of a thread whose request has been taken off its list.
    pub fn settle(&self, thread: Pid, outcome: Result<()>) {
        if let Some(word) = self.outcomes.get(thread.0) {
            word.store(outcome_word(outcome), Release);
            self.outcomes.wake(word);
        }
    }

    /// Ends the wait of a receiver.
    pub fn deliver(&self, thread: Pid, message: Message) {
        self.deliveries.lock()[thread.0 as usize] = Some(message);
        self.settle(thread, Ok(()));
    }

    pub fn collect(&self, thread: Pid, into: LeaseMut<'_>) -> Result<Received> {
        // If there is none, it was lost with its queue in a restart.
        let mut deliveries = self.deliveries.lock();
        let delivery = deliveries.get_mut(thread.0 as usize).ok_or(EIDRM)?;
        delivery.as_ref().ok_or(EIDRM)?.copy_to(into).inspect(|_| *delivery = None)
    }

    #[cfg(test)]
    pub fn outcome(&self, thread: u32) -> Option<Result<()>> {
        tessera_api::word_outcome(self.outcomes.get(thread)?.load(Relaxed))
    }
}
