//! Signals that have been sent and not yet taken, with what each says about itself.

use super::SignalSet;
use super::charge::Charge;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use linux_raw_sys::general::*;
use tessera_api::{Pid, SignalInfo};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, TryGrow};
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
    /// Non-zero if a timer waits for it to be taken. Programs see only padding here.
    pub(super) awaited: u32,
    /// The sender's pid and uid and then a value, or the address of a fault.
    pub fields: [u64; 4],
}

impl Info {
    /// The zeros that complete a `siginfo_t`.
    pub const PADDING: usize = size_of::<linux_raw_sys::general::siginfo>() - size_of::<Self>();

    /// A signal that says only an address, or with zero nothing.
    #[inline(always)]
    pub fn at(signal: u32, code: u32, address: u64) -> Self {
        Self { signal, error: 0, code: code as i32, awaited: 0, fields: [address, 0, 0, 0] }
    }

    /// The same signal as a service describes it.
    pub fn summary(&self) -> SignalInfo {
        let [sender, value, ..] = self.fields;
        let (process, user) = (Pid(sender as u32), (sender >> 32) as u32);
        SignalInfo { signal: self.signal, code: self.code, process, user, value }
    }

    /// What a program has written, as a signal to send.
    pub(super) fn passed_off_as(self, signal: u32) -> Self {
        Self { signal, awaited: 0, ..self }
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
}

impl From<SignalInfo> for Info {
    #[inline(always)]
    fn from(SignalInfo { signal, code, process, user, value }: SignalInfo) -> Self {
        Self { signal, error: 0, code, awaited: 0, fields: [u64::from(user) << 32 | u64::from(process.0), value, 0, 0] }
    }
}

/// Signals of one number that wait in turn, each with the room that it takes up.
struct Line {
    signal: u32,
    entries: VecDeque<(Info, Arc<Charge>)>,
}

/// Pending signals. One may be pending without an entry, if there was no room for that.
#[derive(Default)]
pub struct Queue {
    signals: SignalSet,
    /// Those that were added when none of their number was pending, and are not counted.
    singles: Vec<Info>,
    /// Real-time signals, and those of POSIX timers. No line is empty.
    lines: Vec<Line>,
}

impl Queue {
    /// Which are pending.
    #[inline(always)]
    pub fn signals(&self) -> SignalSet {
        self.signals
    }

    /// Adds a signal unless it is pending already, and says whether it did.
    #[inline]
    pub fn add(&mut self, info: &Info) -> bool {
        !self.mark(info.signal) && self.singles.try_push(*info).is_ok()
    }

    /// Makes a signal pending without an entry, and says whether it was before.
    #[inline(always)]
    pub fn mark(&mut self, signal: u32) -> bool {
        let before = self.signals;
        self.signals = before | SignalSet::only(signal);
        before.contains(signal)
    }

    /// Adds a signal behind the others of its number.
    pub fn append(&mut self, info: &Info, room: Arc<Charge>) -> Result<()> {
        match self.lines.iter_mut().find(|line| line.signal == info.signal) {
            Some(line) => line.entries.try_push((*info, room))?,
            None => {
                let mut entries = VecDeque::new();
                entries.try_push((*info, room))?;
                self.lines.try_push(Line { signal: info.signal, entries })?;
            }
        }
        self.mark(info.signal);
        Ok(())
    }

    /// Takes the first of the wanted signals.
    #[inline(always)]
    pub fn take(&mut self, wanted: SignalSet) -> Option<Info> {
        let signal = (self.signals & wanted).first()?;
        self.signals = self.signals & !SignalSet::only(signal);
        let mut info = match self.singles.iter().position(|entry| entry.signal == signal) {
            Some(index) if index + 1 == self.singles.len() => self.singles.pop(),
            index => index.map(|index| self.singles.swap_remove(index)),
        };
        if !self.lines.is_empty() {
            self.serve_line(signal, &mut info);
        }
        info.or_else(|| Some(Info::at(signal, SI_USER, 0)))
    }

