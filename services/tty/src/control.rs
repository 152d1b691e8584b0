//! The `ioctl` requests of a terminal. Unless said otherwise, one made at the master acts on the slave.

use crate::TerminalManager;
use crate::discipline::modes::DISABLED;
use crate::terminal::{Control, End, Place, State, Terminal};
use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::*;
use tessera_api::Transfer;
use tessera_api::errno::{EINVAL, EIO, ENOTTY, EOPNOTSUPP};
use tessera_sdk::sync::MutexGuard;
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Lease, LeaseMut, Plain, Result};

/// `N_TTY`, the only one that there is.
const LINE_DISCIPLINE: u32 = 0;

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

impl<'a> Call<'a> {
    pub fn serve(mut self, request: u32) -> Result<()> {
        let mut state = self.terminal.state.lock();
        if state.is_revoked(self.end, self.transfer.handle) {
            return Err(if request == TIOCSPGRP { ENOTTY } else { EIO });
        }
        match (request, self.end) {
            (TCGETA | TCGETS | TCGETS2, _) => self.show_modes(state.discipline.modes(), request),
            (TIOCGLCKTRMIOS, _) => self.show_modes(&state.fixed_modes, TCGETS),
            (TIOCGSOFTCAR, _) => self.reply(u32::from(state.discipline.modes().control & CLOCAL != 0)),
            (TIOCGETD, _) => self.reply(LINE_DISCIPLINE),
            (TIOCGDEV, _) => self.reply(self.terminal.place.device()),
            (TIOCGEXCL, end) => self.reply(u32::from(state.end(end).exclusive)),
            (TIOCGPKT, End::Master) => self.reply(u32::from(state.packets)),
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
        if matches!(request, TCFLSH | TCXONC | TCSBRK | TCSBRKP | TIOCSBRK | TIOCCBRK | TIOCSETD)
            && self.end == End::Slave
        {
            service.check_foreground(terminal, &state, process, SIGTTOU)?;
        }
        match (request, self.end) {
            (TCSETA | TCSETAW | TCSETAF | TCSETS | TCSETSW | TCSETSF | TCSETS2 | TCSETSW2 | TCSETSF2, _) => {
                return self.set_modes(state, request);
            }
            (TIOCSLCKTRMIOS, _) => self.fix_modes(&mut state)?,
            (TIOCSSOFTCAR, _) => self.set_soft_carrier(&mut state)?,
            (TIOCSETD, _) if self.fetch::<u32>()? != LINE_DISCIPLINE => return Err(EINVAL),
            (TIOCSETD | TIOCCBRK, _) => {}
            (TCSBRK, _) if self.argument != 0 => return self.drain(state),
            // The serial line cannot send a break, and to a pseudo-terminal one means nothing.
            (TCSBRK | TCSBRKP | TIOCSBRK, _) if self.is_console() => return Err(EOPNOTSUPP),
            (TCSBRK | TCSBRKP | TIOCSBRK, _) => {}
            (TIOCSTI, _) => self.inject(&mut state)?,
            (TIOCEXCL | TIOCNXCL, end) => state.end(end).exclusive = request == TIOCEXCL,
            (TIOCVHANGUP, End::Slave) => self.require(CAP_SYS_ADMIN).map(|()| service.reset(terminal, &mut state))?,
            (TIOCVHANGUP, end) => self.require(CAP_SYS_ADMIN).map(|()| state.revoke(end, &service.readiness))?,
            (TIOCPKT, End::Master) => {
                let packets = self.fetch::<u32>()? != 0;
                if !core::mem::replace(&mut state.packets, packets) {
                    state.discipline.status = 0;
                }
            }
            (TIOCSIG, End::Master) => match self.argument as u32 {
                signal @ (SIGINT | SIGQUIT | SIGTSTP) => service.signal_foreground(&state, signal),
                _ => return Err(EINVAL),
            },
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

    pub fn fetch<T: Plain>(&self) -> Result<T> {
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
    pub fn drain(&self, mut state: MutexGuard<'a, State>) -> Result<MutexGuard<'a, State>> {
        while self.is_console() && state.unsent() != 0 {
            let outcome;
            (state, outcome) = self.terminal.output_sent.wait(state, FOREVER);
            if state.hung_up { Err(EIO) } else { outcome }?;
        }
        Ok(state)
    }

    /// `TIOCSTI`: a byte becomes input of the caller's own end. As where Linux has `legacy_tiocsti` off, only an
    /// administrator may do it, since it types into whichever shell reads next.
    fn inject(&self, state: &mut State) -> Result<()> {
        if !self.service.is_administrator(self.transfer.credential)? {
            return Err(EIO);
        }
        self.send_to(self.end, state, self.fetch()?)
    }

    /// Puts a byte where an end reads it.
    fn send_to(&self, end: End, state: &mut State, byte: u8) -> Result<()> {
        match end {
            End::Slave => drop(self.service.type_in(state, [byte].as_slice().into())?),
            End::Master => state.discipline.send_control(byte),
        }
        Ok(())
    }

    pub fn require(&self, capability: u32) -> Result<()> {
        self.service.needs.processes.credentials(self.transfer.credential)?.require(capability)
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
                    (key, End::Slave) => self.send_to(End::Master, state, key)?,
                    (key, End::Master) => self.send_to(End::Slave, state, key)?,
                }
            }
            _ => return Err(EINVAL),
        }
        Ok(())
    }
}
