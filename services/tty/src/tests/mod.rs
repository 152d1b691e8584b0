//! Tests of whole terminals, through the service's interfaces.
#![allow(clippy::disallowed_methods, reason = "tests may panic")]

extern crate std;

mod peers;

use crate::discipline::modes::Modes;
use crate::{Needs, TerminalManager};
use linux_raw_sys::general::{
    O_NOCTTY, O_NONBLOCK, O_RDWR, POLLERR, POLLHUP, POLLIN, POLLOUT, SIGCONT, SIGHUP, SIGINT, SIGTTIN, SIGTTOU,
    SIGWINCH, TOSTOP, VMIN, VTIME,
};
use linux_raw_sys::ioctl::{
    TCGETS2, TCSBRK, TCSETS, TIOCGDEV, TIOCGPGRP, TIOCGPTN, TIOCNOTTY, TIOCOUTQ, TIOCSCTTY, TIOCSPGRP, TIOCSPTLCK,
    TIOCSWINSZ,
};
use peers::*;
use std::collections::{HashMap, VecDeque};
use std::prelude::rust_2024::*;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::vec;
use tessera_api::errno::*;
use tessera_api::*;
use tessera_sdk::sync::{Condvar, Mutex};
use tessera_sdk::time::FOREVER;
use tessera_sdk::{Error, LeaseMut, Plain, Result, Service};

const CONSOLE: u32 = device_number(5, 1);
const OWN_TERMINAL: u32 = device_number(5, 0);
const FIRST_SLAVE: u32 = device_number(PSEUDO_TERMINAL_MAJOR, 0);

#[derive(Clone, Copy)]
struct System {
    service: &'static TerminalManager,
    peers: &'static Peers,
}

/// An open terminal in the hands of a process.
#[derive(Clone, Copy)]
struct File(&'static TerminalManager, Transfer);

impl System {
    fn new() -> Self {
        let peers = &*Box::leak(Box::<Peers>::default());
        let needs = Needs { serial: peers, processes: peers, tasks: peers, files: peers };
        Self { service: Box::leak(Box::new(TerminalManager::new(needs).unwrap())), peers }
    }

    fn open(self, device: u32, flags: u32, process: Pid) -> Result<File> {
        let handle = Handle(self.peers.handles.fetch_add(1, Relaxed));
        let transfer = Transfer { handle, flags, process, credential: CredentialId::ROOT };
        self.service
            .open(Transfer { flags: flags | O_RDWR, ..transfer }, device, Handle::NONE)
            .map(|()| File(self.service, transfer))
    }

    fn master(self) -> File {
        self.open(device_number(5, 2), 0, STRANGER).unwrap()
    }

    /// A pseudo-terminal, whose slave the leader opens with these flags.
    fn with_pair(flags: u32) -> (Self, File, File) {
        let system = Self::new();
        let master = system.master();
        master.control(TIOCSPTLCK, 0u32).unwrap();
        (system, master, system.open(FIRST_SLAVE, flags, LEADER).unwrap())
    }

    fn signals(self) -> Vec<(u32, u32)> {
        std::mem::take(&mut self.peers.signals.lock())
    }
}

impl File {
    fn by(self, process: Pid) -> Self {
        Self(self.0, Transfer { process, ..self.1 })
    }

    fn read(self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; 3000];
        self.0.read_small(self.1, CURRENT_POSITION, &mut bytes).map(|count| bytes[..count].to_vec())
    }

    fn write(self, bytes: &[u8]) -> Result<usize> {
        self.0.write_small(self.1, CURRENT_POSITION, bytes)
    }

    /// Makes a request with a pointer to `value`, and returns what is there afterwards.
    fn control<T: Plain>(self, request: u32, value: T) -> Result<T> {
        let mut reply = value;
        self.0.control(self.1, request, 0, value.as_bytes().into(), reply.as_mut_bytes().into()).map(|_| reply)
    }

    fn command(self, request: u32, argument: u64) -> Result<u64> {
        self.0.control(self.1, request, argument, [].as_slice().into(), [].as_mut_slice().into())
    }

    fn change_modes(self, change: impl FnOnce(&mut Modes)) -> Result<()> {
        let mut modes = self.control(TCGETS2, Modes::default())?;
        change(&mut modes);
        self.control(TCSETS, modes).map(drop)
    }

    fn make_raw(self, minimum: u8, tenths: u8) {
        let change = |modes: &mut Modes| {
            (modes.input, modes.output, modes.local) = (0, 0, 0);
            (modes.characters[VMIN as usize], modes.characters[VTIME as usize]) = (minimum, tenths);
        };
        self.change_modes(change).unwrap();
    }

    fn events(self) -> u32 {
        self.0.readiness.events(self.1.handle.0) & (POLLIN | POLLOUT | POLLERR | POLLHUP)
    }

    fn close(self) {
        self.0.close(self.1.handle).unwrap();
    }
}

