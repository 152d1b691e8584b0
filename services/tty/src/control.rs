//! The `ioctl` requests of a terminal. Unless said otherwise, one made at the master acts on the slave.

use crate::TerminalManager;
use crate::discipline::modes::DISABLED;
use crate::terminal::{Control, End, Place, State, Terminal};
use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::{
    FIONREAD, TCFLSH, TCGETS, TCGETS2, TCSBRK, TCSETS, TCSETS2, TCSETSF, TCSETSF2, TCSETSW, TCSETSW2, TCXONC,
    TIOCGPGRP, TIOCGPTLCK, TIOCGPTN, TIOCGSID, TIOCGWINSZ, TIOCNOTTY, TIOCOUTQ, TIOCSCTTY, TIOCSPGRP, TIOCSPTLCK,
    TIOCSWINSZ,
};
use tessera_api::Transfer;
use tessera_api::errno::{EINVAL, EIO, ENOTTY, EOPNOTSUPP};
use tessera_sdk::sync::MutexGuard;
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Lease, LeaseMut, Plain, Result};
use zerocopy::IntoBytes;

/// The control flags that say nothing of the line's format.
const SOFTWARE_FLAGS: u32 = HUPCL | CLOCAL;

/// One request.
pub struct Call<'a> {
    pub service: &'a TerminalManager,
    pub terminal: &'a Terminal,
    pub end: End,
    pub transfer: Transfer,
    pub argument: u64,
    pub from: Lease<'a>,
    pub into: LeaseMut<'a>,
}

/// How much of the modes a request carries.
fn modes_length(request: u32) -> usize {
    if matches!(request, TCGETS2 | TCSETS2 | TCSETSW2 | TCSETSF2) {
        size_of::<termios2>()
    } else {
        size_of::<termios>()
    }
}

impl<'a> Call<'a> {
    pub fn serve(mut self, request: u32) -> Result<()> {
        let mut state = self.terminal.state.lock();
        if state.hung_up {
            return Err(if request == TIOCSPGRP { ENOTTY } else { EIO });
        }
        match (request, self.end) {
            (TCGETS | TCGETS2, _) => self.into.write(0, &state.discipline.modes().as_bytes()[..modes_length(request)]),
            (TIOCGWINSZ, _) => self.reply(state.window),
            (TIOCGPGRP, _) => self.reply(self.visible_control(&state)?.map_or(0, |control| control.foreground.0)),
            (TIOCGSID, _) => self.reply(self.visible_control(&state)?.ok_or(ENOTTY)?.session),
            (FIONREAD, End::Slave) => self.reply(state.discipline.unread() as u32),
            (FIONREAD, End::Master) => self.reply(state.discipline.pending() as u32),
            (TIOCOUTQ, _) => self.reply(if self.is_console() { state.unsent() as u32 } else { 0 }),
            (TIOCGPTN, End::Master) => self.reply(self.terminal.place.number().ok_or(ENOTTY)?),
            (TIOCGPTLCK, End::Master) => self.reply(u32::from(state.locked)),
            _ => {
                state = self.change(state, request)?;
                self.terminal.settle(state, &self.service.readiness);
                Ok(())
            }
        }
    }

