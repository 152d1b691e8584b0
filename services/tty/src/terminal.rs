//! One terminal: its state, its numbers, and how a change of state reaches those who wait.

use crate::discipline::Discipline;
use crate::discipline::modes::Modes;
use alloc::vec::Vec;
use linux_raw_sys::general::{B38400, B115200, CLOCAL, CREAD, CS8, HUPCL, POLLERR, POLLHUP, POLLPRI};
use tessera_api::readiness::{EVENTS, INPUT, OUTPUT, READABLE, Readiness, WRITABLE};
use tessera_api::{Handle, PSEUDO_TERMINAL_MAJOR, Pid, device_number, device_parts};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, TryGrow};
use tessera_sdk::sync::{Condvar, Mutex, MutexGuard};

/// The device number of `/dev/console`.
const CONSOLE_DEVICE: u32 = device_number(5, 1);
/// Output that Linux has already put in the master's own queue, where a flush at the slave does not reach.
const MASTER_QUEUE: usize = 4095;

/// An end of a terminal. The console has only a slave: its master is the serial line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// The end that programs use.
    Slave,
    /// The end that plays the keyboard and the screen.
    Master,
}

/// A terminal's index in the service: the console, then the pseudo-terminals by number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place(pub u32);

impl Place {
    pub const CONSOLE: Self = Self(0);

    pub fn of_device(device: u32) -> Option<Self> {
        match device_parts(device) {
            (PSEUDO_TERMINAL_MAJOR, number) => Some(Self(number + 1)),
            _ => (device == CONSOLE_DEVICE).then_some(Self::CONSOLE),
        }
    }

    /// Its number in `/dev/pts`, unless it is the console.
    pub fn number(self) -> Option<u32> {
        self.0.checked_sub(1)
    }

    /// Linux's first modes.
    pub fn first_modes(self) -> Modes {
        Modes::standard(CS8 | CREAD | if self == Self::CONSOLE { B115200 | HUPCL | CLOCAL } else { B38400 })
    }

    pub fn device(self) -> u32 {
        self.number().map_or(CONSOLE_DEVICE, |number| device_number(PSEUDO_TERMINAL_MAJOR, number))
    }
}

/// What a handle stands for.
#[derive(Clone)]
pub struct Opening {
    pub terminal: Arc<Terminal>,
    pub end: End,
}

/// The session that a terminal controls.
#[derive(Clone, Copy)]
pub struct Control {
    pub session: Pid,
    pub foreground: Pid,
}

pub struct Terminal {
    pub place: Place,
    pub state: Mutex<State>,
    /// Readers of the slave wait here.
    pub input_arrived: Condvar,
    /// The console's receiving thread waits here.
    pub input_taken: Condvar,
    /// The console's sending thread waits here.
    pub output_queued: Condvar,
    /// Those who drain the console wait here.
    pub output_sent: Condvar,
}

pub struct State {
    pub discipline: Discipline,
    pub control: Option<Control>,
    /// A `winsize`.
    pub window: [u16; 4],
    /// How often the slave is open.
    pub slaves: u32,
    /// The slave was open and no longer is.
    pub deserted: bool,
    /// The slave may not be opened.
    pub locked: bool,
    /// The master is closed, or the serial line has failed. It is never undone.
    pub hung_up: bool,
    /// `tcflow` has suspended the master's writes.
    pub master_suspended: bool,
    /// Bytes that the console has taken from the queue and not yet sent.
    pub sending: usize,
    /// Reads at the master tell of changes at the slave.
    pub packets: bool,
    /// The parts of the modes that no one can change.
    pub fixed_modes: Modes,
    ends: [EndState; 2],
}

#[derive(Default)]
pub struct EndState {
    /// The handles that are open, and have not been revoked.
    handles: Vec<Handle>,
    /// The events that were published last, and how much could be read then.
    published: (u32, usize),
    /// Only an administrator may open it again.
    pub exclusive: bool,
}

impl State {
    pub fn end(&mut self, end: End) -> &mut EndState {
        &mut self.ends[end as usize]
    }