#[test]
fn a_number_is_locked_at_first_and_reused_once_both_ends_are_closed() {
    let (system, master, slave) = System::with_pair(O_NOCTTY);
    master.close();
    assert_eq!((system.master().control(TIOCGPTN, 9u32), system.peers.names.lock().clone()), (Ok(1), vec![1]));
    slave.close();
    assert_eq!(system.master().control(TIOCGPTN, 9u32), Ok(0));
    assert_eq!(system.open(FIRST_SLAVE, 0, LEADER).err(), Some(EIO));
}

#[test]
fn readiness_follows_lines_and_room() {
    let (_, master, slave) = System::with_pair(O_NONBLOCK);
    master.write(b"a").unwrap();
    assert_eq!((slave.events(), master.events(), slave.read()), (POLLOUT, POLLIN | POLLOUT, Err(EAGAIN)));
    master.write(b"\n").unwrap();
    while slave.write(&[b'x'; 1000]) != Err(EAGAIN) {}
    assert_eq!(slave.events(), POLLIN);
    while master.read() != Err(EAGAIN) {}
    assert_eq!((slave.read().unwrap(), slave.events()), (b"a\n".to_vec(), POLLOUT));
}

#[test]
fn the_master_drains_then_fails_until_the_slave_is_opened_again() {
    let (system, master, slave) = System::with_pair(O_NOCTTY);
    slave.write(b"bye").unwrap();
    slave.close();
    assert_eq!((master.events(), master.read().unwrap()), (POLLIN | POLLOUT | POLLHUP, b"bye".to_vec()));
    assert_eq!(master.read(), Err(EIO));
    system.open(FIRST_SLAVE, O_NOCTTY, LEADER).unwrap();
    assert_eq!((master.events(), master.read()), (POLLOUT, Err(EAGAIN)));
}

#[test]
fn closing_the_master_hangs_up_the_slave_and_its_leader() {
    let (system, master, slave) = System::with_pair(0);
    master.write(b"lost\n").unwrap();
    master.close();
    assert_eq!((slave.read(), slave.write(b"x"), slave.control(TIOCGPGRP, 0u32)), (Ok(vec![]), Err(EIO), Err(EIO)));
    assert_eq!(slave.events(), POLLIN | POLLOUT | POLLERR | POLLHUP);
    assert_eq!(system.signals(), [(10, SIGHUP), (10, SIGCONT)]);
    assert_eq!(system.open(OWN_TERMINAL, 0, LEADER).err(), Some(ENXIO));
}

#[test]
fn vmin_and_vtime_decide_when_a_read_returns() {
    let (_, master, slave) = System::with_pair(O_NOCTTY);
    for tenths in [0, 1] {
        slave.make_raw(0, tenths);
        assert_eq!(slave.read(), Ok(vec![]));
    }
    slave.make_raw(3, 1);
    master.write(b"x").unwrap();
    assert_eq!(slave.read().unwrap(), b"x");
    slave.make_raw(3, 0);
    master.write(b"ab").unwrap();
    assert_eq!(slave.events(), POLLOUT);
    let reader = std::thread::spawn(move || slave.read());
    master.write(b"c").unwrap();
    assert_eq!(reader.join().unwrap().unwrap(), b"abc");
}

