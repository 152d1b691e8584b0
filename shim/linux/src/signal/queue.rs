//! Signals that have been sent and not yet taken, with what each says about itself.

use super::SignalSet;
use alloc::vec::Vec;
use linux_raw_sys::general::*;
use tessera_api::errno::EAGAIN;
use tessera_api::{Pid, SignalInfo};
use tessera_sdk::Result;
use tessera_sdk::fallible::TryGrow;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The part of a `siginfo_t` that has a meaning. The rest of its 128 bytes are zeros.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Info {
    /// The number.
    pub signal: u32,
    /// An error number, which only a program gives.
    pub error: i32,
    /// Where it came from. Only the system gives codes above zero.
    pub code: i32,
    padding: u32,
    /// The sender's pid and uid and then a value, or the address of a fault.
    pub fields: [u64; 4],
}

impl Info {
    /// The zeros that complete a `siginfo_t`.
    pub const PADDING: usize = size_of::<linux_raw_sys::general::siginfo>() - size_of::<Self>();

    /// A signal that says only an address, or with zero nothing.
    #[inline(always)]
    pub fn at(signal: u32, code: u32, address: u64) -> Self {
        Self { signal, error: 0, code: code as i32, padding: 0, fields: [address, 0, 0, 0] }
    }

    /// What a program has written, as a signal to send.
    pub(super) fn passed_off_as(self, signal: u32) -> Self {
        Self { signal, padding: 0, ..self }
    }

    /// Whether Linux knows which fields a signal with this code has.
    pub(super) fn is_of_known_kind(&self) -> bool {
        let last_code = match self.signal {
            SIGILL => NSIGILL,
            SIGFPE => NSIGFPE,
            SIGSEGV => NSIGSEGV,
            SIGBUS => NSIGBUS,
            SIGTRAP => NSIGTRAP,
            SIGCHLD => NSIGCHLD,
            SIGSYS => NSIGSYS,
            _ => NSIGPOLL,
        };
        (SI_DETHREAD..=last_code as i32).contains(&self.code) || [SI_KERNEL as i32, SI_ASYNCNL].contains(&self.code)
    }

    /// The same signal as a service describes it.
    pub fn summary(&self) -> SignalInfo {
        let [sender, value, ..] = self.fields;
        let (process, user) = (Pid(sender as u32), (sender >> 32) as u32);
        SignalInfo { signal: self.signal, code: self.code, process, user, value }
    }
}

impl From<SignalInfo> for Info {
    #[inline(always)]
    fn from(SignalInfo { signal, code, process, user, value }: SignalInfo) -> Self {
        Self { signal, error: 0, code, padding: 0, fields: [u64::from(user) << 32 | u64::from(process.0), value, 0, 0] }
    }
}

/// How many queued signals each user has.
#[derive(Default)]
pub struct Accounts {}

/// Pending signals. One may be pending without an entry, if there was no room for that.
#[derive(Default)]
pub struct Queue {
    signals: SignalSet,
    entries: Vec<Info>,
    pub(super) listeners: super::Listeners,
}

impl Queue {
    /// Which are pending.
    #[inline(always)]
    pub fn signals(&self) -> SignalSet {
        self.signals
    }

    /// Adds a signal. Only real-time ones can be pending twice, and only they count against `limit`.
    #[inline]
    pub fn add(&mut self, info: &Info, limit: u64) -> Result<()> {
        let real_time = info.signal >= SIGRTMIN;
        if !real_time && self.signals.contains(info.signal) {
            return Ok(());
        }
        let entered = (!real_time || (self.entries.len() as u64) < limit) && self.entries.try_push(*info).is_ok();
        // `kill` cannot fail for lack of room: the signal then arrives without its sender.
        if !entered && real_time && info.code != SI_USER as i32 {
            return Err(EAGAIN);
        }
        self.signals = self.signals | SignalSet::only(info.signal);
        Ok(())
    }

    /// Takes the first of the wanted signals.
    #[inline(always)]
    pub fn take(&mut self, wanted: SignalSet) -> Option<Info> {
        let signal = (self.signals & wanted).first()?;
        let info = match self.entries.iter().position(|entry| entry.signal == signal) {
            Some(index) if index + 1 == self.entries.len() => self.entries.pop(),
            Some(index) => Some(self.entries.remove(index)),
            None => Some(Info::at(signal, SI_USER, 0)),
        };
        if !self.entries.iter().any(|entry| entry.signal == signal) {
            self.signals = self.signals & !SignalSet::only(signal);
        }
        info
    }

    /// Drops every instance of these signals.
    pub fn discard(&mut self, signals: SignalSet) {
        if !(self.signals & signals).is_empty() {
            self.signals = self.signals & !signals;
            self.entries.retain(|entry| !signals.contains(entry.signal));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queued(signal: u32, value: u64) -> Info {
        SignalInfo { signal, code: SI_QUEUE, process: Pid(7), user: 8, value }.into()
    }

    fn drain(queue: &mut Queue) -> Vec<Info> {
        core::iter::from_fn(|| queue.take(SignalSet::ALL)).collect()
    }

    #[test]
    fn standard_signals_merge_and_real_time_ones_keep_their_order() {
        let mut queue = Queue::default();
        for (signal, value) in [(40, 1), (SIGUSR1, 2), (40, 3), (SIGUSR1, 4), (35, 5)] {
            queue.add(&queued(signal, value), 10).unwrap();
        }
        assert_eq!(queue.take(SignalSet::only(SIGINT)), None);
        assert_eq!(drain(&mut queue), [queued(SIGUSR1, 2), queued(35, 5), queued(40, 1), queued(40, 3)]);
        assert!(queue.signals().is_empty());
    }

    #[test]
    fn a_full_queue_refuses_sigqueue_but_not_kill() {
        let mut queue = Queue::default();
        assert_eq!(queue.add(&queued(40, 1), 0), Err(EAGAIN));
        assert_eq!(queue.add(&Info::at(41, SI_USER, 9), 0), Ok(()));
        assert_eq!(queue.add(&queued(SIGINT, 2), 0), Ok(()));
        assert_eq!(drain(&mut queue), [queued(SIGINT, 2), Info::at(41, SI_USER, 0)]);
    }

    #[test]
    fn discarding_drops_every_instance_and_nothing_else() {
        let mut queue = Queue::default();
        [40, 41, 40].into_iter().for_each(|signal| queue.add(&queued(signal, 0), 10).unwrap());
        queue.discard(SignalSet::only(40));
        assert_eq!(drain(&mut queue), [queued(41, 0)]);
    }

    #[test]
    fn a_summary_keeps_the_sender_and_the_value() {
        assert_eq!(Info::from(queued(40, 9).summary()), queued(40, 9));
    }
}
