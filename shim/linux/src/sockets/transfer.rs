//! Moving bytes through a socket: waiting, and going on after a part of a stream.

use super::{Socket, caller};
use crate::files::{Request, Sink, Source};
use core::sync::atomic::Ordering::Relaxed;
use linux_raw_sys::general::{POLLERR, POLLHUP, POLLIN, SIGPIPE};
use linux_raw_sys::net::{
    AF_UNIX, MSG_CMSG_CLOEXEC, MSG_DONTWAIT, MSG_ERRQUEUE, MSG_NOSIGNAL, MSG_OOB, MSG_PEEK, MSG_WAITALL, SOCK_DGRAM,
};
use tessera_api::errno::{EAGAIN, EIO, EMSGSIZE, EPIPE};
use tessera_api::{MESSAGE_LIMIT, MSG_BOUNDARY, MSG_CONTINUED, Parcel, RECEIPT_ROOM, Receipt, SocketFile};
use tessera_sdk::Result;
use zerocopy::FromBytes;

/// A transfer of up to this size, with no flag that `net` must see, rides on the call.
const SMALL: usize = 256;
const SHIM_FLAGS: u32 = MSG_DONTWAIT | MSG_NOSIGNAL | MSG_CMSG_CLOEXEC;
/// Short parts of a stream are joined up to this many bytes, which costs less than a call for each.
const JOINED: usize = 8 << 10;

/// What is sent beside the bytes.
#[derive(Default)]
pub struct Extras<'a> {
    pub address: &'a [u8],
    pub control: &'a [u8],
    /// It is taken from here when it has gone.
    pub parcel: Parcel,
}

/// What was received beside the bytes.
pub struct Arrival {
    pub receipt: Receipt,
    room: [u8; RECEIPT_ROOM],
    used: usize,
}

impl Arrival {
    #[inline(always)]
    pub fn new() -> Self {
        Self { receipt: Receipt::default(), room: [0; _], used: 0 }
    }

    /// The sender's address, and the control messages.
    #[inline]
    pub fn parts(&self) -> Result<(&[u8], &[u8])> {
        let rest = self.room.get(size_of::<Receipt>()..self.used).ok_or(EIO)?;
        rest.split_at_checked(self.receipt.address_length as usize).ok_or(EIO)
    }
}

impl Socket {
    /// How much to lend at once, of memory whose first part has this length.
    #[inline(always)]
    fn step(&self, contiguous: usize) -> usize {
        if self.is_stream() { contiguous.clamp(JOINED, MESSAGE_LIMIT) } else { MESSAGE_LIMIT }
    }

    #[inline(always)]
    fn signal_broken(&self, request: &Request<'_>, flags: u32, outcome: Result<usize>) -> Result<usize> {
        if outcome == Err(EPIPE) && flags & MSG_NOSIGNAL == 0 && self.is_stream() {
            request.task.raise(SIGPIPE);
        }
        outcome
    }

    /// Sends bytes alone.
    #[inline(always)]
    pub fn send_plain(&self, request: &Request<'_>, flags: u32, from: &mut Source<'_>) -> Result<usize> {
        if from.len() > SMALL || flags & !SHIM_FLAGS != 0 {
            return self.send(request, flags, &mut Extras::default(), from);
        }
        let count = self.signal_broken(request, flags, request.write_once(from, SMALL))?;
        if from.len() == 0 {
            return Ok(count);
        }
        Ok(count + self.send(request, flags | MSG_CONTINUED | MSG_NOSIGNAL, &mut Extras::default(), from).unwrap_or(0))
    }

    /// Sends one message, or all of a stream's bytes. Progress outranks an error.
    pub fn send(
        &self,
        request: &Request<'_>,
        flags: u32,
        extras: &mut Extras<'_>,
        from: &mut Source<'_>,
    ) -> Result<usize> {
        let (sockets, is_stream) = (self.shim.network.sockets, self.is_stream());
        if !is_stream && from.len() > MESSAGE_LIMIT {
            return Err(EMSGSIZE);
        }
        let file =
            if self.kind() == SOCK_DGRAM { self.locate(request.task, extras.address)? } else { SocketFile::default() };
        let mut done = 0;
        let outcome = loop {
            let limit = self.step(from.contiguous());
            // Only the very last byte is urgent.
            let flags =
                if limit < from.len() { flags & !MSG_OOB } else { flags } | if done > 0 { MSG_CONTINUED } else { 0 };
            let Extras { address, control, parcel } = *extras;
            let sent = from.lend(limit, |lease| {
                request.block(|| sockets.send(caller(request, flags), parcel, file, address, control, lease))
            });
            let count = match sent {
                Ok(count) => count,
                Err(error) => break if done > 0 { Ok(done) } else { Err(error) },
            };
            done += count;
            if count > 0 || !is_stream {
                extras.parcel = Parcel::NONE;
            }
            if count == 0 || from.len() == 0 {
                break Ok(done);
            }
        };
        self.signal_broken(request, flags, outcome)
    }

