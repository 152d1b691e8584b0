//! What the discipline reads and shows for what is typed. The expected bytes are those of a Linux pseudo-terminal.
#![allow(clippy::disallowed_methods, reason = "tests may panic")]

use super::Discipline;
use super::modes::Modes;
use alloc::{vec, vec::Vec};
use linux_raw_sys::general::*;

fn with(change: impl FnOnce(&mut Modes)) -> Discipline {
    let mut modes = Modes::standard(B38400);
    change(&mut modes);
    Discipline::new(modes, 4095).unwrap()
}

fn raw(modes: &mut Modes) {
    (modes.input, modes.output, modes.local) = (0, 0, 0);
}

impl Discipline {
    fn type_in(&mut self, bytes: &[u8]) -> usize {
        self.receive(bytes.into()).unwrap().0
    }

    fn take(&mut self, room: usize) -> Vec<u8> {
        let mut bytes = vec![0; room];
        let count = self.read(&mut bytes.as_mut_slice().into()).unwrap();
        bytes[..count].to_vec()
    }

    fn shown(&mut self) -> Vec<u8> {
        let mut bytes = vec![0; self.pending()];
        self.transmit(&mut bytes.as_mut_slice().into()).unwrap();
        bytes
    }
}

#[track_caller]
fn check(mut terminal: Discipline, typed: &[u8], read: &[u8], shown: &[u8]) {
    assert_eq!(terminal.type_in(typed), typed.len());
    assert_eq!((&terminal.take(100)[..], &terminal.shown()[..]), (read, shown));
}

#[test]
fn editing_keys_change_the_line_and_the_screen() {
    check(with(|_| {}), b"\x7fab\x7fc\r", b"ac\n", b"ab\x08 \x08c\r\n");
    check(with(|_| {}), b"a\x01\x15b\n", b"b\n", b"a^A\x08 \x08\x08 \x08\x08 \x08b\r\n");
    check(with(|_| {}), b"a b.\x17\n", b"a \n", b"a b.\x08 \x08\x08 \x08\r\n");
    check(with(|_| {}), b"\x16\x03\n", b"\x03\n", b"^\x08^C\r\n");
    check(with(|_| {}), b"ab\x12\n", b"ab\n", b"ab^R\r\nab\r\n");
    check(with(|modes| modes.input |= IUTF8), "é\x7f\n".as_bytes(), b"\n", "é\x08 \x08\r\n".as_bytes());
}

#[test]
fn echo_flags_choose_how_erasing_is_shown() {
    check(with(|modes| modes.local &= !ECHOE), b"a\x7f\n", b"\n", b"a^?\r\n");
    check(with(|modes| modes.local &= !ECHOKE), b"a\x15\n", b"\n", b"a^U\r\n\r\n");
    check(with(|modes| modes.local |= ECHOPRT), b"abc\x7f\x7fd\n", b"ad\n", b"abc\\cb/d\r\n");
    check(with(|modes| modes.local ^= ECHO | ECHONL), b"ab\x7f\n", b"a\n", b"\r\n");
}

#[test]
fn erasing_a_tab_counts_the_prompt() {
    let mut terminal = with(|_| {});
    terminal.write(b"$ ".as_slice().into()).unwrap();
    check(terminal, b"ab\t\x7f\n", b"ab\n", b"$ ab\t\x08\x08\x08\x08\r\n");
}

#[test]
fn a_read_takes_at_most_a_line_and_an_end_of_file_is_not_data() {
    let mut terminal = with(|modes| modes.characters[VEOL as usize] = b';');
    terminal.type_in(b"one\ntwo;ab\x04\x04rest");
    assert_eq!(terminal.unread(), 10);
    assert_eq!([3, 9, 9, 2].map(|room| terminal.take(room)), [&b"one"[..], b"\n", b"two;", b"ab"]);
    assert_eq!((terminal.is_readable(), terminal.take(9), terminal.is_readable()), (true, vec![], false));
}

#[test]
fn an_overlong_line_is_cut_and_can_still_be_ended() {
    let mut terminal = with(|_| {});
    assert_eq!((terminal.type_in(&[b'x'; 5000]), terminal.type_in(b"\nmore")), (5000, 1));
    assert_eq!(terminal.take(8192), [&[b'x'; 4095][..], b"\n"].concat());
}

#[test]
fn a_signal_key_discards_input_unless_told_not_to() {
    let signals = with(|_| {}).receive(b"\x1a\x03".as_slice().into()).unwrap().1;
    assert_eq!(signals.iter().collect::<Vec<_>>(), [SIGINT, SIGTSTP]);
    check(with(|_| {}), b"lost\n\x03a\n", b"a\n", b"^Ca\r\n");
    check(with(|modes| modes.local |= NOFLSH), b"a\x1cb\n", b"ab\n", b"a^\\b\r\n");
}

#[test]
fn stop_holds_writes_and_echoes_until_start() {
    let mut terminal = with(|_| {});
    terminal.type_in(b"\x13a");
    assert_eq!((terminal.write(b"x".as_slice().into()), terminal.is_writable(), terminal.pending()), (Ok(0), false, 0));
    check(terminal, b"\x11\n", b"a\n", b"a\r\n");
}

#[test]
fn output_flags_translate() {
    for (flags, shown) in [(ONLCR | XTABS, &b"\ra       b\r\n"[..]), (ONOCR | OLCUC, b"A\tB\n"), (OCRNL, b"\na\tb\n")] {
        let mut terminal = with(|modes| modes.output = OPOST | flags);
        terminal.write(b"\ra\tb\n".as_slice().into()).unwrap();
        assert_eq!(terminal.shown(), shown);
    }
}

#[test]
fn typed_bytes_survive_a_change_of_mode() {
    let (mut terminal, cooked) = (with(|_| {}), Modes::standard(B38400));
    terminal.type_in(b"a\nb\nc");
    terminal.set_modes(*with(raw).modes());
    assert_eq!(terminal.take(1), b"a");
    terminal.set_modes(cooked);
    assert_eq!(terminal.take(9), b"\nb\nc");
}

#[test]
fn raw_mode_pushes_back_and_loses_nothing() {
    let bytes: Vec<u8> = (0..50_000).map(|index: usize| (index + index / 256) as u8).collect();
    let (mut terminal, mut read, mut sent) = (with(raw), Vec::new(), 0);
    while read.len() < bytes.len() {
        sent += terminal.type_in(&bytes[sent..]);
        assert_eq!(terminal.is_receptive(), sent - read.len() < 4095);
        read.extend(terminal.take(1000));
    }
    assert_eq!(read, bytes);
}

#[test]
fn speeds_follow_the_control_flags() {
    let modes = Modes::standard(B115200 | B9600 << IBSHIFT);
    assert_eq!((modes.input_speed, modes.output_speed), (9600, 115_200));
}
