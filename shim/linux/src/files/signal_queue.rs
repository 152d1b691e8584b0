//! `signalfd`: the pending signals of whichever thread reads it.

use super::probe::Probe;
use super::{Beacon, Description, Files, Object, Request, Sink, Slot, check_flags};
use crate::Task;
use crate::dispatch::Handler;
use crate::signal::{Info, Listener, SignalSet};
use crate::user::UserPtr;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use linux_raw_sys::general::{
    NSIGBUS, NSIGCHLD, NSIGFPE, NSIGILL, NSIGPOLL, NSIGSEGV, NSIGSYS, NSIGTRAP, O_CLOEXEC, O_NONBLOCK, O_RDWR, POLLIN,
    SI_SIGIO, SI_TIMER, SIGBUS, SIGCHLD, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP,
};
use tessera_api::errno::{EAGAIN, EINVAL};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Text, try_arc};
use zerocopy::{Immutable, IntoBytes};

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    #[cfg(target_arch = "x86_64")]
    __NR_signalfd => |task: &mut Task, descriptor: i32, mask: UserPtr<SignalSet>, size: usize| {
        create_or_change(task, descriptor, mask, size, 0)
    },
    __NR_signalfd4 => create_or_change,
};

/// Linux's `struct signalfd_siginfo`.
#[derive(Debug, Default, PartialEq, IntoBytes, Immutable)]
#[repr(C)]
struct Record {
    signal: u32,
    error: i32,
    code: i32,
    process: u32,
    user: u32,
    descriptor: u32,
    timer: u32,
    band: u32,
    overrun: u32,
    trap: u32,
    status: u32,
    integer: u32,
    pointer: u64,
    user_time: u64,
    system_time: u64,
    address: u64,
    address_bits: u32,
    call: u32,
    call_address: u64,
    architecture: u32,
    padding: [u32; 7],
}

const _: () = assert!(size_of::<Record>() == 128);

impl From<Info> for Record {
    fn from(Info { signal, error, code, fields: [first, second, third, fourth], .. }: Info) -> Self {
        let base = Self { signal, error, code, ..Self::default() };
        let (low, high, value) = (first as u32, (first >> 32) as u32, second as u32);
        let is_up_to = |last: u32| (1..=last).contains(&(code as u32));
        let fault_codes = match signal {
            SIGILL => NSIGILL,
            SIGFPE => NSIGFPE,
            SIGSEGV => NSIGSEGV,
            SIGBUS => NSIGBUS,
            SIGTRAP => NSIGTRAP,
            _ => 0,
        };
        match signal {
            _ if is_up_to(fault_codes) => Self { address: first, ..base },
            SIGCHLD if is_up_to(NSIGCHLD) => {
                Self { process: low, user: high, status: value, user_time: third, system_time: fourth, ..base }
            }
            SIGSYS if is_up_to(NSIGSYS) => {
                Self { call_address: first, call: value, architecture: (second >> 32) as u32, ..base }
            }
            _ if is_up_to(NSIGPOLL) || code == SI_SIGIO => Self { band: low, descriptor: value, ..base },
            _ if code == SI_TIMER => Self { timer: low, overrun: high, integer: value, pointer: second, ..base },
            _ if code < 0 => Self { process: low, user: high, integer: value, pointer: second, ..base },
            _ => Self { process: low, user: high, ..base },
        }
    }
}

struct Filter {
    mask: AtomicU64,
    /// Changes with the mask, and with each signal for a process that has a [`Tap`].
    beacon: Beacon,
    /// The arrival that last changed it.
    arrival: AtomicU64,
}

impl Filter {
    fn mask(&self) -> SignalSet {
        SignalSet(self.mask.load(SeqCst))
    }

    /// Each change reaches every watcher, so it is made once, however many taps tell of the arrival.
    fn hear(&self, arrival: u64) {
        if self.arrival.swap(arrival, SeqCst) != arrival {
            self.beacon.publish(POLLIN);
        }
    }
}

