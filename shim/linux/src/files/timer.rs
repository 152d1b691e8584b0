//! `timerfd`: a timer whose expiries are read.

use super::{Beacon, Description, Files, Object, Request, Sink, check_flags};
use crate::Task;
use crate::dispatch::Handler;
use crate::time::{Clock, Event, SECOND, Setting, Timer, Timespec};
use crate::user::UserPtr;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use linux_raw_sys::general::{
    CAP_WAKE_ALARM, CLOCK_BOOTTIME, CLOCK_BOOTTIME_ALARM, CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_REALTIME_ALARM,
    O_RDWR, POLLIN, TFD_CLOEXEC, TFD_NONBLOCK, TFD_TIMER_ABSTIME, TFD_TIMER_CANCEL_ON_SET,
};
use tessera_api::errno::{EAGAIN, ECANCELED, EINVAL};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, Text, try_arc};
use tessera_sdk::sync::Mutex;
use zerocopy::IntoBytes;

/// The calls.
pub const CALLS: &[(u32, Handler)] = calls! {
    __NR_timerfd_create => create,
    __NR_timerfd_settime => set,
    __NR_timerfd_gettime => |task: &mut Task, descriptor: i32, into: Times| {
        Files::get(task, descriptor)?.object::<TimerFile>().ok_or(EINVAL)?.timer.get().write(task, into)
    },
};

/// A `struct itimerspec`.
type Times = UserPtr<[Timespec; 2]>;

/// What the timer tells.
struct Bell {
    beacon: Beacon,
    /// Whether a jump of the date is to be reported.
    minds_date: AtomicBool,
    date_was_set: AtomicBool,
}

impl Bell {
    fn ring(&self, event: Event) {
        if event == Event::DateSet {
            if !self.minds_date.load(SeqCst) {
                return;
            }
            self.date_was_set.store(true, SeqCst);
        }
        self.beacon.publish(POLLIN);
    }

    fn is_ringing(&self) -> bool {
        self.beacon.slot().events() != 0
    }

    fn silence(&self) {
        self.beacon.announce(0, 0);
    }

    /// `ECANCELED`, once, if the date has jumped.
    fn check_date(&self) -> Result<()> {
        if self.date_was_set.swap(false, SeqCst) { Err(ECANCELED) } else { Ok(()) }
    }
}

struct TimerFile {
    timer: Timer,
    bell: Arc<Bell>,
    clock_id: u32,
    /// Those that it was last set with. The lock keeps a read and a setting apart.
    flags: Mutex<u32>,
}

impl TimerFile {
    fn collect(&self) -> Result<u64> {
        let _flags = self.flags.lock();
        // A timer that has rung does not ring again until it is collected, so silence never hides an expiry.
        if !self.bell.is_ringing() {
            return Err(EAGAIN);
        }
        self.bell.silence();
        let count = self.timer.collect();
        self.bell.check_date()?;
        if count == 0 { Err(EAGAIN) } else { Ok(count) }
    }
}

impl Object for TimerFile {
    fn read(&self, request: &Request<'_>, into: &mut Sink<'_>) -> Result<usize> {
        if into.len() < size_of::<u64>() {
            return Err(EINVAL);
        }
        into.put(request.block(|| self.collect())?.as_bytes())
    }

    fn describe(&self, text: &mut Text) -> Result<()> {
        let (flags, ticks) = (*self.flags.lock(), u8::from(self.bell.is_ringing()));
        writeln!(text, "clockid: {}\nticks: {ticks}\nsettime flags: 0{flags:o}", self.clock_id)?;
        let Setting { interval, value } = self.timer.get();
        [("value", value), ("interval", interval)]
            .into_iter()
            .try_for_each(|(name, time)| writeln!(text, "it_{name}: ({}, {})", time / SECOND, time % SECOND))
    }
}

fn create(task: &mut Task, clock_id: u32, flags: u32) -> Result<usize> {
    check_flags(flags, TFD_CLOEXEC | TFD_NONBLOCK)?;
    if !matches!(
        clock_id,
        CLOCK_REALTIME | CLOCK_MONOTONIC | CLOCK_BOOTTIME | CLOCK_REALTIME_ALARM | CLOCK_BOOTTIME_ALARM
    ) {
        return Err(EINVAL);
    }
    let clock = Clock::for_timer(task, clock_id as i32)?;
    let bell = try_arc(Bell { beacon: Beacon::new(0)?, minds_date: false.into(), date_was_set: false.into() })?;
    let (slot, rung) = (bell.beacon.slot(), bell.clone());
    let timer = Timer::new(task.shim, clock, move |event| {
        rung.ring(event);
        true
    })?;
    let file = TimerFile { timer, bell, clock_id, flags: Mutex::new(0) };
    let description = Description::of_object(task, b"anon_inode:[timerfd]", O_RDWR | flags & TFD_NONBLOCK, slot, file)?;
    Files::install(task, &description, flags & TFD_CLOEXEC != 0)
}

fn set(task: &mut Task, descriptor: i32, flags: u32, new: Times, old: Times) -> Result<()> {
    const BOTH_FLAGS: u32 = TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET;
    let setting = Setting::read(task, new)?;
    check_flags(flags, BOTH_FLAGS)?;
    let open = Files::get(task, descriptor)?;
    let file @ TimerFile { timer, bell, .. } = open.object().ok_or(EINVAL)?;
    if matches!(file.clock_id, CLOCK_REALTIME_ALARM | CLOCK_BOOTTIME_ALARM) {
        task.require(CAP_WAKE_ALARM)?;
    }
    let mut last_flags = file.flags.lock();
    // It is off while the bell is silenced, since the new setting may ring at once.
    let previous = timer.set(Setting::default(), false)?;
    let minds_date = flags == BOTH_FLAGS && matches!(file.clock_id, CLOCK_REALTIME | CLOCK_REALTIME_ALARM);
    bell.silence();
    bell.minds_date.store(minds_date, SeqCst);
    let date_check = bell.check_date();
    timer.set(setting, flags & TFD_TIMER_ABSTIME != 0)?;
    *last_flags = flags;
    drop(last_flags);
    if minds_date && setting.value != 0 {
        date_check?;
    }
    if old.is_null() { Ok(()) } else { previous.write(task, old) }
}