    /// Adds a handle to those that are told of the end's readiness.
    pub fn join(&mut self, end: End, handle: Handle, readiness: &Readiness) -> Result<()> {
        readiness.reserve(handle.0)?;
        readiness.publish(handle.0, self.end(end).published.0);
        self.end(end).handles.try_push(handle)
    }

    pub fn leave(&mut self, end: End, handle: Handle) {
        self.end(end).handles.retain(|&other| other != handle);
    }

    /// Ends the use of the handles that are open at an end. All that is left for them is to be closed.
    pub fn revoke(&mut self, end: End, readiness: &Readiness) {
        for handle in self.end(end).handles.drain(..) {
            readiness.publish(handle.0, READABLE | WRITABLE | POLLHUP | POLLERR);
        }
    }

    pub fn is_revoked(&self, end: End, handle: Handle) -> bool {
        !self.ends[end as usize].handles.contains(&handle)
    }

    /// Whether the master's next read is a status instead of output.
    pub fn has_status(&self) -> bool {
        self.packets && self.discipline.status != 0
    }

    fn events(&self, end: End) -> u32 {
        let when = |holds: bool, events: u32| if holds { events } else { 0 };
        match end {
            End::Slave => when(self.discipline.is_readable(), READABLE) | when(self.discipline.is_writable(), WRITABLE),
            End::Master => {
                when(self.discipline.pending() != 0, READABLE)
                    | when(self.has_status(), READABLE | POLLPRI)
                    | when(self.discipline.is_receptive() && !self.master_suspended, WRITABLE)
                    | when(self.deserted, POLLHUP)
            }
        }
    }

    /// More to read is news even if the events are the same, since it is an edge to `epoll`.
    fn publish(&mut self, readiness: &Readiness) {
        for (end, readable) in [(End::Slave, self.discipline.available()), (End::Master, self.discipline.pending())] {
            let events = self.events(end);
            let (old_events, old_readable) = core::mem::replace(&mut self.end(end).published, (events, readable));
            let risen = events & !old_events;
            let input = if readable > old_readable || risen & !WRITABLE != 0 { INPUT } else { 0 };
            let news = input | if risen & (WRITABLE | POLLHUP) != 0 { OUTPUT } else { 0 };
            if news != 0 || events != old_events {
                self.end(end).handles.iter().for_each(|handle| readiness.change(handle.0, EVENTS, events, news));
            }
        }
    }

    /// The console's output that has not reached the line.
    pub fn unsent(&self) -> usize {
        self.discipline.pending() + self.sending
    }

    /// Whether the console has output that it may send.
    pub fn may_send(&self) -> bool {
        self.discipline.pending() != 0 && self.discipline.is_flowing()
    }
}

impl Terminal {
    /// A pseudo-terminal starts with its master open and its slave locked.
    pub fn new(place: Place) -> Result<Self> {
        let state = State {
            discipline: Discipline::new(place.first_modes(), if place == Place::CONSOLE { 0 } else { MASTER_QUEUE })?,
            control: None,
            window: [0; 4],
            slaves: 0,
            deserted: false,
            locked: place != Place::CONSOLE,
            hung_up: false,
            master_suspended: false,
            sending: 0,
            packets: false,
            fixed_modes: Modes::default(),
            ends: Default::default(),
        };
        Ok(Self {
            place,
            state: Mutex::new(state),
            input_arrived: Condvar::new(),
            input_taken: Condvar::new(),
            output_queued: Condvar::new(),
            output_sent: Condvar::new(),
        })
    }

    /// Ends a change of state: publishes the readiness, unlocks, and wakes only those who can now go on.
    pub fn settle(&self, mut state: MutexGuard<'_, State>, readiness: &Readiness) {
        state.publish(readiness);
        let waits = [
            (&self.input_arrived, state.discipline.available() != 0 || state.end(End::Slave).handles.is_empty()),
            (&self.input_taken, state.discipline.is_receptive()),
            (&self.output_queued, state.may_send()),
            (&self.output_sent, state.unsent() == 0 || state.hung_up),
        ];
        drop(state);
        waits.into_iter().filter(|&(_, over)| over).for_each(|(waiters, _)| waiters.notify_all());
    }
}