/// Makes one process's signals change the descriptor's slot, for as long as it lives.
pub struct Tap {
    filter: Arc<Filter>,
    _listener: Listener,
}

impl Tap {
    fn new(task: &Task, filter: &Arc<Filter>) -> Result<Self> {
        let told = filter.clone();
        Ok(Self { filter: filter.clone(), _listener: Listener::new(&task.process, move |arrival| told.hear(arrival))? })
    }

    /// That slot.
    pub fn slot(&self) -> Slot {
        self.filter.beacon.slot()
    }

    /// The descriptor's `POLL*` events, for a thread.
    pub fn events(&self, task: &Task) -> u32 {
        if (task.pending_signals() & self.filter.mask()).is_empty() { 0 } else { POLLIN }
    }
}

struct SignalFile(Arc<Filter>);

impl Object for SignalFile {
    fn read(&self, request: &Request<'_>, into: &mut Sink<'_>) -> Result<usize> {
        let (task, room) = (request.task, into.len() / size_of::<Record>());
        if room == 0 {
            return Err(EINVAL);
        }
        let take = || task.take_signal(self.0.mask()).map(Record::from).ok_or(EAGAIN);
        let first = take().or_else(|_| {
            let tap = Tap::new(task, &self.0)?;
            request.block_on(Some(tap.slot()), take)
        })?;
        into.put(first.as_bytes())?;
        let more = (1..room).map_while(|_| take().and_then(|record| into.put(record.as_bytes())).ok()).count();
        Ok((1 + more) * size_of::<Record>())
    }

    fn probe(&self, task: &Task) -> Result<Option<Probe>> {
        Ok(Some(Probe::Signals(Tap::new(task, &self.0)?)))
    }

    fn describe(&self, text: &mut Text) -> Result<()> {
        writeln!(text, "sigmask:\t{:016x}", self.0.mask().0)
    }
}

fn create_or_change(
    task: &mut Task,
    descriptor: i32,
    mask: UserPtr<SignalSet>,
    size: usize,
    flags: u32,
) -> Result<usize> {
    if size != size_of::<SignalSet>() {
        return Err(EINVAL);
    }
    let SignalSet(mask) = mask.read(task)? & !SignalSet::UNSTOPPABLE;
    check_flags(flags, O_CLOEXEC | O_NONBLOCK)?;
    if descriptor != -1 {
        let open = Files::get(task, descriptor)?;
        let SignalFile(filter) = open.object().ok_or(EINVAL)?;
        filter.mask.store(mask, SeqCst);
        filter.beacon.publish(POLLIN);
        return Ok(descriptor as usize);
    }
    let file = SignalFile(try_arc(Filter { mask: mask.into(), beacon: Beacon::new(POLLIN)?, arrival: 0.into() })?);
    let description = Description::of_object(task, b"anon_inode:[signalfd]", O_RDWR | flags & O_NONBLOCK, None, file)?;
    Files::install(task, &description, flags & O_CLOEXEC != 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use linux_raw_sys::general::{CLD_EXITED, POLL_IN, SEGV_MAPERR, SI_KERNEL, SIGIO, SIGUSR1};

    #[test]
    fn the_signal_and_its_code_say_what_the_fields_mean() {
        let record = |signal, code| {
            let mut info = Info::at(signal, code, 2 << 32 | 1);
            info.fields[1] = 3;
            Record { signal: 0, code: 0, ..info.into() }
        };
        let none = Record::default;
        assert_eq!(record(SIGSEGV, SEGV_MAPERR), Record { address: 2 << 32 | 1, ..none() });
        assert_eq!(record(SIGSEGV, SI_KERNEL), Record { process: 1, user: 2, ..none() });
        assert_eq!(record(SIGCHLD, CLD_EXITED), Record { process: 1, user: 2, status: 3, ..none() });
        assert_eq!(record(SIGIO, POLL_IN), Record { band: 1, descriptor: 3, ..none() });
        assert_eq!(record(SIGUSR1, SI_TIMER as u32), Record { timer: 1, overrun: 2, integer: 3, pointer: 3, ..none() });
    }
}