    /// Takes the first of a line unless a signal is `taken` already, and leaves the rest pending.
    #[inline(never)]
    fn serve_line(&mut self, signal: u32, taken: &mut Option<Info>) {
        let Some(index) = self.lines.iter().position(|line| line.signal == signal) else { return };
        let entries = &mut self.lines[index].entries;
        *taken = taken.or_else(|| entries.pop_front().map(|(info, _)| info));
        if entries.is_empty() {
            self.lines.swap_remove(index);
        } else {
            self.mark(signal);
        }
    }

    /// Drops every instance of these signals.
    pub fn discard(&mut self, signals: SignalSet) {
        if !(self.signals & signals).is_empty() {
            self.signals = self.signals & !signals;
            self.singles.retain(|entry| !signals.contains(entry.signal));
            self.lines.retain(|line| !signals.contains(line.signal));
        }
    }

    /// Drops the signals of POSIX timers.
    pub fn discard_from_posix_timers(&mut self) {
        self.lines.retain_mut(|Line { signal, entries }| {
            entries.retain(|(info, _)| info.code != SI_TIMER);
            if entries.is_empty() && !self.singles.iter().any(|single| single.signal == *signal) {
                self.signals = self.signals & !SignalSet::only(*signal);
            }
            !entries.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::signal::Accounts;
    use alloc::boxed::Box;
    use tessera_api::errno::EAGAIN;
    use tessera_sdk::fallible::{try_arc, try_box};

    const USER: u32 = 8;

    fn queued(signal: u32, value: u64) -> Info {
        SignalInfo { signal, code: SI_QUEUE, process: Pid(7), user: USER, value }.into()
    }

    fn queue_of(infos: &[Info]) -> (Queue, &'static Accounts) {
        let (mut queue, accounts) = (Queue::default(), &*Box::leak(try_box(Accounts::default()).unwrap()));
        for info in infos {
            if info.signal >= SIGRTMIN || info.code == SI_TIMER {
                queue.append(info, try_arc(accounts.charge(USER, 10).unwrap()).unwrap()).unwrap();
            } else {
                queue.add(info);
            }
        }
        (queue, accounts)
    }

    fn drain(queue: &mut Queue) -> Vec<Info> {
        core::iter::from_fn(|| queue.take(SignalSet::ALL)).collect()
    }

    #[test]
    fn standard_signals_merge_and_real_time_ones_keep_their_order() {
        let sent = [(40, 1), (SIGUSR1, 2), (40, 3), (SIGUSR1, 4), (35, 5)].map(|(signal, value)| queued(signal, value));
        let (mut queue, _) = queue_of(&sent);
        assert_eq!(queue.take(SignalSet::only(SIGINT)), None);
        assert_eq!(drain(&mut queue), [queued(SIGUSR1, 2), queued(35, 5), queued(40, 1), queued(40, 3)]);
        assert!(queue.signals().is_empty());
    }

    #[test]
    fn discarding_drops_every_instance_and_gives_back_its_room() {
        let (mut queue, accounts) = queue_of(&[40, 41, 40].map(|signal| queued(signal, 0)));
        assert_eq!((accounts.charge(USER, 3).err(), accounts.charge(USER + 1, 3).err()), (Some(EAGAIN), None));
        queue.discard(SignalSet::only(40));
        assert_eq!(accounts.count(USER), 1);
        assert_eq!(drain(&mut queue), [queued(41, 0)]);
        assert_eq!(accounts.count(USER), 0);
    }

    #[test]
    fn a_summary_keeps_the_sender_and_the_value() {
        assert_eq!(Info::from(queued(40, 9).summary()), queued(40, 9));
    }

    #[test]
    fn a_timer_queues_even_a_standard_signal_until_exec() {
        let timer = |signal| Info::at(signal, SI_TIMER as u32, 0);
        let sent = [queued(SIGALRM, 1), timer(SIGALRM), timer(40)];
        assert_eq!(drain(&mut queue_of(&sent).0), sent);
        let (mut queue, _) = queue_of(&sent);
        queue.discard_from_posix_timers();
        assert_eq!(drain(&mut queue), [queued(SIGALRM, 1)]);
    }
}
