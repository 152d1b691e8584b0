//! `/dev/svc`. A program writes a command's words, each ending in a zero byte. Its first read carries the command out,
//! and it then reads a byte with the exit status, and the text to show.

use crate::Init;
use alloc::vec::Vec;
use core::mem;
use tessera_api::errno::{E2BIG, EBUSY};
use tessera_api::readiness::ALWAYS_READY;
use tessera_api::{Device, Handle, Transfer};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::{Lease, LeaseMut, MAX_BYTES, Result};

/// Room for the most that a call can carry, and the names before it.
const LONGEST_COMMAND: usize = 5 * MAX_BYTES;

pub enum Request {
    Written(Vec<u8>),
    Running,
    /// The answer, and how much of it has been read.
    Answered(Text, usize),
}

impl Init {
    fn answer(&self, command: &[u8]) -> Result<Text> {
        let (mut words, mut text) = (Vec::new(), Text::default());
        let mut given = command.split_inclusive(|&byte| byte == 0);
        given.try_for_each(|word| words.try_push(word.strip_suffix(&[0]).unwrap_or(word)))?;
        text.0.try_push(0)?;
        if let Err(failure) = self.carry_out(&words, &mut text) {
            text.0.clear();
            writeln!(text, "\x01svc: {failure}")?;
        }
        Ok(text)
    }
}

impl Device for Init {
    fn open(&self, transfer: Transfer, _: u32) -> Result<u32> {
        self.requests.lock().insert(transfer.handle, Request::Written(Vec::new())).map(|()| ALWAYS_READY)
    }

    fn write(&self, transfer: Transfer, from: Lease<'_>) -> Result<usize> {
        let mut requests = self.requests.lock();
        let Request::Written(command) = requests.get(transfer.handle)? else { return Err(EBUSY) };
        if command.len() + from.len() > LONGEST_COMMAND {
            return Err(E2BIG);
        }
        command.try_make_room(from.len())?;
        from.append(0, from.len(), command).map(|()| from.len())
    }

    fn read(&self, transfer: Transfer, mut into: LeaseMut<'_>) -> Result<usize> {
        let mut requests = self.requests.lock();
        let request = requests.get(transfer.handle)?;
        if let Request::Written(command) = request {
            let command = mem::take(command);
            *request = Request::Running;
            // A command may sleep for any length of time.
            drop(requests);
            let answer = self.answer(&command)?;
            requests = self.requests.lock();
            *requests.get(transfer.handle)? = Request::Answered(answer, 0);
        }
        let Request::Answered(answer, position) = requests.get(transfer.handle)? else { return Err(EBUSY) };
        let length = into.len().min(answer.0.len() - *position);
        into.write(0, &answer.0[*position..][..length])?;
        *position += length;
        Ok(length)
    }

    fn close(&self, handle: Handle) -> Result<()> {
        self.requests.lock().remove(handle).map(drop)
    }
}
