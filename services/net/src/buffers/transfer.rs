//! Moving bytes through a [connection](super::connection).

use super::connection::{Phase, Urgent, View};
use super::mailbox::{check_size, copy_message};
use super::{NO_NEWS, Shut};
use crate::address::Family;
use crate::ancillary::{Enclosure, Letter, Notes};
use crate::protocols::Protocol;
use linux_raw_sys::net::{MSG_OOB, MSG_PEEK, MSG_TRUNC};
use tessera_api::errno::{EAGAIN, EINVAL, ENOBUFS, EOPNOTSUPP, EPIPE};
use tessera_api::readiness::{INPUT, URGENT};
use tessera_api::{MSG_BOUNDARY, MSG_CONTINUED, Parcel};
use tessera_sdk::{Error, Lease, LeaseMut, Result};

/// While there is any room, a write may add this much, so that a short one is never split.
const LEAST_ROOM: usize = 2048;

impl View<'_> {
    #[inline(always)]
    pub fn send(&mut self, letter: &Letter<'_>, from: Lease<'_>) -> Result<usize> {
        // One that is not yet accepted may still ask who sends.
        let wanted = self.far.party.tuning.wants_credentials || self.far.party.handle.is_none();
        let enclosure = match self.is_tcp() {
            true => Enclosure::NONE,
            false => Enclosure::of(self.net, letter, wanted || self.near.party.tuning.wants_credentials)?,
        };
        let is_usual = *self.phase == Phase::Open
            && self.near.error.is_none()
            && !self.near.party.shut.write
            && self.far.party.shut != Shut::BOTH;
        if !is_usual && let Some(count) = self.send_unusual(letter.caller.flags, from.len())? {
            return Ok(count);
        }
        let is_urgent = letter.has(MSG_OOB);
        let count = if self.protocol == Protocol::UnixPacket {
            self.send_message(enclosure, is_urgent, from)?
        } else if from.is_empty() {
            return if is_urgent && !self.is_tcp() { Err(EOPNOTSUPP) } else { Ok(0) };
        } else {
            self.send_bytes(enclosure, from)?
        };
        self.far.received += count as u64;
        if self.far.incoming.charge() > self.near.comfort {
            self.congest();
        }
        if is_urgent && count == from.len() {
            self.reverse().mark_urgent();
        } else {
            self.reverse().show_readable(INPUT);
        }
        Ok(count)
    }

    /// Decides a send on a connection that is not simply open: an error, a count, or that it goes ahead.
    #[cold]
    fn send_unusual(&mut self, flags: u32, length: usize) -> Result<Option<usize>> {
        if *self.phase == Phase::Opening {
            return Err(EAGAIN);
        }
        let reports_errors = self.protocol != Protocol::UnixStream && flags & MSG_CONTINUED == 0;
        if reports_errors && let Some(error) = self.take_error() {
            return Err(error);
        }
        if self.near.party.shut.write || (self.far.party.shut.read && !self.is_tcp()) {
            return Err(EPIPE);
        }
        if self.far.party.shut != Shut::BOTH || length == 0 {
            return Ok(None);
        }
        // TCP learns that no one reads only from the reset that answers its bytes.
        self.reset();
        Ok(Some(length.min(self.near.capacity)))
    }

    /// How much more the other end's queue takes, which is not nothing.
    #[inline(always)]
    fn room(&mut self) -> Result<usize> {
        match self.near.capacity.saturating_sub(self.far.incoming.charge()) {
            0 => {
                self.congest();
                Err(EAGAIN)
            }
            room => Ok(room.max(LEAST_ROOM)),
        }
    }

    #[inline(never)]
    fn congest(&mut self) {
        if !core::mem::replace(&mut self.near.congested, true) {
            self.show(NO_NEWS);
        }
    }

    #[inline(never)]
    fn send_message(&mut self, enclosure: Enclosure, is_urgent: bool, from: Lease<'_>) -> Result<usize> {
        if is_urgent {
            return Err(EOPNOTSUPP);
        }
        check_size(from.len(), self.near.party.tuning.send_buffer)?;
        self.room()?;
        self.far.incoming.push(enclosure, from).map(|()| from.len())
    }

    #[inline(always)]
    fn send_bytes(&mut self, mut enclosure: Enclosure, from: Lease<'_>) -> Result<usize> {
        let (wanted, mut done) = (from.len().min(self.room()?), 0);
        while done < wanted {
            match self.far.incoming.extend(enclosure, from.slice(done, wanted - done)?) {
                Ok(count) => (done, enclosure.parcel) = (done + count, Parcel::NONE),
                // The shim goes on from here, and then meets the error.
                Err(_) if done > 0 => break,
                Err(Error::NO_MEMORY) if self.far.incoming.count() == 0 => return Err(ENOBUFS),
                Err(Error::NO_MEMORY) => {
                    self.congest();
                    return Err(EAGAIN);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    /// Makes the last byte that came the urgent one. An earlier one becomes ordinary, unless the reader is at it.
    #[cold]
    fn mark_urgent(&mut self) {
        if self.is_at_mark() && !self.near.party.tuning.urgent_inline {
            self.pass_hidden_byte();
        }
        let byte = self.near.incoming.iter().last().and_then(|(_, bytes)| bytes.last().copied());
        self.near.urgent = Some(Urgent { ahead: self.near.incoming.len() - 1, byte });
        self.show(INPUT | URGENT);
    }

    fn pass_hidden_byte(&mut self) {
        if let Some((enclosure, _)) = self.near.incoming.get(0) {
            self.net.lost.add(core::mem::take(&mut enclosure.parcel));
        }
        self.near.incoming.consume(1);
        self.near.urgent = None;
    }

    #[inline(always)]
    pub fn receive(&mut self, flags: u32, skip: usize, into: LeaseMut<'_>, notes: &mut Notes<'_>) -> Result<usize> {
        let found = if flags & MSG_OOB != 0 {
            return self.receive_urgent(flags, into, notes);
        } else if self.protocol == Protocol::UnixPacket {
            self.receive_message(flags, into, notes)?
        } else if self.near.urgent.is_some() {
            self.receive_near_mark(flags, skip, into, notes)?
        } else {
            self.receive_bytes(flags, skip, into.len(), into, notes)?
        };
        let Some(count) = found else { return self.receive_nothing(flags, notes) };
        if flags & MSG_PEEK == 0 {
            self.relieve();
            self.show_readable(NO_NEWS);
        }
        if !self.is_tcp() {
            notes.address(Family::Unix, &self.far.party.name)?;
            if self.near.party.tuning.wants_credentials {
                notes.sender(self.near.last_sender)?;
            }
        }
        Ok(count)
    }

    #[inline(never)]
    fn receive_nothing(&mut self, flags: u32, notes: &mut Notes<'_>) -> Result<usize> {
        if flags & MSG_CONTINUED == 0
            && !self.near.finished
            && let Some(error) = self.take_error()
        {
            return Err(error);
        }
        // Unlike TCP, a Unix socket does not wait for more to peek at.
        let has_peeked = flags & (MSG_PEEK | MSG_CONTINUED) == MSG_PEEK | MSG_CONTINUED && !self.is_tcp();
        notes.receipt.flags |= MSG_BOUNDARY;
        if self.near.party.shut.read || has_peeked { Ok(0) } else { Err(EAGAIN) }
    }

    /// Takes up to `wanted` bytes from `skip` on, if there are any.
    #[inline(always)]
    fn receive_bytes(
        &mut self,
        flags: u32,
        mut skip: usize,
        wanted: usize,
        mut into: LeaseMut<'_>,
        notes: &mut Notes<'_>,
    ) -> Result<Option<usize>> {
        let (discards, near) = (flags & MSG_TRUNC != 0 && self.is_tcp(), &mut *self.near);
        if near.incoming.len() <= skip {
            return Ok(None);
        }
        let mut done = 0;
        for index in 0.. {
            let Some((enclosure, bytes)) = near.incoming.get(index) else { break };
            let Some(bytes) = bytes.get(skip..).filter(|bytes| !bytes.is_empty()) else {
                skip -= bytes.len();
                continue;
            };
            if near.party.tuning.wants_credentials {
                if (done > 0 || flags & MSG_CONTINUED != 0) && enclosure.sender != near.last_sender {
                    notes.receipt.flags |= MSG_BOUNDARY;
                    break;
                }
                near.last_sender = enclosure.sender;
            }
            let count = bytes.len().min(wanted - done);
            if !discards {
                into.write(done, &bytes[..count])?;
            }
            (done, skip) = (done + count, 0);
            if enclosure.parcel != Parcel::NONE {
                notes.receipt.parcel = enclosure.parcel;
                notes.receipt.flags |= MSG_BOUNDARY;
                if flags & MSG_PEEK == 0 {
                    enclosure.parcel = Parcel::NONE;
                }
                break;
            }
            if done == wanted {
                break;
            }
        }
        if flags & MSG_PEEK == 0 {
            near.incoming.consume(done);
        }
        Ok(Some(done))
    }

    /// The same while there is an urgent byte, which a read never crosses unless it starts there.
    #[cold]
    fn receive_near_mark(
        &mut self,
        flags: u32,
        mut skip: usize,
        into: LeaseMut<'_>,
        notes: &mut Notes<'_>,
    ) -> Result<Option<usize>> {
        let (ahead, peeks) = (self.near.urgent.map_or(0, |urgent| urgent.ahead), flags & MSG_PEEK != 0);
        let mut wanted = into.len();
        if ahead > 0 {
            wanted = wanted.min(ahead.saturating_sub(skip));
            if skip + wanted >= ahead {
                notes.receipt.flags |= MSG_BOUNDARY;
            }
        } else if flags & MSG_CONTINUED != 0 && skip == 0 {
            notes.receipt.flags |= MSG_BOUNDARY;
            return Ok(Some(0));
        } else if !self.near.party.tuning.urgent_inline && peeks {
            skip += 1;
        } else if !self.near.party.tuning.urgent_inline {
            self.pass_hidden_byte();
        }
        let found = self.receive_bytes(flags, skip, wanted, into, notes);
        if !peeks {
            let count = found.ok().flatten().unwrap_or(0);
            let advance = |urgent: Urgent| Some(Urgent { ahead: urgent.ahead.checked_sub(count)?, ..urgent });
            self.near.urgent = self.near.urgent.and_then(advance);
            self.relieve();
            self.show(NO_NEWS);
        }
        found
    }

    #[cold]
    fn receive_urgent(&mut self, flags: u32, mut into: LeaseMut<'_>, notes: &mut Notes<'_>) -> Result<usize> {
        if self.protocol == Protocol::UnixPacket {
            return Err(EOPNOTSUPP);
        }
        let urgent = self.near.urgent.as_mut().filter(|_| !self.near.party.tuning.urgent_inline).ok_or(EINVAL)?;
        let (byte, count) = (urgent.byte.ok_or(EINVAL)?, into.len().min(1));
        into.write(0, &[byte][..count])?;
        if flags & MSG_PEEK == 0 {
            urgent.byte = None;
            self.show(NO_NEWS);
        }
        notes.receipt.flags |= MSG_OOB | MSG_BOUNDARY | if count == 0 { MSG_TRUNC } else { 0 };
        Ok(count)
    }

    #[inline(never)]
    fn receive_message(&mut self, flags: u32, into: LeaseMut<'_>, notes: &mut Notes<'_>) -> Result<Option<usize>> {
        if let Some(error) = self.take_error() {
            return Err(error);
        }
        let Some((enclosure, bytes)) = self.near.incoming.get(0) else { return Ok(None) };
        let length = copy_message(bytes, flags, into, notes)?;
        (notes.receipt.parcel, self.near.last_sender) = (enclosure.parcel, enclosure.sender);
        if flags & MSG_PEEK == 0 {
            self.near.incoming.pop();
        }
        Ok(Some(length))
    }
}
