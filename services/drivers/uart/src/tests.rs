//! Runs the driver against models of both UARTs, whose interrupt is seen only when the line rises.
#![allow(clippy::disallowed_methods, reason = "tests may panic")]

extern crate std;

use crate::chip::{Bus, Chip, FIFO_SIZE};
use crate::line::Line;
use crate::{ns16550::Ns16550, pl011::Pl011};
use std::collections::VecDeque;
use std::prelude::rust_2024::*;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use tessera_sdk::device::ConsoleKind;
use tessera_sdk::{MAX_BYTES, Result};

#[derive(Default)]
struct Wires {
    /// What the other end has yet to send.
    incoming: VecDeque<u8>,
    receiver: VecDeque<u8>,
    transmitter: VecDeque<u8>,
    sent: Vec<u8>,
    mask: u32,
    /// The latched cause of the transmitter.
    transmitted: bool,
    level: bool,
    edge: bool,
    accesses: usize,
}

struct Model {
    kind: ConsoleKind,
    wires: Mutex<Wires>,
}

impl Model {
    /// The unmasked causes that hold: of the receiver, and of the transmitter.
    fn causes(&self, wires: &Wires) -> (bool, bool) {
        let (receive, transmit) = if self.kind == ConsoleKind::Pl011 { (0x50, 0x20) } else { (1, 2) };
        (wires.mask & receive != 0 && !wires.receiver.is_empty(), wires.mask & transmit != 0 && wires.transmitted)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Wires) -> T) -> T {
        let wires = &mut *self.wires.lock().unwrap();
        let result = change(wires);
        let level = self.causes(wires) != (false, false);
        wires.edge |= level && !wires.level;
        wires.level = level;
        result
    }

    /// Fills the receiver's FIFO and empties the transmitter's. Returns whether an interrupt is due.
    fn let_time_pass(&self) -> bool {
        self.change(|wires| {
            let count = wires.incoming.len().min(FIFO_SIZE - wires.receiver.len());
            wires.receiver.extend(wires.incoming.drain(..count));
            wires.transmitted |= !wires.transmitter.is_empty();
            wires.sent.extend(wires.transmitter.drain(..));
        });
        self.change(|wires| std::mem::take(&mut wires.edge))
    }
}

impl Bus for &'static Model {
    fn read(&self, offset: usize) -> Result<u32> {
        Ok(self.change(|wires| {
            wires.accesses += 1;
            let (received, transmitted) = self.causes(wires);
            let (waiting, queued) = (wires.receiver.len(), wires.transmitter.len());
            match offset {
                0 => wires.receiver.pop_front().expect("a byte has arrived").into(),
                2 if received && waiting >= 14 => 0xc4,
                2 if received => 0xcc,
                2 if transmitted => {
                    wires.transmitted = false;
                    0xc2
                }
                2 => 0xc1,
                5 => u32::from(waiting != 0) | u32::from(queued == 0) << 5,
                0x18 => {
                    u32::from(waiting == 0) << 4 | u32::from(queued == FIFO_SIZE) << 5 | u32::from(queued == 0) << 7
                }
                0x40 => u32::from(received) << 4 | u32::from(transmitted) << 5,
                _ => 0,
            }
        }))
    }

    fn write(&self, offset: usize, value: u32) -> Result<()> {
        self.change(|wires| match offset {
            1 | 0x38 => wires.mask = value,
            2 | 0x2c => wires.receiver.clear(),
            _ => {}
        });
        Ok(())
    }

    fn write_each(&self, _: usize, bytes: &[u8]) -> Result<()> {
        self.change(|wires| {
            wires.transmitter.extend(bytes);
            wires.transmitted = false;
            assert!(wires.transmitter.len() <= FIFO_SIZE, "the transmitter overflowed");
        });
        Ok(())
    }
}

const KINDS: [ConsoleKind; 2] = [ConsoleKind::Ns16550, ConsoleKind::Pl011];

fn connect(kind: ConsoleKind, early: &[u8], later: &[u8]) -> (&'static Model, Line<&'static Model>) {
    let wires = Wires { receiver: early.to_vec().into(), incoming: later.to_vec().into(), ..Wires::default() };
    let model = &*Box::leak(Box::new(Model { kind, wires: Mutex::new(wires) }));
    let chip: &dyn Chip<_> = if kind == ConsoleKind::Pl011 { &Pl011 } else { &Ns16550 };
    (model, Line::new(chip, model).unwrap())
}

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index + index / 256) as u8).collect()
}

fn run(model: &Model, line: &Line<&'static Model>, steps: usize) {
    for _ in 0..steps {
        if model.let_time_pass() {
            line.serve_interrupt().unwrap();
        }
    }
}

fn receive(line: &Line<&'static Model>, length: usize) -> Vec<u8> {
    let (mut all, mut buffer) = (Vec::new(), [0; 1000]);
    while all.len() < length {
        let count = line.receive(&mut buffer).unwrap();
        all.extend(&buffer[..count]);
    }
    all
}

#[test]
fn a_byte_that_came_before_the_driver_is_kept() {
    for kind in KINDS {
        assert_eq!(receive(&connect(kind, b"x", b"").1, 1), b"x");
    }
}

#[test]
fn bytes_that_no_one_takes_stay_on_the_wire_with_the_line_low() {
    for kind in KINDS {
        let bytes = pattern(MAX_BYTES + 1000);
        let (model, line) = connect(kind, b"", &bytes);
        run(model, &line, 1000);
        assert!(model.change(|wires| !wires.level && wires.incoming.len() > 900));
        let mut all = receive(&line, 2000);
        run(model, &line, 1000);
        all.extend(receive(&line, bytes.len() - all.len()));
        assert_eq!(all, bytes);
    }
}

#[test]
fn a_full_fifo_of_a_16550_costs_little_more_than_a_read_for_each_byte() {
    let (model, line) = connect(ConsoleKind::Ns16550, b"", &pattern(14));
    let before = model.change(|wires| wires.accesses);
    run(model, &line, 1);
    assert_eq!((model.change(|wires| wires.accesses) - before, receive(&line, 14)), (16, pattern(14)));
}

#[test]
fn both_directions_carry_every_byte_at_once() {
    for kind in KINDS {
        let (bytes, done) = (pattern(20_001), AtomicBool::new(false));
        let (model, line) = connect(kind, b"", &bytes);
        let received = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    run(model, &line, 1);
                    std::thread::yield_now();
                }
            });
            let receiver = scope.spawn(|| receive(&line, bytes.len()));
            line.send(&bytes).unwrap();
            let received = receiver.join();
            done.store(true, SeqCst);
            received.unwrap()
        });
        run(model, &line, 1);
        assert_eq!((&received, &model.change(|wires| wires.sent.clone())), (&bytes, &bytes));
    }
}
