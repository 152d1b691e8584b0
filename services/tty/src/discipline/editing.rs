//! Canonical mode: the keys that edit and end a line.

use super::Discipline;
use super::output::BACKSPACE;
use super::typed::END_OF_FILE;
use linux_raw_sys::general::*;

/// How much a key erases.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    Character,
    Word,
    Line,
}

/// Whether a byte belongs to a word. As on Linux, the letters are those of Latin-1.
fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0xc0 && !matches!(byte, 0xd7 | 0xf7)
}

impl Discipline {
    /// Takes a byte in canonical mode.
    pub(super) fn edit(&mut self, byte: u8) {
        let (extended, echoes) = (self.modes.has_local(IEXTEN), self.modes.has_local(ECHO));
        let is_key = |index| self.modes.is_key(index, byte);
        if is_key(VERASE) {
            self.erase(Extent::Character);
        } else if extended && is_key(VWERASE) {
            self.erase(Extent::Word);
        } else if is_key(VKILL) {
            self.kill_line(byte);
        } else if extended && is_key(VLNEXT) {
            self.literal = true;
            self.finish_erasing();
            if self.modes.has_local(ECHO | ECHOCTL) {
                self.show(&[b'^', BACKSPACE]);
            }
        } else if extended && echoes && is_key(VREPRINT) {
            self.finish_erasing();
            self.output.echo(&self.modes, byte);
            self.show(b"\n");
            self.echo_from(self.typed.finished());
        } else if byte == b'\n' {
            if echoes || self.modes.has_local(ECHONL) {
                self.show(b"\n");
            }
            self.typed.push(byte);
            self.typed.finish_line();
        } else if is_key(VEOF) {
            self.typed.push(END_OF_FILE);
            self.typed.finish_line();
        } else if is_key(VEOL) || extended && is_key(VEOL2) {
            self.echo_and_queue(byte);
            self.typed.finish_line();
        } else {
            self.enter(byte);
        }
    }

    fn show(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.output.put(&self.modes, byte));
    }

    /// Echoes what was typed from `start` on.
    fn echo_from(&mut self, start: usize) {
        (start..self.typed.len()).for_each(|index| self.output.echo(&self.modes, self.typed.get(index)));
    }

    /// Closes a run of erased characters that a printing terminal has shown.
    pub(super) fn finish_erasing(&mut self) {
        if self.modes.has_local(ECHO) && core::mem::take(&mut self.erasing) {
            self.show(b"/");
        }
    }

    fn kill_line(&mut self, key: u8) {
        if self.modes.has_local(ECHO | ECHOE | ECHOK | ECHOKE) {
            return self.erase(Extent::Line);
        }
        if self.modes.has_local(ECHO) && !self.typed.is_line_empty() {
            self.finish_erasing();
            self.output.echo(&self.modes, key);
            if self.modes.has_local(ECHOK) {
                self.show(b"\n");
            }
        }
        self.typed.truncate(self.typed.finished());
    }

    fn erase(&mut self, extent: Extent) {
        let mut in_word = false;
        while let Some(start) = self.last_character() {
            let was_in_word = core::mem::replace(&mut in_word, is_in_word(self.typed.get(start)));
            if extent == Extent::Word && was_in_word && !in_word {
                break;
            }
            if self.modes.has_local(ECHO) {
                self.show_erasure(start, extent);
            }
            self.typed.truncate(start);
            if self.typed.is_line_empty() {
                self.finish_erasing();
            }
            if extent == Extent::Character {
                break;
            }
        }
    }

    /// Where the last character of the line starts. Part of a character is never erased.
    fn last_character(&self) -> Option<usize> {
        (self.typed.finished()..self.typed.len()).rfind(|&index| !self.modes.is_continuation(self.typed.get(index)))
    }

    /// Shows that the last character, which begins at `start`, is going.
    fn show_erasure(&mut self, start: usize, extent: Extent) {
        let byte = self.typed.get(start);
        if self.modes.has_local(ECHOPRT) {
            if !core::mem::replace(&mut self.erasing, true) {
                self.show(b"\\");
            }
            self.echo_from(start);
        } else if extent == Extent::Character && !self.modes.has_local(ECHOE) {
            self.output.echo(&self.modes, self.modes.character(VERASE));
        } else if byte == b'\t' {
            let tab = (self.typed.finished()..start).rfind(|&index| self.typed.get(index) == b'\t');
            let between = tab.map_or(self.typed.finished(), |tab| tab + 1)..start;
            self.output.erase_tab(between.map(|index| self.width(self.typed.get(index))).sum(), tab.is_some());
        } else {
            (0..self.width(byte)).for_each(|_| self.show(&[BACKSPACE, b' ', BACKSPACE]));
        }
    }

    /// The columns that the echo of a byte other than a tab took.
    fn width(&self, byte: u8) -> usize {
        match byte.is_ascii_control() {
            true if self.modes.has_local(ECHOCTL) => 2,
            true => 0,
            false => usize::from(!self.modes.is_continuation(byte)),
        }
    }
}