#[test]
fn only_a_leader_takes_a_terminal_and_only_stealing_takes_it_from_another() {
    let (system, master, slave) = System::with_pair(O_NOCTTY);
    assert_eq!((slave.control(TIOCGPGRP, 0u32), master.control(TIOCGPGRP, 9u32)), (Err(ENOTTY), Ok(0)));
    assert_eq!((slave.by(MEMBER).command(TIOCSCTTY, 0), slave.command(TIOCSCTTY, 0)), (Err(EPERM), Ok(0)));
    assert_eq!(system.open(OWN_TERMINAL, 0, MEMBER).unwrap().control(TIOCGDEV, 0), Ok(FIRST_SLAVE));
    assert_eq!(slave.control(TIOCSPGRP, STRANGER), Err(EPERM));
    assert_eq!([0, 1].map(|steal| slave.by(STRANGER).command(TIOCSCTTY, steal)), [Err(EPERM), Ok(0)]);
    assert_eq!([LEADER, STRANGER].map(|process| slave.by(process).command(TIOCNOTTY, 0)), [Err(ENOTTY), Ok(0)]);
    assert_eq!(system.signals(), [(20, SIGHUP), (20, SIGCONT)]);
}

#[test]
fn keys_resizing_and_the_end_of_the_session_signal_the_foreground() {
    let (system, master, slave) = System::with_pair(0);
    slave.control(TIOCSPGRP, MEMBER).unwrap();
    master.write(b"\x03").unwrap();
    for _ in 0..2 {
        master.control(TIOCSWINSZ, [24u16, 80, 0, 0]).unwrap();
    }
    system.service.session_ended(FIRST_SLAVE).unwrap();
    assert_eq!(system.signals(), [(11, SIGINT), (11, SIGWINCH)]);
    system.peers.terminals.lock().clear();
    system.service.session_ended(FIRST_SLAVE).unwrap();
    assert_eq!((system.signals(), master.control(TIOCGPGRP, 9u32)), (vec![(11, SIGHUP)], Ok(0)));
}

#[test]
fn a_node_that_was_removed_on_the_way_does_not_open_the_next_terminal_of_its_number() {
    let system = System::new();
    system.master().control(TIOCSPTLCK, 0u32).unwrap();
    system.peers.is_unnamed.store(true, Relaxed);
    assert_eq!(system.open(FIRST_SLAVE, 0, LEADER).err(), Some(EIO));
    assert!(system.peers.terminals.lock().is_empty());
}

#[test]
fn the_background_is_stopped_unless_it_is_orphaned_or_ignores_the_signal() {
    let (system, _, slave) = System::with_pair(0);
    let (member, orphan) = (slave.by(MEMBER), slave.by(ORPHAN));
    assert_eq!((member.write(b"x"), member.read(), orphan.read()), (Ok(1), Err(Error::INTERRUPTED), Err(EIO)));
    slave.change_modes(|modes| modes.local |= TOSTOP).unwrap();
    assert_eq!((member.write(b"x"), member.change_modes(|_| {})), (Err(Error::INTERRUPTED), Err(Error::INTERRUPTED)));
    assert_eq!(system.signals(), [(11, SIGTTIN), (11, SIGTTOU), (11, SIGTTOU)]);
    *system.peers.ignored.lock() = 1 << (SIGTTIN - 1) | 1 << (SIGTTOU - 1);
    assert_eq!((member.read(), member.write(b"x"), system.signals()), (Err(EIO), Ok(1), vec![]));
}

#[test]
fn the_raw_console_carries_every_byte_while_no_one_reads() {
    let system = System::new();
    system.service.start().unwrap();
    let console = system.open(CONSOLE, 0, LEADER).unwrap();
    assert_eq!(console.control(TIOCGPGRP, 0u32), Err(ENOTTY));
    console.make_raw(1, 0);
    let bytes: Vec<u8> = (0..300_000).map(|index: usize| (index + index / 256) as u8).collect();
    let (mut sent, mut received) = (0, Vec::new());
    while sent < bytes.len() {
        sent += console.write(&bytes[sent..]).unwrap();
        console.command(TCSBRK, 1).unwrap();
    }
    assert_eq!(console.control(TIOCOUTQ, 9u32), Ok(0));
    while received.len() < bytes.len() {
        received.extend(console.read().unwrap());
    }
    assert_eq!(received, bytes);
}