    /// Whether the slot shows that a receive would have to wait, which saves the call that would find it out.
    #[inline(always)]
    fn is_quiet(&self, request: &Request<'_>) -> bool {
        let events = request.description.slot().map_or(POLLIN, |slot| slot.events());
        events & (POLLIN | POLLHUP | POLLERR) == 0 && self.facts.low_water.load(Relaxed) == 1
    }

    /// Receives bytes alone.
    #[inline(always)]
    pub fn receive_plain(&self, request: &Request<'_>, flags: u32, into: &mut Sink<'_>) -> Result<usize> {
        if into.len() > SMALL || flags & !SHIM_FLAGS != 0 || self.facts.low_water.load(Relaxed) != 1 {
            return self.receive_bytes(request, flags, into);
        }
        request.block(|| if self.is_quiet(request) { Err(EAGAIN) } else { Ok(()) })?;
        let outcome = request.read_once(into, SMALL);
        self.release_lost();
        outcome
    }

    #[inline(never)]
    fn receive_bytes(&self, request: &Request<'_>, flags: u32, into: &mut Sink<'_>) -> Result<usize> {
        let mut arrival = Arrival::new();
        let outcome = self.receive(request, flags, into, &mut arrival);
        self.shim.network.flight.refuse(arrival.receipt.parcel, flags);
        outcome
    }

    /// Receives one message, or as much of a stream as the flags and the low-water mark wait for. The parcel that has
    /// arrived is the caller's even on failure.
    #[inline]
    pub fn receive(
        &self,
        request: &Request<'_>,
        flags: u32,
        into: &mut Sink<'_>,
        arrival: &mut Arrival,
    ) -> Result<usize> {
        if flags & MSG_ERRQUEUE != 0 && self.family() != AF_UNIX {
            request.stop_blocking();
        }
        let low_water = self.facts.low_water.load(Relaxed) as usize;
        let wanted = if flags & MSG_WAITALL != 0 { into.len() } else { into.len().min(low_water) };
        let (mut done, mut is_full) = self.receive_once(request, flags, 0, into, arrival)?;
        while self.is_stream()
            && into.len() > 0
            && arrival.receipt.flags & MSG_BOUNDARY == 0
            && (done < wanted || is_full)
        {
            if done >= wanted {
                request.stop_blocking();
            }
            let (mut next, skip) = (Arrival::new(), if flags & MSG_PEEK != 0 { done } else { 0 });
            let outcome = self.receive_once(request, flags | MSG_CONTINUED, skip, into, &mut next);
            (arrival.receipt.parcel, arrival.receipt.flags) = (next.receipt.parcel, next.receipt.flags);
            let Ok((count @ 1.., filled)) = outcome else { break };
            (done, is_full) = (done + count, filled);
        }
        arrival.receipt.flags &= !MSG_BOUNDARY;
        Ok(done)
    }

    /// Makes one successful call. Gives its count, and whether that filled all that was lent.
    #[inline]
    fn receive_once(
        &self,
        request: &Request<'_>,
        flags: u32,
        skip: usize,
        into: &mut Sink<'_>,
        arrival: &mut Arrival,
    ) -> Result<(usize, bool)> {
        let (sockets, limit) = (self.shim.network.sockets, self.step(into.contiguous()));
        let count = request.block(|| {
            if flags & MSG_OOB == 0 && self.is_quiet(request) {
                return Err(EAGAIN);
            }
            into.lend(limit, |lease| {
                arrival.used = sockets.receive(caller(request, flags), skip, lease, &mut arrival.room)?;
                arrival.receipt = Receipt::read_from_prefix(&arrival.room).map_err(|_| EIO)?.0;
                Ok(arrival.receipt.length as usize)
            })
        })?;
        Ok((count, count == limit))
    }
}
