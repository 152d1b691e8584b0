//! The command's own standard streams: which are terminals, their size, and raw mode.

use std::io::IsTerminal;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use rustix::fs::FileType;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};
use tessera_wire::{Stream, WindowSize};

/// How the command's streams map onto the program's.
#[derive(Clone, Copy)]
pub struct Streams {
    /// Which of the program's input, output and error are on a terminal.
    pub on_terminal: [bool; 3],
    /// Whether there is no input to read.
    pub no_input: bool,
}

impl Streams {
    /// Looks at the command's streams. With `forced`, the program gets a terminal, or does not, whatever they are.
    pub fn inspect(forced: Option<bool>) -> Self {
        // A background job that read its terminal or changed its modes would be stopped.
        let in_background = termios::tcgetpgrp(stdin()).is_ok_and(|group| group != rustix::process::getpgrp());
        let on_terminal = [stdin().is_terminal() && !in_background, stdout().is_terminal(), stderr().is_terminal()];
        let on_terminal = on_terminal.map(|is_terminal| forced.unwrap_or(is_terminal));
        Self { on_terminal, no_input: in_background || input_is_null() }
    }

    /// Whether someone types the input at a terminal of the host's.
    pub fn has_keyboard(self) -> bool {
        self.on_terminal[0] && !self.no_input && stdin().is_terminal()
    }

    /// Where the bytes of `stream` go.
    pub fn destination(self, stream: Stream) -> BorrowedFd<'static> {
        match (stream, self.on_terminal) {
            (Stream::Output, _) | (Stream::Terminal, [_, true, _]) => stdout(),
            (Stream::Error, _) | (Stream::Terminal, [_, false, true]) => stderr(),
            // With both outputs redirected, the echo of what is typed still belongs on the screen.
            (Stream::Terminal, [_, false, false]) => stdin(),
        }
    }
}

fn input_is_null() -> bool {
    let (Ok(input), Ok(null)) = (rustix::fs::fstat(stdin()), std::fs::metadata("/dev/null")) else { return false };
    FileType::from_raw_mode(input.st_mode) == FileType::CharacterDevice && input.st_rdev == null.rdev()
}

/// The size of the host's terminal, or the traditional one if there is none.
pub fn window_size() -> WindowSize {
    let mut sizes = [stdout(), stderr(), stdin()].into_iter().filter_map(|stream| termios::tcgetwinsize(stream).ok());
    let size = sizes.find(|size| size.ws_row > 0);
    size.map_or(WindowSize { rows: 24, columns: 80 }, |size| WindowSize { rows: size.ws_row, columns: size.ws_col })
}

/// Keeps the host's terminal raw, so that the guest's does all the editing, until dropped.
pub struct RawMode(Termios);

impl RawMode {
    /// Makes standard input raw. What has been typed so far is kept.
    pub fn enter(streams: Streams) -> Result<Self> {
        let original = termios::tcgetattr(stdin())?;
        let mut raw = original.clone();
        raw.make_raw();
        // The rest of a pipeline writes to this terminal too, and counts on its newlines being translated.
        if !streams.on_terminal[1] {
            raw.output_modes = original.output_modes;
        }
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(original))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // This fails only if the terminal is gone.
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

/// What ends a line on standard error just now.
pub fn error_newline() -> &'static str {
    let is_raw =
        termios::tcgetattr(stderr()).is_ok_and(|modes| !modes.output_modes.contains(termios::OutputModes::OPOST));
    if is_raw { "\r\n" } else { "\n" }
}
