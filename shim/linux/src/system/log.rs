//! `syslog`: reading the end of the core's log.

use crate::Task;
use crate::user::UserPtr;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::{CAP_SYS_ADMIN, CAP_SYSLOG};
use tessera_api::errno::EINVAL;
use tessera_core::journal::{self, KEPT};
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::time::monotonic;
use tessera_sdk::{Error, Result};

const CLOSE: u32 = 0;
const OPEN: u32 = 1;
const READ: u32 = 2;
const READ_ALL: u32 = 3;
const READ_AND_CLEAR: u32 = 4;
const CLEAR: u32 = 5;
const CONSOLE_OFF: u32 = 6;
const CONSOLE_ON: u32 = 7;
const CONSOLE_LEVEL: u32 = 8;
const SIZE_UNREAD: u32 = 9;
const SIZE: u32 = 10;

/// Nanoseconds between looks for a new line. The log is written under any lock, so it wakes no one.
const PATIENCE: u64 = 50_000_000;

/// Positions in the log, counted from its very start.
#[derive(Default)]
pub struct LogReaders {
    /// How far `READ` has taken it.
    taken: AtomicU64,
    /// How far it was cleared.
    cleared: AtomicU64,
    /// The level of the console before it was turned off, or zero.
    saved_level: AtomicU64,
}

/// The whole lines that are kept, from a position on, and the position after them.
fn lines_from(position: u64) -> Result<(Vec<u8>, u64)> {
    let mut text = Vec::new();
    text.try_resize_with(KEPT, || 0)?;
    let (length, end) = journal::read(position, &mut text);
    text.truncate(length);
    if end - length as u64 > position {
        text.drain(..first_line(&text));
    }
    Ok((text, end))
}

fn first_line(text: &[u8]) -> usize {
    text.split_inclusive(|&byte| byte == b'\n').next().map_or(0, <[u8]>::len)
}

pub fn control(task: &mut Task, action: u32, into: UserPtr<u8>, value: i32) -> Result<usize> {
    task.require(CAP_SYSLOG).or(task.require(CAP_SYS_ADMIN))?;
    let LogReaders { taken, cleared, saved_level } = &task.shim.log;
    match action {
        CLOSE | OPEN => {}
        READ | READ_ALL | READ_AND_CLEAR if into.is_null() || value < 0 => return Err(EINVAL),
        READ | READ_ALL | READ_AND_CLEAR if value == 0 => {}
        READ => return take(task, into, value as usize),
        READ_ALL | READ_AND_CLEAR => {
            let (text, end) = lines_from(cleared.load(Relaxed))?;
            let mut newest = &text[..];
            while newest.len() > value as usize {
                newest = &newest[first_line(newest)..];
            }
            into.write_slice(task, newest)?;
            if action == READ_AND_CLEAR {
                cleared.store(end, Relaxed);
            }
            return Ok(newest.len());
        }
        CLEAR => cleared.store(journal::read(0, &mut []).1, Relaxed),
        CONSOLE_OFF => _ = saved_level.compare_exchange(0, journal::show_below(1).into(), Relaxed, Relaxed),
        CONSOLE_ON => {
            if let level @ 1.. = saved_level.swap(0, Relaxed) {
                journal::show_below(level as u8);
            }
        }
        CONSOLE_LEVEL if (1..=8).contains(&value) => {
            saved_level.store(0, Relaxed);
            journal::show_below(value as u8);
        }
        SIZE_UNREAD => return Ok(lines_from(taken.load(Relaxed))?.0.len()),
        SIZE => return Ok(KEPT),
        _ => return Err(EINVAL),
    }
    Ok(0)
}

/// Waits for text that no one has taken, and takes as much as fits.
fn take(task: &Task, into: UserPtr<u8>, room: usize) -> Result<usize> {
    let taken = &task.shim.log.taken;
    loop {
        let position = taken.load(Relaxed);
        let (text, end) = lines_from(position)?;
        let count = text.len().min(room);
        if count == 0 {
            if task.sleep(monotonic() + PATIENCE) == Error::INTERRUPTED {
                return Err(Error::INTERRUPTED);
            }
        } else if taken.compare_exchange(position, end - (text.len() - count) as u64, Relaxed, Relaxed).is_ok() {
            return into.write_slice(task, &text[..count]).map(|()| count);
        }
    }
}
