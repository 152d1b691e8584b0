//! One terminal: its state, its numbers, and how a change of state reaches those who wait.

use crate::discipline::Discipline;
use crate::discipline::modes::Modes;
use linux_raw_sys::general::{
    B38400, B115200, CLOCAL, CREAD, CS8, HUPCL, POLLERR, POLLHUP, POLLIN, POLLOUT, POLLRDNORM, POLLWRNORM,
};
use tessera_api::readiness::Readiness;
use tessera_api::{Handle, OpenTerminal, PSEUDO_TERMINAL_MAJOR, Pid, device_number, device_parts};
use tessera_sdk::Result;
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

    pub fn of_handle(handle: Handle) -> (Self, End) {
        (Self(handle.0 / 2), if handle.0.is_multiple_of(2) { End::Slave } else { End::Master })
    }

    /// Its number in `/dev/pts`, unless it is the console.
    pub fn number(self) -> Option<u32> {
        self.0.checked_sub(1)
    }

    pub fn device(self) -> u32 {
        self.number().map_or(CONSOLE_DEVICE, |number| device_number(PSEUDO_TERMINAL_MAJOR, number))
    }

    /// All who open one end share its handle, which is also its readiness slot.
    pub fn opened(self, end: End) -> OpenTerminal {
        let slot = self.0 * 2 + end as u32;
        OpenTerminal { handle: Handle(slot), readiness: slot }
    }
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
    /// For each end, the events that were published last and how much it could read then.
    published: [(u32, usize); 2],
}

impl State {
    fn events(&self, end: End) -> u32 {
        let (readable, writable, trouble) = match end {
            End::Slave if self.hung_up => (true, true, POLLHUP | POLLERR),
            End::Slave => (self.discipline.is_readable(), self.discipline.is_writable(), 0),
            End::Master => (
                self.discipline.pending() != 0,
                self.discipline.is_receptive() && !self.master_suspended,
                if self.deserted { POLLHUP } else { 0 },
            ),
        };
        trouble | if readable { POLLIN | POLLRDNORM } else { 0 } | if writable { POLLOUT | POLLWRNORM } else { 0 }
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
    /// A terminal with Linux's first modes. A pseudo-terminal starts with its master open and its slave locked.
    pub fn new(place: Place, readiness: &Readiness) -> Result<Self> {
        let discipline = match place {
            Place::CONSOLE => Discipline::new(Modes::standard(B115200 | CS8 | CREAD | HUPCL | CLOCAL), 0),
            _ => Discipline::new(Modes::standard(B38400 | CS8 | CREAD), MASTER_QUEUE),
        }?;
        let mut state = State {
            discipline,
            control: None,
            window: [0; 4],
            slaves: 0,
            deserted: false,
            locked: place != Place::CONSOLE,
            hung_up: false,
            master_suspended: false,
            sending: 0,
            published: [(0, 0); 2],
        };
        readiness.reserve(place.opened(End::Master).readiness)?;
        publish(place, &mut state, readiness);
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
        publish(self.place, &mut state, readiness);
        let waits = [
            (&self.input_arrived, state.discipline.available() != 0 || state.hung_up),
            (&self.input_taken, state.discipline.is_receptive()),
            (&self.output_queued, state.may_send()),
            (&self.output_sent, state.unsent() == 0 || state.hung_up),
        ];
        drop(state);
        waits.into_iter().filter(|&(_, over)| over).for_each(|(waiters, _)| waiters.notify_all());
    }
}

/// More to read counts as a change even if the events are the same, since it is an edge to `epoll`.
fn publish(place: Place, state: &mut State, readiness: &Readiness) {
    for (end, readable) in [(End::Slave, state.discipline.available()), (End::Master, state.discipline.pending())] {
        let events = state.events(end);
        let (old_events, old_readable) = core::mem::replace(&mut state.published[end as usize], (events, readable));
        if events != old_events || readable > old_readable {
            readiness.publish(place.opened(end).readiness, events);
        }
    }
}
