//! The requests that read and set a terminal's modes, in each of the three layouts that Linux has for them.

use crate::control::Call;
use crate::discipline::modes::Modes;
use crate::terminal::{Place, State};
use core::mem::offset_of;
use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::*;
use tessera_sdk::sync::MutexGuard;
use tessera_sdk::{Result, plain};
use zerocopy::IntoBytes;

/// The control flags that say nothing of the line's format.
const SOFTWARE_FLAGS: u32 = HUPCL | CLOCAL;

/// A `termio`: the low halves of the flags, and the first characters.
#[plain]
struct OldModes {
    flags: [u16; 4],
    discipline: u8,
    characters: [u8; NCC as usize],
    padding: u8,
}

impl From<&Modes> for OldModes {
    fn from(&Modes { input, output, control, local, discipline, characters, .. }: &Modes) -> Self {
        let flags = [input, output, control, local].map(|flags| flags as u16);
        Self { flags, discipline, characters: core::array::from_fn(|index| characters[index]), padding: 0 }
    }
}

impl OldModes {
    fn store_in(&self, modes: &mut Modes) {
        for (whole, low) in
            [&mut modes.input, &mut modes.output, &mut modes.control, &mut modes.local].into_iter().zip(self.flags)
        {
            *whole = *whole & !0xffff | u32::from(low);
        }
        modes.discipline = self.discipline;
        modes.characters[..self.characters.len()].copy_from_slice(&self.characters);
    }
}

/// How much of the modes a request for a `termios` or a `termios2` carries.
fn modes_length(request: u32) -> usize {
    match request {
        TCGETS2 | TCSETS2 | TCSETSW2 | TCSETSF2 => size_of::<termios2>(),
        _ => size_of::<termios>(),
    }
}

/// Puts back the flags whose bits are set in `fixed`, and the characters that are not zero there.
fn keep_fixed(new: &mut Modes, old: &Modes, fixed: &Modes) {
    let bytes = new.as_mut_bytes().iter_mut().zip(old.as_bytes()).zip(fixed.as_bytes());
    for (index, ((new, &old), &fixed)) in bytes.enumerate() {
        let mask = if index >= offset_of!(Modes, discipline) && fixed != 0 { u8::MAX } else { fixed };
        *new = *new & !mask | old & mask;
    }
}

impl<'a> Call<'a> {
    pub fn show_modes(&mut self, modes: &Modes, request: u32) -> Result<()> {
        match request {
            TCGETA => self.into.write(0, OldModes::from(modes).as_bytes()),
            _ => self.into.write(0, &modes.as_bytes()[..modes_length(request)]),
        }
    }

    /// The modes with those that the request carries in their place.
    fn fetch_modes(&self, mut modes: Modes, request: u32) -> Result<Modes> {
        match request {
            TCSETA | TCSETAW | TCSETAF => self.fetch::<OldModes>()?.store_in(&mut modes),
            _ => self.from.read(0, &mut modes.as_mut_bytes()[..modes_length(request)])?,
        }
        Ok(modes)
    }

    /// As POSIX has it, modes that the device cannot take keep their values, and reading them back says so.
    pub fn set_modes(&self, mut state: MutexGuard<'a, State>, request: u32) -> Result<MutexGuard<'a, State>> {
        self.service.check_foreground(self.terminal, &state, self.transfer.process, SIGTTOU)?;
        let old = *state.discipline.modes();
        let mut new = self.fetch_modes(old, request)?;
        keep_fixed(&mut new, &old, &state.fixed_modes);
        new.local &= !EXTPROC;
        new.control = match self.terminal.place {
            Place::CONSOLE => old.control & !SOFTWARE_FLAGS | new.control & SOFTWARE_FLAGS,
            _ => new.control & !(CSIZE | PARENB) | CS8 | CREAD,
        };
        if !matches!(request, TCSETA | TCSETS | TCSETS2) {
            state = self.drain(state)?;
        }
        if matches!(request, TCSETAF | TCSETSF | TCSETSF2) {
            state.discipline.discard_input();
        }
        state.discipline.set_modes(new.with_speeds());
        Ok(state)
    }

    /// `TIOCSLCKTRMIOS`.
    pub fn fix_modes(&self, state: &mut State) -> Result<()> {
        self.require(CAP_SYS_ADMIN).or_else(|_| self.require(CAP_CHECKPOINT_RESTORE))?;
        self.fetch_modes(Modes::default(), TCSETS).map(|fixed| state.fixed_modes = fixed)
    }

    /// `TIOCSSOFTCAR`.
    pub fn set_soft_carrier(&self, state: &mut State) -> Result<()> {
        let (modes, local) = (*state.discipline.modes(), if self.fetch::<u32>()? == 0 { 0 } else { CLOCAL });
        state.discipline.set_modes(Modes { control: modes.control & !CLOCAL | local, ..modes });
        Ok(())
    }
}