    fn change(&self, mut state: MutexGuard<'a, State>, request: u32) -> Result<MutexGuard<'a, State>> {
        let (service, terminal, process) = (self.service, self.terminal, self.transfer.process);
        if matches!(request, TCFLSH | TCXONC | TCSBRK) && self.end == End::Slave {
            service.check_foreground(terminal, &state, process, SIGTTOU)?;
        }
        match (request, self.end) {
            (TCSETS | TCSETSW | TCSETSF | TCSETS2 | TCSETSW2 | TCSETSF2, _) => return self.set_modes(state, request),
            // Zero asks for a break, which the serial line cannot send.
            (TCSBRK, _) if self.argument == 0 && self.is_console() => return Err(EOPNOTSUPP),
            (TCSBRK, _) => return self.drain(state),
            (TCFLSH, _) => self.flush(&mut state)?,
            (TCXONC, _) => self.control_flow(&mut state)?,
            (TIOCSWINSZ, _) => {
                let window = self.fetch()?;
                if core::mem::replace(&mut state.window, window) != window {
                    service.signal_foreground(&state, SIGWINCH);
                }
            }
            (TIOCSPGRP, _) => service.set_foreground(terminal, &mut state, process, self.fetch()?)?,
            (TIOCSCTTY, _) => service.claim(terminal, &mut state, self.transfer, self.argument as u32 == 1)?,
            (TIOCNOTTY, End::Slave) => service.disown(terminal, &mut state, process)?,
            (TIOCSPTLCK, End::Master) => state.locked = self.fetch::<u32>()? != 0,
            _ => return Err(ENOTTY),
        }
        Ok(state)
    }

    fn is_console(&self) -> bool {
        self.terminal.place == Place::CONSOLE
    }

    fn fetch<T: Plain>(&self) -> Result<T> {
        let mut value = T::new_zeroed();
        self.from.read(0, value.as_mut_bytes()).map(|()| value)
    }

    fn reply(&mut self, value: impl Plain) -> Result<()> {
        self.into.write(0, value.as_bytes())
    }

    /// The terminal's session. At the slave, only its own processes may ask.
    fn visible_control(&self, state: &State) -> Result<Option<Control>> {
        if self.end == End::Slave {
            self.service.controlled(self.terminal, state, self.transfer.process)?.ok_or(ENOTTY)?;
        }
        Ok(state.control)
    }

    /// Waits for the console's output to reach the line. A pseudo-terminal's is with the master at once.
    fn drain(&self, mut state: MutexGuard<'a, State>) -> Result<MutexGuard<'a, State>> {
        while self.is_console() && state.unsent() != 0 {
            let outcome;
            (state, outcome) = self.terminal.output_sent.wait(state, FOREVER);
            if state.hung_up { Err(EIO) } else { outcome }?;
        }
        Ok(state)
    }

    /// As POSIX has it, modes that the device cannot take keep their values, and reading them back says so.
    fn set_modes(&self, mut state: MutexGuard<'a, State>, request: u32) -> Result<MutexGuard<'a, State>> {
        self.service.check_foreground(self.terminal, &state, self.transfer.process, SIGTTOU)?;
        let old = *state.discipline.modes();
        let mut new = old;
        self.from.read(0, &mut new.as_mut_bytes()[..modes_length(request)])?;
        new.local &= !EXTPROC;
        new.control = match self.terminal.place {
            Place::CONSOLE => old.control & !SOFTWARE_FLAGS | new.control & SOFTWARE_FLAGS,
            _ => new.control & !(CSIZE | PARENB) | CS8 | CREAD,
        };
        if !matches!(request, TCSETS | TCSETS2) {
            state = self.drain(state)?;
        }
        if matches!(request, TCSETSF | TCSETSF2) {
            state.discipline.discard_input();
        }
        state.discipline.set_modes(new.with_speeds());
        Ok(state)
    }

    /// `TCFLSH`, of the caller's own end. What the master writes is never waiting to be sent.
    fn flush(&self, state: &mut State) -> Result<()> {
        let (input, output) = match u32::try_from(self.argument) {
            Ok(TCIFLUSH) => (true, false),
            Ok(TCOFLUSH) => (false, true),
            Ok(TCIOFLUSH) => (true, true),
            _ => return Err(EINVAL),
        };
        match self.end {
            End::Slave if input => state.discipline.discard_input(),
            End::Master if input => state.discipline.discard_output(true),
            _ => {}
        }
        if output && self.end == End::Slave {
            state.discipline.discard_output(false);
        }
        Ok(())
    }

    /// `TCXONC`, of the caller's own end.
    fn control_flow(&self, state: &mut State) -> Result<()> {
        match (u32::try_from(self.argument), self.end) {
            (Ok(action @ (TCOOFF | TCOON)), End::Slave) => state.discipline.suspend(action == TCOOFF),
            (Ok(action @ (TCOOFF | TCOON)), End::Master) => state.master_suspended = action == TCOOFF,
            (Ok(action @ (TCIOFF | TCION)), end) => {
                match (state.discipline.modes().character(if action == TCIOFF { VSTOP } else { VSTART }), end) {
                    (DISABLED, _) => {}
                    (key, End::Slave) => state.discipline.send_control(key),
                    (key, End::Master) => drop(self.service.type_in(state, [key].as_slice().into())?),
                }
            }
            _ => return Err(EINVAL),
        }
        Ok(())
    }
}
