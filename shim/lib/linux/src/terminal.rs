//! Terminals and pseudo-terminals.

use core::ffi::CStr;

use linux_raw_sys::general::*;
use linux_raw_sys::ioctl::{TCGETS, TCSETS, TIOCGPTN, TIOCSCTTY, TIOCSPTLCK, TIOCSWINSZ};

use crate::call::{Errno, Result};
use crate::file::File;

/// Makes `terminal` pass all eight bits of every byte, unchanged and at once, in both directions.
pub fn make_raw(terminal: &File) -> Result<()> {
    let mut modes = termios { c_iflag: 0, c_oflag: 0, c_cflag: 0, c_lflag: 0, c_line: 0, c_cc: [0; NCCS as usize] };
    // SAFETY: the request writes one `termios`.
    unsafe { terminal.control(TCGETS, &raw mut modes as usize) }?;
    (modes.c_iflag, modes.c_oflag, modes.c_lflag) = (0, 0, 0);
    modes.c_cflag = modes.c_cflag & !(CSIZE | PARENB) | CS8 | CREAD;
    (modes.c_cc[VMIN as usize], modes.c_cc[VTIME as usize]) = (1, 0);
    // SAFETY: the request reads one `termios`.
    unsafe { terminal.control(TCSETS, &raw const modes as usize) }
}

/// Sets the size of `terminal`, which signals its foreground processes if that is a change.
pub fn resize(terminal: &File, rows: u16, columns: u16) -> Result<()> {
    let size = winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request reads one `winsize`.
    unsafe { terminal.control(TIOCSWINSZ, &raw const size as usize) }
}

/// Makes `terminal` the controlling terminal of the caller, which must lead a session.
pub fn take_control(terminal: &File) -> Result<()> {
    // SAFETY: the argument is a number.
    unsafe { terminal.control(TIOCSCTTY, 0) }
}

/// The two ends of a pseudo-terminal.
pub struct PseudoTerminal {
    /// The end that plays the keyboard and the screen.
    pub master: File,
    /// The end that programs use.
    pub slave: File,
}

impl PseudoTerminal {
    /// Creates a pseudo-terminal. `devpts` must be mounted on `/dev/pts`.
    pub fn open() -> Result<Self> {
        let master = File::open(c"/dev/ptmx", O_RDWR | O_NOCTTY)?;
        let (unlocked, mut number) = (0i32, 0u32);
        // SAFETY: the request reads one integer.
        unsafe { master.control(TIOCSPTLCK, &raw const unlocked as usize) }?;
        // SAFETY: the request writes one integer.
        unsafe { master.control(TIOCGPTN, &raw mut number as usize) }?;

        const FOLDER: &[u8] = b"/dev/pts/";
        let mut path = [0; FOLDER.len() + 11];
        path[..FOLDER.len()].copy_from_slice(FOLDER);
        let digits = number.max(1).ilog10() as usize + 1;
        for digit in path[FOLDER.len()..][..digits].iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
        let path = CStr::from_bytes_until_nul(&path).map_err(|_| Errno::INVALID)?;
        Ok(Self { slave: File::open(path, O_RDWR | O_NOCTTY)?, master })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_raw_terminal_passes_control_characters_unchanged() {
        let terminal = PseudoTerminal::open().unwrap();
        make_raw(&terminal.slave).unwrap();
        for byte in [b'\r', 0x03, 0x04, 0x13, 0xff] {
            let mut received = [0];
            terminal.master.write_all(&[byte]).unwrap();
            assert_eq!((terminal.slave.read(&mut received), received), (Ok(1), [byte]));
        }
    }
}
